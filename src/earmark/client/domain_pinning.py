"""Which of its host's CPUs and NUMA nodes a libvirt definition takes."""

import re
from typing import NamedTuple
from xml.dom.minidom import Element

from earmark import limits
from earmark.client import xml_nodes as nodes
from earmark.client.xml_nodes import children
from earmark.core.model.cpus import read_cpus
from earmark.errors import InvalidInput

PINS = ("vcpupin", "emulatorpin", "iothreadpin")
_CPU = re.compile(r"[0-9]{4,5}")


class Pinning(NamedTuple):
    """What a definition takes of its host. `cpus` and `nodes` have a bit for each one that it names.

    `vcpus` are those that it starts with. It `floats` if any of them may run on any CPU.
    """

    vcpus: int = 0
    cpus: int = 0
    floats: bool = True
    nodes: int = 0
    has_huge_pages: bool = False


def read_pinning(root: Element) -> Pinning:
    vcpu = next(children(root, "vcpu"), None)
    most = most_vcpus(root)
    default = cpus_in(vcpu, "cpuset") if vcpu is not None else 0
    pins = [pin for tag in PINS for pin in children(root, "cputune", tag)]
    pinned = {pin.getAttribute("vcpu") for pin in pins if pin.tagName == "vcpupin"}
    has_emulator_pin = any(pin.tagName == "emulatorpin" for pin in pins)
    cpus = 0 if len(pinned) >= most and has_emulator_pin else default
    for pin in pins:
        cpus |= cpus_in(pin, "cpuset")
    on_nodes = 0
    for binding in (*children(root, "numatune", "memory"), *children(root, "numatune", "memnode")):
        on_nodes |= cpus_in(binding, "nodeset")
    has_pages = any(children(root, "memoryBacking", "hugepages"))
    return Pinning(vcpus_at_start(root), cpus, not default and len(pinned) < most, on_nodes, has_pages)


def most_vcpus(root: Element) -> int:
    return nodes.number(nodes.text(root, "vcpu") or "1")


def vcpus_at_start(root: Element) -> int:
    current = (vcpu.getAttribute("current") for vcpu in children(root, "vcpu"))
    return nodes.number(next(current, "") or nodes.text(root, "vcpu") or "1")


def cpus_in(node: Element, attribute: str) -> int:
    try:
        return read_cpus(_CPU.sub(_within_a_host, node.getAttribute(attribute)))
    except ValueError as error:
        raise InvalidInput(
            f"The domain definition has a bad `{attribute}` in <{node.tagName}>. {error}"
        ) from None


def _within_a_host(cpu: re.Match[str]) -> str:
    """libvirt takes a list that runs far past the last CPU, as a way to say all of them."""
    return str(min(int(cpu[0]), limits.CPUS_IN_HOST - 1))
