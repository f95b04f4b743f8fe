"""The policies, by the names that requests give."""

from collections.abc import Callable

from earmark.core.index.hosts import HostIndex
from earmark.core.ranking.packing import Pack
from earmark.core.ranking.simple import BestFit, Ranking, Spread

RANKINGS: dict[str, Callable[[HostIndex], Ranking]] = {"pack": Pack, "spread": Spread, "best-fit": BestFit}


def ranking_named(index: HostIndex, name: str) -> Ranking:
    return index.companion(RANKINGS[name])
