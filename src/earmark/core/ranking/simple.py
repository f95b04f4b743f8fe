"""Which of the hosts that fit is best."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator

import numpy as np

from earmark.core.fit.tree import Fit
from earmark.core.index import measures
from earmark.core.index.hosts import Floats, HostIndex, Mask, Rows
from earmark.core.model import Demand, Host
from earmark.core.ranking.free_room import CPU, FREE_CARDS, MEMORY, FreeRoom, shape_of

# A demand is common if it makes this many of the latest requests.
_COMMON = 8
_LATEST = 256


class Ranking:
    """A policy. There is one instance for each index, so it may learn from the requests that it sees."""

    # Whether to try the emptiest providers of a host first.
    roomy = False

    def __init__(self, index: HostIndex) -> None:
        self.index = index
        self._latest: deque[Demand] = deque()
        self._times_asked: Counter[Demand] = Counter()

    @property
    def version(self) -> Hashable:
        """Scores are cached for each demand until their host or this changes. It is read before `scores`."""
        return None

    def keep_up(self) -> None:
        """Take note of the hosts that changed."""

    def observe(self, demand: Demand, ahead: int = 0) -> None:
        """Called once for each new claim that is asked for, granted or not, before its batch is placed.

        `ahead` is how many come before it in that batch.
        """
        self._latest.append(demand)
        self._times_asked[demand] += 1
        if len(self._latest) > _LATEST:
            oldest = self._latest.popleft()
            self._times_asked[oldest] -= 1
            if not self._times_asked[oldest]:
                del self._times_asked[oldest]

    def keeps_scores_for(self, demand: Demand, times_in_search: int) -> bool:
        """Whether to score every host for a demand once, and then only the hosts that change.

        A dry run, or a search on a copy of the fleet, is not observed, and so counts for itself.
        """
        return self._times_asked.get(demand, 0) >= _COMMON or times_in_search >= _COMMON

    def shortlist(self, demand: Demand, hosts: Mask) -> Rows:
        """Which of these hosts to score for a demand whose scores are not kept. It is never none of them."""
        return hosts.nonzero()[0]

    def scores(self, demand: Demand, rows: Rows) -> Floats:
        """From 0, the best, to 1, for hosts with enough free in total. Ties go to the first row."""
        raise NotImplementedError

    def score(self, demand: Demand, row: int) -> float:
        return self.scores(demand, np.array([row], np.intp)).item()

    def order(self, host: Host, demand: Demand, fits: Iterator[Fit]) -> Iterator[Fit]:
        """The fits on a host where the claim holds nothing yet, the best first. None may be left out."""
        return fits


class Spread(Ranking):
    """The host on which the largest share of each demanded class, and of the cards, stays free."""

    roomy = True

    def scores(self, demand: Demand, rows: Rows) -> Floats:
        column = self.index.column
        shares = [
            (column(measures.free, resource)[rows] - amount)
            / np.maximum(column(measures.capacity, resource)[rows], 1)
            for resource, amount in demand.resources.items()
        ]
        if demand.devices:
            shares.append(
                column(measures.free_cards)[rows] / np.maximum(column(measures.card_count)[rows], 1)
            )
        scores: Floats = 1 - np.maximum(sum(shares, np.zeros(len(rows))) / max(len(shares), 1), 0)
        return scores


class BestFit(Ranking):
    """The host with the least CPU and the fewest cards left, each as a share of the largest host's."""

    def __init__(self, index: HostIndex) -> None:
        super().__init__(index)
        self.room = index.companion(FreeRoom)

    @property
    def version(self) -> Hashable:
        self.keep_up()
        return self.room.largest

    def keep_up(self) -> None:
        self.room.refresh()

    def scores(self, demand: Demand, rows: Rows) -> Floats:
        room = self.room
        # As in the published baseline, memory does not count. It stands in only where no CPU is asked for.
        column, most = (CPU, room.largest.cpu) if shape_of(demand).cpu else (MEMORY, room.largest.memory)
        shares: Floats = room.table[rows, column] / most + room.table[rows, FREE_CARDS] / room.largest.cards
        return shares / 2
