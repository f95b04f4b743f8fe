"""A host's topology, and a claim's NICs and cells, as callers see them."""

from earmark.core.actions.guests import guest_view
from earmark.core.cards.places import pairs_of
from earmark.core.model import Demand, Fleet, Holding, Host
from earmark.core.model.cpus import cpu_bits, list_cpus
from earmark.core.model.node_use import busy_on, use_on
from earmark.core.model.topology import Node, Topology, page_size
from earmark.core.wire.topology import GuestView, NicView, NodeSpec, NodeView, TopologySpec


def topology_spec(topology: Topology) -> TopologySpec:
    return TopologySpec(
        nodes=[_node_spec(node) for node in topology.nodes],
        switches={name: list(cards) for name, cards in topology.switches},
        nics=list(topology.nics),
    )


def _node_spec(node: Node) -> NodeSpec:
    return NodeSpec(
        id=node.id,
        cards=list(node.cards),
        cores=[list(core) for core in node.cores],
        shared_cpus=node.shared_cpus,
        reserved_cpus=node.reserved_cpus,
        huge_pages={page_size(page_mb): count for page_mb, count in node.huge_pages},
    )


def node_views(fleet: Fleet, host: Host) -> list[NodeView]:
    nodes = host.record.topology.nodes if host.record.topology else ()
    if not any(node.cores or node.huge_pages for node in nodes):
        return []
    use = use_on(fleet, host.uuid)
    busy = busy_on(fleet, host.uuid)
    return [
        NodeView(
            id=node.id,
            free_cpus=list_cpus(cpu_bits(cpu for core in use.free_cores(node) for cpu in core)),
            busy_cpus=list_cpus(busy.cpus & cpu_bits(cpu for core in node.cores for cpu in core)),
            free_huge_pages={page_size(size): use.free_pages(node, size) for size, _ in node.huge_pages},
            busy_huge_pages={page_size(size): n for (on, size), n in busy.pages.items() if on == node.id},
        )
        for node in nodes
    ]


def guest_of(host: Host | None, holding: Holding) -> GuestView | None:
    """None where the claim's amounts say it all."""
    if host is None or not (holding.cells or host.record.topology):
        return None
    return guest_view(host, holding)


def nic_views(host: Host | None, holding: Holding, demand: Demand | None) -> list[NicView]:
    if host is None or demand is None or demand.locality is None or demand.locality.near_nic is None:
        return []
    return [
        NicView(gpu=gpu.address or gpu.card, nic=nic.address or nic.card, distance=distance)
        for gpu, nic, distance in pairs_of(host, holding.devices)
        if nic is not None
    ]
