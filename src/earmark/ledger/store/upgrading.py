"""Bringing a database to this release's format, or saying why not."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, column, delete, func, inspect, select, table

from earmark.errors import InvalidInput
from earmark.ledger.store import schema
from earmark.ledger.store.backends import Backend
from earmark.ledger.store.entries import StoreError

# Alembic keeps the migration under way in globals.
_MIGRATING = threading.Lock()
_TRIES = 20
_PAUSE_SECONDS = 0.2
_VERSIONS = table(schema.VERSION_TABLE, column("version_num"))


def is_current(backend: Backend) -> bool:
    return _ask(backend, _is_current)


def is_made(backend: Backend) -> bool:
    """Whether Earmark's tables are there, in any format that this release can open."""
    return not backend.address.is_missing_file() and _ask(backend, _is_made)


def _ask(backend: Backend, question: Callable[[Connection], bool], tries: int = _TRIES) -> bool:
    """MySQL ends a read that meets the tables which another process is making, so it is made again."""
    try:
        with backend.transaction(writing=False, lengthy=True) as connection:
            return question(connection)
    except StoreError as error:
        if not error.lost_race or tries == 1:
            raise
    return _ask(backend, question, tries - 1)


def upgrade(backend: Backend) -> None:
    """Any number of processes may do this at once."""
    current = is_current(backend)
    backend.adopt()
    if current:
        return
    # With no lock to take, two that migrate together trip over each other's tables, and go on from there.
    for _ in range(0 if backend.has_transactional_ddl else _TRIES):
        with suppress(StoreError):
            _upgrade_once(backend)
            return
        time.sleep(_PAUSE_SECONDS)
    _upgrade_once(backend)


def _upgrade_once(backend: Backend) -> None:
    with _MIGRATING, backend.transaction(writing=True, lengthy=True) as connection:
        backend.lock_schema(connection)
        if not _is_current(connection):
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


def _is_made(connection: Connection) -> bool:
    return _is_current(connection) or inspect(connection).has_table(schema.head.name)


def _is_current(connection: Connection) -> bool:
    tables = set(inspect(connection).get_table_names())
    if {"resource_providers", "allocations"} <= tables:
        raise InvalidInput(
            "This is OpenStack Placement's database, which Earmark never alters. "
            "Give Earmark one of its own, and fill it with `earmark import-placement`."
        )
    if not {schema.VERSION_TABLE, schema.head.name} <= tables:
        return False
    found = connection.scalar(select(schema.head.c.format)) or 0
    if found > schema.FORMAT:
        raise InvalidInput(newer_format(found), code="newer_format")
    migration = _latest_migration(connection)
    # A later migration that left the format alone only added what this release can ignore.
    return migration is not None and migration >= schema.MIGRATION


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
