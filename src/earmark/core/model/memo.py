"""Caches that are as fast to read as a dict, and start afresh when they are full."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MOST = 1 << 15


class Bounded(dict[K, V]):
    def __init__(self, most: int = _MOST) -> None:
        self._most = most

    def keep(self, key: K, value: V) -> V:
        if len(self) >= self._most:
            self.clear()
        self[key] = value
        return value


class Memo(Bounded[K, V]):
    """Works out a value that is missing."""

    def __init__(self, work_out: Callable[[K], V], most: int = _MOST) -> None:
        super().__init__(most)
        self._work_out = work_out

    def __missing__(self, key: K) -> V:
        return self.keep(key, self._work_out(key))
