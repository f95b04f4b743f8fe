"""Held cores and huge pages count on their own NUMA node, as those of another would be of no use."""

from collections import Counter
from collections.abc import Iterable, Sequence

from earmark.core.model import Claim, Fleet, Host
from earmark.core.model.node_use import claims_with_cells, cores_by_node, use_by
from earmark.core.model.queue import Place
from earmark.core.model.topology import DEDICATED_CPU, Topology, page_class

# Shaped like the draws of a write: (root, a class on a node) -> amount.
Amounts = dict[tuple[str, str], int]


def spare_on_nodes(fleet: Fleet, host: Host, places: Sequence[Place], left: Sequence[Claim]) -> Amounts:
    """For what the places hold, with the claims that have `left` gone."""
    held: Counter[tuple[str, str]] = Counter()
    for cell in (cell for place in places if place.holding.host == host.uuid for cell in place.holding.cells):
        held[_key(host, DEDICATED_CPU, cell.node)] += len(cell.cpus)
        held[_key(host, page_class(cell.page_mb), cell.node)] += cell.pages
    if not held:
        return {}
    gone = {claim.uuid for claim in left}
    used = _held_by(host, (claim for claim in claims_with_cells(fleet, host.uuid) if claim.uuid not in gone))
    totals = _totals(host)
    return {key: totals.get(key, 0) - used.get(key, 0) - amount for key, amount in held.items() if amount}


def draws_on_nodes(fleet: Fleet, host: Host, claim: Claim) -> Amounts:
    """What writing the claim would add."""
    if not any(end.cells for end in claim.ends):
        return {}
    before = _held_by(host, filter(None, [fleet.claims.get(claim.uuid)]))
    return {key: amount - before.get(key, 0) for key, amount in _held_by(host, [claim]).items()}


def _held_by(host: Host, claims: Iterable[Claim]) -> Amounts:
    use = use_by(claims, host.uuid)
    pages = {_key(host, page_class(page_mb), node): count for (node, page_mb), count in use.pages.items()}
    return _threads(host, use.cpus) | pages


def _totals(host: Host) -> Amounts:
    nodes = host.record.topology.nodes if host.record.topology else ()
    pages = {
        _key(host, page_class(size), node.id): count for node in nodes for size, count in node.huge_pages
    }
    return _threads(host, ~0) | pages


def _threads(host: Host, cpus: int) -> Amounts:
    topology = host.record.topology or Topology()
    nodes = zip(topology.nodes, cores_by_node(topology), strict=True)
    return {_key(host, DEDICATED_CPU, node.id): (cores.cpus & cpus).bit_count() for node, cores in nodes}


def _key(host: Host, resource: str, node: int) -> tuple[str, str]:
    return host.uuid, f"{resource} on node {node}"
