"""Solving for how many of each role each host takes, and then filling the hosts.

The rules' allowances are kinder than the hosts themselves. A load that a host turns out not to take is
forbidden there and on the hosts like it, and the counts are solved again.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np

from earmark.core.fit.budget import Budget
from earmark.core.fit.signature import Signatures
from earmark.core.index import Rows
from earmark.core.model.request import ClaimRequest
from earmark.core.place.backtracking import fill_host
from earmark.core.place.count_model import Counts, Load
from earmark.core.place.greedy import hardest_first
from earmark.core.place.load_list import LoadList
from earmark.core.place.roles import Role
from earmark.core.place.search import Search
from earmark.core.rules.contract import binding_conditions
from earmark.errors import SearchLimit

# At first, a load is given up after this many tries beyond one for each of its claims.
_SPARE_TRIES = 40
# Starts have steps of their own, so that poor ones leave the search all of its own.
_STEPS_FOR_STARTS = 24_000


class Filling:
    """`is_doubtful` says that the batch may well not fit, as when a roomier domain has failed."""

    def __init__(self, search: Search, rows: Mapping[Role, Rows], *, is_doubtful: bool) -> None:
        self._search = search
        self._rows = rows
        self._is_doubtful = is_doubtful
        self._for_starts = Budget(_STEPS_FOR_STARTS)
        self._listed: LoadList | None = None
        self._twins: dict[int, list[int]] = {}
        self._is_patient = False
        self._gave_up_a_load = False
        self._is_proof = True
        self._not_failed: dict[int, Load] = {}  # the last solution, less the hosts that failed

    def place(self) -> bool | None:
        """None if it is not known whether the batch fits on these rows.

        A load can take very long to rule out. Such loads are avoided, and tried in full only if that fails.
        """
        if not all(map(len, self._rows.values())):
            return False
        fits = self._place()
        if not fits and self._gave_up_a_load:
            self._is_patient = True
            self._is_proof = True
            fits = self._place()
        return fits

    def _place(self) -> bool | None:
        search = self._search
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
        if self._is_doubtful:
            self._is_doubtful = False
            # Ruling a domain out is as a rule much quicker than listing its loads.
            with suppress(SearchLimit):
                return counts.solve(self._for_starts, {}, is_hasty=True)
        for keeping in filter(None, self._starts()):
            with suppress(SearchLimit):
                if (loads := counts.solve(self._for_starts, keeping, is_hasty=True)) is not None:
                    return loads
        return counts.solve(self._search.budget, {}, is_hasty=False)

    @property
    def _list(self) -> LoadList:
        # Python 3.11's cached_property has one lock for all instances, so a thread would hold up the loop.
        if self._listed is None:
            self._listed = LoadList(self._search.index, self._rows, self._for_starts)
        return self._listed

    def _starts(self) -> Iterator[dict[int, Load]]:
        """Loads to keep, so that little is left to solve for."""
        yield self._not_failed
        suggested = self._list.suggest(is_whole=False)
        yield suggested
        yield self._list.suggest(is_whole=True)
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
        search = self._search
        tries = None if self._is_patient else len(requests) + _SPARE_TRIES
        filled = fill_host(search, hardest_first(requests), row, tries)
        self._gave_up_a_load |= filled is None
        return bool(filled)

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
        self._twins = self._twins or self._find_twins()
        for twin in self._twins[row]:
            counts.forbid(twin, {role: count for role, count in least.items() if count})
            self._list.forbid(twin, least)

    def _find_twins(self) -> dict[int, list[int]]:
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
