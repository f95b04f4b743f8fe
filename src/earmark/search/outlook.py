"""How much of what a host has left the requests to come can be expected to use, given their mix.

Worth is counted in cards. A card is worth the share of it that the mix could still fill. A host is worth
what its cards are, as far as its CPU and memory can feed them. docs/replay.md gives the reasoning.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from earmark.search.index import Floats
from earmark.search.memo import Memo
from earmark.search.stock import (
    Bank,
    Kind,
    Piece,
    PoolState,
    Shape,
    State,
    after_giving,
    free_share,
    kind_of,
    room_for,
    share_of,
)

K = TypeVar("K")

# A hole that only this share of the requests fits is worth half, as it will wait long for one.
_RARE = 0.03
# Profiles nest, so small ones fill almost any hole, and it is the large ones that find no room. This is how
# far a card with a geometry is judged by all the demand, and not only by the requests that fit it.
_LARGE_PROFILES = 0.5
# How far it is judged by all of its profiles alike, and not by the mix: what is asked for changes.
_ANY_PROFILE = 0.1
# Added for a card that nothing has touched, and for each card of a host on which none is touched.
_UNTOUCHED_CARD, _UNTOUCHED_HOST = 0.02, 0.015
# Free cards are worth more on one host than on many, as far as the mix asks for several cards at once.
_TOGETHER = 0.05
# How many requests stand for the mix.
_SAMPLES, _PIECE_SAMPLES = 32, 128
_NO_NEED = 1e-12


class Cut(NamedTuple):
    """The best way found to give some pieces from a bank. `premium` is lost on top of `before - after`."""

    before: float
    after: float
    premium: float


class Outlook:
    """`samples[sample_of[kinds]]` stands for the requests that a host with such cards serves.

    Its rows are the requests that one CPU feeds, those that one MB feeds, and the size of each.
    """

    def __init__(self, weights: Mapping[Shape, float]) -> None:
        self._weights = weights
        self._pieces: Memo[Kind, list[tuple[Piece, float, float]]] = Memo(self._pieces_for)
        self._together: list[float] = []
        self.samples: Floats = np.zeros((0, 3, _SAMPLES))
        self.sample_of: Memo[tuple[Kind, ...], int] = Memo(self._add_sample)
        self.worth: Memo[State, float] = Memo(self._worth)
        self._best_way: Memo[tuple[State, Piece], tuple[float, State] | None] = Memo(self._find_way)

    def cut(self, bank: Bank, pieces: tuple[Piece, ...]) -> Cut | None:
        """Each piece comes from the card that loses least by it. None if one finds no card that way."""
        states, best_way = list(bank.states), self._best_way
        before = after = sum([self.worth[state] for state in states])
        for piece in pieces:
            ways = [
                (way[0], at, way[1]) for at, state in enumerate(states) if (way := best_way[state, piece])
            ]
            if not ways:
                return None
            loss, at, state = min(ways)
            after, states[at] = after - loss, state
        left = sum(map(free_share, states))
        premium = self._together[self.sample_of[bank.kinds]] * (bank.free**2 - left**2)
        if pieces and bank.free == len(states):
            premium += _UNTOUCHED_HOST * max(len(states), 2)
        return Cut(before, after, premium)

    def _find_way(self, key: tuple[State, Piece]) -> tuple[float, State] | None:
        after = max(after_giving(*key), key=self.worth.__getitem__, default=None)
        return None if after is None else (self.worth[key[0]] - self.worth[after], after)

    def _worth(self, state: State) -> float:
        """What one size would fill, as a mean over the requests that fit, and less if few of them do."""
        pieces, free = self._pieces[kind_of(state)], free_share(state)
        fills = [(room_for(state, piece) * share, share, chance) for piece, share, chance in pieces]
        worth = free
        if fills:
            fitting = sum([chance for fill, _, chance in fills if fill])
            worth = sum([fill * chance for fill, _, chance in fills]) * (1 + _RARE) / (fitting + _RARE)
        if not isinstance(state, PoolState):
            if demand := sum([share * chance for _, share, chance in fills]):
                by_demand = sum([fill * share * chance for fill, share, chance in fills]) / demand
                worth += _LARGE_PROFILES * (by_demand - worth)
            worth += _ANY_PROFILE * (state.worth - worth)
        return worth + (_UNTOUCHED_CARD if free == 1 else 0)

    def _pieces_for(self, kind: Kind) -> list[tuple[Piece, float, float]]:
        """The pieces that such a card is asked for, each with its share of the card and its chance."""
        weights: dict[Piece, float] = {}
        for shape, weight in self._weights.items():
            if piece := next((piece for piece in shape.pieces if share_of(kind, piece)), None):
                weights[piece] = weights.get(piece, 0) + weight
        picks = Counter(_evenly(dict(sorted(weights.items())), _PIECE_SAMPLES))
        return [(piece, share_of(kind, piece), count / _PIECE_SAMPLES) for piece, count in picks.items()]

    def _add_sample(self, kinds: tuple[Kind, ...]) -> int:
        """Requests are picked by the demand that they make: of cards or, on a host with none, of CPU."""
        if kinds:
            sizes = {shape: _size(shape, kinds) for shape in self._weights}
        else:
            sizes = {shape: 0 if shape.pieces else shape.cpu for shape in self._weights}
        asking = sorted(
            (s for s in sizes if sizes[s]), key=lambda s: (s.cpu / sizes[s], s.memory / sizes[s], s)
        )
        demand = {shape: self._weights[shape] * sizes[shape] for shape in asking}
        sample = [(s.cpu, s.memory, sizes[s]) for s in _evenly(demand, _SAMPLES)]
        cpu, memory, size = np.array(sample or [(0, 0, bool(kinds))] * _SAMPLES, np.float64).T
        rows = [1 / np.maximum(cpu, _NO_NEED), 1 / np.maximum(memory, _NO_NEED), size]
        self.samples = np.concatenate([self.samples, [rows]])
        several = sum(amount for shape, amount in demand.items() if kinds and sizes[shape] > 1)
        self._together.append(_TOGETHER * several / sum(demand.values()) if several else 0.0)
        return len(self._together) - 1


def _size(shape: Shape, kinds: tuple[Kind, ...]) -> float:
    return sum(max(share_of(kind, piece) for kind in kinds) for piece in shape.pieces)


def _evenly(weights: Mapping[K, float], count: int) -> list[K]:
    """Keys at even steps through the weights, so that each comes up about as often as its weight says."""
    if not weights:
        return []
    keys, running = list(weights), np.cumsum(list(weights.values()))
    return [keys[at] for at in running.searchsorted((np.arange(count) + 0.5) * running[-1] / count)]
