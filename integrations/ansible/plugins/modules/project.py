#!/usr/bin/python
DOCUMENTATION = """
module: project
short_description: Declare, change or remove a project
description: An option that is left out keeps the value that the project has.
author: The Earmark project
extends_documentation_fragment: [earmark.fleet.api]
options:
  name:
    description: The project's name.
    type: str
    required: true
  state:
    description: V(absent) fails while the project has claims or children.
    type: str
    default: present
    choices: [present, absent]
  parent:
    description: The project above it. An empty string puts it at the top.
    type: str
  guarantee:
    description: What is set aside for it, by resource class, card model or C(GPU). It replaces the old one.
    type: dict
  limit:
    description: The most that it may use, by the same keys. It replaces the old one.
    type: dict
  weight:
    description: Its part in the queue's fair share.
    type: float
  max_priority:
    description: The highest priority that its members may ask for.
    type: int
"""

EXAMPLES = """
- name: Give a team two cards, and let it borrow two more
  earmark.fleet.project:
    name: vision
    guarantee: {A100-40GB: 2}
    limit: {A100-40GB: 4, MEMORY_MB: 1T}
"""

RETURN = """
project:
  description: The project as the API shows it, with what it uses, or null if it is absent.
  type: dict
  returned: success
"""

from ansible_collections.earmark.fleet.plugins.module_utils.api import module_with
from ansible_collections.earmark.fleet.plugins.module_utils.changes import amounts, converge, given, only

_OPTIONS = {
    "parent": {"type": "str"},
    "guarantee": {"type": "dict"},
    "limit": {"type": "dict"},
    "weight": {"type": "float"},
    "max_priority": {"type": "int"},
}


def summary(project):
    return only(project, _OPTIONS)


def main():
    module = module_with([], **_OPTIONS)
    wanted = given(module, _OPTIONS)
    for field, quota in only(wanted, ("guarantee", "limit")).items():
        wanted[field] = amounts(module, quota)
    if wanted.get("parent") == "":
        wanted["parent"] = None
    converge(module, "project", summary, lambda project: ("PUT", {**summary(project), **wanted}))


if __name__ == "__main__":
    main()
