"""Bringing a database to this release's format, or saying why not."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from sqlalchemy import Connection, column, delete, func, inspect, select, table

from earmark.errors import InvalidInput
from earmark.ledger.store import schema
from earmark.ledger.store.backends import Backend
from earmark.ledger.store.entries import StoreError

T = TypeVar("T")
State = Literal["absent", "older", "current"]
# Alembic keeps the migration under way in globals.
_MIGRATING = threading.Lock()
_TRIES = 20
_PAUSE_SECONDS = 0.2
_VERSIONS = table(schema.VERSION_TABLE, column("version_num"))


def state_of(backend: Backend) -> State:
    """Whether Earmark's tables are there, and whether they await a migration."""
    return "absent" if backend.address.is_missing_file() else _retried(backend, _state, writing=False)


def upgrade(backend: Backend) -> None:
    """Any number of processes may do this at once."""
    state = state_of(backend)
    backend.adopt()
    if state != "current":
        with _MIGRATING:
            _retried(backend, partial(_upgrade, backend), writing=True)


def _retried(backend: Backend, work: Callable[[Connection], T], *, writing: bool) -> T:
    """Do `work` in a transaction, and again if another process's migration may have been in its way.

    MySQL ends a read that meets the tables which another process is making. It has no lock to take either,
    so two that migrate together trip over each other's tables, with any error, and go on from there.
    """
    tries_left = _TRIES
    while True:
        try:
            with backend.transaction(writing=writing, lengthy=True) as connection:
                return work(connection)
        except StoreError as error:
            is_race = not backend.has_transactional_ddl if writing else error.lost_race
            if not is_race or not tries_left:
                raise
        tries_left -= 1
        time.sleep(_PAUSE_SECONDS)


def _upgrade(backend: Backend, connection: Connection) -> None:
    backend.lock_schema(connection)
    if _state(connection) != "current":
        _lock_head(connection)
        _forget_overtaken_steps(connection)
        _migrate(connection)


def _lock_head(connection: Connection) -> None:
    """An older replica's commit locks the head before any other table. The other order could deadlock."""
    if inspect(connection).has_table(schema.head.name):
        connection.execute(select(schema.head.c.id).with_for_update())


def _forget_overtaken_steps(connection: Connection) -> None:
    """A process that another overtook may have recorded a step again. Alembic cannot go on from two."""
    if inspect(connection).has_table(schema.VERSION_TABLE) and (latest := _latest_migration(connection)):
        connection.execute(delete(_VERSIONS).where(_VERSIONS.c.version_num < latest))


def _latest_migration(connection: Connection) -> str | None:
    latest: str | None = connection.scalar(select(func.max(_VERSIONS.c.version_num)))
    return latest


def newer_format(found: int, what: object = "The database") -> str:
    return (
        f"{what} is in format {found}, from a newer Earmark. "
        f"This release reads formats up to {schema.FORMAT}: upgrade it."
    )


def _state(connection: Connection) -> State:
    tables = set(inspect(connection).get_table_names())
    if {"resource_providers", "allocations"} <= tables:
        raise InvalidInput(
            "This is OpenStack Placement's database, which Earmark never alters. "
            "Give Earmark one of its own, and fill it with `earmark import-placement`."
        )
    if not {schema.VERSION_TABLE, schema.head.name} <= tables:
        return "older" if schema.head.name in tables else "absent"
    found = connection.scalar(select(schema.head.c.format)) or 0
    if found > schema.FORMAT:
        raise InvalidInput(newer_format(found), code="newer_format")
    migration = _latest_migration(connection)
    # A later migration that left the format alone only added what this release can ignore.
    return "current" if migration is not None and migration >= schema.MIGRATION else "older"


def _migrate(connection: Connection) -> None:
    # Alembic is slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        # As when another process has recorded the same step first.
        raise StoreError(f"The database could not be migrated: {error}") from error
