"""The host as the server is told of it: CPUs, memory, NUMA nodes and cards."""

import os
import re

from earmark.agent.cards import card_specs
from earmark.agent.drivers import Context
from earmark.agent.hardware import Survey
from earmark.agent.sysfs import PCI, Sysfs
from earmark.core.wire.hosts import ChildSpec, HostSpec, InventorySpec

_NODES = "devices/system/node"
_ONLINE = "devices/system/cpu/online"
Totals = dict[str, int]


def host_spec(context: Context, survey: Survey) -> HostSpec:
    settings = context.settings
    nodes = _nodes(context)
    divided = settings.numa and bool(nodes)
    totals = {} if divided else _whole_host(context.sysfs, nodes)
    spec = HostSpec(resources={}, traits=list(settings.traits), cards=card_specs(context, survey))
    if divided or len(nodes) > 1:
        spec.children = {name: ChildSpec(traits=["HW_NUMA_ROOT"]) for name in nodes}
        for card in spec.cards:
            node = f"numa{context.sysfs.get(f'{PCI}/{card.address}/numa_node')}"
            card.provider = node if node in nodes else None

    shares = [(spec.children[name], nodes[name]) for name in nodes] if divided else []
    for resource in ("VCPU", "MEMORY_MB"):
        holders = [(child, amounts[resource]) for child, amounts in shares if amounts[resource]]
        if holders and resource not in settings.resources:
            for place, (child, total) in enumerate(holders):
                child.resources[resource] = _inventory(context, resource, total, place, len(holders))
    for resource, amount in {**totals, **settings.resources}.items():
        spec.resources[resource] = (
            _inventory(context, resource, amount) if isinstance(amount, int) else amount
        )
    return spec


def _inventory(
    context: Context, resource: str, total: int, place: int = 0, of: int = 1
) -> int | InventorySpec:
    """What is reserved is spread evenly over the NUMA nodes."""
    reserved = min((context.settings.reserved.get(resource, 0) + of - 1 - place) // of, total)
    ratio = context.settings.allocation_ratios.get(resource, 1.0)
    if not reserved and ratio == 1:
        return total
    return InventorySpec(total=total, reserved=reserved, allocation_ratio=ratio)


def _nodes(context: Context) -> dict[str, Totals]:
    nodes = {}
    for entry in filter(re.compile(r"node[0-9]+").fullmatch, context.sysfs.entries(_NODES)):
        cpus = _count_cpus(context.sysfs.get(f"{_NODES}/{entry}/cpulist"))
        memory = re.search(
            r"MemTotal:\s*([0-9]{1,12}) kB", context.sysfs.get(f"{_NODES}/{entry}/meminfo") or ""
        )
        if cpus is None or memory is None:
            context.warn(f"Skipping NUMA {entry}: its cpulist or meminfo cannot be read.")
        else:
            nodes[entry.replace("node", "numa")] = {"VCPU": cpus, "MEMORY_MB": int(memory[1]) // 1024}
    return nodes


def _whole_host(sysfs: Sysfs, nodes: dict[str, Totals]) -> Totals:
    """A kernel built without NUMA lists no node."""
    cpus = _count_cpus(sysfs.get(_ONLINE)) or sum(node["VCPU"] for node in nodes.values())
    memory = sum(node["MEMORY_MB"] for node in nodes.values())
    return {
        "VCPU": cpus or os.cpu_count() or 1,
        "MEMORY_MB": memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
    }


def _count_cpus(listing: str | None) -> int | None:
    """The length of a list such as 0-3,8."""
    if listing is None:
        return None
    spans = [re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", span) for span in listing.split(",") if span]
    if not all(spans):
        return None
    return sum(len(range(int(span[1]), int(span[2] or span[1]) + 1)) for span in spans if span)
