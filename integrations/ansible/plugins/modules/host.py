#!/usr/bin/python
DOCUMENTATION = """
module: host
short_description: Add, label, cordon or remove a host
description:
  - An option that is left out keeps the value that the host has.
  - Leave the hardware out for a host that has an agent, as the agent reports it.
author: The Earmark project
extends_documentation_fragment: [earmark.fleet.api]
options:
  name:
    description: The host's name.
    type: str
    required: true
  state:
    description:
      - V(present) leaves a host in service or out of it, as it is.
      - V(down) asserts that the host is fenced. V(absent) fails while the host has claims.
    type: str
    default: present
    choices: [present, up, cordoned, down, absent]
  reason:
    description: Why it is cordoned or down.
    type: str
  labels:
    description: Labels to set. One whose value is null is removed.
    type: dict
  purge_labels:
    description: Also remove the labels that O(labels) does not name.
    type: bool
    default: false
  projects:
    description: The projects that the host is kept for. An empty list opens it to all.
    type: list
    elements: str
  resources:
    description: The amount, or the inventory, of each resource class. A size may be written as V(512G).
    type: dict
  cards:
    description: The cards, each with an C(address), a C(model) and perhaps a C(mode).
    type: list
    elements: dict
  traits:
    description: The host's traits.
    type: list
    elements: str
  spec:
    description: Other fields of the body of C(PUT /v1/hosts/NAME), such as C(children) or C(fabric).
    type: dict
"""

EXAMPLES = """
- name: Add a host with one card
  earmark.fleet.host:
    name: gpu-1
    resources: {VCPU: 64, MEMORY_MB: 512G}
    cards: [{address: "0000:41:00.0", model: A100-40GB}]
    labels: {rack: r1}

- name: Cordon it
  earmark.fleet.host:
    name: gpu-1
    state: cordoned
    reason: A fan rattles.
"""

RETURN = """
host:
  description: The host as the API shows it, or null if it is absent.
  type: dict
  returned: success
"""

from ansible_collections.earmark.fleet.plugins.module_utils.api import module_with
from ansible_collections.earmark.fleet.plugins.module_utils.changes import amounts, converge, given, texts

# What follows from the claims, the agent and the clock, and not from any task.
_USE = ("used", "available", "capacity", "free_on_nodes")
_OBSERVED = (*_USE, "uuid", "agent", "cordon", "rollouts", "out_of_service")
# What a host keeps when it is written without it.
_SETTINGS = ("labels", "state", "reason", "projects")


def summary(host):
    fields = {field: value for field, value in host.items() if field not in _OBSERVED}
    fields["reason"] = host["cordon"]["reason"] if host["cordon"] else ""
    fields["out_of_service"] = {card["address"]: card["reason"] for card in host["out_of_service"]}
    return fields


def request(module, host):
    settings = given(module, ("reason", "projects"))
    if module.params["state"] != "present":
        settings["state"] = module.params["state"]
    labels = {} if module.params["labels"] is None else texts(module, "labels")
    known = host["labels"] if host else {}
    if module.params["purge_labels"]:
        labels = {**dict.fromkeys(known), **labels}
    hardware = {**(module.params["spec"] or {}), **given(module, ("resources", "cards", "traits"))}
    if "resources" in hardware:
        hardware["resources"] = amounts(module, hardware["resources"])
    if host and not hardware:
        return "PATCH", {**settings, "labels": labels}
    if not hardware:
        module.fail_json(msg=f"There is no host {module.params['name']!r}. Give `resources` to add it.")
    if labels:
        settings["labels"] = {key: value for key, value in {**known, **labels}.items() if value is not None}
    kept = {field: value for field, value in (host or {}).items() if field not in _SETTINGS}
    return "PUT", {**kept, **hardware, **settings}


def main():
    module = module_with(
        ["up", "cordoned", "down"],
        reason={"type": "str"},
        labels={"type": "dict"},
        purge_labels={"type": "bool", "default": False},
        projects={"type": "list", "elements": "str"},
        resources={"type": "dict"},
        cards={"type": "list", "elements": "dict"},
        traits={"type": "list", "elements": "str"},
        spec={"type": "dict"},
    )
    converge(module, "host", summary, lambda host: request(module, host))


if __name__ == "__main__":
    main()
