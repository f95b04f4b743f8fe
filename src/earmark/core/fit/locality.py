"""The devices of a demand that cares where things are, each way with its NICs, its cores and its pages."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from earmark.core.cards.places import Place, anchors_of, places_of, places_of_devices
from earmark.core.fit.budget import Budget
from earmark.core.fit.cells import CellChooser
from earmark.core.fit.devices import Slice, slicings
from earmark.core.fit.nics import NicChooser, Piece
from earmark.core.model import Allocations, Demand, Fleet, Holding, Host
from earmark.core.model.topology import DEDICATED_CPU, MEMORY, SHARED_CPU, Cell, Topology


class Located(NamedTuple):
    allocations: Allocations
    devices: tuple[Piece, ...]
    cells: tuple[Cell, ...]


class Locator:
    """It completes the fits of one demand on one host, once their providers are chosen."""

    def __init__(
        self, fleet: Fleet, host: Host, demand: Demand, budget: Budget, credit: Holding, roomy: bool | None
    ) -> None:
        locality = demand.locality
        assert locality is not None
        self._fleet = fleet
        self._host = host
        self._demand = demand
        self._budget = budget
        self._topology = host.record.topology or Topology()
        self._places = places_of(host)
        self._kept = credit.devices if credit.host == host.uuid else ()
        self._nics = None
        self._cells = None
        if locality.near_nic is not None:
            self._nics = NicChooser(fleet, host, locality.near_nic, locality.nic_profile, self._kept)
        if locality.has_cells:
            self._cells = CellChooser(fleet, host, demand, credit, roomy, self._topology)

    def ways(self, allocations: Allocations, mappings: dict[str, list[str]]) -> Iterator[Located]:
        # The cards of a Nova host are amounts, and have no known place.
        if self._host.bound is not None:
            return
        drawn_on = self._nodes_drawn_on(allocations) if self._cells else set()
        for devices in self._slicings(mappings):
            for cells in self._cells.ways(self._anchors(devices), self._budget) if self._cells else [()]:
                if drawn_on.issubset(cell.node for cell in cells):
                    for nics in self._nics.ways(devices, self._budget) if self._nics else [()]:
                        yield Located(self._in_whole_cores(allocations, cells), (*devices, *nics), cells)

    def _slicings(self, mappings: dict[str, list[str]]) -> Iterator[tuple[Piece, ...]]:
        """Those on one node first, unless the host's fabric or the claim's own devices have the say."""

        def among(cards: dict[int, Place]) -> Iterator[tuple[Piece, ...]]:
            return slicings(self._fleet, self._host, self._demand, mappings, self._kept, self._budget, cards)

        usable = _usable(self._places, self._nics.served if self._nics else None, self._cells is not None)
        is_free = not self._kept and self._host.record.fabric is None
        if self._cells is None or not is_free or sum(self._demand.devices.values()) < 2:
            yield from among(usable)
            return
        for node in filter(self._cells.holds_all, self._cells.nodes):
            yield from among({at: p for at, p in usable.items() if p.node == node or p.is_nic})
        yield from (devices for devices in among(usable) if len(self._anchors(devices)) > 1)

    def _anchors(self, devices: tuple[Piece, ...]) -> Counter[int | None]:
        new = [self._places[device.card] for device in devices if isinstance(device, Slice)]
        kept = [device for device in devices if not isinstance(device, Slice)]
        return anchors_of([*new, *places_of_devices(self._host, kept)])

    def _nodes_drawn_on(self, allocations: Allocations) -> set[int]:
        """Where a host counts shared vCPUs or plain memory by node, the guest must be on that node."""
        names = {
            self._fleet.providers[uuid].name
            for uuid, amounts in allocations.items()
            if SHARED_CPU in amounts or MEMORY in amounts
        }
        return {node.id for node in self._topology.nodes if f"{self._host.name}/{node.child_name}" in names}

    def _in_whole_cores(self, allocations: Allocations, cells: tuple[Cell, ...]) -> Allocations:
        """A claim is charged for the idle sibling of its last vCPU too, as no one else can have it."""
        threads = sum(len(cell.cpus) for cell in cells)
        root = self._host.uuid
        if not threads or allocations.get(root, {}).get(DEDICATED_CPU, threads) == threads:
            return allocations
        return allocations | {root: allocations[root] | {DEDICATED_CPU: threads}}


@lru_cache(maxsize=4096)
def _usable(places: tuple[Place, ...], served: frozenset[int] | None, needs_node: bool) -> dict[int, Place]:
    """The cards that a new device may come from. Do not write to it."""
    cards = (pair for pair in enumerate(places) if served is None or pair[0] in served)
    return {at: place for at, place in cards if place.is_nic or place.node is not None or not needs_node}
