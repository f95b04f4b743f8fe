"""Placing a tight batch by counts: solve for how many of each role each host takes, and then fill the hosts.

The rules' allowances are kinder than the hosts themselves. A load that a host turns out not to take is
forbidden there and on the hosts like it, and the counts are solved again.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np

from earmark.core.fit.budget import Budget
from earmark.core.fit.signature import Signatures
from earmark.core.index import Floats, HostIndex, Mask, Rows
from earmark.core.index.domains import codes
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest
from earmark.core.place.backtracking import fill_host
from earmark.core.place.bounds import headroom, is_enough
from earmark.core.place.count_model import Counts, Load
from earmark.core.place.greedy import best_hosts, hardest_first
from earmark.core.place.load_list import LoadList
from earmark.core.place.roles import Role, gangs_of, near_homes, roles_of
from earmark.core.place.search import Search
from earmark.core.rules.contract import binding_conditions
from earmark.errors import SearchLimit

# Past this many pairs of a role and a host, only the roomiest hosts are looked at: a few, and then more.
_MOST_COUNTS = (1000, 4000)
# Starts only save time. They have steps of their own, so that poor ones never leave a batch undecided.
_STEPS_FOR_STARTS = 12_000


def by_counts(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """If it fails, `search.undecided` has the rows of the domains that it could not rule out."""
    index = search.index
    roles = roles_of(index, requests, search.within)
    search.undecided = undecided = np.zeros(len(index), bool)
    if is_enough(headroom(index, roles, None)).any():
        spare = _spare_in_gatherings(index, roles)
        near = near_homes(index, roles)
        for_starts = Budget(_STEPS_FOR_STARTS)
        for region in _regions(index, roles, spare):
            fits = _place_in(search, roles, region & ~near, spare, for_starts)
            if fits:
                return True
            if fits is None or (region & near).any():
                undecided |= region
    return False


def gang_by_gang(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Each gang by itself, and then the rest. Those programs are far smaller than one for them all."""
    gangs = gangs_of(search.fleet, requests)
    parts = [gang for gang, ties in gangs if ties]
    parts += filter(None, [[gang[0] for gang, ties in gangs if not ties]])
    if len(parts) < 2:
        return False
    for part in parts:
        mark = search.fleet.mark()
        if not best_hosts(search, part):
            search.fleet.undo(mark)
            if not by_counts(search, part):
                return False
    return True


def _place_in(
    search: Search, roles: Sequence[Role], region: Mask, spare: Mapping[str, Floats], for_starts: Budget
) -> bool | None:
    """None if it is not known whether the batch fits there."""
    with suppress(SearchLimit):
        for most in _MOST_COUNTS if search.budget.left > 0 else ():
            rows, is_whole = _rows_for(search.index, roles, region, spare, most)
            fits = _Region(search, rows, for_starts).place()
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


class _Region:
    def __init__(self, search: Search, rows: Mapping[Role, Rows], for_starts: Budget) -> None:
        self._search = search
        self._for_starts = for_starts
        self._rows = rows
        self._list = LoadList(search.index, rows, for_starts)
        self._is_proof = True
        self._not_failed: dict[int, Load] = {}  # the last solution, less the hosts that failed

    def place(self) -> bool | None:
        """None if it is not known whether the batch fits on these rows."""
        search = self._search
        if not all(map(len, self._rows.values())):
            return False
        counts = Counts(search.index, self._rows)
        while (loads := self._solve(counts)) is not None:
            mark = search.fleet.mark()
            try:
                failed = self._fill_all(loads)
            except SearchLimit:
                search.fleet.undo(mark)
                raise
            if not failed:
                return True
            search.fleet.undo(mark)
            self._not_failed = {row: load for row, load in loads.items() if row not in failed}
            for row in failed:
                self._forbid(counts, row, loads[row])
        return False if self._is_proof and not search.gave_up else None

    def _solve(self, counts: Counts) -> dict[int, Load] | None:
        for keeping in filter(None, self._starts()):
            with suppress(SearchLimit):
                if (loads := counts.solve(self._for_starts, keeping)) is not None:
                    return loads
        return counts.solve(self._search.budget, {})

    def _starts(self) -> Iterator[dict[int, Load]]:
        """Loads to keep, so that little is left to solve for."""
        yield self._not_failed
        suggested = self._list.suggest()
        yield suggested
        every_other_host = list(suggested)[::2]
        yield {row: suggested[row] for row in every_other_host}

    def _fill_all(self, loads: Mapping[int, Load]) -> list[int]:
        """The rows that fail. Hosts that took their load before are filled only once the others have."""
        unplaced = {role: iter(role.members) for role in self._rows}
        new = [row for row, load in loads.items() if self._not_failed.get(row) != load]
        old = [row for row, load in loads.items() if self._not_failed.get(row) == load]
        for rows in (new, old):
            if failed := [row for row in rows if not self._fill(row, loads[row], unplaced)]:
                return failed
        return []

    def _fill(self, row: int, load: Load, members: Mapping[Role, Iterator[list[ClaimRequest]]]) -> bool:
        requests = [
            each for role, n in load.items() for member in islice(members[role], n) for each in member
        ]
        return fill_host(self._search, hardest_first(requests), row)

    def _fits_alone(self, row: int, load: Load) -> bool:
        members = {role: iter(role.members) for role in load}
        with self._search.fleet.trial():
            return not any(load.values()) or self._fill(row, load, members)

    def _forbid(self, counts: Counts, row: int, load: Load) -> None:
        if self._fits_alone(row, load):
            # It was other hosts' claims that stood in its way, as where they borrow from one lender.
            self._is_proof = False
            counts.forbid(row, load)
            self._list.forbid(row, load)
            return
        least = dict(load)
        for role in load:
            while least[role] and not self._fits_alone(row, least | {role: least[role] - 1}):
                least[role] -= 1
        for twin in self._twins[row]:
            counts.forbid(twin, {role: count for role, count in least.items() if count})
            self._list.forbid(twin, least)

    @cached_property
    def _twins(self) -> dict[int, list[int]]:
        """For each row, those that take the same loads."""
        index = self._search.index
        requests = [each for role in self._rows for member in role.members for each in member]
        signatures = Signatures(index.fleet, (request.demand for request in requests))
        examples = [each for role in self._rows for each in role.members[0]]
        conditions = [each for request in examples for each in binding_conditions(index.fleet, request)]
        alike = defaultdict(list)
        for row in np.unique(np.concatenate(list(self._rows.values()))).tolist():
            index.deadline.check()
            alike[signatures.under(conditions, index, index.host(row))].append(row)
        return {row: twins for twins in alike.values() for row in twins}
