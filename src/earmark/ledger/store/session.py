"""The statements that the commit loop needs, on one connection."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection, Row, bindparam, delete, insert, literal_column, select, update
from sqlalchemy.exc import SQLAlchemyError

from earmark.ledger.store import schema
from earmark.ledger.store.backends.base import IDLE_SECONDS, Backend, discard, refuse_if_demoted
from earmark.ledger.store.entries import REMOVED, Commit, Head, Receipt, StoreError, packed, unpacked
from earmark.ledger.store.schema import head, history, log, receipts, records, spans
from earmark.ledger.store.upgrading import newer_format

_READ_HEAD = select(head.c.revision, head.c.hash, head.c.format)
_MOVE_HEAD = (
    update(head)
    .where(
        head.c.revision == bindparam("base"),
        head.c.hash == bindparam("base_hash"),
        head.c.format <= schema.FORMAT,
    )
    .values(revision=bindparam("next"), hash=bindparam("next_hash"))
)
_READ_LOG = (
    select(log.c.revision, log.c.previous, log.c.hash, log.c.changes)
    .where(log.c.revision.between(bindparam("first"), bindparam("last")))
    .order_by(log.c.revision)
)
_READ_RECEIPTS = select(receipts.c.key, receipts.c.request, receipts.c.status, receipts.c.body).where(
    receipts.c.key.in_(bindparam("keys", expanding=True))
)
_READ_RECORDS = select(records.c.kind, records.c.body)
_DELETE_RECORDS = delete(records).where(
    records.c.kind == bindparam("of_kind"), records.c.key.in_(bindparam("keys", expanding=True))
)
_KEYS_AT_ONCE = 100
_INSERT_LOG = insert(log)
_INSERT_HISTORY = insert(history)
_INSERT_SPANS = insert(spans)
_INSERT_RECEIPTS = insert(receipts)


class Logged(NamedTuple):
    """One commit in the log. `changes` is empty if it was too large to log."""

    revision: int
    previous: str
    hash: str
    changes: bytes


class Session(Protocol):
    """Outside a transaction, each call sees all that was committed before it.

    A call that fails raises StoreError, and ends the transaction.
    """

    def begin(self, seconds: float = 0.0) -> None:
        """Start a transaction that may write, and that may have to stay idle for `seconds`."""

    def head(self, *, lock: bool = False) -> Head:
        """The lock lasts until the transaction ends. It is a courtesy: on Galera it binds one node only."""

    def move_head(self, commit: Commit) -> bool:
        """Lock the head and move it, if it is at the commit's base."""

    def log(self, first: int, last: int) -> list[Logged]: ...

    def receipts(self, keys: Sequence[str]) -> list[Receipt]: ...

    def write(self, commit: Commit) -> None:
        """All of a commit but the head. Of two with one revision, at most one can be committed."""

    def commit(self) -> None:
        """With the code `outcome_unknown`, the transaction may have landed, or may yet."""

    def rollback(self) -> None: ...

    def secure(self) -> None:
        """Outside a transaction, return once all that can be seen is as safe as an acknowledged commit."""

    def snapshot(self) -> tuple[Head, Sequence[tuple[str, bytes]]]:
        """The head, with the kind and the body of every record."""

    def close(self) -> None: ...


class SqlSession:
    """Connects when it is first used, and again after any failure."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._upsert_record = backend.upsert(records, "body")
        self._read_head = _READ_HEAD.add_columns(literal_column(backend.is_demoted).label("is_demoted"))
        self._lock_head = self._read_head.with_for_update()
        self._connection: Connection | None = None
        self._unhurried = False
        self._in_transaction = False
        self._used_at = 0.0

    def begin(self, seconds: float = 0.0) -> None:
        if self._unhurried:
            self.close()
        self._unhurried = seconds > IDLE_SECONDS
        with self._connected() as connection:
            if self._unhurried:
                self._backend.take_time(connection, math.ceil(seconds))
            self._backend.begin(connection, writing=True)
            self._in_transaction = True

    def head(self, *, lock: bool = False) -> Head:
        with self._connected() as connection:
            row = connection.execute(self._lock_head if lock else self._read_head).one()
            refuse_if_demoted(row.is_demoted)
            return _head_of(row)

    def move_head(self, commit: Commit) -> bool:
        base, base_hash = commit.base
        revision, digest = commit.head
        values = {"base": base, "base_hash": base_hash, "next": revision, "next_hash": digest}
        with self._connected() as connection:
            return self._backend.run(connection, _MOVE_HEAD, values).rowcount == 1

    def log(self, first: int, last: int) -> list[Logged]:
        with self._connected() as connection:
            return [Logged(*row) for row in connection.execute(_READ_LOG, {"first": first, "last": last})]

    def receipts(self, keys: Sequence[str]) -> list[Receipt]:
        with self._connected() as connection:
            rows = self._backend.run(connection, _READ_RECEIPTS, {"keys": keys}).fetchall()
        return [Receipt(key, request, status, unpacked(body)) for key, request, status, body in rows]

    def write(self, commit: Commit) -> None:
        revision = commit.head.revision
        at = commit.at
        entry = (revision, commit.base.hash, commit.head.hash, at, commit.entry)
        kept = [row for row in commit.rows if row[2] != REMOVED]
        events = [
            (revision, position, e.claim, e.name, e.at, e.actor, e.action, e.detail, e.project)
            for position, e in enumerate(commit.events)
        ]
        answers = [(r.key, r.request, r.status, packed(r.body), at) for r in commit.receipts]
        removed: dict[str, list[str]] = {}
        for kind, key, body in commit.rows:
            if body == REMOVED:
                removed.setdefault(kind, []).append(key)
        with self._connected() as connection:
            for statement, rows in (
                (_INSERT_LOG, [entry]),
                (self._upsert_record, kept),
                (_INSERT_HISTORY, events),
                (_INSERT_RECEIPTS, answers),
                (_INSERT_SPANS, [(revision, place, *span) for place, span in enumerate(commit.spans)]),
            ):
                if rows:
                    self._backend.insert_rows(connection, statement, rows)
            for kind, keys in removed.items():
                for first in range(0, len(keys), _KEYS_AT_ONCE):
                    some = keys[first : first + _KEYS_AT_ONCE]
                    self._backend.run(connection, _DELETE_RECORDS, {"of_kind": kind, "keys": some})

    def commit(self) -> None:
        with self._connected() as connection, self._backend.translated(committing=True):
            connection.commit()
            self._in_transaction = False

    def rollback(self) -> None:
        if self._connection is not None:
            with self._connected() as connection:
                connection.rollback()
                self._in_transaction = False

    def secure(self) -> None:
        with self._connected() as connection:
            self._backend.secure(connection)

    def snapshot(self) -> tuple[Head, Sequence[tuple[str, bytes]]]:
        with self._backend.transaction(writing=False, lengthy=True) as connection:
            return read_head(connection), self._backend.run(connection, _READ_RECORDS, {}).fetchall()

    def close(self) -> None:
        connection = self._connection
        self._connection = None
        self._in_transaction = False
        if connection is not None:
            discard(connection)

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        if self._backend.closes_idle_connections:
            # Finding it closed would use up the one retry, which a commit may need to settle its outcome.
            if not self._in_transaction and time.monotonic() - self._used_at > IDLE_SECONDS - 1:
                self.close()
            self._used_at = time.monotonic()
        try:
            with self._backend.translated():
                if self._connection is None:
                    self._connection = self._backend.engine.connect()
                    self._backend.dedicate(self._connection)
                yield self._connection
        except BaseException as error:
            if isinstance(error, StoreError) and error.lost_race and self._connection is not None:
                # Galera reports every lost race as an error, and a new connection for each would be slow.
                with suppress(SQLAlchemyError):
                    self._connection.rollback()
                    self._connection.exec_driver_sql("ROLLBACK")
                    self._in_transaction = False
                    raise
            self.close()
            raise


def read_head(connection: Connection, *, lock: bool = False) -> Head:
    return _head_of(connection.execute(_READ_HEAD.with_for_update() if lock else _READ_HEAD).one())


def _head_of(row: Row[Any, Any, Any]) -> Head:
    if row.format > schema.FORMAT:
        raise StoreError(newer_format(row.format), code="newer_format")
    return Head(row.revision, row.hash)
