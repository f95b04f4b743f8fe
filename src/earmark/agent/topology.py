"""The host's NUMA nodes, PCIe switches and NICs, as the server is told of them."""

from collections.abc import Iterable, Sequence

from earmark import limits
from earmark.agent.cpus import cpus_at, uses_of
from earmark.agent.drivers import Context
from earmark.agent.drivers.pci import is_nic, switch_of
from earmark.agent.resources import NODES, huge_pages
from earmark.agent.sysfs import PCI
from earmark.core.model.cpus import list_cpus
from earmark.core.model.topology import page_class, page_mb_of, page_size
from earmark.core.wire.hosts import CardSpec
from earmark.core.wire.topology import NodeSpec, TopologySpec


def topology_spec(context: Context, nodes: Iterable[int], cards: Sequence[CardSpec]) -> TopologySpec | None:
    """None for a host on which no claim could choose where anything is."""
    sysfs = context.sysfs
    on_nodes = {card.address: sysfs.get(f"{PCI}/{card.address}/numa_node") for card in cards}
    specs = [_node(context, node, on_nodes) for node in sorted(nodes)[: limits.NODES_IN_HOST]]
    nics = [c.address for c in cards if c.mode in ("vf", "passthrough") and is_nic(sysfs, c.address)]
    below: dict[str, list[str]] = {}
    for card in cards if nics else ():
        if switch := switch_of(sysfs, card.address):
            below.setdefault(switch, []).append(card.address)
    # Firmware that puts one switch on two nodes is wrong about one or the other.
    switches = {
        name: addresses
        for name, addresses in below.items()
        if len(addresses) > 1 and len({on_nodes[address] for address in addresses}) == 1
    }
    if not (nics or any(spec.cores or spec.huge_pages or spec.reserved_cpus for spec in specs)):
        return None
    return TopologySpec(nodes=specs, switches=switches, nics=nics)


def _node(context: Context, number: int, on_nodes: dict[str, str | None]) -> NodeSpec:
    uses = uses_of(context, cpus_at(context.sysfs, f"{NODES}/node{number}/cpulist") or 0)
    return NodeSpec(
        id=number,
        cards=[address for address, node in on_nodes.items() if node == str(number)],
        cores=uses.cores,
        shared_cpus=list_cpus(uses.shared),
        reserved_cpus=list_cpus(uses.reserved),
        huge_pages=_pages(context, number),
    )


def _pages(context: Context, node: int) -> dict[str, int]:
    """Where the settings count them as MEMORY_MB or under [resources], they must not be offered twice."""
    if context.settings.huge_pages:
        return {}
    reserved = {page_mb_of(size): count for size, count in context.settings.reserved_huge_pages.items()}
    pools = huge_pages(context.sysfs, f"{NODES}/node{node}/hugepages").items()
    counts = {kib // 1024: count - reserved.get(kib // 1024, 0) for kib, count in pools if kib % 1024 == 0}
    offered = (
        mb for mb in sorted(counts) if counts[mb] > 0 and page_class(mb) not in context.settings.resources
    )
    return {page_size(page_mb): counts[page_mb] for page_mb in offered}
