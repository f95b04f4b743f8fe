"""The contract of a backend, and the time limits that all the database servers are given."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Protocol

from sqlalchemy import Connection, Delete, Engine, Insert, Select, Table, Update, event
from sqlalchemy.exc import DBAPIError, DisconnectionError, InvalidatePoolError, SQLAlchemyError

from earmark.ledger.store.backends.address import Address
from earmark.ledger.store.entries import StoreError

CONNECT_SECONDS = 2
# A replica that holds the lock and says nothing for this long loses its connection, and so the lock.
IDLE_SECONDS = 3
LOCK_WAIT_SECONDS = 4
# A server that says nothing for this long is given up on.
SILENCE_SECONDS = 10
_LENGTHY_SECONDS = 120
DEMOTED = "it is read-only, so its answers may be out of date"

Rows = Sequence[tuple[object, ...]]
Statement = Select[Any] | Update | Delete


class StatementResult(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> Sequence[Any]: ...


class Backend:
    """Connections commit each statement by itself until `begin` is called."""

    # SQL for whether the server has been made read-only, which ends no connection.
    is_demoted: ClassVar[str] = "0"
    # Whether a failed migration leaves nothing behind.
    has_transactional_ddl: ClassVar[bool] = True
    # Whether IDLE_SECONDS end a connection even outside a transaction.
    closes_idle_connections = False

    def __init__(self, address: Address, engine: Engine, needs_primary: bool = False) -> None:
        self.address = address
        self.engine = engine
        if needs_primary:
            event.listen(engine, "checkout", self._check_pooled)

    def adopt(self) -> None:
        """Make any lasting setting that a database of Earmark's own needs."""

    def dedicate(self, connection: Connection) -> None:
        """Make ready the one connection that the commit loop keeps."""

    def begin(self, connection: Connection, *, writing: bool) -> None:
        """A transaction that only reads sees one snapshot. One that writes sees all up to its first lock."""
        raise NotImplementedError

    def upsert(self, table: Table, column: str, *, only_higher: bool = False) -> Insert:
        """An insert that replaces one column of a row that is there already."""
        raise NotImplementedError

    def run(
        self, connection: Connection, statement: Statement, values: Mapping[str, object]
    ) -> StatementResult:
        """A statement that is made often or reads many rows, and whose values need no converting."""
        return connection.execute(statement, values)

    def insert_rows(self, connection: Connection, statement: Insert, rows: Rows) -> None:
        """Each row has a value for every column of the table, in their order. No two have one key."""
        names = statement.table.columns.keys()
        connection.execute(statement, [dict(zip(names, row, strict=True)) for row in rows])

    def risks(self, connection: Connection) -> Iterator[str]:
        """A sentence for each setting under which an acknowledged commit could be lost, or a call fail."""
        yield from ()

    def secure(self, connection: Connection) -> None:
        """Outside a transaction, return once all that can be seen is as safe as an acknowledged commit."""

    def lock_schema(self, connection: Connection) -> None:
        """Keep other processes from migrating until this transaction ends, if the database can."""

    def take_time(self, connection: Connection, seconds: int) -> None:
        """Let both ends of this connection stay silent for so long."""

    def lost_race(self, cause: BaseException) -> bool:
        """Whether an error means only that another transaction was in the way."""
        return False

    def surely_failed(self, cause: BaseException) -> bool:
        """Whether a COMMIT that raised this can never land."""
        return False

    def clear_way(self, cause: BaseException) -> None:
        """After a lost race, end any stalled transaction that the server's own limits do not catch."""

    @contextmanager
    def translated(self, *, committing: bool = False) -> Iterator[None]:
        """Turn a driver's errors into the store's own."""
        try:
            yield
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = (error.orig if isinstance(error, DBAPIError) else None) or error
            said = " ".join(str(cause).split())
            if committing and not self.surely_failed(cause):
                detail = f"The database failed during a commit, which may or may not have landed: {said}"
                failure = StoreError(detail, code="outcome_unknown")
            else:
                failure = StoreError(f"The database failed, and nothing was changed: {said}")
            failure.cause = said
            failure.lost_race = self.lost_race(cause)
            if failure.lost_race:
                self.clear_way(cause)
            raise failure from error

    @contextmanager
    def transaction(self, *, writing: bool, lengthy: bool = False) -> Iterator[Connection]:
        """On a connection of its own. A `lengthy` one may take minutes over each statement."""
        with self.translated(), self.engine.connect() as connection:
            try:
                if lengthy:
                    self.take_time(connection, _LENGTHY_SECONDS)
                self.begin(connection, writing=writing)
                yield connection
                with self.translated(committing=writing):
                    connection.commit()
            except BaseException:
                # If a rollback failed, MySQL would commit the half-done work at the next BEGIN.
                discard(connection)
                raise
            if lengthy:
                discard(connection)

    def _check_pooled(self, driver: Any, *_: object) -> None:
        """The pool answers an error of this kind by connecting again."""
        try:
            cursor = driver.cursor()
            cursor.execute(f"SELECT {self.is_demoted}")
            refuse_if_demoted(cursor.fetchone()[0])
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise InvalidatePoolError(str(error)) from error


def refuse_if_demoted(is_demoted: object) -> None:
    if is_demoted:
        raise DisconnectionError(DEMOTED)


def discard(connection: Connection) -> None:
    """Close a connection for good, without waiting on a server that may be gone."""
    with suppress(SQLAlchemyError):
        connection.invalidate()
        connection.close()
