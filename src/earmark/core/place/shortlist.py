"""The hosts that might take a want, the best first."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from earmark.core.index import measures
from earmark.core.index.hosts import Floats, HostIndex, Mask
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest
from earmark.core.place import narrowing
from earmark.core.ranking.named import ranking_named
from earmark.core.rules.groups import Standing, is_about_hosts

# A host's key is its score, from 0 to 1, plus these. Each outweighs all that those below it can add up to.
_BROKEN_RULE = float(1 << 22)
_NEIGHBOUR = 2.0
_MOST_NEIGHBOURS = 1 << 13
_STAYS = -1.0
_PICKS_BEFORE_SORTING = 24


def shape_scores(index: HostIndex, request: ClaimRequest) -> Floats:
    """The cached score of each host for the want's demand. It is infinite where the demand cannot fit."""
    demand = request.demand
    ranking = ranking_named(index, request.ranking)
    lent = narrowing.lent_classes(index.fleet, demand)

    def compute(changed: Sequence[int]) -> Floats | list[float]:
        if len(changed) == 1 and index.roots[row := changed[0]] is not None:
            # As in a run of like requests. Numbers are much quicker than arrays of one.
            host = index.host(row)
            is_open = measures.takes_claims(index, host, request.native)
            passed = is_open and narrowing.passes(index, host, demand, lent)
            return [ranking.score(demand, row) if passed else np.inf]
        rows = np.arange(len(changed)) if isinstance(changed, range) else np.array(changed, np.intp)
        passing = index.column(measures.takes_claims, request.native)[rows] != 0
        for test in narrowing.host_tests(index, demand.traits, demand.labels, rows):
            passing &= test.passed
        for test in narrowing.amount_tests(index, demand, lent, rows):
            passing &= test.passed
        scores = np.full(len(rows), np.inf)
        scores[passing] = ranking.scores(demand, rows[passing])
        return scores

    return index.vector((demand, request.native, lent, request.ranking), compute, version=ranking.version)


def note_misfit(index: HostIndex, request: ClaimRequest, row: int) -> None:
    """Remember that a host failed the exact search, until it changes."""
    # A lender's changes do not touch the rows of those that borrow from it.
    if not index.fleet.sharers and request.host is None and index.roots[row] != request.credit.host:
        index.refresh()
        shape_scores(index, request)[row] = np.inf


def host_keys(index: HostIndex, request: ClaimRequest) -> Floats:
    """The rank of each host: the lower the better, and infinite where it is ruled out. Do not write to it."""
    index.refresh()
    if not (request.moves or request.avoid or request.claim.groups) and request.host is None:
        return shape_scores(index, request)
    keys = _move_scores(index, request) if request.moves else shape_scores(index, request).copy()
    if request.host is not None:
        keys += narrowing.by_domain(index, HOST_SCOPE, {request.host: 0.0}, np.inf)
    if request.avoid:
        keys[[index.rows[root] for root in request.avoid if root in index.rows]] = np.inf
    for standing in narrowing.standings(index.fleet, request):
        _weigh(index, keys, standing, narrowing.binds(standing, request))
    return keys


def ranked(index: HostIndex, request: ClaimRequest, within: Callable[[], Mask | None]) -> Iterator[int]:
    """The rows, the best first. The fleet must be as it was whenever the next is asked for."""

    def keys_without(tried: list[int]) -> Floats:
        keys = host_keys(index, request)
        if (mask := within()) is not None:
            keys = np.where(mask, keys, np.inf)
        if tried:
            keys = keys.copy()
            keys[tried] = np.inf
        return keys

    index.refresh()
    if request.host is not None:
        yield from _pinned(index, request, request.host)
        return
    if not len(index):
        return
    # Most searches stop at the first row, and a batch must not keep an array for each of its claims.
    tried: list[int] = []
    while len(tried) < _PICKS_BEFORE_SORTING:
        row = _best(keys_without(tried))
        if row is None:
            return
        tried.append(row)
        yield row
    keys = keys_without(tried)
    rest = np.flatnonzero(keys < np.inf)
    yield from map(int, rest[np.argsort(keys[rest], kind="stable")])


def _pinned(index: HostIndex, request: ClaimRequest, root: str) -> Iterator[int]:
    """One host needs no ranking, and the exact rules see to the rest."""
    host = index.fleet.host(root)
    if (
        measures.is_owned_by(index, host, request.native)
        and root not in request.avoid
        and host.record.state != "down"
    ):
        yield index.rows[root]


def _best(keys: Floats) -> int | None:
    row = int(keys.argmin())
    return row if keys.item(row) < np.inf else None


def _move_scores(index: HostIndex, request: ClaimRequest) -> Floats:
    """What a claim holds counts as free to it, on its own host and on the providers that lend to it."""
    fleet = index.fleet
    holding = request.claim.holding
    keys = shape_scores(index, request).copy()
    if any(uuid in fleet.sharers for uuid in holding.allocations):
        open_hosts = index.column(measures.takes_claims, request.native)
        keys[(keys == np.inf) & (open_hosts != 0)] = 1.0
    if holding.host in index.rows and fleet.host(holding.host).record.state != "down":
        keys[index.rows[holding.host]] = _STAYS
    return keys


def _weigh(index: HostIndex, keys: Floats, standing: Standing, binds: bool) -> None:
    """Rule out the hosts that break a group's rule or, if it is soft, put them last."""
    group = standing.group
    broken = np.inf if binds else _BROKEN_RULE
    if is_about_hosts(group):

        def costs_of(rows: Sequence[int]) -> Floats:
            return np.where(narrowing.admitted(index, standing)[list(rows)], 0.0, broken)

        keys += index.vector((group, broken), costs_of, is_fixed=True)
        return
    default = 0.0 if standing.only is None else broken
    costs = (
        dict.fromkeys(standing.barred(), broken)
        if standing.only is None
        else dict.fromkeys(standing.only, 0.0)
    )
    if not binds and group.policy != "partition":
        # Then the fewest unwanted neighbours, or the most wanted ones.
        each = -_NEIGHBOUR if group.policy == "affinity" else _NEIGHBOUR
        for domain, count in standing.company().items():
            costs[domain] = costs.get(domain, default) + each * min(count, _MOST_NEIGHBOURS)
    if group.scope != HOST_SCOPE or default:
        keys += narrowing.by_domain(index, group.scope, costs, default, broken)
    elif costs:
        keys[[index.rows[root] for root in costs]] += list(costs.values())
