"""A dedicated core has one owner, and a node gives no more huge pages than it has.

A claim's cores are whole, and they and its pages are on the nodes of its GPUs.
"""

from collections.abc import Iterable, Iterator, Sequence

from earmark.core.cards.cells import kept_cells
from earmark.core.cards.places import anchors_of, places_of_devices
from earmark.core.model import Claim, Demand, Fleet, Holding, Host
from earmark.core.model.cpus import cpu_bits, list_cpus
from earmark.core.model.locality import ANYWHERE, size_asked, size_held
from earmark.core.model.node_use import busy_on, claims_with_cells, pages_of, use_by, use_of, whole_cores_in
from earmark.core.model.request import ClaimRequest
from earmark.core.model.topology import Cell, Node, page_size
from earmark.core.rules.contract import Breach, Condition, Rule, Violation, Write, labels_of, register
from earmark.core.rules.ends import ends_of, new_ends
from earmark.core.rules.room_on_nodes import room_on_nodes


def _node(host: Host, number: int) -> Node:
    nodes = host.record.topology.nodes if host.record.topology else ()
    return next((node for node in nodes if node.id == number), Node(number))


def _cell_fault(host: Host, cell: Cell) -> str | None:
    held = cpu_bits(cell.cpus)
    if stray := held & ~whole_cores_in(_node(host, cell.node), held):
        return f"CPUs {list_cpus(stray)} of {host.name} are not whole dedicated cores of node {cell.node}."
    return None


def _end_fault(host: Host, end: Holding, demand: Demand) -> str | None:
    """Why these cells are not what was asked for, whoever else is on the host."""
    locality = demand.locality or ANYWHERE
    if not locality.has_cells:
        return None
    for cell in end.cells:
        if fault := _cell_fault(host, cell):
            return fault
    threads = sum(len(cell.cpus) for cell in end.cells)
    is_right = size_held(end) == size_asked(demand) and use_of(end.cells).cpus.bit_count() == threads
    is_right &= all(
        c.page_mb == locality.page_mb and len(c.cpus) >= c.vcpus * locality.pinned for c in end.cells
    )
    if not (end.cells and is_right):
        return f"The cores and pages on {host.name} are not those that were asked for."
    anchors = anchors_of(places_of_devices(host, end.devices))
    for cell in end.cells if anchors else ():
        if cell.node not in anchors:
            return f"A claim has cores or pages on node {cell.node} of {host.name}, where it has no GPU."
    return None


def _shared_cpus(host: Host, claims: Sequence[Claim]) -> int:
    taken = 0
    shared = 0
    for claim in claims:
        cpus = use_by([claim], host.uuid).cpus
        shared |= taken & cpus
        taken |= cpus
    return shared


def _pages_words(host: Host, node: int, page_mb: int, claimed: int) -> str:
    there = pages_of(_node(host, node), page_mb)
    return f"Node {node} of {host.name} has {there} huge pages of {page_size(page_mb)}, and {claimed}"


def _host_breach(write: Write, host: Host) -> Breach | None:
    before = list(claims_with_cells(write.fleet, host.uuid))
    replaced = {claim.uuid for claim in write.olds}
    after = [*(claim for claim in before if claim.uuid not in replaced), *write.claims]
    if (shared := _shared_cpus(host, after)) and (shared := shared & ~_shared_cpus(host, before)):
        return Breach("cores_taken", f"CPUs {list_cpus(shared)} of {host.name} are already taken.", host.uuid)
    # A VM that exists has its cores and its pages, whatever the books say.
    if write.kind != "grant":
        return None
    busy = busy_on(write.fleet, host.uuid)
    added = use_by(write.claims, host.uuid).cpus & ~use_by(write.olds, host.uuid).cpus
    if in_use := added & busy.cpus:
        detail = f"A domain may still run on CPUs {list_cpus(in_use)} of {host.name}."
        return Breach("cleaning", detail, host.uuid)
    for pool, claimed in use_by(after, host.uuid).pages.items():
        node, page_mb = pool
        needed = claimed + busy.pages.get(pool, 0)
        is_over = needed > pages_of(_node(host, node), page_mb)
        if is_over and claimed > use_by(before, host.uuid).pages.get(pool, 0):
            return Breach("huge_pages", f"{_pages_words(host, node, page_mb, needed)} are needed.", host.uuid)
    return None


@register
class ExactCores(Rule):
    order = 85
    judges = ("grant", "fact")

    def concerns(self, demand: Demand) -> bool:
        return demand.locality is not None

    def breach(self, write: Write) -> Breach | None:
        for host, end, demand in new_ends(write, self.concerns):
            if write.kind == "grant" and (fault := _end_fault(host, end, demand)):
                return Breach("cores", fault, host.uuid)
            if end.cells and (breach := _host_breach(write, host)):
                return breach
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        demand = request.demand
        if demand.locality is None or not demand.locality.has_cells:
            return ()
        return (room_on_nodes(demand, kept_cells(fleet, demand, request.credit)),)

    def host_violations(self, fleet: Fleet, host: Host) -> Iterator[Violation]:
        claims = list(claims_with_cells(fleet, host.uuid))
        if not claims:
            return
        for claim in claims:
            for end, demand in ends_of(claim):
                if end.host == host.uuid and (fault := _end_fault(host, end, demand)):
                    yield Violation("cores", fault, (host.name,), (claim.label,))
        if shared := _shared_cpus(host, claims):
            sharing = labels_of(claim for claim in claims if use_by([claim], host.uuid).cpus & shared)
            detail = f"CPUs {list_cpus(shared)} of {host.name} belong to more than one claim."
            yield Violation("cores", detail, (host.name,), sharing, excess=shared.bit_count())
        for (node, page_mb), claimed in use_by(claims, host.uuid).pages.items():
            if (over := claimed - pages_of(_node(host, node), page_mb)) > 0:
                holders = labels_of(c for c in claims if (node, page_mb) in use_by([c], host.uuid).pages)
                detail = f"{_pages_words(host, node, page_mb, claimed)} are claimed."
                yield Violation("huge_pages", detail, (host.name,), holders, excess=over / claimed)
