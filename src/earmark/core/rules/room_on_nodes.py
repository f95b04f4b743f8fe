"""What the rule on exact cores means for a request: some NUMA nodes must have its cores and pages free."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, Selection, measures
from earmark.core.index.hosts import fixed
from earmark.core.index.nodes import Table, devices_on_nodes, free_on_nodes, names_them, sizes_of_nodes
from earmark.core.model import Amounts, Demand, Host
from earmark.core.model.locality import ANYWHERE, GuestSize, size_asked, with_locality, without_locality
from earmark.core.model.node_use import busy_on
from earmark.core.model.request import ClaimRequest
from earmark.core.model.topology import DEDICATED_CPU, MEMORY, SHARED_CPU, Locality, page_size
from earmark.core.rules.contract import Allowance, Blame, Condition, Relaxation, RoomTest

_PLENTY = 1 << 30


class _Guest(NamedTuple):
    """`devices` is None where they are yet to be chosen. `cells` is how many it must keep, if any."""

    locality: Locality
    size: GuestSize
    devices: Amounts | None
    cells: int

    @property
    def threads(self) -> int:
        return self.size.vcpus if self.locality.pinned else 0

    @property
    def pages(self) -> int:
        return self.size.memory_mb // self.locality.page_mb if self.locality.page_mb else 0


class _Pools(NamedTuple):
    """By host and node, what a guest could use. One that may be divided finds the sum in the first column.

    `width` is the threads of a core, and `most` how many guests the node's devices could serve.
    """

    threads: Table
    pages: Table
    width: Table
    most: Table


def _pools(index: HostIndex, guest: _Guest, rows: Selection) -> _Pools:
    free = free_on_nodes(index, guest.locality.page_mb)[rows]
    sizes = sizes_of_nodes(index, guest.locality.page_mb)[rows]
    threads = free["threads"]
    pages = free["pages"]
    most = np.full(threads.shape, _PLENTY)
    if guest.devices:
        most = devices_on_nodes(index, tuple(profile for profile, _ in guest.devices))[rows]["room"]
        threads = threads * (most > 0)
        pages = pages * (most > 0)
    is_one_cell = _is_one_cell(guest, sizes)
    if is_one_cell is True:
        return _Pools(threads, pages, np.maximum(sizes["width"], 1), most)
    first = np.arange(threads.shape[1]) == 0
    return _Pools(
        np.where(is_one_cell, threads, threads.sum(axis=1, keepdims=True) * first),
        np.where(is_one_cell, pages, pages.sum(axis=1, keepdims=True) * first),
        np.where(is_one_cell, np.maximum(sizes["width"], 1), 1),
        np.where(is_one_cell, most, _PLENTY),
    )


def _is_one_cell(guest: _Guest, sizes: Table) -> Mask | bool:
    """Whether it is sure to be on one node, on every host or on each."""
    if guest.cells or guest.devices is None:
        return guest.cells == 1
    if guest.devices:
        return sum(count for _, count in guest.devices) == 1
    is_large_enough = (sizes["threads"] >= guest.threads) & (sizes["pages"] >= guest.pages)
    return np.asarray(is_large_enough.any(axis=1, keepdims=True))


def _room(index: HostIndex, guest: _Guest) -> Floats:
    """For every row, at most how many such guests it can take."""
    pools = _pools(index, guest, EVERY_ROW)
    times = pools.most
    if guest.threads:
        times = np.minimum(times, pools.threads // pools.width // -(-guest.threads // pools.width))
    if guest.pages:
        times = np.minimum(times, pools.pages // guest.pages)
    room: Floats = times.sum(axis=1, dtype=np.float64)
    return room


@dataclass(frozen=True)
class _RoomOnNodes(RoomTest):
    """A host that lacks the GPUs themselves is left to the rule on slots, which can say more about it.

    `kept` are the cells that a move must keep. A host that cannot give those may still take a new claim.
    """

    cause = "cores"

    guest: _Guest
    kept: tuple[GuestSize, ...]

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        pools = _pools(index, self.guest, rows)
        has_both = (pools.threads >= self.guest.threads) & (pools.pages >= self.guest.pages)
        allowed: Mask = np.asarray(has_both.any(axis=1))
        for profile, count in self.guest.devices or ():
            allowed |= index.column(measures.room, profile)[rows] < count
        return allowed

    def is_met_by_credit(self, index: HostIndex, request: ClaimRequest, row: int) -> bool:
        return bool(request.credit.cells or request.credit.devices)

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(("cells", self.guest), [_room(index, self.guest)])
        for resource, amount in self._amounts():
            yield Allowance(("resource", resource), measures.free_by_provider(index, resource), (amount,))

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
            lacking = failed & (index.column(names_them, resource) == 0)
            yield Blame(f"no_{cause}", f"has {self._words_for(resource, 'no')}", lacking)
            short = failed & (index.column(measures.free, resource) < amount)
            yield Blame(cause, f"has fewer than {self._words_for(resource, amount)} free", short)
        if self.guest.locality.pinned and index.fleet.agents:
            busy = failed & (index.column(_has_busy_cpus) != 0)
            yield Blame(
                "cleaning", f"{self.words()}, while a domain may run on cores that it has no claim to", busy
            )
        if self.guest.pages and index.fleet.agents:
            busy = failed & (index.column(_has_busy_pages, self.guest.locality.page_mb) != 0)
            yield Blame("cleaning", f"{self.words()}, while pages may be in use with no claim to them", busy)
        yield Blame(self.cause, self.words(), failed)

    def distance(self, index: HostIndex) -> Floats:
        shares = [index.column(measures.free, resource) / amount for resource, amount in self._amounts()]
        distances: Floats = np.sum([1 - np.minimum(share, 0.9) for share in shares], axis=0)
        return distances

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        """The most that the best node has, or shared vCPUs and plain memory where it has none."""
        guest = _guest_of(request.demand, self.kept)
        locality = guest.locality
        pools = _pools(index, guest, slice(row, row + 1))
        served = np.minimum(pools.threads / (guest.threads or np.inf), 1)
        best = int((served + np.minimum(pools.pages / (guest.pages or np.inf), 1)).argmax())
        threads = pools.threads.item(best)
        pages = pools.pages.item(best)
        demand = without_locality(request.demand)
        steps = []
        if guest.threads and not threads:
            locality = replace(locality, pinned=False)
            steps.append("shared vCPUs in place of pinned ones")
        elif threads < guest.threads:
            demand = demand.with_less(SHARED_CPU, threads)
            steps.append(f"{threads} {SHARED_CPU}")
        if guest.pages and not pages:
            locality = replace(locality, page_mb=0)
            steps.append("no huge pages")
        elif pages < guest.pages:
            demand = demand.with_less(MEMORY, pages * locality.page_mb)
            steps.append(f"{pages * locality.page_mb} {MEMORY}")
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


@fixed
def _has_busy_cpus(index: HostIndex, host: Host) -> float:
    return busy_on(index.fleet, host.uuid).cpus != 0


@fixed
def _has_busy_pages(index: HostIndex, host: Host, page_mb: int) -> float:
    return any(size == page_mb for _, size in busy_on(index.fleet, host.uuid).pages)


def _guest_of(demand: Demand, kept: tuple[GuestSize, ...]) -> _Guest:
    devices = None if demand.is_open else tuple(demand.devices.items())
    return _Guest(demand.locality or ANYWHERE, size_asked(demand), devices, len(kept))


@lru_cache(maxsize=4096)
def room_on_nodes(demand: Demand, kept: tuple[GuestSize, ...]) -> Condition:
    return _RoomOnNodes(_guest_of(demand, kept), kept)
