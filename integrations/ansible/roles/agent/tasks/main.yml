- name: Look for the host's token
  ansible.builtin.stat:
    path: "{{ earmark_agent_etc }}/agent.token"
    get_checksum: false
  register: earmark_agent_token_file
  when: not earmark_agent_token

- name: Stop before anything is installed if there is no token
  ansible.builtin.fail:
    msg: This host has no token yet. Give earmark_agent_token, or revoke its token and make a new one.
  when: not (earmark_agent_token or earmark_agent_token_file.stat.exists or ansible_check_mode)

- name: Make the directories
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: ["{{ earmark_agent_home }}", "{{ earmark_agent_etc }}"]

- name: Install the program
  ansible.builtin.import_tasks: program.yml

- name: Write the token
  ansible.builtin.copy:
    content: "{{ earmark_agent_token }}\n"
    dest: "{{ earmark_agent_etc }}/agent.token"
    mode: "0600"
  no_log: true
  diff: false
  when: earmark_agent_token | length > 0
  notify: Restart the Earmark agent

- name: Copy the CA
  ansible.builtin.copy:
    src: "{{ earmark_agent_ca_file }}"
    dest: "{{ earmark_agent_etc }}/ca.pem"
    mode: "0644"
  when: earmark_agent_ca_file | length > 0
  notify: Restart the Earmark agent

# The hook reads them too, so settings with a mistake would keep VMs from starting.
- name: Write the settings, if the agent accepts them
  ansible.builtin.template:
    src: agent.toml.j2
    dest: "{{ earmark_agent_etc }}/agent.toml"
    mode: "0644"
    validate: "{{ earmark_agent_program | quote }} agent discover --config %s"
  notify: Restart the Earmark agent

- name: Install the unit and the hook
  ansible.builtin.import_tasks: unit_and_hook.yml

- name: Enable and start the agent
  ansible.builtin.systemd_service:
    name: earmark-agent
    enabled: true
    state: started
    daemon_reload: "{{ earmark_agent_after is changed }}"
  when: not earmark_agent_is_only_foreseen
