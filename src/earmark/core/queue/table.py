"""Rows that come and go, with a numpy column for each thing that is known of them."""

from collections.abc import Hashable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)


class Table(Generic[K]):
    """A row that is not in use has each column's `blank`. Adding a row may replace the columns."""

    def __init__(self, blanks: Mapping[str, Any]) -> None:
        self.rows: dict[K, int] = {}
        self.keys: list[K | None] = []
        self._vacant: list[int] = []
        self._columns: dict[Hashable, NDArray[Any]] = {}
        self._blanks: dict[Hashable, Any] = {}
        for name, blank in blanks.items():
            self.column(name, blank)

    def __getitem__(self, name: Hashable) -> NDArray[Any]:
        return self._columns[name]

    def key_of(self, row: int) -> K:
        key = self.keys[row]
        assert key is not None
        return key

    def column(self, name: Hashable, blank: Any) -> NDArray[Any]:
        """The column with this name, which is made if it is new."""
        if name not in self._columns:
            self._blanks[name] = blank
            self._columns[name] = np.full(len(self.keys), blank)
        return self._columns[name]

    def add(self, key: K) -> int:
        if not self._vacant:
            self._grow()
        row = self.rows[key] = self._vacant.pop()
        self.keys[row] = key
        return row

    def remove(self, key: K) -> None:
        row = self.rows.pop(key)
        self.keys[row] = None
        self._vacant.append(row)
        for name, column in self._columns.items():
            column[row] = self._blanks[name]

    def _grow(self) -> None:
        size = len(self.keys)
        more = max(size // 4, 16)
        self.keys += [None] * more
        self._vacant = list(range(size + more - 1, size - 1, -1))
        for name, column in self._columns.items():
            self._columns[name] = np.concatenate([column, np.full(more, self._blanks[name])])
