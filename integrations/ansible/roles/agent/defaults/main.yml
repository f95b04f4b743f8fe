# meta/argument_specs.yml says what each one means.
earmark_agent_host: "{{ inventory_hostname }}"
earmark_agent_token: ""
earmark_agent_ca_file: ""
earmark_agent_settings: {}
earmark_agent_root: /
earmark_agent_python: python3
earmark_agent_pip_args: ""
earmark_agent_libvirt_service: libvirtd
earmark_agent_os_packages: >-
  {{ ['python3-venv', 'python3-dev', 'python3-packaging', 'libvirt-dev', 'pkg-config', 'gcc']
     if ansible_facts['os_family'] == 'Debian'
     else ['python3-devel', 'python3-packaging', 'libvirt-devel', 'pkgconf-pkg-config', 'gcc'] }}
