"""One row for each host, and columns that are made when first read and repaired only where hosts changed."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from earmark.model import Fleet, Site

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
# A column is named by the function that measures it and that function's further arguments.
Measure = Callable[..., float]
T = TypeVar("T")

_JOURNAL_LENGTH = 8192
# Past this many cells, the vectors that were read least lately are dropped.
_CELLS = 48_000_000
_VECTORS = 2048


class _Vector:
    __slots__ = ("at", "values")

    def __init__(self, values: Floats, at: int) -> None:
        self.values, self.at = values, at


class HostIndex:
    """It only narrows and ranks: the exact rules decide. A row with no host reads 0 in every column."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.rows: dict[str, int] = {}
        self.roots: list[str | None] = []
        # For each row, a number that changes whenever anything about its host does.
        self.stamps: NDArray[np.int64] = np.zeros(0, np.int64)
        self._clock = 0
        self._journal: list[int] = []  # the rows of the last changes, in order
        self._vacant: list[int] = []
        self._vectors: OrderedDict[Hashable, _Vector] = OrderedDict()
        self._codes: dict[str, int] = {}
        self._companions: dict[Any, Any] = {}
        fleet.touched.update(dict.fromkeys(fleet.trees))

    def __len__(self) -> int:
        return len(self.stamps)

    def refresh(self) -> None:
        """Take note of the fleet's changes. Call this before reading, and read before the next write."""
        touched, trees = self.fleet.touched, self.fleet.trees
        if not touched:
            return
        for root in touched:
            row = self.rows.get(root)
            if root in trees:
                row = self._add(root) if row is None else row
            elif row is not None:
                del self.rows[root]
                self.roots[row] = None
                self._vacant.append(row)
            if row is not None:
                self._clock += 1
                self.stamps[row] = self._clock
                self._journal.append(row)
        touched.clear()
        if len(self._journal) > 2 * _JOURNAL_LENGTH:
            del self._journal[:-_JOURNAL_LENGTH]

    def site(self, row: int) -> Site:
        root = self.roots[row]
        assert root is not None
        return self.fleet.site(root)

    def column(self, measure: Measure, *arguments: Hashable) -> Floats:
        """`measure(index, site, *arguments)` for every row. Do not write to it."""

        def compute(rows: Sequence[int]) -> list[float]:
            site, roots = self.fleet.site, self.roots
            return [
                0.0 if (root := roots[row]) is None else measure(self, site(root), *arguments) for row in rows
            ]

        return self.vector((measure, arguments), compute)

    def vector(self, key: Hashable, compute: Callable[[Sequence[int]], Floats | list[float]]) -> Floats:
        """A cached value for each row. `compute` is given the rows that changed since the last call."""
        vector = self._vectors.get(key)
        if vector is None:
            vector = _Vector(np.array(compute(range(len(self))), np.float64), self._clock)
            while len(self._vectors) >= min(_VECTORS, max(_CELLS // (len(self) + 1), 64)):
                self._vectors.popitem(last=False)
            self._vectors[key] = vector
            return vector.values
        self._vectors.move_to_end(key)
        if vector.at != self._clock:
            rows = self.changed_since(vector.at)
            if len(vector.values) < len(self):
                rows = sorted({*rows, *range(len(vector.values), len(self))})
                vector.values = np.resize(vector.values, len(self))
            vector.values[rows] = compute(rows)
            vector.at = self._clock
        return vector.values

    @property
    def clock(self) -> int:
        """The greatest of `stamps`."""
        return self._clock

    def changed_since(self, clock: int) -> list[int]:
        behind = self._clock - clock
        if behind <= len(self._journal):
            return list(dict.fromkeys(self._journal[len(self._journal) - behind :]))
        return np.flatnonzero(self.stamps > clock).tolist()

    def code(self, text: str | None) -> int:
        """A number for a label's value, so that a column can hold it. 0 stands for none."""
        return 0 if text is None else self._codes.setdefault(text, len(self._codes) + 1)

    def known_code(self, text: str) -> int:
        """The same, but -1 for a value that no column holds. Read the column first."""
        return self._codes.get(text, -1)

    def companion(self, kind: Callable[["HostIndex"], T]) -> T:
        """The one instance of `kind` for this index, for what must last as long as the index does."""
        if kind not in self._companions:
            self._companions[kind] = kind(self)
        companion: T = self._companions[kind]
        return companion

    def _add(self, root: str) -> int:
        if not self._vacant:
            size = len(self)
            more = max(size // 8, 16)
            self.stamps = np.concatenate([self.stamps, np.zeros(more, np.int64)])
            self.roots += [None] * more
            self._vacant = list(range(size + more - 1, size - 1, -1))
        row = self.rows[root] = self._vacant.pop()
        self.roots[row] = root
        return row
