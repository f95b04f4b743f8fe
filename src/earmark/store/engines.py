"""Connections, and what differs between databases."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from earmark.errors import InvalidInput
from earmark.store.entries import StoreError

_BUSY_SECONDS = 30.0


def url_of(database: str) -> URL:
    if "://" not in database:
        return URL.create("sqlite", database=str(Path(database).expanduser().absolute()))
    try:
        return make_url(database)
    except (ArgumentError, ValueError):
        raise InvalidInput("The database is neither a path nor a URL that can be read.") from None


def engine_for(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        raise InvalidInput(f"{url.get_backend_name()} is not a database that Earmark can use.")
    path = Path(url.database or "")
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(
            f"Cannot keep a database at {path}: it must be a file, in a directory that exists."
        )
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS, "check_same_thread": False})
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # Transactions are begun by `begin`, as the driver would begin them too late.
    connection.isolation_level = None
    # SQLite does not wait for the lock that a change of journal needs.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA cache_size=-32768")


def begin(connection: Connection, *, writing: bool) -> None:
    """Start a transaction. One that only reads sees a single snapshot."""
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")


def upsert(engine: Engine, table: Table, column: str) -> Insert:
    """An insert that replaces one column of a row that is there already."""
    statement = sqlite.insert(table)
    return statement.on_conflict_do_update(list(table.primary_key), set_={column: statement.excluded[column]})


@contextmanager
def translated(*, committing: bool = False) -> Iterator[None]:
    """Turn a driver's errors into the store's own."""
    try:
        yield
    except SQLAlchemyError as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        disk_is_full = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        if committing and not disk_is_full:
            detail = f"The database failed during a commit, which may or may not have landed: {cause}"
            raise StoreError(detail, code="outcome_unknown") from error
        raise StoreError(f"The database failed, and nothing was changed: {cause}") from error
