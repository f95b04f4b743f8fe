"""Records by kind and key, with an undo log."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from earmark.core.model.kinds import KINDS
from earmark.core.model.record import Record

R = TypeVar("R", bound=Record)


class Change(NamedTuple):
    """A record as it now stands, None if it was removed, and as it stood before."""

    kind: str
    key: str
    record: Record | None
    old: Record | None = None


class Tables:
    """Every write goes through `put` or `remove`, and can be undone until `settle`."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self._undo: list[tuple[str, str, Record | None]] = []

    def table(self, kind: type[R]) -> Mapping[str, R]:
        return self._tables[kind.kind]

    def put(self, record: Record) -> None:
        """Write a record. Writing an equal one is no change."""
        kind = record.kind
        key = record.key
        old = self._tables[kind].get(key)
        if old != record:
            self._undo.append((kind, key, old))
            self.install(kind, key, record)

    def remove(self, record: Record) -> None:
        kind = record.kind
        key = record.key
        self._undo.append((kind, key, self._tables[kind][key]))
        self.install(kind, key, None)

    def mark(self) -> int:
        """A point to `undo` to."""
        return len(self._undo)

    def undo(self, mark: int = 0) -> None:
        while len(self._undo) > mark:
            self.install(*self._undo.pop())

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo whatever is written inside."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo(mark)

    def changes(self, mark: int = 0) -> list[Change]:
        """The net effect of the writes since `settle`, or since a mark."""
        before: dict[tuple[str, str], Record | None] = {}
        for kind, key, old in self._undo[mark:]:
            before.setdefault((kind, key), old)
        return [
            Change(kind, key, new, old)
            for (kind, key), old in before.items()
            if (new := self._tables[kind].get(key)) != old
        ]

    def unsettled(self) -> list[Change]:
        """The changes that would take the records back to how they stood at `settle`."""
        return [Change(*entry) for entry in reversed(self._undo)]

    def records(self) -> list[Record]:
        """This is quick, as records never change and so are not copied."""
        records: list[Record] = []
        for table in self._tables.values():
            records += table.values()
        return records

    def settle(self, mark: int | None = None) -> None:
        """Make the writes so far permanent, or those before a mark. Earlier marks then mean nothing."""
        del self._undo[:mark]

    def install(self, kind: str, key: str, record: Record | None) -> Record | None:
        """Write what is already committed, in any order and with no undo. Returns what it replaced."""
        table = self._tables[kind]
        old: Record | None = table.get(key)
        if record is None:
            table.pop(key, None)
        else:
            table[key] = record
        self._reindex(kind, old, record)
        return old

    def _reindex(self, kind: str, old: Any, new: Any) -> None:
        """Bring whatever is derived from the tables up to date."""
