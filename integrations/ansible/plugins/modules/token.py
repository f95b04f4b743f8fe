#!/usr/bin/python
DOCUMENTATION = """
module: token
short_description: Make or revoke an access token
description:
  - A secret is returned only by the run that makes the token. Give the task C(no_log), and store the secret.
  - A token cannot be changed. If one of this name has another role, host or project, the task fails.
author: The Earmark project
extends_documentation_fragment: [earmark.fleet.api]
options:
  name:
    description: What histories and logs will call its holder.
    type: str
    required: true
  state:
    description: V(absent) revokes it.
    type: str
    default: present
    choices: [present, absent]
  role:
    description: The default is V(host) with O(host), V(member) with O(project), and otherwise V(reader).
    type: str
  host:
    description: The one host that it acts for.
    type: str
  project:
    description: The project whose member it is.
    type: str
  ttl:
    description: After how many seconds a new token ends.
    type: float
attributes:
  check_mode:
    description: Tells whether a token would be made or revoked.
    support: full
"""

EXAMPLES = """
- name: Make the agent's token
  earmark.fleet.token:
    name: gpu-1
    host: gpu-1
  register: made
  no_log: true
"""

RETURN = """
secret:
  description: The secret of a token that was made by this run, and otherwise an empty string.
  type: str
  returned: success
"""

from ansible_collections.earmark.fleet.plugins.module_utils.api import Api, module_with, path_of
from ansible_collections.earmark.fleet.plugins.module_utils.changes import given, only

_FIELDS = ("name", "role", "host", "project")


def main():
    module = module_with(
        [], role={"type": "str"}, host={"type": "str"}, project={"type": "str"}, ttl={"type": "float"}
    )
    api = Api(module)
    wanted = only(module.params, _FIELDS)
    wanted["role"] = wanted["role"] or (
        "host" if wanted["host"] else "member" if wanted["project"] else "reader"
    )
    listed = api.call("GET", "/v1/tokens")
    found = [token for token in listed["tokens"] + listed["members"] if token["name"] == wanted["name"]]
    before = only(found[0], _FIELDS) if found else {}
    after = {} if module.params["state"] == "absent" else wanted
    if before and after and before != after:
        module.fail_json(
            msg=f"The token {wanted['name']!r} has another role, host or project. Revoke it first."
        )
    secret = ""
    if after and not before and not module.check_mode:
        secret = api.call("POST", "/v1/tokens", {**wanted, **given(module, ["ttl"])})["secret"]
    if before and not after and not module.check_mode:
        api.call("DELETE", path_of("tokens", wanted["name"]), tolerate="not_found")
    module.exit_json(changed=before != after, diff={"before": before, "after": after}, secret=secret)


if __name__ == "__main__":
    main()
