"""Placing a tight batch by counts: in which domains, and on which of their hosts, to solve for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Rows
from earmark.core.index.domains import codes
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest
from earmark.core.place.bounds import headroom, is_enough
from earmark.core.place.filling import Filling
from earmark.core.place.greedy import best_hosts
from earmark.core.place.roles import Role, inner_gangs, near_homes, outer_ties, roles_of, ties_in
from earmark.core.place.search import Search
from earmark.errors import SearchLimit

# Past this many pairs of a role and a host, only the roomiest hosts are looked at: a few, and then more.
_MOST_COUNTS = (1000, 4000)
_OUTER_DOMAINS_TRIED = 3


def by_counts(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """If it fails, `search.undecided` has the rows of the domains that it could not rule out."""
    index = search.index
    roles = roles_of(index, requests, search.within)
    search.undecided = undecided = np.zeros(len(index), bool)
    if is_enough(headroom(index, roles, None)).any():
        spare = _spare_in_gatherings(index, roles)
        near = near_homes(index, roles)
        for tried, region in enumerate(_regions(index, roles, spare)):
            fits = _place_in(search, roles, region & ~near, spare, is_doubtful=tried > 0)
            if fits:
                return True
            if fits is None or (region & near).any():
                undecided |= region
    return False


def gang_by_gang(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Each gang by itself, and then the rest. Those programs are far smaller than one for them all.

    Gangs that are part of a larger one, as racks in a row, are tried in the roomiest domains for that.
    """
    index = search.index
    ties = ties_in(index, requests)
    outer = outer_ties(ties)
    parts: list[list[ClaimRequest]] = []
    rest: list[ClaimRequest] = []
    for gang in inner_gangs(ties):
        scopes = {scope for at in gang for key, scope in ties[at].items() if key not in outer}
        members = [requests[at] for at in gang]
        # A few that only share a host are counted as one member of the rest.
        if scopes - {HOST_SCOPE}:
            parts.append(members)
        else:
            rest += members
    parts += [rest] if rest else []
    if len(parts) < 2:
        return False
    regions: Iterable[Mask] = [np.ones(len(index), bool)]
    if outer:
        roles = roles_of(index, requests, search.within)
        regions = islice(_regions(index, roles, _spare_in_gatherings(index, roles)), _OUTER_DOMAINS_TRIED)
    for region in regions:
        mark = search.fleet.mark()
        confined = search.confined(requests, region)
        if all(_place_part(confined, part) for part in parts):
            return True
        search.fleet.undo(mark)
    return False


def _place_part(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    mark = search.fleet.mark()
    if best_hosts(search, requests):
        return True
    search.fleet.undo(mark)
    return by_counts(search, requests)


def _place_in(
    search: Search, roles: Sequence[Role], region: Mask, spare: Mapping[str, Floats], *, is_doubtful: bool
) -> bool | None:
    """None if it is not known whether the batch fits there."""
    with suppress(SearchLimit):
        for most in _MOST_COUNTS if search.budget.left > 0 else ():
            rows, is_whole = _rows_for(search.index, roles, region, spare, most)
            fits = Filling(search, rows, is_doubtful=is_doubtful).place()
            if fits or is_whole:
                return fits
    return None


def _spare_in_gatherings(index: HostIndex, roles: Sequence[Role]) -> dict[str, Floats]:
    scopes = {key: scope for role in roles for key, scope in role.gatherings.items()}
    return {
        key: headroom(index, [role for role in roles if key in role.gatherings], scope)
        for key, scope in scopes.items()
    }


def _regions(index: HostIndex, roles: Sequence[Role], spare: Mapping[str, Floats]) -> Iterator[Mask]:
    """Each domain that might hold the batch, the roomiest first, if it must share one. Else the fleet."""
    key = next((key for key in spare if all(key in role.gatherings for role in roles)), None)
    if key is None:
        yield np.ones(len(index), bool)
        return
    domains = codes(index, roles[0].gatherings[key])
    rows = np.flatnonzero(is_enough(spare[key]))
    for domain in dict.fromkeys(domains[rows[np.argsort(-spare[key][rows], kind="stable")]].tolist()):
        yield domains == domain


def _rows_for(
    index: HostIndex, roles: Sequence[Role], region: Mask, spare: Mapping[str, Floats], most: int
) -> tuple[dict[Role, Rows], bool]:
    """The rows to look at for each role, and whether those are all that could take it."""
    rows = {}
    for role in roles:
        usable = region & (role.room > 0)
        for key in role.gatherings:
            usable &= is_enough(spare[key])
        rows[role] = np.flatnonzero(usable)
    if sum(map(len, rows.values())) <= most:
        return rows, True
    for role, some in rows.items():
        some = some[np.argsort(-role.room[some], kind="stable")]
        # Whole domains where the members gather, the roomiest first. Where a rule may spread them, the
        # roomiest host of each domain comes before the second of any.
        gathered = [
            values[some]
            for key, scope in role.gatherings.items()
            for values in (codes(index, scope), -spare[key])
        ]
        scopes = sorted(role.scopes - {HOST_SCOPE, *role.gatherings.values()})
        spread = [_turn_in_domain(codes(index, scope)[some]) for scope in scopes]
        order = np.lexsort([np.arange(len(some)), *spread, *gathered])
        rows[role] = some[order[: max(most // len(roles), len(role))]]
    return rows, False


def _turn_in_domain(domains: Rows) -> Rows:
    order = np.argsort(domains, kind="stable")
    turns = np.empty(len(domains), np.intp)
    turns[order] = np.arange(len(domains)) - domains[order].searchsorted(domains[order])
    return turns
