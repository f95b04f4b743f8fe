#!/usr/bin/python
DOCUMENTATION = """
module: claim
short_description: Claim a place and devices for a VM, confirm the claim, or release it
description:
  - The same request again changes nothing, and returns the claim wherever it now is.
  - A different request under the same name fails, as only a move may change a claim that has a VM.
  - A claim that does not fit fails with the reasons. The result's C(problem.code) is then V(no_fit).
author: The Earmark project
extends_documentation_fragment: [earmark.fleet.api]
options:
  name:
    description: The claim's name.
    type: str
    required: true
  state:
    description:
      - V(present) makes the claim. V(active) also confirms it, which says that its VM runs.
      - V(absent) releases it, so stop the VM first.
    type: str
    default: present
    choices: [present, active, absent]
  resources:
    description: The amount of each resource class. A size may be written as V(32G).
    type: dict
  devices:
    description: The devices, each with a C(profile) or a need such as C(min_memory_mb), and a C(count).
    type: list
    elements: dict
  groups:
    description: The groups that it is in.
    type: list
    elements: str
  labels:
    description: The labels that its host must have.
    type: dict
  traits:
    description: Tests of its host's traits, each as TRAIT, !TRAIT or ONE|OTHER.
    type: list
    elements: str
  host:
    description: The one host that may be chosen.
    type: str
  project:
    description: The project that it is charged to.
    type: str
  spec:
    description: Other fields of the body of C(PUT /v1/claims/NAME), such as C(preemptible) or C(parts).
    type: dict
"""

EXAMPLES = """
- name: Claim a place for a database
  earmark.fleet.claim:
    name: db-1
    resources: {VCPU: 8, MEMORY_MB: 32G}
    devices: [{profile: A100-20C}]
    groups: [db]
  register: placed

- name: Say that its VM has started on placed.claim.host
  earmark.fleet.claim:
    name: db-1
    state: active
"""

RETURN = """
claim:
  description: The claim as the API shows it, with its C(host) and C(devices), or null if it is absent.
  type: dict
  returned: success
"""

from ansible_collections.earmark.fleet.plugins.module_utils.api import Api, module_with, path_of
from ansible_collections.earmark.fleet.plugins.module_utils.changes import amounts, finish, given, only, texts

_OPTIONS = {
    "resources": {"type": "dict"},
    "devices": {"type": "list", "elements": "dict"},
    "groups": {"type": "list", "elements": "str"},
    "labels": {"type": "dict"},
    "traits": {"type": "list", "elements": "str"},
    "host": {"type": "str"},
    "project": {"type": "str"},
}


def summary(claim):
    return only(claim, ("name", "state", "host", "resources", "devices"))


def body_of(module):
    body = {**(module.params["spec"] or {}), **given(module, _OPTIONS)}
    if "resources" in body:
        body["resources"] = amounts(module, body["resources"])
    if module.params["labels"] is not None:
        body["labels"] = texts(module, "labels")
    return body


def ensure(module, api, path, claim):
    body = body_of(module)
    if body or not claim:
        # For a claim that exists, this only shows that it was asked for in the same way.
        placed = api.call("PUT", path, body, dry_run=module.check_mode or bool(claim))
        claim = claim or placed
    if module.params["state"] == "active" and claim["state"] != "active":
        return {**claim, "state": "active"} if module.check_mode else api.call("POST", f"{path}/confirm")
    return claim


def main():
    module = module_with(["active"], spec={"type": "dict"}, **_OPTIONS)
    api = Api(module)
    path = path_of("claims", module.params["name"])
    before = api.find(path)
    after = None
    if module.params["state"] != "absent":
        after = ensure(module, api, path, before)
    elif before and not module.check_mode:
        api.call("DELETE", path, tolerate="not_found")
    finish(module, "claim", before, after, summary)


if __name__ == "__main__":
    main()
