"""One row for each host, and columns that are made when first read and repaired only where hosts changed."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from earmark.core.index.deadline import NO_DEADLINE, Deadline
from earmark.core.model import Fleet, Host

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Selection = Rows | slice
EVERY_ROW = slice(None)
# A column is named by the function that measures it and that function's further arguments.
Measure = Callable[..., float]
T = TypeVar("T")
M = TypeVar("M", bound=Measure)

_REMEMBERED_CHANGES = 8192
# Past this many cells, the vectors that were read least lately are dropped.
_CELLS = 32_000_000
_VECTORS = 2048
_FIXED: set[Measure] = set()
# For some measures, a quicker way to the values of many rows. It takes (index, rows) and the same arguments.
IN_BULK: dict[Measure, Callable[..., Floats]] = {}
_BULK_ROWS = 32


def fixed(measure: M) -> M:
    """Marks a measure that no claim can change, so that claims do not cost its column a repair."""
    _FIXED.add(measure)
    return measure


def as_array(rows: Sequence[int]) -> Rows:
    return np.arange(len(rows)) if isinstance(rows, range) else np.array(rows, np.intp)


class _ChangedRows:
    """Which rows changed, and when."""

    __slots__ = ("clock", "latest", "stamps")

    def __init__(self) -> None:
        self.clock = 0
        self.stamps: NDArray[np.int64] = np.zeros(0, np.int64)
        self.latest: list[int] = []

    def copy(self) -> "_ChangedRows":
        twin = _ChangedRows()
        twin.clock = self.clock
        twin.stamps = self.stamps.copy()
        twin.latest = self.latest.copy()
        return twin

    def note(self, row: int) -> None:
        self.clock += 1
        self.stamps[row] = self.clock
        self.latest.append(row)
        if len(self.latest) > 2 * _REMEMBERED_CHANGES:
            del self.latest[:-_REMEMBERED_CHANGES]

    def since(self, clock: int) -> list[int]:
        behind = self.clock - clock
        if behind == 1:
            return self.latest[-1:]
        if behind <= len(self.latest):
            return list(dict.fromkeys(self.latest[len(self.latest) - behind :]))
        return np.flatnonzero(self.stamps > clock).tolist()


@dataclass(slots=True)
class _Vector:
    """It is up to date with `changes` as far as `at`. A column serves many requests, and others few."""

    values: NDArray[Any]
    changes: _ChangedRows
    at: int
    version: Hashable
    is_column: bool


class HostIndex:
    """It only narrows and ranks: the exact rules decide. A row with no host reads 0 in every column.

    It takes note of the fleet's changes whenever it is read. What it returns is good until the next write.
    Searches on it stop at `deadline`. `lessons` counts what it has worked out and kept, so whoever stopped a
    search can tell that another try would get further.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.deadline = NO_DEADLINE
        self.lessons = 0
        self._rows: dict[str, int] = {}
        self._roots: list[str | None] = []
        self._any_change = _ChangedRows()
        self._record_change = _ChangedRows()
        self._vacant: list[int] = []  # a heap, so that hosts that came and went leave no trace
        self._vectors: OrderedDict[Hashable, _Vector] = OrderedDict()
        self._codes: dict[str, int] = {}
        self._companions: dict[Any, Any] = {}
        self._touched = fleet.touched
        self._touched.update(dict.fromkeys(fleet.trees, True))

    def __len__(self) -> int:
        return len(self.roots)

    @property
    def rows(self) -> Mapping[str, int]:
        """The row of each root."""
        if self._touched:
            self._note_changes()
        return self._rows

    @property
    def roots(self) -> Sequence[str | None]:
        if self._touched:
            self._note_changes()
        return self._roots

    @property
    def clock(self) -> int:
        """A number that grows whenever anything about any host changes."""
        if self._touched:
            self._note_changes()
        return self._any_change.clock

    def changed_since(self, clock: int) -> list[int]:
        return self._any_change.since(clock) if clock != self.clock else []

    @contextmanager
    def until(self, deadline: Deadline) -> Iterator[None]:
        earlier = self.deadline
        self.deadline = deadline
        try:
            yield
        finally:
            self.deadline = earlier

    def give_way(self) -> None:
        """After working out something that is kept: stop if the time is up, as the next turn gets further."""
        self.lessons += 1
        self.deadline.check()

    def host(self, row: int) -> Host:
        root = self._roots[row]
        assert root is not None
        return self.fleet.host(root)

    def column(self, measure: Measure, *arguments: Hashable) -> Floats:
        """`measure(index, host, *arguments)` for every row. Do not write to it."""
        key = (measure, arguments)
        vector = self._vectors.get(key)
        if vector is not None and not self._touched and vector.at == vector.changes.clock:
            self._vectors.move_to_end(key)
            return vector.values

        def compute(rows: Sequence[int]) -> Floats | list[float]:
            if len(rows) > _BULK_ROWS and measure in IN_BULK:
                return IN_BULK[measure](self, as_array(rows), *arguments)
            return self.measured(rows, measure, arguments)

        return self.vector(key, compute, is_fixed=measure in _FIXED, is_column=True)

    def mask(self, measure: Measure, *arguments: Hashable) -> Mask:
        """Where a fixed measure is not 0. It is an eighth of the column's size. Do not write to it."""

        def compute(rows: Sequence[int]) -> Mask:
            is_set: Mask = self.column(measure, *arguments)[as_array(rows)] != 0
            return is_set

        return self.vector(("mask", measure, arguments), compute, is_fixed=True, is_column=True, kind=bool)

    def measured(self, rows: Sequence[int], measure: Measure, arguments: Sequence[Hashable]) -> list[float]:
        """Host by host, and not kept."""
        host = self.fleet.host
        roots = self._roots
        return [
            0.0 if (root := roots[row]) is None else measure(self, host(root), *arguments) for row in rows
        ]

    def measured_where(self, rows: Rows, where: Mask, measure: Measure, *arguments: Hashable) -> Floats:
        """The same, and 0 for the rows that `where` leaves out."""
        values = np.zeros(len(rows))
        values[where] = self.measured(rows[where].tolist(), measure, arguments)
        return values

    def label_codes(self, key: str) -> Rows:
        """For every row, a small number for its value of a label, or 0 if it has none."""

        def compute(rows: Sequence[int]) -> list[int]:
            hosts = self.fleet.host_records
            codes = self._codes
            found = (hosts.get(self.roots[row] or "") for row in rows)
            values = (host.labels.get(key) if host else None for host in found)
            return [0 if value is None else codes.setdefault(value, len(codes) + 1) for value in values]

        return self.vector(("label", key), compute, is_fixed=True, is_column=True, kind=np.intp)

    def label_code(self, value: str) -> int:
        """Read `label_codes` first. A value that no row has gets a number that no row has."""
        return self._codes.get(value, len(self._codes) + 1)

    @property
    def code_count(self) -> int:
        """The length of a table that any code can index."""
        return len(self._codes) + 2

    def vector(
        self,
        key: Hashable,
        compute: Callable[[Sequence[int]], Any],
        *,
        is_fixed: bool = False,
        is_column: bool = False,
        kind: type = np.float64,
        version: Hashable = None,
    ) -> NDArray[Any]:
        """A cached value for each row. `compute` is given the rows that changed, or all for a new version."""
        if self._touched:
            self._note_changes()
        vector = self._vectors.get(key)
        if vector is None or vector.version != version:
            self.lessons += 1
            self._vectors.pop(key, None)
            values: NDArray[Any] = np.array(compute(range(len(self))), kind)
            while len(self._vectors) >= min(_VECTORS, max(_CELLS // (len(self) + 1), 64)):
                self._vectors.popitem(last=False)
            changes = self._record_change if is_fixed else self._any_change
            self._vectors[key] = _Vector(values, changes, changes.clock, version, is_column)
            return values
        self._vectors.move_to_end(key)
        if vector.at != vector.changes.clock:
            rows = vector.changes.since(vector.at)
            if len(vector.values) < len(self.roots):
                rows = sorted({*rows, *range(len(vector.values), len(self))})
                # It keeps its old length if the deadline cuts this short.
                longer = np.resize(vector.values, len(self))
                longer[rows] = compute(rows)
                vector.values = longer
            elif len(rows) == 1:
                vector.values[rows[0]] = compute(rows)[0]
            else:
                vector.values[rows] = compute(rows)
            vector.at = vector.changes.clock
        return vector.values

    def keeps(self, key: Hashable) -> bool:
        return key in self._vectors

    def companion(self, kind: Callable[["HostIndex"], T]) -> T:
        """The one instance of `kind` for this index, for what must last as long as the index does.

        One that has a method `copy_for` goes along to copies of the index.
        """
        if kind not in self._companions:
            self._companions[kind] = kind(self)
        companion: T = self._companions[kind]
        return companion

    def copy_for(self, fleet: Fleet) -> "HostIndex":
        """An index with the same columns, for a fleet that has the same records by the time it is read."""
        twin = HostIndex(fleet)
        fleet.touched.clear()
        twin._rows = dict(self.rows)
        twin._roots = self._roots.copy()
        twin._vacant = self._vacant.copy()
        twin._codes = self._codes.copy()
        twin._any_change = self._any_change.copy()
        twin._record_change = self._record_change.copy()
        for key, vector in self._vectors.items():
            if vector.is_column:
                is_fixed = vector.changes is self._record_change
                twin._vectors[key] = replace(
                    vector,
                    values=vector.values.copy(),
                    changes=twin._record_change if is_fixed else twin._any_change,
                )
        for kind, companion in self._companions.items():
            if hasattr(companion, "copy_for"):
                twin._companions[kind] = companion.copy_for(twin)
        return twin

    def _note_changes(self) -> None:
        trees = self.fleet.trees
        for root, in_records in self._touched.items():
            row = self._rows.get(root)
            if root in trees:
                row = self._add(root) if row is None else row
            elif row is not None:
                del self._rows[root]
                self._roots[row] = None
                heapq.heappush(self._vacant, row)
            if row is not None:
                self._any_change.note(row)
                if in_records:
                    self._record_change.note(row)
        self._touched.clear()

    def _add(self, root: str) -> int:
        if not self._vacant:
            size = len(self._roots)
            more = max(size // 16, 16)
            for changes in (self._any_change, self._record_change):
                changes.stamps = np.concatenate([changes.stamps, np.zeros(more, np.int64)])
            self._roots += [None] * more
            self._vacant = list(range(size, size + more))
        row = self._rows[root] = heapq.heappop(self._vacant)
        self._roots[row] = root
        return row
