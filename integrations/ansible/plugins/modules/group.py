#!/usr/bin/python
DOCUMENTATION = """
module: group
short_description: Add, change or remove a group
description: An option that is left out keeps the value that the group has.
author: The Earmark project
extends_documentation_fragment: [earmark.fleet.api]
options:
  name:
    description: The group's name.
    type: str
    required: true
  state:
    description: V(absent) fails while the group has members.
    type: str
    default: present
    choices: [present, absent]
  policy:
    description: The group's rule, such as V(anti-affinity) or V(affinity). A new group needs it.
    type: str
  hard:
    description: Whether a claim is refused rather than break the rule. A new group is hard.
    type: bool
  scope:
    description: V(host), or the label whose values are the domains, such as V(rack).
    type: str
  max_per_domain:
    description: How many members of an anti-affinity group one domain may have.
    type: int
  labels:
    description: The labels of the hosts that a policy about hosts means.
    type: dict
  traits:
    description: The traits of those hosts.
    type: list
    elements: str
  expect:
    description: The final size of an affinity group, as in the API.
    type: dict
  project:
    description: The project that owns the group.
    type: str
"""

EXAMPLES = """
- name: Keep the members of etcd in different racks
  earmark.fleet.group:
    name: etcd
    policy: anti-affinity
    scope: rack
"""

RETURN = """
group:
  description: The group as the API shows it, or null if it is absent.
  type: dict
  returned: success
"""

from ansible_collections.earmark.fleet.plugins.module_utils.api import module_with
from ansible_collections.earmark.fleet.plugins.module_utils.changes import converge, given, only, texts

_OPTIONS = {
    "policy": {"type": "str"},
    "hard": {"type": "bool"},
    "scope": {"type": "str"},
    "max_per_domain": {"type": "int"},
    "labels": {"type": "dict"},
    "traits": {"type": "list", "elements": "str"},
    "expect": {"type": "dict"},
    "project": {"type": "str"},
}


def summary(group):
    return only(group, _OPTIONS)


def main():
    module = module_with([], **_OPTIONS)
    wanted = given(module, _OPTIONS)
    if "labels" in wanted:
        wanted["labels"] = texts(module, "labels")
    converge(module, "group", summary, lambda group: ("PUT", {**summary(group), **wanted}))


if __name__ == "__main__":
    main()
