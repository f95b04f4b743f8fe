argument_specs:
  main:
    short_description: Install Earmark's agent and its libvirt hook
    description: Run it as root, on hosts that have libvirt and systemd. Run it with a new wheel to upgrade.
    options:
      earmark_agent_url:
        description: The server, or several replicas with commas between them.
        type: str
        required: true
      earmark_agent_wheel:
        description: Earmark's wheel, on the controller. C(pip wheel --no-deps .) builds it in a clone.
        type: path
        required: true
      earmark_agent_token:
        description: The host's token. It may be empty once the host has one.
        type: str
      earmark_agent_host:
        description: The host's name in Earmark. The default is its name in the inventory.
        type: str
      earmark_agent_ca_file:
        description: The CA of the server's certificate, on the controller.
        type: str
      earmark_agent_settings:
        description: Other keys of agent.toml, such as C(numa), C(reserved) or C(cards).
        type: dict
      earmark_agent_python:
        description: The Python, of version 3.11 or later, from which the agent's environment is made.
        type: str
      earmark_agent_pip_args:
        description: More arguments for pip, such as a mirror.
        type: str
      earmark_agent_os_packages:
        description: What is needed to build libvirt-python. The default suits Debian's and Red Hat's families.
        type: list
        elements: str
      earmark_agent_libvirt_service:
        description: The service to restart when the hook is first installed, such as C(virtqemud).
        type: str
      earmark_agent_root:
        description: The directory that /etc and /opt are taken to be below.
        type: path
