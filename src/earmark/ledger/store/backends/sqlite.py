"""SQLite: one file, for the processes of one machine."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, Connection, Insert, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import OperationalError

from earmark.errors import InvalidInput
from earmark.ledger.store.backends.address import Address
from earmark.ledger.store.backends.base import Backend, Rows, Statement, StatementResult

_BUSY_SECONDS = 30.0
_ROWS_AT_ONCE = 64
# Enough for every number of rows, in each statement of a commit.
_PREPARED = 8 * _ROWS_AT_ONCE
# The first releases without the WAL-reset bug: of the main line, and of the two older lines that got the fix.
_WAL_FIXED = (3, 51, 3)
_WAL_BACKPORTS = {(3, 50): 7, (3, 44): 6}


class SQLite(Backend):
    def __init__(self, address: Address) -> None:
        path = Path(address.name)
        usable = path.parent.is_dir() if address.is_missing_file() else not path.is_dir()
        if not usable:
            raise InvalidInput(
                f"Cannot keep a database at {path}: it must be a file, in a directory that exists."
            )
        engine = create_engine(
            URL.create("sqlite", database=address.name),
            connect_args={
                "timeout": _BUSY_SECONDS,
                "check_same_thread": False,
                "cached_statements": _PREPARED,
            },
        )
        event.listen(engine, "connect", _prepare)
        super().__init__(address, engine)
        self._compiled = cache(lambda statement: statement.compile(engine))

    def adopt(self) -> None:
        # The journal's mode stays in the file. SQLite does not wait for the lock that changing it needs.
        deadline = time.monotonic() + _BUSY_SECONDS
        with self.translated(), self.engine.connect() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL").all()
                    return
                except OperationalError as error:
                    code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
                    if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def dedicate(self, connection: Connection) -> None:
        # Commits empty the others' caches, and each thread that refills a large one keeps that memory.
        _driver(connection).execute("PRAGMA cache_size=-32768")

    def begin(self, connection: Connection, *, writing: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def upsert(self, table: Table, column: str, *, only_higher: bool = False) -> Insert:
        statement = sqlite.insert(table)
        new = statement.excluded[column]
        return statement.on_conflict_do_update(
            list(table.primary_key), set_={column: new}, where=table.c[column] < new if only_higher else None
        )

    def run(
        self, connection: Connection, statement: Statement, values: Mapping[str, object]
    ) -> StatementResult:
        """Straight on the driver, as the loop stands still while this thread runs Python."""
        expanded = self._compiled(statement).construct_expanded_state(values)
        return _driver(connection).execute(expanded.statement, expanded.positional_parameters)

    def insert_rows(self, connection: Connection, statement: Insert, rows: Rows) -> None:
        """Many to a statement: at each step the driver gives up the interpreter, and then waits for it."""
        marks = f"({', '.join('?' * len(rows[0]))})"
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            text = self._compiled(statement).string.replace(marks, ", ".join([marks] * len(some)))
            _driver(connection).execute(text, tuple(chain.from_iterable(some)))

    def risks(self, connection: Connection) -> Iterator[str]:
        if _has_wal_reset_bug(sqlite3.sqlite_version_info):
            yield (
                f"SQLite {sqlite3.sqlite_version} has the WAL-reset bug, unless your distribution has "
                "patched it: two processes that write to the database at once can lose commits or damage it. "
                "Use SQLite 3.51.3 or later, or let one server do all the writing and call it with --url."
            )

    def surely_failed(self, cause: BaseException) -> bool:
        return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def _has_wal_reset_bug(version: tuple[int, int, int]) -> bool:
    major, minor, patch = version
    if (major, minor) in _WAL_BACKPORTS:
        return patch < _WAL_BACKPORTS[major, minor]
    return version < _WAL_FIXED


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _prepare(connection: sqlite3.Connection, _: Any) -> None:
    # Transactions are begun by `begin`, as the driver would begin them too late.
    connection.isolation_level = None
    connection.execute("PRAGMA synchronous=FULL")
    # Or a commit would make a temporary file, for undoing a statement of many rows.
    connection.execute("PRAGMA temp_store=MEMORY")
    # A checkpoint comes just before the write-ahead log is this large, and one that grew larger is cut back.
    connection.execute("PRAGMA wal_autocheckpoint=1900")
    connection.execute("PRAGMA journal_size_limit=8388608")
