"""A host's topology, from what was written or reported."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from earmark.core.model import Card, Inventory, Provider
from earmark.core.model.cpus import cpu_bits, list_cpus, read_cpus
from earmark.core.model.topology import DEDICATED_CPU, SHARED_CPU, Node, Topology, page_mb_of, shared_topology
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.core.wire.topology import NodeSpec, TopologySpec
from earmark.errors import did_you_mean, invalid_field
from earmark.limits import AMOUNT

_NAMES_SHOWN = 16


def topology_from(spec: TopologySpec, cards: Sequence[Card]) -> Topology | None:
    known = {card.address: card for card in cards}
    nodes = _nodes(spec.nodes, known)
    on_nodes = {address: node.id for node in nodes for address in node.cards}
    below: set[str] = set()
    switches = []
    for name, written in sorted(spec.switches.items()):
        field = f"topology.switches.{name}"
        addresses = _addresses(written, known, below, field)
        if len({on_nodes[address] for address in addresses if address in on_nodes}) > 1:
            raise invalid_field(field, "The cards below one switch cannot be on different nodes.")
        switches.append((name, addresses))
    nics = _addresses(spec.nics, known, set(), "topology.nics")
    for card in (known[address] for address in nics if known[address].mode not in ("vf", "passthrough")):
        detail = f"Card {card.address} is in the mode {card.mode}. A NIC's mode is vf or passthrough."
        raise invalid_field("topology.nics", detail)
    topology = Topology(nodes, tuple(switches), nics)
    return shared_topology(topology) if topology != Topology() else None


def with_places_of(topology: Topology | None, old: Topology | None, cards: Sequence[Card]) -> Topology | None:
    """Where `topology` does not say where a card is, `old` does. It names no card but these."""
    if topology is None or old is None:
        return topology
    known = {card.address for card in cards}
    placed = {address for node in topology.nodes for address in node.cards} & known
    placed.update(address for _, below in topology.switches for address in below)

    def merged(new: Sequence[str], earlier: Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(known & {*new, *(address for address in earlier if address not in placed)}))

    on_nodes = {node.id: node.cards for node in old.nodes}
    nodes = tuple(
        replace(node, cards=merged(node.cards, on_nodes.get(node.id, ()))) for node in topology.nodes
    )
    new, earlier = dict(topology.switches), dict(old.switches)
    switches = ((name, merged(new.get(name, ()), earlier.get(name, ()))) for name in sorted(new | earlier))
    nics = merged(topology.nics, old.nics)
    return shared_topology(Topology(nodes, tuple(pair for pair in switches if pair[1]), nics))


def with_node_totals(topology: Topology | None, providers: Mapping[str, Provider]) -> Provider:
    """The root, which is under "", with an inventory of the dedicated threads and of each size of page."""
    root = providers[""]
    totals = topology.totals() if topology else {}
    if topology is None or not totals:
        return root
    classes = {resource for provider in providers.values() for resource in provider.inventories}
    for resource in sorted(totals.keys() & classes):
        raise invalid_field("resources", f"{resource} follows from `topology`. Leave it out here.")
    if max(totals.values()) > AMOUNT:
        raise invalid_field("topology.nodes", f"A host has at most {AMOUNT} huge pages of one size.")
    if DEDICATED_CPU in totals and SHARED_CPU in classes and not any(n.shared_cpus for n in topology.nodes):
        detail = (
            "The host has VCPU as well as dedicated `cores`. Give the `shared_cpus` that those vCPUs run on."
        )
        raise invalid_field("topology.nodes", detail)
    inventories = root.inventories | {resource: Inventory(total) for resource, total in totals.items()}
    return replace(root, inventories=dict(sorted(inventories.items())))


def _nodes(specs: Sequence[NodeSpec], known: Mapping[str, Card]) -> tuple[Node, ...]:
    nodes: dict[int, Node] = {}
    placed: set[str] = set()
    listed = _ListedCpus()
    for at, spec in enumerate(specs):
        field = f"topology.nodes[{at}]"
        if spec.id in nodes:
            raise invalid_field(f"{field}.id", f"Node {spec.id} is given twice.")
        for core in spec.cores:
            listed.add(cpu_bits(core), f"{field}.cores")
        pages = {page_mb_of(size): count for size, count in spec.huge_pages.items()}
        if len(pages) < len(spec.huge_pages):
            raise invalid_field(f"{field}.huge_pages", "One size is given twice.")
        nodes[spec.id] = Node(
            spec.id,
            tuple(sorted(tuple(sorted(set(core))) for core in spec.cores)),
            listed.read(spec.shared_cpus, f"{field}.shared_cpus"),
            listed.read(spec.reserved_cpus, f"{field}.reserved_cpus"),
            tuple(sorted(pool for pool in pages.items() if pool[1])),
            _addresses(spec.cards, known, placed, f"{field}.cards"),
        )
    return tuple(node for _, node in sorted(nodes.items()))


class _ListedCpus:
    """Each CPU has one use, on one node."""

    def __init__(self) -> None:
        self._cpus = 0

    def add(self, cpus: int, field: str) -> None:
        if twice := cpus & self._cpus:
            rule = "A CPU is dedicated, shared or reserved, on one node."
            raise invalid_field(field, f"CPUs {list_cpus(twice)} are given twice. {rule}")
        self._cpus |= cpus

    def read(self, listing: str, field: str) -> str:
        try:
            cpus = read_cpus(listing)
        except ValueError as error:
            raise invalid_field(field, str(error)) from None
        self.add(cpus, field)
        return list_cpus(cpus)


def _addresses(
    written: Sequence[str], known: Mapping[str, Card], seen: set[str], field: str
) -> tuple[str, ...]:
    addresses = sorted(map(as_sysfs_spells, written))
    for address in addresses:
        if address not in known:
            listed = f" Its cards are {', '.join(list(known)[:_NAMES_SHOWN])}." if known else ""
            advice = listed if len(known) <= _NAMES_SHOWN else did_you_mean(address, known) or listed
            raise invalid_field(field, f"The host has no card {address}.{advice}")
        if address in seen:
            raise invalid_field(field, f"Card {address} is given twice.")
        seen.add(address)
    return tuple(addresses)
