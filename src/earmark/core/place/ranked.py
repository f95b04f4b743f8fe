"""The hosts that might take a request, the best first.

Every host is held against every condition. For a common demand, each host's score is kept until the host
changes. For any other, the ranking scores a shortlist of the hosts that the soft rules like best.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, Selection, measures
from earmark.core.index.hosts import as_array
from earmark.core.model.request import ClaimRequest
from earmark.core.ranking.named import ranking_named
from earmark.core.rules import Condition, conditions_of

_STAYS = -1.0
_PICKS_BEFORE_SORTING = 24


def ranked(
    index: HostIndex, request: ClaimRequest, within: Mask | None = None, times: int = 1
) -> Iterator[int]:
    """The rows, the best first. The fleet must be as it was whenever the next is asked for.

    `times` is how often this search has asked about the demand.
    """
    if request.host is not None:
        yield from _named(index, request, request.host, within)
        return
    if not len(index):
        return
    keeps_scores = ranking_named(index, request.ranking).keeps_scores_for(request.demand, times)
    best = _best_of_all if keeps_scores else _best_of_shortlist
    tried: list[int] = []
    # Most searches stop at the first row, and a batch must not keep an array for each of its claims.
    while len(tried) < _PICKS_BEFORE_SORTING:
        row = best(index, request, within, tried)
        if row is None:
            return
        tried.append(row)
        yield row
    values = _untried(index, request, within, tried)
    rest = np.flatnonzero(values < np.inf)
    yield from map(int, rest[np.argsort(values[rest], kind="stable")])


def passing(
    index: HostIndex, request: ClaimRequest, conditions: Sequence[Condition], rows: Selection = EVERY_ROW
) -> Mask:
    """Which of these rows are hosts that all the local conditions allow."""
    allowed = index.mask(measures.is_owned_by, request.native)[rows].copy()
    for condition in conditions:
        if condition.is_local:
            allowed &= condition.allows(index, rows)
    return allowed


def ranks(index: HostIndex, request: ClaimRequest) -> Floats:
    """The rank of each host: the lower the better, and infinite where it is ruled out. Do not write to it."""
    conditions = conditions_of(index.fleet, request)
    values = _kept_scores(index, request, conditions)
    others = [condition for condition in conditions if not condition.is_local]
    if others or request.moves:
        values = values.copy()
        _weigh(index, request, others, values)
    return values


def note_misfit(index: HostIndex, request: ClaimRequest, row: int) -> None:
    """Where a demand's scores are kept, remember that a host failed the exact search, until it changes."""
    # A lender's changes do not touch the rows of those that borrow from it.
    if index.fleet.sharers or request.host is not None or index.roots[row] == request.credit.host:
        return
    conditions = conditions_of(index.fleet, request)
    if index.keeps(_key_of(request, conditions)):
        _kept_scores(index, request, conditions)[row] = np.inf
        index.lessons += 1


def _best_of_all(
    index: HostIndex, request: ClaimRequest, within: Mask | None, tried: list[int]
) -> int | None:
    values = _untried(index, request, within, tried)
    row = int(values.argmin())
    return row if values.item(row) < np.inf else None


def _untried(index: HostIndex, request: ClaimRequest, within: Mask | None, tried: list[int]) -> Floats:
    values = ranks(index, request)
    if within is not None:
        values = np.where(within, values, np.inf)
    if tried:
        values = values.copy()
        values[tried] = np.inf
    return values


def _best_of_shortlist(
    index: HostIndex, request: ClaimRequest, within: Mask | None, tried: list[int]
) -> int | None:
    conditions = conditions_of(index.fleet, request)
    hosts = passing(index, request, conditions)
    if (home := _home(index, request)) is not None:
        hosts[home] = True
    if within is not None:
        hosts &= within
    if tried:
        hosts[tried] = False
    others = [condition for condition in conditions if not condition.is_local]
    if others or home is not None:
        weights = np.zeros(len(hosts))
        _weigh(index, request, others, weights)
        hosts = _lightest(hosts, weights)
    ranking = ranking_named(index, request.ranking)
    ranking.keep_up()
    rows = ranking.shortlist(request.demand, hosts)
    if len(rows) <= 1:
        return int(rows[0]) if len(rows) else None
    return int(rows[ranking.scores(request.demand, rows).argmin()])


def _lightest(hosts: Mask, weights: Floats) -> Mask:
    """Any step in weight counts for more than a score can, so the best host is among these."""
    least = weights[weights.argmin()]
    lightest: Mask = hosts & (weights == least)
    if not np.count_nonzero(lightest):
        least = weights[hosts].min(initial=np.inf)
        lightest = hosts & (weights == least)
    return lightest if least < np.inf else np.zeros_like(hosts)


def _weigh(index: HostIndex, request: ClaimRequest, others: Sequence[Condition], values: Floats) -> None:
    if (home := _home(index, request)) is not None:
        values[home] = _STAYS
    for condition in others:
        condition.weigh(index, values)


def _home(index: HostIndex, request: ClaimRequest) -> int | None:
    """What a moving claim holds counts as free to it, so its own host may do whatever its score."""
    root = request.credit.host
    if root is None or root not in index.rows or index.fleet.host(root).record.state == "down":
        return None
    return index.rows[root]


def _key_of(request: ClaimRequest, conditions: Sequence[Condition]) -> Hashable:
    local = tuple([condition for condition in conditions if condition.is_local])
    return request.demand, request.native, request.ranking, local


def _kept_scores(index: HostIndex, request: ClaimRequest, conditions: Sequence[Condition]) -> Floats:
    """The score of each host, from 0 to 1. It is infinite where a local condition rules the host out."""
    demand = request.demand
    ranking = ranking_named(index, request.ranking)

    def compute(changed: Sequence[int]) -> Floats | list[float]:
        if len(changed) == 1 and index.roots[row := changed[0]] is not None:
            # As in a run of like requests. Numbers are much quicker than arrays of one.
            for condition in conditions:
                if condition.is_local and not condition.allows_row(index, row):
                    return [np.inf]
            is_owned = measures.is_owned_by(index, index.host(row), request.native)
            return [ranking.score(demand, row) if is_owned else np.inf]
        rows = as_array(changed)
        allowed = passing(index, request, conditions, rows)
        values = np.full(len(rows), np.inf)
        values[allowed] = ranking.scores(demand, rows[allowed])
        return values

    return index.vector(_key_of(request, conditions), compute, version=ranking.version)


def _named(index: HostIndex, request: ClaimRequest, root: str, within: Mask | None) -> Iterator[int]:
    """One host needs no ranking, and `take` sees to the rest."""
    host = index.fleet.host(root)
    row = index.rows[root]
    is_usable = measures.is_owned_by(index, host, request.native) and host.record.state != "down"
    if is_usable and root not in request.avoid and (within is None or within[row]):
        yield row
