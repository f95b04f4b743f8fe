"""The hosts that might take a request, the best first."""

from collections.abc import Iterator, Sequence

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, measures
from earmark.core.model.request import ClaimRequest
from earmark.core.ranking.named import ranking_named
from earmark.core.rules import Condition, conditions_of

_STAYS = -1.0
_PICKS_BEFORE_SORTING = 24


def scores(index: HostIndex, request: ClaimRequest, conditions: Sequence[Condition]) -> Floats:
    """The cached score of each host, from 0 to 1. It is infinite where a local condition rules it out."""
    demand = request.demand
    ranking = ranking_named(index, request.ranking)
    local = tuple([condition for condition in conditions if condition.is_local])

    def compute(changed: Sequence[int]) -> Floats | list[float]:
        if len(changed) == 1 and index.roots[row := changed[0]] is not None:
            # As in a run of like requests. Numbers are much quicker than arrays of one.
            for condition in local:
                if not condition.allows_row(index, row):
                    return [np.inf]
            is_owned = measures.is_owned_by(index, index.host(row), request.native)
            return [ranking.score(demand, row) if is_owned else np.inf]
        rows = np.arange(len(changed)) if isinstance(changed, range) else np.array(changed, np.intp)
        passing = index.column(measures.is_owned_by, request.native)[rows] != 0
        for condition in local:
            passing &= condition.allows(index, rows)
        values = np.full(len(rows), np.inf)
        values[passing] = ranking.scores(demand, rows[passing])
        return values

    return index.vector((demand, request.native, request.ranking, local), compute, version=ranking.version)


def note_misfit(index: HostIndex, request: ClaimRequest, row: int) -> None:
    """Remember that a host failed the exact search, until it changes."""
    # A lender's changes do not touch the rows of those that borrow from it.
    if not index.fleet.sharers and request.host is None and index.roots[row] != request.credit.host:
        scores(index, request, conditions_of(index.fleet, request))[row] = np.inf
        index.lessons += 1


def ranks(index: HostIndex, request: ClaimRequest) -> Floats:
    """The rank of each host: the lower the better, and infinite where it is ruled out. Do not write to it."""
    conditions = conditions_of(index.fleet, request)
    values = scores(index, request, conditions)
    others = [condition for condition in conditions if not condition.is_local]
    if not (others or request.moves):
        return values
    values = values.copy()
    # What a claim holds counts as free to it, so its own host may do whatever its score.
    home = request.credit.host
    if home is not None and home in index.rows and index.fleet.host(home).record.state != "down":
        values[index.rows[home]] = _STAYS
    for condition in others:
        condition.weigh(index, values)
    return values


def ranked(index: HostIndex, request: ClaimRequest, within: Mask | None = None) -> Iterator[int]:
    """The rows, the best first. The fleet must be as it was whenever the next is asked for."""
    if request.host is not None:
        yield from _named(index, request, request.host, within)
        return
    if not len(index):
        return
    tried: list[int] = []

    def untried() -> Floats:
        values = ranks(index, request)
        if within is not None:
            values = np.where(within, values, np.inf)
        if tried:
            values = values.copy()
            values[tried] = np.inf
        return values

    # Most searches stop at the first row, and a batch must not keep an array for each of its claims.
    while len(tried) < _PICKS_BEFORE_SORTING:
        row = _best(untried())
        if row is None:
            return
        tried.append(row)
        yield row
    values = untried()
    rest = np.flatnonzero(values < np.inf)
    yield from map(int, rest[np.argsort(values[rest], kind="stable")])


def _named(index: HostIndex, request: ClaimRequest, root: str, within: Mask | None) -> Iterator[int]:
    """One host needs no ranking, and `take` sees to the rest."""
    host = index.fleet.host(root)
    row = index.rows[root]
    is_usable = measures.is_owned_by(index, host, request.native) and host.record.state != "down"
    if is_usable and root not in request.avoid and (within is None or within[row]):
        yield row


def _best(values: Floats) -> int | None:
    row = int(values.argmin())
    return row if values.item(row) < np.inf else None
