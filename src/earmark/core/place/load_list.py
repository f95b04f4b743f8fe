"""Every load that each host could take, and which of them to try first.

Counts are slow to solve for where hosts must be filled almost exactly, because fractions of members fit
anywhere. A linear program over whole loads is quick, and splits no more hosts than there are roles.
It knows only what hosts have room for, so what it suggests is a start for the counts, and proves nothing.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from earmark.core.fit.budget import Budget, out_of_steps
from earmark.core.index import HostIndex, Rows
from earmark.core.model import HOST_SCOPE
from earmark.core.place.count_model import Load
from earmark.core.place.program import Program
from earmark.core.place.roles import Role
from earmark.errors import SearchLimit

# A line for each load: the host's row, the count of each role, and then the room that is left in each bin.
Table = NDArray[np.int64]

# More loads than this take too long to list, and more than this too long to choose among in whole numbers.
_MOST_LINES = 60_000
_MOST_FULLEST_IF_WHOLE = 3000
# The counts for so few hosts are quick with no start.
_FEW_HOSTS = 8
_LINES_FOR_A_STEP = 20
# Room is counted in these parts of a unit, as shares of a card are fractions.
_GRAIN = 10_000
_MOST_ROOM = 2**62 // _GRAIN
_ODD_MULTIPLIER = 0x5851F42D4C957F2D


class LoadList:
    """It has nothing to suggest once its `budget` is spent, or if there would be too many loads."""

    def __init__(self, index: HostIndex, rows: Mapping[Role, Rows], budget: Budget) -> None:
        self._index = index
        self._budget = budget
        self._columns = {role: at for at, role in enumerate(rows, 1)}
        self._bins: dict[Hashable, range] = {}  # the columns of each allowance
        self._loads: Table = np.zeros((0, len(rows) + 1), np.int64)
        hosts = np.unique(np.concatenate(list(rows.values())))
        # A host's load cannot keep sides out of each other's racks.
        side_scopes = {scope for role in rows for scope, _ in role.sides.values()}
        if len(hosts) > max(len(rows), _FEW_HOSTS) and side_scopes <= {HOST_SCOPE}:
            with suppress(SearchLimit):
                table = self._all_loads(self._empty_loads(hosts), rows)
                self._loads = _distinct(table[:, : len(rows) + 1])

    def forbid(self, row: int, load: Load) -> None:
        """The host takes fewer than this of at least one of the roles."""
        is_too_much = self._loads[:, 0] == row
        for role, count in load.items():
            is_too_much &= self._loads[:, self._columns[role]] >= count
        self._loads = self._loads[~is_too_much]

    def suggest(self, *, is_whole: bool) -> dict[int, Load]:
        """Loads, by row, that leave little of the batch to place, or with `is_whole` nothing."""
        if not len(self._loads) or self._budget.left <= 0:
            return {}
        left = {role: len(role) for role in self._columns}
        loads: dict[int, Load] = {}
        with suppress(SearchLimit):
            fullest = _no_more_than(_MOST_FULLEST_IF_WHOLE if is_whole else _MOST_LINES, self._fullest())
            for line in self._chosen(fullest.tolist(), is_whole):
                load = {role: min(line[at], left[role]) for role, at in self._columns.items()}
                left = {role: left[role] - count for role, count in load.items()}
                loads[line[0]] = {role: count for role, count in load.items() if count}
        return loads

    def _fullest(self) -> Table:
        """The loads to which no member can be added."""
        weights = _weights(self._loads)
        sums = self._loads @ weights
        is_full = np.ones(len(sums), bool)
        for one_more in weights[1:]:
            self._index.deadline.check()
            is_full[is_full] = ~np.isin(sums[is_full] + one_more, sums)
        return self._loads[is_full]

    def _chosen(self, fullest: list[list[int]], is_whole: bool) -> Iterator[list[int]]:
        """Those that are the whole of their host's share, in a mix of loads that seats every member."""
        program = Program(is_whole=is_whole)
        by_host = defaultdict(list)
        for line in fullest:
            by_host[line[0]].append((program.variable(1), 1))
        for shares in by_host.values():
            program.require(shares, at_most=1)
        for role, at in self._columns.items():
            self._index.deadline.check()
            counts = ((share, line[at]) for share, line in enumerate(fullest) if line[at])
            program.require(counts, at_least=len(role))
        return compress(fullest, program.solve(self._budget, self._index.deadline, {}, is_hasty=True) or ())

    def _empty_loads(self, hosts: Rows) -> Table:
        columns = [hosts, *np.zeros((len(self._columns), len(hosts)))]
        for role in self._columns:
            for key, allowance in role.allowances.items():
                if allowance.scope == HOST_SCOPE and key not in self._bins:
                    self._bins[key] = range(len(columns), len(columns) + len(allowance.bins))
                    columns += [np.ceil(room[hosts].clip(max=_MOST_ROOM) * _GRAIN) for room in allowance.bins]
        return np.column_stack(columns).astype(np.int64)

    def _all_loads(self, table: Table, rows: Mapping[Role, Rows]) -> Table:
        for role, some in rows.items():
            rivals = [at for other, at in self._columns.items() if _are_on_different_sides(role, other)]
            lines = table[np.isin(table[:, 0], some) & ~table[:, rivals].any(axis=1)]
            for count in range(1, len(role) + 1):
                lines = self._with_one_more(lines[role.room[lines[:, 0]] >= count], role)
                if not len(lines):
                    break
                self._budget.spend(len(lines) // _LINES_FOR_A_STEP)
                table = _no_more_than(_MOST_LINES, np.concatenate([table, lines]))
        return table

    def _with_one_more(self, lines: Table, role: Role) -> Table:
        lines[:, self._columns[role]] += 1
        for key, allowance in role.allowances.items():
            for draw in allowance.draws if key in self._bins else ():
                self._index.deadline.check()
                scale = np.ones(len(lines)) if allowance.scale is None else allowance.scale[lines[:, 0]]
                sizes = (draw * scale * _GRAIN).astype(np.int64)
                ways = [_drawn_from(lines, column, sizes) for column in self._bins[key]]
                lines = ways[0] if len(ways) == 1 else _distinct(np.concatenate(ways))
                lines = _no_more_than(_MOST_LINES, lines)
        return lines


def _are_on_different_sides(one: Role, other: Role) -> bool:
    return any(other.sides.get(key, side) != side for key, side in one.sides.items())


def _no_more_than(most: int, table: Table) -> Table:
    if len(table) > most:
        raise out_of_steps()
    return table


def _drawn_from(lines: Table, column: int, sizes: NDArray[np.int64]) -> Table:
    left = lines[:, column] - sizes
    drawn: Table = lines[left >= 0]
    drawn[:, column] = left[left >= 0]
    return drawn


def _weights(table: Table) -> NDArray[np.int64]:
    """The weighted sum of a line, as it overflows, tells it from the others."""
    return np.cumprod(np.full(table.shape[1], _ODD_MULTIPLIER))


def _distinct(table: Table) -> Table:
    _, firsts = np.unique(table @ _weights(table), return_index=True)
    return table[np.sort(firsts)]
