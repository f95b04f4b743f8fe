"""PostgreSQL, through psycopg."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.types.array import ListBinaryDumper
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Insert,
    String,
    Table,
    bindparam,
    create_engine,
    func,
    select,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import SQLAlchemyError

from earmark.errors import InvalidInput
from earmark.ledger.store import schema
from earmark.ledger.store.backends import base
from earmark.ledger.store.backends.address import Address

_LOCK_NOT_AVAILABLE = "55P03"
# A unique key, serialization, deadlock, and the wait for a lock.
_LOST_RACES = {"23505", "40001", "40P01", _LOCK_NOT_AVAILABLE}
_ROWS_AT_ONCE = 500
_SCHEMA_LOCK = int.from_bytes(b"earmark")
# The idle limit covers no client that stopped halfway through sending or receiving.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name')
      AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < now() - interval '{base.IDLE_SECONDS} s'
"""
# A plan that was kept from when a table was small would read all of it, until it is next analyzed.
_SETTINGS = f"""
    SET idle_in_transaction_session_timeout = '{base.IDLE_SECONDS}s';
    SET lock_timeout = '{base.LOCK_WAIT_SECONDS}s';
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config(name, 'force_custom_plan', false) FROM pg_settings WHERE name = 'plan_cache_mode';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# Locking a row is written to the WAL, so this commit waits for the standby, and thus for all before it.
# The row is not the head's, which writers need. With the standby away, its lock lets only one wait.
_SECURE = f"""
    SELECT FROM {schema.VERSION_TABLE} WHERE current_setting('synchronous_standby_names') <> '' FOR UPDATE
"""
_RISKS = """
    SELECT current_setting('fsync'), current_setting('full_page_writes'),
           current_setting('synchronous_commit'), current_setting('synchronous_standby_names'),
           (SELECT count(*) FROM pg_stat_replication)
"""


class PostgreSQL(base.Backend):
    is_demoted = "current_setting('default_transaction_read_only') = 'on'"

    def __init__(self, address: Address, needs_primary: bool) -> None:
        given = {
            "host": ",".join(host for host, _ in address.hosts),
            "port": ",".join(str(port or 5432) for _, port in address.hosts),
            "user": address.user,
            "password": address.password,
            "dbname": address.name,
        }
        options: dict[str, Any] = {"application_name": "earmark", "connect_timeout": base.CONNECT_SECONDS}
        options |= {key: value for key, value in given.items() if value} | dict(address.options)
        # A standby's answers would be out of date.
        if needs_primary:
            options["target_session_attrs"] = "read-write"
        options["client_encoding"] = "utf8"
        try:
            self._conninfo = psycopg.conninfo.make_conninfo(**options)
        except psycopg.ProgrammingError as error:
            raise InvalidInput(f"The database's URL has an {str(error).strip()}.") from None
        engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            use_native_hstore=False,
        )
        super().__init__(address, engine, needs_primary)
        self._by_columns: dict[Insert, Insert] = {}

    def begin(self, connection: Connection, *, writing: bool) -> None:
        connection.exec_driver_sql("BEGIN" if writing else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def upsert(self, table: Table, column: str, *, only_higher: bool = False) -> Insert:
        statement = postgresql.insert(table)
        new = statement.excluded[column]
        return statement.on_conflict_do_update(
            constraint=table.primary_key,
            set_={column: new},
            where=table.c[column] < new if only_higher else None,
        )

    def insert_rows(self, connection: Connection, statement: Insert, rows: base.Rows) -> None:
        """As an array for each column, so that one prepared statement takes any number of rows."""
        if len(rows) == 1:
            super().insert_rows(connection, statement, rows)
            return
        columns = statement.table.columns
        if statement not in self._by_columns:
            arrays = (func.unnest(bindparam(column.name, type_=_array_of(column))) for column in columns)
            self._by_columns[statement] = statement.from_select(columns.keys(), select(*arrays))
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            values = zip(*rows[first : first + _ROWS_AT_ONCE], strict=True)
            connection.execute(self._by_columns[statement], dict(zip(columns.keys(), values, strict=True)))

    def risks(self, connection: Connection) -> Iterator[str]:
        fsync, full_pages, commit, standby_names, standbys = connection.exec_driver_sql(_RISKS).one()
        if fsync == "off":
            yield "PostgreSQL has fsync=off: a power cut can lose acknowledged claims."
        if full_pages == "off":
            yield "PostgreSQL has full_page_writes=off: a power cut can damage the database on most storage."
        if standbys and not standby_names:
            yield (
                "PostgreSQL has a standby, and synchronous_standby_names is empty: "
                "promoting it can lose acknowledged claims."
            )
        if standby_names and commit in ("local", "remote_write"):
            yield (
                f"PostgreSQL has synchronous_commit={commit}, which does not wait for a standby's disk: "
                "promoting it can lose acknowledged claims."
            )

    def secure(self, connection: Connection) -> None:
        # A commit that was waiting for a standby shows as soon as its wait is ended, or the server restarts.
        connection.exec_driver_sql(_SECURE)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def take_time(self, connection: Connection, seconds: int) -> None:
        connection.exec_driver_sql(
            f"SET idle_in_transaction_session_timeout = '{seconds}s'; SET lock_timeout = '{seconds}s'; "
            "SET application_name = 'earmark, unhurried'"
        )
        driver: Any = connection.connection.driver_connection
        driver.silence_seconds = max(seconds, base.SILENCE_SECONDS)

    def lost_race(self, cause: BaseException) -> bool:
        return getattr(cause, "sqlstate", None) in _LOST_RACES

    def clear_way(self, cause: BaseException) -> None:
        if getattr(cause, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            with suppress(SQLAlchemyError), self.engine.connect() as connection:
                connection.exec_driver_sql(_EVICT)

    def _connect(self) -> psycopg.Connection[Any]:
        connection = _Impatient.connect(self._conninfo, autocommit=True)
        connection.add_notice_handler(connection.heed)
        # As text, every element of an array would have to be quoted.
        connection.adapters.register_dumper(list, ListBinaryDumper)
        connection.execute(_SETTINGS)
        return connection


def _array_of(column: ColumnElement[Any]) -> ARRAY[Any]:
    """A cast to a length would cut what is too long, where the column itself refuses it."""
    return ARRAY(String() if type(column.type) is String else column.type, dimensions=1)


class _Impatient(psycopg.Connection[Any]):
    """libpq would wait for ever on a server that has frozen, or that waits for a standby which is gone."""

    silence_seconds: float = base.SILENCE_SECONDS
    _wait_was_cancelled = False

    def heed(self, notice: psycopg.errors.Diagnostic) -> None:
        """A commit whose wait for the standby is cancelled succeeds, with a warning that has no code."""
        self._wait_was_cancelled |= notice.source_function == "SyncRepWaitForLSN"

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        result = super().wait(self._until_silent(gen), *args, **options)
        if self._wait_was_cancelled:
            self.pgconn.finish()
            raise psycopg.OperationalError("the wait for the synchronous standby was cancelled")
        return result

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.silence_seconds:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer in {self.silence_seconds:g} s")
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value
