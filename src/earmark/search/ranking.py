"""Which of the hosts that fit is best."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from earmark.model import Demand, Site
from earmark.search import measures
from earmark.search.index import Floats, HostIndex, Rows
from earmark.search.tree import Fit


class Ranking:
    """A policy. There is one instance for each index, so it may learn from the requests that it sees."""

    # Whether to try the emptiest providers of a host first.
    roomy = False

    def __init__(self, index: HostIndex) -> None:
        self.index = index

    @property
    def version(self) -> Hashable:
        """Scores are cached for each demand until their host or this changes."""
        return None

    def observe(self, demand: Demand) -> None:
        """Called once for each new claim that is asked for, granted or not."""

    def scores(self, demand: Demand, rows: Rows) -> Floats:
        """From 0, the best, to 1, for hosts with enough free in total. Ties go to the first row."""
        raise NotImplementedError

    def order(self, site: Site, demand: Demand, fits: Iterator[Fit]) -> Iterator[Fit]:
        """The fits on one host, the best first. None may be left out."""
        return fits

    def _left_over(self, demand: Demand, rows: Rows) -> Floats:
        """The share of each demanded class, and of the cards, that would stay free, as a mean."""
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
        mean: Floats = np.maximum(sum(shares, np.zeros(len(rows))) / max(len(shares), 1), 0)
        return mean

    def _strands_cards(self, demand: Demand, rows: Rows) -> Floats:
        """1 where a VM with no device would use CPUs and memory that free cards will need."""
        if demand.devices:
            return np.zeros(len(rows))
        return (self.index.column(measures.free_cards)[rows] > 0).astype(np.float64)


class Pack(Ranking):
    def scores(self, demand: Demand, rows: Rows) -> Floats:
        return (self._left_over(demand, rows) + self._strands_cards(demand, rows)) / 2


class Spread(Ranking):
    roomy = True

    def scores(self, demand: Demand, rows: Rows) -> Floats:
        return 1 - self._left_over(demand, rows)


class BestFit(Ranking):
    def scores(self, demand: Demand, rows: Rows) -> Floats:
        return self._left_over(demand, rows)


RANKINGS: dict[str, Callable[[HostIndex], Ranking]] = {"pack": Pack, "spread": Spread, "best-fit": BestFit}


def ranking_named(index: HostIndex, name: str) -> Ranking:
    return index.companion(RANKINGS[name])
