#!/usr/bin/python
DOCUMENTATION = """
module: token
short_description: Make or revoke an access token
description:
  - A secret is returned only by the run that makes the token. Give the task C(no_log), and store the secret.
  - A token cannot be changed. If one of this name has another role, host or project, the task fails.
  - One that has expired is made anew.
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

import time

from ansible_collections.earmark.fleet.plugins.module_utils.api import Api, module_with, path_of
from ansible_collections.earmark.fleet.plugins.module_utils.changes import given, only

_FIELDS = ("name", "role", "host", "project")


def wanted_by(module):
    if module.params["state"] == "absent":
        return {}
    wanted = only(module.params, _FIELDS)
    usual_role = "host" if wanted["host"] else "member" if wanted["project"] else "reader"
    return {**wanted, "role": wanted["role"] or usual_role}


def has_expired(token):
    return token["expires_at"] is not None and token["expires_at"] <= time.time()


def main():
    module = module_with(
        [], role={"type": "str"}, host={"type": "str"}, project={"type": "str"}, ttl={"type": "float"}
    )
    api = Api(module)
    name = module.params["name"]
    listed = api.call("GET", "/v1/tokens")
    found = next((token for token in listed["tokens"] + listed["members"] if token["name"] == name), None)
    before = only(found, _FIELDS)
    after = wanted_by(module)
    if before and after and before != after:
        module.fail_json(msg=f"The token {name!r} has another role, host or project. Revoke it first.")
    is_changed = before != after or bool(found and has_expired(found))
    secret = ""
    if is_changed and not module.check_mode:
        if before:
            api.call("DELETE", path_of("tokens", name), tolerate="not_found")
        if after:
            secret = api.call("POST", "/v1/tokens", {**after, **given(module, ["ttl"])})["secret"]
    module.exit_json(changed=is_changed, diff={"before": before, "after": after}, secret=secret)


if __name__ == "__main__":
    main()
