"""Bringing a database to this release's format, or saying why not."""

from pathlib import Path

from sqlalchemy import Connection, Engine, column, inspect, select, table

from earmark.errors import InvalidInput
from earmark.store import schema
from earmark.store.engines import begin


def upgrade(engine: Engine) -> None:
    with engine.connect() as connection:
        begin(connection, writing=False)
        if _is_current(connection):
            return
        connection.rollback()
        # Another process may be doing the same, so look again under the lock.
        begin(connection, writing=True)
        if not _is_current(connection):
            _migrate(connection)
        connection.commit()


def newer_format(found: int) -> str:
    return (
        f"The database is in format {found}, from a newer Earmark. "
        f"This release reads formats up to {schema.FORMAT}: upgrade it."
    )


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
    migration = connection.scalar(select(column("version_num")).select_from(table(schema.VERSION_TABLE)))
    # A later migration that left the format alone only added what this release can ignore.
    return migration is not None and str(migration) >= schema.MIGRATION


def _migrate(connection: Connection) -> None:
    # Alembic is slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
