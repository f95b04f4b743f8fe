"""How much of what a host has left the requests to come can be expected to use, given their mix.

Worth is counted in cards. A card is worth the share of it that the mix could still fill. A host is worth
what its cards are, as far as its CPU and memory can feed them. docs/replay.md gives the reasoning, and
docs/performance.md says how the constants were chosen.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from earmark.core.cards.geometry import CardState
from earmark.core.index.hosts import Floats
from earmark.core.model.memo import Memo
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
from earmark.core.ranking.gaps import ROUNDS, gap_worths
from earmark.core.ranking.mix import Mix

K = TypeVar("K")


class _Manner(NamedTuple):
    """How far to favour room that is in one piece.

    A gap among a card's slots that only `rare` of the requests fit is worth half. `squared` is how far a gap
    in a pool goes by the square of its size, and not by prices. `drain` keeps requests off emptier hosts.
    """

    rare: float
    squared: float
    drain: float


# While a fleet grows, a hole can wait for its match, and empty hosts take the large requests. Once it is
# steady, room for those comes only from cards and hosts that are left to empty.
_GROWING = _Manner(rare=0.05, squared=0, drain=0.07)
_STEADY = _Manner(rare=0.4, squared=0.5, drain=1)
# Profiles nest, so small ones fill almost any hole, and it is the large ones that find no room. This is how
# far a card with a geometry is judged by all the demand, and not only by the requests that fit it.
_LARGE_PROFILES = 0.5
# How far it is judged by all of its profiles alike, and not by the mix: what is asked for changes.
_ANY_PROFILE = 0.1
# Added for a card or a pool that nothing has touched, and for each card of a host on which none is touched.
_UNTOUCHED_CARD = 0.04
_UNTOUCHED_POOL = 0.01
_UNTOUCHED_HOST = 0.005
# Free cards are worth more on one host than on many, as far as the mix asks for several cards at once.
_TOGETHER = 0.01
# Draining goes by this power of how near a host is to having room for the largest such request.
_NEARNESS = 4
# How far a loss then goes by the cards alone, and not by what CPU and memory can feed. Otherwise hungry
# requests break into the large hosts while small ones have room.
_CARDS_ALONE = 0.7
# That and draining count half when such requests make this share of the demand.
_FEW = 0.03
# Lean and hungry requests share a host, so its CPU and memory go this much further than for either alone.
_STRETCH = 1.1
# How many requests, and how many pieces, stand for the mix.
SAMPLES = 8
_PIECE_SAMPLES = 32
# A pool's worth goes by this many leading bits of its amounts, so that pools of like size share a table.
_BITS = 10
# Prices take up to 50 ms to find. Past the first so many kinds of pool that are met, the rest go by size.
_PRICED_POOLS = 8
_NO_NEED = 1e-12


class Cut(NamedTuple):
    """The best way found to give pieces from a host's cards.

    What is lost is `before - after`, as far as the host can feed it, times `weight`, and `premium` on top.
    """

    before: float
    after: float
    weight: float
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
    """A piece that a kind of card is asked for, with its share of the card and its chance."""

    piece: Piece
    share: float
    chance: float


class Forecast:
    """It calls `give_way` after long work whose result is kept, and that may raise to end the turn."""

    def __init__(self, give_way: Callable[[], None] = lambda: None) -> None:
        self._give_way = give_way
        self._weights: Mapping[Shape, float] = {}
        self._manner = _GROWING
        self._asked: Memo[Kind, list[_Asked]] = Memo(self._asked_of)
        self._gaps: Memo[Pool, tuple[int, Floats]] = Memo(self._gaps_of)
        self._best_way: Memo[tuple[State, Piece], tuple[float, State] | None] = Memo(self._find_way)
        self.sample: Memo[tuple[Kind, ...], Sample] = Memo(self._sample)
        self.worth: Memo[State, float] = Memo(self._worth)

    def follow(self, mix: Mix) -> None:
        """In place, because the memos make cycles, and the server never collects an old cycle."""
        self._weights = mix.weights
        self._manner = _STEADY if mix.is_steady else _GROWING
        for memo in (self._asked, self._gaps, self._best_way, self.sample, self.worth):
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
        if not several:
            return Cut(before, after, 1, premium)
        left = sum(map(free_share, states))
        care = several / (several + _FEW)
        premium += _TOGETHER * several * (cards.free**2 - left**2)
        premium += care * self._manner.drain * min(cards.whole / most, 1) ** _NEARNESS
        premium += care * _CARDS_ALONE * (before - after)
        return Cut(before, after, 1 - care * _CARDS_ALONE, premium)

    def _find_way(self, key: tuple[State, Piece]) -> tuple[float, State] | None:
        after = max(after_giving(*key), key=self.worth.__getitem__, default=None)
        return None if after is None else (self.worth[key[0]] - self.worth[after], after)

    def _worth(self, state: State) -> float:
        is_untouched = free_share(state) == 1
        if isinstance(state, PoolState):
            return self._pool_worth(state) + _UNTOUCHED_POOL * is_untouched
        return self._card_worth(state) + _UNTOUCHED_CARD * is_untouched

    def _pool_worth(self, state: PoolState) -> float:
        shift, worths = self._gaps[state.pool]
        worth = worths.item(state.free >> shift)
        return worth + self._manner.squared * (free_share(state) ** 2 - worth)

    def _card_worth(self, state: CardState) -> float:
        """What one profile would fill, as a mean over the requests that fit, and less if few of them do."""
        pieces = self._asked[state.geometry]
        rare = self._manner.rare
        worth = free_share(state)
        if fills := [(state.room(piece.name) * share, share, chance) for piece, share, chance in pieces]:
            fitting = sum([chance for fill, _, chance in fills if fill])
            worth = sum([fill * chance for fill, _, chance in fills]) * (1 + rare) / (fitting + rare)
            demand = sum([share * chance for _, share, chance in fills])
            by_demand = sum([fill * share * chance for fill, share, chance in fills]) / demand
            worth += _LARGE_PROFILES * (by_demand - worth)
        return worth + _ANY_PROFILE * (state.worth - worth)

    def _gaps_of(self, pool: Pool) -> tuple[int, Floats]:
        shift = max(pool.capacity.bit_length() - _BITS, 0)
        asked = tuple([(max(piece.amount >> shift, 1), chance) for piece, _, chance in self._asked[pool]])
        rounds = ROUNDS if len(self._gaps) < _PRICED_POOLS else 1
        worths = gap_worths(pool.capacity >> shift, asked, rounds)
        # If this raises, `gap_worths` has kept its answer for the next turn.
        if rounds > 1:
            self._give_way()
        return shift, worths

    def _asked_of(self, kind: Kind) -> list[_Asked]:
        weights: dict[Piece, float] = {}
        for shape, weight in self._weights.items():
            if piece := next((piece for piece in shape.pieces if share_of(kind, piece)), None):
                weights[piece] = weights.get(piece, 0) + weight
        if isinstance(kind, Pool):
            # A request for all of a pool neither leaves a gap nor fills one.
            weights.pop(Piece(*kind), None)
        picks = Counter(_evenly(dict(sorted(weights.items())), _PIECE_SAMPLES))
        return [_Asked(piece, share_of(kind, piece), n / _PIECE_SAMPLES) for piece, n in picks.items()]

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
