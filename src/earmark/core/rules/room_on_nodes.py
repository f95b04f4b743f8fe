"""What the rule on exact cores means for a request: some NUMA nodes must have its cores and pages free."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.cells import fewest_cells
from earmark.core.cards.places import places_of
from earmark.core.cards.states import card_states
from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, Selection, measures
from earmark.core.model import Amounts, Demand, Fleet, Host
from earmark.core.model.locality import ANYWHERE, GuestSize, size_asked, with_locality, without_locality
from earmark.core.model.node_use import busy_cpus, cores_by_node, use_on
from earmark.core.model.request import ClaimRequest
from earmark.core.model.topology import DEDICATED_CPU, MEMORY, SHARED_CPU, Locality, Topology, page_size
from earmark.core.rules.contract import Allowance, Blame, Condition, Relaxation

_PLENTY = 1 << 30


class _Guest(NamedTuple):
    """`devices` is None where they are yet to be chosen. `cells` is how many it must keep, if any."""

    locality: Locality
    size: GuestSize
    devices: Amounts | None
    cells: int

    @property
    def pages(self) -> int:
        return self.size.memory_mb // self.locality.page_mb if self.locality.page_mb else 0


class _Free(NamedTuple):
    """What one node has for a guest. `devices` is its room for any of the guest's profiles."""

    threads: int
    width: int
    pages: int
    devices: int


def _free_nodes(fleet: Fleet, host: Host, topology: Topology, guest: _Guest) -> list[_Free]:
    """The nodes that the guest could be on."""
    use = use_on(fleet, host.uuid)
    devices: dict[int | None, int] = {}
    for profile, _ in guest.devices or ():
        for state, place in zip(card_states(fleet, host), places_of(host), strict=True):
            devices[place.node] = devices.get(place.node, 0) + state.room(profile)
    return [
        _Free(
            (cores.cpus & ~use.cpus).bit_count(),
            cores.width,
            use.free_pages(node, guest.locality.page_mb),
            devices.get(node.id, 0) if guest.devices else _PLENTY,
        )
        for node, cores in zip(topology.nodes, cores_by_node(topology), strict=True)
        if devices.get(node.id) or not guest.devices
    ]


@lru_cache(maxsize=4096)
def _is_one_cell(topology: Topology, guest: _Guest) -> bool:
    if guest.cells or guest.devices is None:
        return guest.cells == 1
    if guest.devices:
        return sum(count for _, count in guest.devices) == 1
    return fewest_cells(topology, guest.locality, guest.size) <= 1


def _pools(fleet: Fleet, host: Host, guest: _Guest) -> list[_Free]:
    """The nodes one by one for a guest that must be on one, and else taken together."""
    topology = host.record.topology
    nodes = _free_nodes(fleet, host, topology, guest) if topology else []
    if topology is None or len(nodes) < 2 or _is_one_cell(topology, guest):
        return nodes
    return [_Free(sum(n.threads for n in nodes), 1, sum(n.pages for n in nodes), _PLENTY)]


def _room(index: HostIndex, host: Host, guest: _Guest) -> float:
    """At most how many such guests the host can take."""
    room = 0
    for free in _pools(index.fleet, host, guest):
        times = free.devices
        if guest.locality.pinned:
            times = min(times, free.threads // free.width // -(-guest.size.vcpus // free.width))
        if guest.locality.page_mb:
            times = min(times, free.pages // guest.pages)
        room += times
    return room


@dataclass(frozen=True)
class _RoomOnNodes(Condition):
    """A host that lacks the GPUs themselves is left to the rule on slots, which can say more about it.

    `kept` are the cells that a move must keep. A host that cannot give those may still take a new claim.
    """

    cause = "cores"
    is_local = True

    guest: _Guest
    kept: tuple[GuestSize, ...]

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(_room, self.guest)[rows] >= 1
        for profile, count in self.guest.devices or ():
            allowed |= index.column(measures.room, profile)[rows] < count
        return allowed

    def allows_row(self, index: HostIndex, row: int) -> bool:
        host = index.host(row)
        lacks_gpus = (measures.room(index, host, name) < count for name, count in self.guest.devices or ())
        return any(lacks_gpus) or _room(index, host, self.guest) >= 1

    def allows_with_credit(self, index: HostIndex, request: ClaimRequest) -> Mask:
        allowed = self.allows(index, EVERY_ROW)
        if (row := index.rows.get(request.credit.host or "")) is not None:
            allowed[row] |= bool(request.credit.cells or request.credit.devices)
        return allowed

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(("cells", self.guest), [index.column(_room, self.guest)])
        for resource, amount in self._amounts():
            yield Allowance(("resource", resource), measures.free_by_provider(index, resource), (amount,))

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return None

    def words(self) -> str:
        needs = " and ".join(self._words_for(resource, amount) for resource, amount in self._amounts())
        if self.kept:
            return (
                f"lacks {needs} in the {len(self.kept)} NUMA cell{'s' * (len(self.kept) > 1)} that the VM has"
            )
        return f"lacks {needs} on {'the NUMA node of a free GPU' if self.guest.devices else 'one NUMA node'}"

    def title(self) -> str:
        return f"Room for {' and '.join(self._words_for(*pair) for pair in self._amounts())} on a NUMA node"

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        for resource, amount in self._amounts():
            cause = "cores" if resource == DEDICATED_CPU else "huge_pages"
            lacking = failed & (index.column(_declared, resource) == 0)
            yield Blame(f"no_{cause}", f"has {self._words_for(resource, 'no')}", lacking)
            short = failed & (index.column(measures.free, resource) < amount)
            yield Blame(cause, f"has fewer than {self._words_for(resource, amount)} free", short)
        if self.guest.locality.pinned and index.fleet.agents:
            busy = failed & (index.column(_has_busy_cpus) != 0)
            yield Blame(
                "cleaning", f"{self.words()}, while a domain may run on cores that it has no claim to", busy
            )
        yield Blame(self.cause, self.words(), failed)

    def distance(self, index: HostIndex) -> Floats:
        shares = [index.column(measures.free, resource) / amount for resource, amount in self._amounts()]
        distances: Floats = np.sum([1 - np.minimum(share, 0.9) for share in shares], axis=0)
        return distances

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        """The most that the best node has, or shared vCPUs and plain memory where it has none."""
        guest = _guest_of(request.demand, self.kept)
        locality = guest.locality
        wanted = guest.size.vcpus if locality.pinned else 0

        def served(free: _Free) -> float:
            return min(free.threads / (wanted or np.inf), 1) + min(free.pages / (guest.pages or np.inf), 1)

        best = max(_pools(index.fleet, index.host(row), guest), key=served, default=_Free(0, 1, 0, 0))
        demand = without_locality(request.demand)
        steps = []
        if wanted and not best.threads:
            locality = replace(locality, pinned=False)
            steps.append("shared vCPUs in place of pinned ones")
        elif best.threads < wanted:
            demand = demand.with_less(SHARED_CPU, best.threads)
            steps.append(f"{best.threads} {SHARED_CPU}")
        if guest.pages and not best.pages:
            locality = replace(locality, page_mb=0)
            steps.append("no huge pages")
        elif best.pages < guest.pages:
            demand = demand.with_less(MEMORY, best.pages * locality.page_mb)
            steps.append(f"{best.pages * locality.page_mb} {MEMORY}")
        changed = replace(request, demand=with_locality(demand, locality))
        return Relaxation(f"ask for {' and '.join(steps)}", changed) if steps else None

    def _amounts(self) -> Amounts:
        locality = self.guest.locality
        amounts = (locality.cpu_class, self.guest.size.vcpus), (locality.memory_class, self.guest.pages)
        return tuple(pair for pair in amounts if locality.counts_by_node(pair[0]))

    def _words_for(self, resource: str, amount: int | str) -> str:
        plural = "s" * (amount != 1)
        if resource == DEDICATED_CPU:
            return f"{amount} dedicated CPU{plural}"
        return f"{amount} huge page{plural} of {page_size(self.guest.locality.page_mb)}"


def _has_busy_cpus(index: HostIndex, host: Host) -> float:
    return busy_cpus(index.fleet, host.uuid) != 0


def _declared(index: HostIndex, host: Host, resource: str) -> float:
    """A host may count PCPU without naming its cores, and then has none to pin to."""
    return host.record.topology is not None and resource in _totals(host.record.topology)


_totals = lru_cache(maxsize=1024)(Topology.totals)


def _guest_of(demand: Demand, kept: tuple[GuestSize, ...]) -> _Guest:
    devices = None if demand.is_open else tuple(demand.devices.items())
    return _Guest(demand.locality or ANYWHERE, size_asked(demand), devices, len(kept))


@lru_cache(maxsize=4096)
def room_on_nodes(demand: Demand, kept: tuple[GuestSize, ...]) -> Condition:
    return _RoomOnNodes(_guest_of(demand, kept), kept)
