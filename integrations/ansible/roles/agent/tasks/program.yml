- name: Install what is needed to build libvirt-python
  ansible.builtin.package:
    name: "{{ earmark_agent_os_packages }}"
  when: earmark_agent_os_packages | length > 0

- name: Copy the wheel
  ansible.builtin.copy:
    src: "{{ earmark_agent_wheel }}"
    dest: "{{ earmark_agent_copy_of_wheel }}"
    mode: "0644"
  diff: false
  register: earmark_agent_copied

# Two builds may have one version, so the wheel is known by its checksum. That is noted last, in case pip fails.
- name: Compare it with the one that is installed
  ansible.builtin.copy: &note
    content: "{{ earmark_agent_copied.checksum | default('') }}\n"
    dest: "{{ earmark_agent_home }}/installed"
    mode: "0644"
  check_mode: true
  register: earmark_agent_comparison
  notify: Restart the Earmark agent

- name: Install it
  when: earmark_agent_comparison is changed and not ansible_check_mode
  block:
    - name: Install it with its dependencies
      ansible.builtin.pip:
        name: "{{ earmark_agent_copy_of_wheel }}[agent]"
        virtualenv: "{{ earmark_agent_home }}/venv"
        virtualenv_command: "{{ earmark_agent_python | quote }} -m venv"
        extra_args: "{{ earmark_agent_pip_args }}"
      register: earmark_agent_pip

    - name: Replace another build of the same version
      ansible.builtin.pip:
        name: "{{ earmark_agent_copy_of_wheel }}"
        virtualenv: "{{ earmark_agent_home }}/venv"
        extra_args: --force-reinstall --no-deps
      when: earmark_agent_pip.stdout is not search('Successfully installed.* earmark-')

    - name: Note which wheel is installed
      ansible.builtin.copy: *note
