"""What each host has left, as packing sees it: CPU, memory, and its cards."""

import itertools
from collections import Counter
from copy import copy
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from earmark.core.cards.geometry import CardState, Geometry
from earmark.core.cards.states import card_states
from earmark.core.index.hosts import Floats, HostIndex, Mask, Rows
from earmark.core.model import Demand, Host

CPU_CLASSES = ("VCPU", "PCPU")
MEMORY_CLASS = "MEMORY_MB"
# Any other class on a child provider is taken for a share of a device, such as a GPU or a NIC.
NOT_SHARES = frozenset({*CPU_CLASSES, MEMORY_CLASS, "DISK_GB"})
# The columns of `FreeRoom.table`. CARDS is the serial of a HostCards, and UNUSED is 1 where no CPU or memory
# is taken.
CPU, MEMORY, CARDS, FREE_CARDS, ALL_CARDS, UNUSED = range(6)
_COLUMNS = 6

_CACHED = 1 << 15


class Piece(NamedTuple):
    """What must come from one card: a device of a profile, or an amount of a class."""

    name: str
    amount: int


class Shape(NamedTuple):
    """A demand, less all that says where it may go."""

    cpu: int
    memory: int
    pieces: tuple[Piece, ...]


@lru_cache(maxsize=4096)
def shape_of(demand: Demand) -> Shape:
    totals = demand.resources
    pieces = [Piece(*pair) for part in demand.parts for pair in part.resources if pair[0] not in NOT_SHARES]
    pieces += [Piece(profile, 1) for profile, count in demand.devices.items() for _ in range(count)]
    cpu = sum(totals.get(resource, 0) for resource in CPU_CLASSES)
    return Shape(cpu, totals.get(MEMORY_CLASS, 0), tuple(sorted(pieces, reverse=True)))


class Pool(NamedTuple):
    """A child provider's inventory. It is to amounts what a geometry is to devices."""

    resource: str
    capacity: int


class PoolState(NamedTuple):
    pool: Pool
    free: int


# From here on, "card" means either.
Kind = Geometry | Pool
State = CardState | PoolState


def kind_of(state: State) -> Kind:
    return state.pool if isinstance(state, PoolState) else state.geometry


def free_share(state: State) -> float:
    return state.free / (state.pool.capacity if isinstance(state, PoolState) else state.geometry.slots or 1)


def share_of(kind: Kind, piece: Piece) -> float:
    """How much of such a card the piece takes, or 0 if the card never gives it."""
    if isinstance(kind, Pool):
        fits = piece.name == kind.resource and piece.amount <= kind.capacity
        return piece.amount / kind.capacity if fits else 0.0
    cut = kind.cuts.get(piece.name)
    return cut.size / kind.slots if cut is not None and cut.most else 0.0


def after_giving(state: State, piece: Piece) -> list[State]:
    """Each state in which the card could be left."""
    if isinstance(state, PoolState):
        fits = piece.name == state.pool.resource and piece.amount <= state.free
        return [PoolState(state.pool, state.free - piece.amount)] if fits else []
    return [state.add(piece.name, start) for _, start in state.starts(piece.name)]


class HostCards:
    """The cards of a host. Hosts whose cards are in the same states share one, and are solved once."""

    __slots__ = ("free", "kinds", "serial", "states", "whole")
    _serials = itertools.count()

    def __init__(self, states: tuple[State, ...]) -> None:
        self.states = states
        self.serial = next(self._serials)
        self.kinds = tuple(dict.fromkeys(map(kind_of, states)))
        shares = list(map(free_share, states))
        self.free = sum(shares)
        self.whole = shares.count(1)


_shared_cards = lru_cache(maxsize=_CACHED)(HostCards)
_NO_CARDS = HostCards(())


class Largest(NamedTuple):
    cpu: int
    memory: int
    cards: int


_Size = tuple[int, int, int]


class FreeRoom:
    """A row of `table` and the cards for each row of the index. `largest` is the most that any host has."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._at = 0
        self.table: Floats = np.zeros((0, _COLUMNS))
        # The same as two of its columns, in a form that is quick to read whole.
        self.is_used: Mask = np.zeros(0, bool)
        self.has_no_free_card: Mask = np.zeros(0, bool)
        self.cards_by_row: list[HostCards] = []
        self.largest = Largest(1, 1, 1)
        self._sizes: dict[int, _Size] = {}
        self._hosts_of_size: Counter[_Size] = Counter([(1, 1, 1)])

    def refresh(self) -> None:
        index = self._index
        if self._at == index.clock:
            return
        if more := len(index) - len(self.cards_by_row):
            self.table = np.concatenate([self.table, np.zeros((more, _COLUMNS))])
            self.is_used = np.concatenate([self.is_used, np.zeros(more, bool)])
            self.has_no_free_card = np.concatenate([self.has_no_free_card, np.zeros(more, bool)])
            self.cards_by_row += [_NO_CARDS] * more
        for row in index.changed_since(self._at):
            size = (1, 1, 1) if index.roots[row] is None else self._count(row, index.host(row))
            if size != self._sizes.get(row):
                self._resize(row, size)
        self._at = index.clock

    def copy_for(self, index: HostIndex) -> "FreeRoom":
        twin = copy(self)
        twin._index = index
        twin.table = self.table.copy()
        twin.is_used = self.is_used.copy()
        twin.has_no_free_card = self.has_no_free_card.copy()
        twin.cards_by_row = self.cards_by_row.copy()
        twin._sizes = self._sizes.copy()
        twin._hosts_of_size = self._hosts_of_size.copy()
        return twin

    def cards_at(self, rows: Rows) -> list[HostCards]:
        cards_by_row = self.cards_by_row
        return [cards_by_row[row] for row in rows.tolist()]

    def _resize(self, row: int, size: _Size) -> None:
        hosts = self._hosts_of_size
        old = self._sizes.get(row)
        self._sizes[row] = size
        hosts[size] += 1
        self.largest = Largest(*map(max, self.largest, size))
        if old is not None:
            hosts[old] -= 1
            if not hosts[old]:
                del hosts[old]
                self.largest = Largest(*map(max, zip(*hosts, strict=True)))

    def _count(self, row: int, host: Host) -> _Size:
        """Fill in the row, and return how large its host is."""
        fleet = self._index.fleet
        states: list[State] = [*card_states(fleet, host)]
        cpu = memory = all_cpu = all_memory = 0
        for provider in host.providers:
            used = fleet.usage(provider.uuid)
            for resource, inventory in provider.inventories.items():
                capacity = inventory.capacity
                free = max(capacity - used.get(resource, 0), 0)
                if resource in CPU_CLASSES:
                    cpu += free
                    all_cpu += capacity
                elif resource == MEMORY_CLASS:
                    memory += free
                    all_memory += capacity
                elif provider.parent is not None and resource not in NOT_SHARES and capacity:
                    states.append(_pool_state(resource, capacity, free))
        states.sort(key=_by_free)
        cards = self.cards_by_row[row] = _shared_cards(tuple(states)) if states else _NO_CARDS
        is_unused = cpu == all_cpu and memory == all_memory
        self.table[row] = cpu, memory, cards.serial, cards.free, len(states), is_unused
        self.is_used[row] = not is_unused or cards.whole < len(states)
        self.has_no_free_card[row] = not cards.free
        return all_cpu, all_memory, len(states)


@lru_cache(maxsize=_CACHED)
def _pool_state(resource: str, capacity: int, free: int) -> PoolState:
    return PoolState(Pool(resource, capacity), free)


_by_free = attrgetter("free")
