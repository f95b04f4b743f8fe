"""The devices of a demand that cares where things are, each way with its NICs, its cores and its pages."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice, product
from typing import NamedTuple

from earmark.core.cards.fabric import links_of
from earmark.core.cards.places import Place, anchors_of, nic_profile_of, places_of, places_of_devices
from earmark.core.cards.states import card_states
from earmark.core.fit.budget import Budget
from earmark.core.fit.cells import CellChooser
from earmark.core.fit.devices import Slice, slicings
from earmark.core.fit.nics import NicChooser, Piece
from earmark.core.fit.node_splits import node_splits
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
        """What the claim has already, and then those on the fewest nodes, unless a fabric has the say."""
        usable = _usable(self._places, self._nics.served if self._nics else None, self._cells is not None)
        cut = partial(
            slicings, self._fleet, self._host, self._demand, mappings, self._kept, self._budget, usable
        )
        if self._cells is None or sum(self._demand.devices.values()) < 2 or not self._can_be_split():
            yield from cut()
            return
        yield from islice(cut(), 1) if self._kept else ()
        on_nodes: dict[int, tuple[int, ...]] = {}
        for card, place in enumerate(self._places):
            if place.node is not None:
                on_nodes[place.node] = (*on_nodes.get(place.node, ()), card)
        wanted = tuple(pair for part in self._demand.parts for pair in part.devices)
        for split in node_splits(wanted, self._cells.nodes, self._room(usable), self._budget):
            if next(self._cells.ways(Counter(split), self._budget), None):
                yield from cut([on_nodes[node] for node in split])

    def _can_be_split(self) -> bool:
        """A fabric has few sets, and its own order for them. A NIC that is asked for by name sets no node."""
        profiles = self._demand.devices
        links = links_of(self._host)
        if links and (
            any(p in links.whole for p in profiles) or any(r.linked for r in self._demand.requests)
        ):
            return False
        cards = zip(card_states(self._fleet, self._host), self._places, strict=True)
        return not any(place.is_nic and nic_profile_of(state) in profiles for state, place in cards)

    def _room(self, usable: dict[int, Place]) -> Counter[tuple[str, int]]:
        """By profile and node, with what the claim has already."""
        states = card_states(self._fleet, self._host)
        kept = zip(self._kept, places_of_devices(self._host, self._kept), strict=True)
        room = Counter((device.profile, place.node) for device, place in kept if place.node is not None)
        for (card, place), profile in product(usable.items(), self._demand.devices):
            if place.node is not None:
                room[profile, place.node] += states[card].room(profile)
        return room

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
