"""The policies, by the names that requests give."""

from collections.abc import Callable

from earmark.search.index import HostIndex
from earmark.search.packing import Pack
from earmark.search.ranking import BestFit, Ranking, Spread

RANKINGS: dict[str, Callable[[HostIndex], Ranking]] = {"pack": Pack, "spread": Spread, "best-fit": BestFit}


def ranking_named(index: HostIndex, name: str) -> Ranking:
    return index.companion(RANKINGS[name])
