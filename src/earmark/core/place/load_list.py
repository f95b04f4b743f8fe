"""Every load that each host could take, and which of them to try first.

Counts are slow to solve for where hosts must be filled almost exactly, because fractions of members fit
anywhere. A linear program over whole loads is quick, and splits no more hosts than there are roles.
It knows only what hosts have room for, so what it suggests is a start for the counts, and proves nothing.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from earmark.core.fit.budget import Budget
from earmark.core.index import HostIndex, Rows
from earmark.core.model import HOST_SCOPE
from earmark.core.place.count_model import Load
from earmark.core.place.program import Program
from earmark.core.place.roles import PLENTY, Role

# A line for each load: the host's row, the count of each role, and then the room that is left in each bin.
Table = NDArray[np.int64]

# Hosts that could take more loads than this are roomy, and their counts are easy.
_MOST_LINES = 60_000
# Room is counted in these parts of a unit, as shares of a card are fractions.
_GRAIN = 10_000
_ODD_MULTIPLIER = 0x5851F42D4C957F2D


class LoadList:
    def __init__(self, index: HostIndex, rows: Mapping[Role, Rows]) -> None:
        self._index = index
        self._columns = {role: at for at, role in enumerate(rows, 1)}
        self._bins: dict[Hashable, range] = {}  # the columns of each allowance
        hosts = np.unique(np.concatenate(list(rows.values())))
        # With so few hosts most would be split. With sides, loads would mix what must stay apart.
        if len(hosts) <= 2 * len(rows) or any(role.sides for role in rows):
            hosts = hosts[:0]
        table = self._all_loads(self._empty_loads(hosts), rows)
        self._loads = _distinct(table[:, : len(rows) + 1])

    def forbid(self, row: int, load: Load) -> None:
        """The host takes fewer than this of at least one of the roles."""
        is_too_much = self._loads[:, 0] == row
        for role, count in load.items():
            is_too_much &= self._loads[:, self._columns[role]] >= count
        self._loads = self._loads[~is_too_much]

    def suggest(self, budget: Budget) -> dict[int, Load]:
        """Loads, by row, that leave little of the batch to place. It may have none to suggest."""
        fullest = _fullest(self._loads).tolist()
        if not fullest:
            return {}
        program = Program(is_whole=False)
        by_host = defaultdict(list)
        for line in fullest:
            by_host[line[0]].append((program.variable(1), 1))
        for shares in by_host.values():
            program.require(shares, at_most=1)
        for role, at in self._columns.items():
            counts = ((share, line[at]) for share, line in enumerate(fullest) if line[at])
            program.require(counts, at_least=len(role))
        solution = program.solve(budget, self._index.deadline, {})
        left = {role: len(role) for role in self._columns}
        loads: dict[int, Load] = {}
        for line in compress(fullest, solution or ()):
            load = {role: min(line[at], left[role]) for role, at in self._columns.items()}
            left = {role: left[role] - count for role, count in load.items()}
            loads[line[0]] = {role: count for role, count in load.items() if count}
        return loads

    def _empty_loads(self, hosts: Rows) -> Table:
        columns = [hosts, *np.zeros((len(self._columns), len(hosts)))]
        for role in self._columns:
            for key, allowance in role.allowances.items():
                if allowance.scope == HOST_SCOPE and key not in self._bins:
                    self._bins[key] = range(len(columns), len(columns) + len(allowance.bins))
                    columns += [np.ceil(room[hosts].clip(max=PLENTY) * _GRAIN) for room in allowance.bins]
        return np.column_stack(columns).astype(np.int64)

    def _all_loads(self, table: Table, rows: Mapping[Role, Rows]) -> Table:
        """It has no lines if there would be too many."""
        for role, some in rows.items():
            lines = table[np.isin(table[:, 0], some)]
            for count in range(1, len(role) + 1):
                lines = self._with_one_more(lines[role.room[lines[:, 0]] >= count], role)
                if not len(lines):
                    break
                table = np.concatenate([table, lines])
                if len(table) > _MOST_LINES:
                    return table[:0]
        return table

    def _with_one_more(self, lines: Table, role: Role) -> Table:
        lines[:, self._columns[role]] += 1
        for key, allowance in role.allowances.items():
            for draw in allowance.draws if key in self._bins else ():
                self._index.deadline.check()
                scale = 1 if allowance.scale is None else allowance.scale[lines[:, 0]]
                size = np.int64(draw * scale * _GRAIN)
                ways = [_drawn_from(lines, column, size) for column in self._bins[key]]
                lines = ways[0] if len(ways) == 1 else _distinct(np.concatenate(ways))[:_MOST_LINES]
        return lines


def _drawn_from(lines: Table, column: int, size: np.int64) -> Table:
    left = lines[:, column] - size
    drawn: Table = lines[left >= 0]
    drawn[:, column] = left[left >= 0]
    return drawn


def _weights(table: Table) -> NDArray[np.int64]:
    """The weighted sum of a line, as it overflows, tells it from the others."""
    return np.cumprod(np.full(table.shape[1], _ODD_MULTIPLIER))


def _distinct(table: Table) -> Table:
    _, firsts = np.unique(table @ _weights(table), return_index=True)
    return table[np.sort(firsts)]


def _fullest(loads: Table) -> Table:
    """Those to which no member can be added."""
    weights = _weights(loads)
    sums = loads @ weights
    can_grow = np.any([np.isin(sums + one_more, sums) for one_more in weights[1:]], axis=0)
    fullest: Table = loads[~can_grow]
    return fullest
