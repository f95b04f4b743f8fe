"""How much of what a host has left the requests to come can be expected to use, given their mix.

Worth is counted in cards. A card is worth the share of it that the mix could still fill. A host is worth
what its cards are, as far as its CPU and memory can feed them. docs/replay.md gives the reasoning, and
docs/performance.md says how the constants were chosen.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from earmark.core.cards.geometry import CardState
from earmark.core.index.hosts import Floats
from earmark.core.ranking.free_room import (
    HostCards,
    Kind,
    Piece,
    Pool,
    PoolState,
    Shape,
    State,
    after_giving,
    free_share,
    share_of,
)
from earmark.core.ranking.memo import Memo
from earmark.core.ranking.mix import Mix

K = TypeVar("K")


class _Manner(NamedTuple):
    """A hole that only `rare` of the requests fit is worth half. `drain` keeps requests off emptier hosts."""

    rare: float
    drain: float


# While a fleet grows, a hole can wait for its match, and empty hosts take the large requests. Once it is
# steady, room for those comes only from cards and hosts that are left to empty.
_GROWING = _Manner(rare=0.05, drain=0.05)
_STEADY = _Manner(rare=0.4, drain=4)
# Profiles nest, so small ones fill almost any hole, and it is the large ones that find no room. This is how
# far a card with a geometry is judged by all the demand, and not only by the requests that fit it.
_LARGE_PROFILES = 0.5
# How far it is judged by all of its profiles alike, and not by the mix: what is asked for changes.
_ANY_PROFILE = 0.1
# Added for a card that nothing has touched, and for each card of a host on which none is touched.
_UNTOUCHED_CARD = 0.04
_UNTOUCHED_HOST = 0.005
# Free cards are worth more on one host than on many, as far as the mix asks for several cards at once.
_TOGETHER = 0.025
# Draining counts half when such requests make this share of the demand.
_FEW = 0.03
# Lean and hungry requests share a host, so its CPU and memory go this much further than for either alone.
_STRETCH = 1.1
# How many requests, and how many pieces, stand for the mix.
SAMPLES = 8
_PIECE_SAMPLES = 32
# A pool's worth goes by this many leading bits of its amounts, so that pools of like size share a table.
_BITS = 10
_NO_NEED = 1e-12


class Cut(NamedTuple):
    """The best way found to give pieces from a host's cards. `premium` is lost on top of `before - after`."""

    before: float
    after: float
    premium: float


class Sample(NamedTuple):
    """Stands for the requests that a host with some kinds of card serves, or one with none.

    `needs` has three runs: the pieces that one CPU feeds, those that one MB feeds, and the size of each.
    `several` is the share of the demand that is for more than one card at once, and `most` the largest.
    """

    needs: Floats
    several: float
    most: float


class _Asked(NamedTuple):
    """What a kind of card is asked for. `whole` is the chance of all of a pool, which `pieces` leaves out."""

    pieces: list[tuple[Piece, float, float]]
    whole: float


class Forecast:
    def __init__(self) -> None:
        self._weights: Mapping[Shape, float] = {}
        self._manner = _GROWING
        self._asked: Memo[Kind, _Asked] = Memo(self._asked_of)
        self._fills: Memo[Pool, tuple[int, list[float]]] = Memo(self._fills_of)
        self._best_way: Memo[tuple[State, Piece], tuple[float, State] | None] = Memo(self._find_way)
        self.sample: Memo[tuple[Kind, ...], Sample] = Memo(self._sample)
        self.worth: Memo[State, float] = Memo(self._worth)

    def follow(self, mix: Mix) -> None:
        """In place, because the memos make cycles, and the server never collects an old cycle."""
        self._weights = mix.weights
        self._manner = _STEADY if mix.is_steady else _GROWING
        for memo in (self._asked, self._fills, self._best_way, self.sample, self.worth):
            memo.clear()

    def cut(self, cards: HostCards, pieces: tuple[Piece, ...]) -> Cut | None:
        """Each piece comes from the card that loses least by it. None if one finds no card that way."""
        states = list(cards.states)
        best_way = self._best_way
        before = after = sum([self.worth[state] for state in states])
        for piece in pieces:
            ways = [
                (way[0], at, way[1]) for at, state in enumerate(states) if (way := best_way[state, piece])
            ]
            if not ways:
                return None
            loss, at, state = min(ways)
            after -= loss
            states[at] = state
        premium = _UNTOUCHED_HOST * len(states) if pieces and cards.whole == len(states) else 0
        _, several, most = self.sample[cards.kinds]
        if several:
            left = sum(map(free_share, states))
            premium += _TOGETHER * several * (cards.free**2 - left**2)
            premium += self._manner.drain * several / (several + _FEW) * min(cards.whole / most, 1) ** 2
        return Cut(before, after, premium)

    def _find_way(self, key: tuple[State, Piece]) -> tuple[float, State] | None:
        after = max(after_giving(*key), key=self.worth.__getitem__, default=None)
        return None if after is None else (self.worth[key[0]] - self.worth[after], after)

    def _worth(self, state: State) -> float:
        worth = self._pool_worth(state) if isinstance(state, PoolState) else self._card_worth(state)
        return worth + (_UNTOUCHED_CARD if free_share(state) == 1 else 0)

    def _pool_worth(self, state: PoolState) -> float:
        shift, fills = self._fills[state.pool]
        free = free_share(state)
        fill = fills[state.free >> shift]
        return fill + self._asked[state.pool].whole * (1 - fill) if free == 1 else fill * free

    def _card_worth(self, state: CardState) -> float:
        """What one profile would fill, as a mean over the requests that fit, and less if few of them do."""
        pieces = self._asked[state.geometry].pieces
        rare = self._manner.rare
        worth = free_share(state)
        if fills := [(state.room(piece.name) * share, share, chance) for piece, share, chance in pieces]:
            fitting = sum([chance for fill, _, chance in fills if fill])
            worth = sum([fill * chance for fill, _, chance in fills]) * (1 + rare) / (fitting + rare)
            demand = sum([share * chance for _, share, chance in fills])
            by_demand = sum([fill * share * chance for fill, share, chance in fills]) / demand
            worth += _LARGE_PROFILES * (by_demand - worth)
        return worth + _ANY_PROFILE * (state.worth - worth)

    def _fills_of(self, pool: Pool) -> tuple[int, list[float]]:
        shift = max(pool.capacity.bit_length() - _BITS, 0)
        sizes = [(max(piece.amount >> shift, 1), chance) for piece, _, chance in self._asked[pool].pieces]
        return shift, _fills(tuple(sizes), self._manner.rare)

    def _asked_of(self, kind: Kind) -> _Asked:
        """Each piece comes with its share of the card and its chance."""
        weights: dict[Piece, float] = {}
        for shape, weight in self._weights.items():
            if piece := next((piece for piece in shape.pieces if share_of(kind, piece)), None):
                weights[piece] = weights.get(piece, 0) + weight
        total = sum(weights.values())
        # A request for all of a pool neither leaves a hole nor fills one.
        whole = weights.pop(Piece(*kind), 0) if isinstance(kind, Pool) else 0
        picks = Counter(_evenly(dict(sorted(weights.items())), _PIECE_SAMPLES))
        pieces = [(piece, share_of(kind, piece), count / _PIECE_SAMPLES) for piece, count in picks.items()]
        return _Asked(pieces, whole and whole / total)

    def _sample(self, kinds: tuple[Kind, ...]) -> Sample:
        """Requests are picked by the demand that they make: of cards or, on a host with none, of CPU."""
        if kinds:
            sizes = {shape: size_of(shape.pieces, kinds) for shape in self._weights}
        else:
            sizes = {shape: 0 if shape.pieces else shape.cpu for shape in self._weights}
        asking = sorted(
            (s for s in sizes if sizes[s]), key=lambda s: (s.cpu / sizes[s], s.memory / sizes[s], s)
        )
        demand = {shape: self._weights[shape] * sizes[shape] for shape in asking}
        picks = [(s.cpu, s.memory, sizes[s], len(s.pieces) or 1) for s in _evenly(demand, SAMPLES)]
        cpu, memory, size, count = np.array(picks or [(0, 0, bool(kinds), 1)] * SAMPLES, np.float64).T
        feeds = count * (_STRETCH if kinds else 1) / np.maximum([cpu, memory], _NO_NEED)
        large = [shape for shape in demand if kinds and sizes[shape] > 1]
        several = sum(demand[shape] for shape in large) / sum(demand.values()) if large else 0
        return Sample(np.append(feeds, size / count), several, max(map(sizes.__getitem__, large), default=1))


@lru_cache(maxsize=64)
def _fills(sizes: tuple[tuple[int, float], ...], rare: float) -> list[float]:
    """For a hole of each size, the share of it that requests fill as they come, one after another.

    `sizes` are those of the requests, each with its chance. The fewer of them fit, the less a hole is worth.
    """
    if not sizes:
        return [1.0] * (1 << _BITS)
    filled = [0.0]
    for hole in range(1, 1 << _BITS):
        gain = fitting = 0.0
        for size, chance in sizes:
            if size <= hole:
                gain += chance * (size + filled[hole - size])
                fitting += chance
        filled.append(gain * (1 + rare) / (fitting + rare))
    return [amount / max(hole, 1) for hole, amount in enumerate(filled)]


def size_of(pieces: tuple[Piece, ...], kinds: Collection[Kind]) -> float:
    """In cards."""
    return sum(max([share_of(kind, piece) for kind in kinds], default=0) for piece in pieces)


def _evenly(weights: Mapping[K, float], count: int) -> list[K]:
    """Keys at even steps through the weights, so that each comes up about as often as its weight says."""
    if not weights:
        return []
    keys = list(weights)
    running = np.cumsum(list(weights.values()))
    return [keys[at] for at in running.searchsorted((np.arange(count) + 0.5) * running[-1] / count)]
