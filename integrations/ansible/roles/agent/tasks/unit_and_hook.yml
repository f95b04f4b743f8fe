- name: Look at the unit and the hook
  ansible.builtin.stat:
    path: "{{ item }}"
  loop: "{{ earmark_agent_written }}"
  register: earmark_agent_before

- name: Have the agent write them
  ansible.builtin.command:
    argv:
      - "{{ earmark_agent_program }}"
      - agent
      - install
      - --config={{ earmark_agent_etc }}/agent.toml
      - --root={{ earmark_agent_root }}
  register: earmark_agent_installed
  changed_when: false

- name: Pass on what it says of AppArmor and SELinux
  ansible.builtin.debug:
    var: earmark_agent_installed.stderr_lines
  when: earmark_agent_installed.stderr | default('') | length > 0

- name: See whether they have changed
  ansible.builtin.stat:
    path: "{{ item.item }}"
  loop: "{{ earmark_agent_before.results }}"
  loop_control: {label: "{{ item.item }}"}
  register: earmark_agent_after
  changed_when: not item.stat.exists or earmark_agent_after.stat.checksum != item.stat.checksum
  notify: Restart the Earmark agent

# libvirt looks for hooks only as it starts. A restart leaves the VMs running.
- name: Have libvirt find a new hook
  ansible.builtin.systemd_service:
    name: "{{ earmark_agent_libvirt_service }}"
    state: restarted
  when: not earmark_agent_before.results[1].stat.exists
