"""Saving scarce hosts for the requests that can use no others, as when their traits name a GPU model.

The pressure on a host is summed over the sorts of choosy request that accept it. Each adds its share of the
demand for cards, over the share of the fleet's cards that it may use. At 1, they need all of the host.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from earmark.core.index.hosts import EVERY_ROW, Floats, HostIndex, Mask
from earmark.core.model import NOWHERE, Claim, Demand
from earmark.core.model.request import ClaimRequest
from earmark.core.ranking.forecast import size_of
from earmark.core.ranking.free_room import ALL_CARDS, FreeRoom, Piece, shape_of
from earmark.core.rules import conditions_of

# The pressure is worked out again when the requests seen have doubled, and at the latest after this many.
_ROUND = 1024
_FADING = 0.75
_FORGOTTEN = 0.1
_SORTS = 32
# A smaller change of pressure is not worth scoring every host again.
_DRIFT = 0.1
# Below the first, choosy requests find room anyway. Above the second, a host is no more precious.
_EASY = 0.5
_DESPERATE = 2.0
# What a request loses, in cards, for each unit of pressure between those.
_PREMIUM = 0.3
_ANY_HOST = Demand()


class Scarcity:
    """`premiums` is added to the cost of each row, and is empty while no host is scarce."""

    def __init__(self, index: HostIndex, earlier: Iterable[Demand]) -> None:
        self._index = index
        self._counts: dict[tuple[Demand, tuple[Piece, ...]], float] = {}
        self._seen = 0
        self._looked_at = 0
        self.premiums: Floats = np.zeros(0)
        self.version = 0
        for demand in earlier:
            self.observe(demand)

    def observe(self, demand: Demand) -> None:
        if pieces := shape_of(demand).pieces:
            sort = Demand((), demand.traits, demand.labels) if demand.traits or demand.labels else _ANY_HOST
            self._counts[sort, pieces] = self._counts.get((sort, pieces), 0) + 1
            self._seen += 1

    def keep_up(self, room: FreeRoom) -> None:
        if len(self.premiums) not in (0, len(room.table)):
            self.premiums = np.pad(self.premiums, (0, len(room.table) - len(self.premiums)))
        if self._seen - self._looked_at <= min(self._looked_at, _ROUND):
            return
        self._looked_at = self._seen
        premiums = _PREMIUM * (self._pressure(room).clip(_EASY, _DESPERATE) - _EASY)
        before = self.premiums if len(self.premiums) else 0
        if np.abs(premiums - before).max(initial=0) > _PREMIUM * _DRIFT:
            self.premiums = premiums if premiums.any() else np.zeros(0)
            self.version += 1
        if self._seen > _ROUND:
            self._counts = {key: n * _FADING for key, n in self._counts.items() if n > _FORGOTTEN}

    def _pressure(self, room: FreeRoom) -> Floats:
        cards = room.table[:, ALL_CARDS]
        pressure = np.zeros(len(cards))
        if all(sort is _ANY_HOST for sort, _ in self._counts):
            return pressure
        kinds = {kind for each in set(room.cards_by_row) for kind in each.kinds}
        demands: Counter[Demand] = Counter()
        for (sort, pieces), count in self._counts.items():
            demands[sort] += round(1000 * count * size_of(pieces, kinds))
        for sort, demand in demands.most_common(_SORTS):
            if sort is not _ANY_HOST and demand and (supply := cards @ (hosts := self._hosts_for(sort))):
                pressure += hosts * (demand / demands.total() * cards.sum() / supply)
        return pressure * (cards > 0)

    def _hosts_for(self, sort: Demand) -> Mask:
        index = self._index
        hosts = np.ones(len(index), bool)
        for condition in conditions_of(index.fleet, ClaimRequest(Claim("", NOWHERE), sort)):
            if condition.is_fixed:
                hosts &= condition.allows(index, EVERY_ROW)
        return hosts
