requires_ansible: ">=2.19"
action_groups:
  api: [claim, group, host, project, token]
