earmark_agent_home: "{{ [earmark_agent_root, 'opt/earmark'] | path_join }}"
earmark_agent_etc: "{{ [earmark_agent_root, 'etc/earmark'] | path_join }}"
earmark_agent_copy_of_wheel: "{{ earmark_agent_home }}/{{ earmark_agent_wheel | basename }}"
earmark_agent_program: "{{ earmark_agent_home }}/venv/bin/earmark"
earmark_agent_written:
  - "{{ [earmark_agent_root, 'etc/systemd/system/earmark-agent.service'] | path_join }}"
  - "{{ [earmark_agent_root, 'etc/libvirt/hooks/qemu.d/earmark'] | path_join }}"
# In check mode, a unit that was never written cannot be asked about.
earmark_agent_is_only_foreseen: "{{ ansible_check_mode and not earmark_agent_before.results[0].stat.exists }}"
