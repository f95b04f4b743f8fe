"""The commit loop's side of the database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import Connection, Engine, bindparam, delete, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from earmark.errors import InvalidInput
from earmark.model import Change, Record
from earmark.store import schema
from earmark.store.archive import Archive
from earmark.store.engines import begin, engine_for, translated, upsert, url_of
from earmark.store.entries import (
    REMOVED,
    Commit,
    Confirmation,
    Head,
    Receipt,
    StoreError,
    decode_entry,
    decode_record,
)
from earmark.store.schema import head, history, log, receipts, records
from earmark.store.upgrading import newer_format, upgrade

_READ_HEAD = select(head.c.revision, head.c.hash, head.c.format, head.c.floor)
_MOVE_HEAD = (
    update(head)
    .where(
        head.c.revision == bindparam("base"),
        head.c.hash == bindparam("base_hash"),
        head.c.format <= schema.FORMAT,
    )
    .values(revision=bindparam("next"), hash=bindparam("next_hash"))
)
_READ_RECEIPTS = select(receipts.c.key, receipts.c.request, receipts.c.status, receipts.c.body).where(
    receipts.c.key.in_(bindparam("keys", expanding=True))
)
_DELETE_RECORD = delete(records).where(records.c.kind == bindparam("k"), records.c.key == bindparam("y"))
_INSERT_LOG, _INSERT_HISTORY, _INSERT_RECEIPTS = insert(log), insert(history), insert(receipts)


class Missed(NamedTuple):
    """The commits since some head. `commits` is None if the log cannot give them, and all must be loaded.

    `diverged` means that the database no longer has what that head stood for, as after a restore.
    """

    commits: list[tuple[Head, list[Change]]] | None
    diverged: bool = False


class Store:
    """Its methods block, and are called one at a time. `archive` may be used from any thread."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.archive = Archive(engine)
        self._upsert_record = upsert(engine, records, "body")
        self._connection: Connection | None = None
        self._locked = False

    @classmethod
    def open(cls, database: str) -> "Store":
        """Open a path or a URL, creating or migrating the tables if need be."""
        url = url_of(database)
        engine = engine_for(url)
        try:
            with translated():
                upgrade(engine)
        except StoreError as error:
            engine.dispose()
            cause = getattr(error.__cause__, "orig", error.__cause__)
            name = url.database if url.get_backend_name() == "sqlite" else url.render_as_string()
            raise StoreError(f"Cannot open the database {name}: {cause}") from error
        except InvalidInput:
            engine.dispose()
            raise
        return cls(engine)

    def close(self) -> None:
        self._drop_connection()
        self.engine.dispose()

    def load(self) -> tuple[Head, list[Record]]:
        """The head and every record, from one snapshot."""
        with self._transaction(writing=False) as connection:
            at, _ = self._head(connection)
            rows = connection.execute(select(records.c.kind, records.c.body))
            return at, [record for kind, body in rows if (record := decode_record(kind, body)) is not None]

    def missed(self, known: Head, *, lock: bool = False) -> Missed:
        """With `lock`, no one else commits until the next `confirm` or `unlock`, so a loser gets its turn."""
        with self._transaction(writing=lock, keep=lock) as connection:
            at, floor = self._head(connection)
            if at == known:
                return Missed([])
            if known.revision < floor:
                return Missed(None)
            rows = connection.execute(
                select(log).where(log.c.revision > known.revision).order_by(log.c.revision)
            )
            commits = []
            for row in rows.all():
                if (row.revision - 1, row.previous) != known:
                    return Missed(None, diverged=True)
                known = Head(row.revision, row.hash)
                commits.append((known, decode_entry(row.changes)))
            return Missed(commits) if known == at else Missed(None, diverged=True)

    def unlock(self) -> None:
        if self._locked:
            with suppress(StoreError), self._transaction(writing=False):
                pass

    def confirm(self, base: Head, commit: Commit | None, keys: Sequence[str]) -> Confirmation:
        """Make a batch stand, if nothing was committed since `base` and none of its keys was used before.

        Calling again with the same commit settles one whose outcome was unknown.
        """
        with self._transaction(writing=commit is not None) as connection:
            if commit is None:
                if self._head(connection)[0] != base:
                    return Confirmation(False)
            elif not self._move_head(connection, commit):
                landed = connection.scalar(select(log.c.hash).where(log.c.revision == commit.head.revision))
                return Confirmation(landed == commit.head.hash)
            if keys and (found := connection.execute(_READ_RECEIPTS, {"keys": keys}).all()):
                return Confirmation(False, [Receipt(*row) for row in found])
            if commit is not None:
                self._write(connection, commit)
                with translated(committing=True):
                    connection.commit()
            return Confirmation(True)

    def _head(self, connection: Connection) -> tuple[Head, int]:
        row = connection.execute(_READ_HEAD).one()
        if row.format > schema.FORMAT:
            raise StoreError(newer_format(row.format), code="newer_format")
        return Head(row.revision, row.hash), row.floor

    def _move_head(self, connection: Connection, commit: Commit) -> bool:
        (base, base_hash), (revision, digest) = commit.base, commit.head
        values = {"base": base, "base_hash": base_hash, "next": revision, "next_hash": digest}
        return connection.execute(_MOVE_HEAD, values).rowcount == 1

    def _write(self, connection: Connection, commit: Commit) -> None:
        revision, at = commit.head.revision, commit.at
        entry = {"revision": revision, "previous": commit.base.hash, "hash": commit.head.hash, "at": at}
        events = [
            {"revision": revision, "position": position, "claim": e.claim, "name": e.name, "at": e.at,
             "actor": e.actor, "action": e.action, "detail": e.detail}
            for position, e in enumerate(commit.events)
        ]  # fmt: skip
        for statement, rows in (
            (_INSERT_LOG, [entry | {"changes": commit.entry}]),
            (
                self._upsert_record,
                [{"kind": k, "key": y, "body": b} for k, y, b in commit.rows if b != REMOVED],
            ),
            (_DELETE_RECORD, [{"k": kind, "y": key} for kind, key, body in commit.rows if body == REMOVED]),
            (_INSERT_HISTORY, events),
            (_INSERT_RECEIPTS, [receipt._asdict() | {"at": at} for receipt in commit.receipts]),
        ):
            if rows:
                connection.execute(statement, rows)

    @contextmanager
    def _transaction(self, *, writing: bool, keep: bool = False) -> Iterator[Connection]:
        """Whatever the body does not commit is rolled back, unless the lock is to be kept."""
        try:
            with translated():
                if self._connection is None:
                    self._connection = self.engine.connect()
                if not self._locked:
                    begin(self._connection, writing=writing)
                yield self._connection
                self._locked = keep
                if not keep:
                    self._connection.rollback()
        except BaseException:
            self._drop_connection()
            raise

    def _drop_connection(self) -> None:
        connection, self._connection, self._locked = self._connection, None, False
        if connection is not None:
            with suppress(SQLAlchemyError):
                connection.invalidate()
                connection.close()
