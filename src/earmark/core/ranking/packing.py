"""The default policy: place a request where it spoils the least for those to come."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from earmark.core.cards.states import card_states
from earmark.core.fit.devices import Slice
from earmark.core.fit.tree import Fit
from earmark.core.index.hosts import Floats, HostIndex, Mask, Rows
from earmark.core.model import Demand, Host
from earmark.core.model.memo import Bounded, Memo
from earmark.core.ranking.forecast import SAMPLES, Forecast
from earmark.core.ranking.free_room import (
    CARDS,
    CPU,
    MEMORY,
    NOT_SHARES,
    UNUSED,
    HostCards,
    Piece,
    Pool,
    PoolState,
    Shape,
    shape_of,
    share_of,
)
from earmark.core.ranking.mix import Mix
from earmark.core.ranking.scarcity import Scarcity
from earmark.core.ranking.shortlist import shortlist
from earmark.core.ranking.simple import BestFit
from earmark.errors import SearchLimit

# A host in an earlier tier always comes first. The last is for those whose cards seem to have no room.
_FIRST, _LARGEST_UNUSED, _SPARE_CARDS, _NO_ROOM = range(4)
_TIERS = 4
# The weight of best-fit beside a loss: of one card, and on a host with no cards, of the request's own CPU.
_FIT_WITH_CARDS = 0.01
_FIT_WITHOUT = 0.25
# Beside CPU in that best-fit: enough to settle a tie, and no more.
_MEMORY_WEIGHT = 0.001
# Cards that are worth less than this together are no reason to keep other VMs off their host.
_CRUMBS = 0.01
_ENDLESS = 1e18
_ROUNDING = 1e-6
_EARLIER_CLAIMS = 1024
_FITS_COMPARED = 32
# To score more hosts than this at once, as each new mix asks, would keep other callers waiting.
_MOST_HOSTS_SCORED = 16_384
# With fewer rows than this, finding those that are alike costs more than it saves.
_MANY_ROWS = 160


# All that a host's cards add to its score, for one list of pieces. The needs of its sample follow.
_BEFORE, _AFTER, _HAS_NO_CARDS, _LOSS_WEIGHT, _FIT_WEIGHT, _EXTRA, _TIER, _NEEDS = range(8)


class Pack(BestFit):
    """It starts from the claims that the fleet holds, so that a new process is not blind."""

    def __init__(self, index: HostIndex) -> None:
        super().__init__(index)
        latest = deque(index.fleet.claims.values(), _EARLIER_CLAIMS)
        demands = [claim.demand for claim in latest if claim.demand is not None]
        self._mix = Mix(map(shape_of, demands), len(index.fleet.claims))
        self._scarcity = Scarcity(index, demands)
        self._forecast = Forecast(index.give_way)
        self._terms: Memo[tuple[HostCards, tuple[Piece, ...]], Floats] = Memo(self._work_out_terms)
        self._alone: Bounded[tuple[Shape, bytes], float] = Bounded()
        self._version: Hashable = None

    @property
    def version(self) -> Hashable:
        self.keep_up()
        return self._version

    def observe(self, demand: Demand, ahead: int = 0) -> None:
        super().observe(demand, ahead)
        fleet = self.index.fleet
        shape = shape_of(demand)
        if shape.pieces:
            self._scarcity.observe(demand)
        self._mix.observe(shape, len(fleet.trees), len(fleet.claims) + ahead)

    def keeps_scores_for(self, demand: Demand, times_in_search: int) -> bool:
        return super().keeps_scores_for(demand, times_in_search) and len(self.index) <= _MOST_HOSTS_SCORED

    def shortlist(self, demand: Demand, hosts: Mask) -> Rows:
        return shortlist(self.room, shape_of(demand), hosts, len(self.index.fleet.claims))

    def scores(self, demand: Demand, rows: Rows) -> Floats:
        if not len(rows):
            return np.zeros(0)
        shape = shape_of(demand)
        table = self._table_at(rows)
        return _once_each(table, lambda at: self._scores(shape, rows[at], table[at]))

    def score(self, demand: Demand, row: int) -> float:
        """In a run of like requests one host changes at a time, through the states that the last one did."""
        if len(self._scarcity.premiums):
            return super().score(demand, row)
        key = shape_of(demand), self.room.table[row].tobytes()
        known = self._alone.get(key)
        return self._alone.keep(key, super().score(demand, row)) if known is None else known

    def order(self, host: Host, demand: Demand, fits: Iterator[Fit]) -> Iterator[Fit]:
        pieces = shape_of(demand).pieces
        if not pieces:
            return fits
        self.keep_up()
        terms = self._terms[self.room.cards_by_row[self.index.rows[host.uuid]], pieces]
        return self._best_first(host, fits, terms.item(_BEFORE) - terms.item(_AFTER))

    def keep_up(self) -> None:
        self.room.refresh()
        self._scarcity.keep_up(self.room)
        if (version := (self.room.largest, self._mix.version, self._scarcity.version)) != self._version:
            self._version = version
            self._forecast.follow(self._mix)
            self._terms.clear()
            self._alone.clear()

    def _table_at(self, rows: Rows) -> Floats:
        """All that the scores of these rows depend on. A last column has the premiums, if there are any."""
        table = self.room.table.take(rows, axis=0)
        premiums = self._scarcity.premiums
        return np.column_stack([table, premiums[rows]]) if len(premiums) else table

    def _scores(self, shape: Shape, rows: Rows, table: Floats) -> Floats:
        columns = table.T
        terms = self._terms_at(shape.pieces, rows, columns[CARDS]).T
        has_no_cards, loss_weight, fit_weight, extra, tier = terms[_HAS_NO_CARDS:_NEEDS]
        by_cpu, by_memory, size = terms[_NEEDS:].reshape(3, SAMPLES, 1, -1)
        largest = self.room.largest

        # A request can ask for more than is left, as another provider may lend it.
        asked = np.array([0, shape.cpu, 0, shape.memory], np.float64).reshape(2, 2, 1)
        cpu_left, memory_left = np.maximum(columns[: MEMORY + 1, None] - asked, _ROUNDING, order="C")
        # The axes are the request that stands for the mix, before or after, and the host.
        fed = np.minimum(cpu_left * by_cpu, memory_left * by_memory)
        # Less than one request needs is worth less than its share, as only a smaller one can use it.
        fed *= np.minimum(fed, 1.0)
        fed *= size
        before, after = np.add.reduce(np.minimum(fed, terms[: _AFTER + 1], out=fed))
        loss = (before - after) * loss_weight / np.maximum(has_no_cards * shape.cpu, 1.0)

        cpu = columns[CPU] / largest.cpu
        cost = loss + extra + (cpu + columns[MEMORY] * (_MEMORY_WEIGHT / largest.memory)) * fit_weight
        if shape.pieces and len(self._scarcity.premiums):
            cost += columns[-1]
        tier = tier + 0.5 + (cpu == 1.0) * columns[UNUSED] * (has_no_cards * _LARGEST_UNUSED)
        scores: Floats = (tier + cost / (2.0 + 2.0 * np.abs(cost))) / _TIERS
        return scores

    def _terms_at(self, pieces: tuple[Piece, ...], rows: Rows, serials: Floats) -> Floats:
        """A line for each row, or one line for all where their cards are alike."""
        known = self._terms
        room = self.room
        if not np.count_nonzero(serials != serials[0]):
            return known[room.cards_by_row[rows[0]], pieces][None]
        return _once_each(serials[:, None], lambda at: [known[c, pieces] for c in room.cards_at(rows[at])])

    def _work_out_terms(self, key: tuple[HostCards, tuple[Piece, ...]]) -> Floats:
        cards = key[0]
        forecast = self._forecast
        # The others come from the root, or from a sharing provider.
        pieces = tuple([piece for piece in key[1] if any(share_of(kind, piece) for kind in cards.kinds)])
        kinds = cards.kinds
        terms = np.zeros(_NEEDS + 3 * SAMPLES)
        if (cut := forecast.cut(cards, pieces)) is None:
            terms[_TIER] = _NO_ROOM
        elif not pieces and cut.before < _CRUMBS:
            kinds = ()
            terms[:_NEEDS] = (_ENDLESS, _ENDLESS, True, 1 / SAMPLES, _FIT_WITHOUT, 0, _FIRST)
        else:
            extra = cut.premium + _FIT_WITH_CARDS * cards.free / self.room.largest.cards
            tier = _FIRST if pieces else _SPARE_CARDS
            terms[:_NEEDS] = cut.before, cut.after, False, cut.weight / SAMPLES, _FIT_WITH_CARDS, extra, tier
        terms[_NEEDS:] = forecast.sample[kinds].needs
        return terms

    def _best_first(self, host: Host, fits: Iterator[Fit], least: float) -> Iterator[Fit]:
        """Look on until a fit loses no more than the host's score reckoned with. Mostly that is the first."""
        seen: list[tuple[float, int, Fit]] = []
        try:
            for fit in islice(fits, _FITS_COMPARED):
                seen.append((round(self._loss(host, fit), 9), len(seen), fit))
                if seen[-1][0] <= least + _ROUNDING:
                    break
        except SearchLimit:
            yield from (fit for _, _, fit in sorted(seen))
            raise
        yield from (fit for _, _, fit in sorted(seen))
        yield from fits

    def _loss(self, host: Host, fit: Fit) -> float:
        """The worth that the host's cards would lose."""
        fleet = self.index.fleet
        worth = self._forecast.worth
        loss = 0.0
        states = list(card_states(fleet, host))
        for device in fit.devices:
            if isinstance(device, Slice):
                before = states[device.card]
                states[device.card] = before.add(device.profile, device.start)
                loss += worth[before] - worth[states[device.card]]
        for uuid, amounts in fit.allocations.items():
            provider = fleet.providers[uuid]
            if provider.parent is not None and provider.root == host.uuid:
                for resource in (resource for resource in amounts if resource not in NOT_SHARES):
                    pool = Pool(resource, provider.inventories[resource].capacity)
                    left = fleet.free(provider, resource)
                    loss += worth[PoolState(pool, left)] - worth[PoolState(pool, left - amounts[resource])]
        return loss


def _once_each(keys: Floats, solve: Callable[[Rows | slice], Floats | list[Any]]) -> Floats:
    """A value for each row of `keys`. `solve` is given the positions of rows that differ from each other."""
    if len(keys) < _MANY_ROWS:
        return np.asarray(solve(slice(None)))
    order = np.lexsort(keys.T)
    in_order = keys[order]
    is_first = np.concatenate([[True], (in_order[1:] != in_order[:-1]).any(axis=1)])
    places = np.empty(len(keys), np.intp)
    places[order] = is_first.cumsum() - 1
    return np.asarray(solve(order[is_first]))[places]
