- name: Restart the Earmark agent
  ansible.builtin.systemd_service:
    name: earmark-agent
    state: restarted
  when: not earmark_agent_is_only_foreseen
