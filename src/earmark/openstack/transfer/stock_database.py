"""Reading stock Placement's database, in one snapshot. Nothing is written, so it may be read-only."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, inspect, text

from earmark.core.model import Allocations, Claim, Holding, Inventory, Provider
from earmark.errors import InvalidInput, Unavailable
from earmark.ledger.store import StoreError
from earmark.ledger.store.backends import backend_for
from earmark.ledger.store.backends.address import address_of
from earmark.openstack.placement.routing import NOBODY
from earmark.openstack.transfer.snapshot import Snapshot

# Releases before Xena have no `consumer_types`.
_TABLES = (
    "allocations",
    "consumers",
    "inventories",
    "placement_aggregates",
    "projects",
    "resource_classes",
    "resource_provider_aggregates",
    "resource_provider_traits",
    "resource_providers",
    "traits",
    "users",
)
# SQLAlchemy's own option, which DevStack sets. It names code in Placement's environment.
_PLUGIN = re.compile(r"(?<=[?&])plugin=[^&]*")
_Rows = dict[str, Sequence[Row[Any]]]


def read_database(database: str) -> Snapshot:
    snapshot = Snapshot()
    try:
        rows = _read_tables(database, needs_primary=True)
    except Unavailable as error:
        rows = _read_tables(database, needs_primary=False)
        snapshot.notes.append(
            f"{error.detail.rstrip('.')}. It was read at a second try, at which a read-only server would do. "
            "A replica may lack the latest allocations."
        )
    classes = _names(rows["resource_classes"])
    traits = _names(rows["traits"])
    snapshot.terms = {"class": list(classes.values()), "trait": list(traits.values())}
    _add_providers(snapshot, rows, classes, traits)
    _add_consumers(snapshot, rows, classes)
    return snapshot


def count_providers(database: str) -> int:
    """None are counted in a database that has no such table."""
    with _connected(database, needs_primary=False) as connection:
        if not inspect(connection).has_table("resource_providers"):
            return 0
        return int(connection.execute(text("SELECT count(*) FROM resource_providers")).scalar_one())


def _read_tables(database: str, *, needs_primary: bool) -> _Rows:
    with _connected(database, needs_primary=needs_primary) as connection:
        present = set(inspect(connection).get_table_names())
        if missing := [table for table in _TABLES if table not in present]:
            address = address_of(_without_foreign_options(database))
            raise InvalidInput(
                f"{address} is not a database of OpenStack Placement: it has no table {missing[0]}."
            )
        tables = [*_TABLES, *present & {"consumer_types"}]
        return {table: connection.execute(text(f"SELECT * FROM {table}")).all() for table in tables}


@contextmanager
def _connected(database: str, *, needs_primary: bool) -> Iterator[Connection]:
    backend = backend_for(_without_foreign_options(database), needs_primary=needs_primary)
    if backend.address.is_missing_file():
        raise InvalidInput(f"There is no file {backend.address}.")
    try:
        with backend.transaction(writing=False, lengthy=True) as connection:
            yield connection
    except StoreError as error:
        raise Unavailable(f"Cannot read Placement's database {backend.address}: {error.cause}") from None
    finally:
        backend.engine.dispose()


def _without_foreign_options(database: str) -> str:
    if re.match(r"sqlite(\+\w+)?://", database):
        # Earmark takes no options for SQLite, and would read them as part of the path.
        return database.partition("?")[0]
    return _PLUGIN.sub("", database)


def _names(rows: Sequence[Row[Any]], column: str = "name") -> dict[int, str]:
    return dict(sorted((row.id, getattr(row, column)) for row in rows))


def _add_providers(snapshot: Snapshot, rows: _Rows, classes: dict[int, str], traits: dict[int, str]) -> None:
    uuids = _names(rows["resource_providers"], "uuid")
    aggregates = _names(rows["placement_aggregates"], "uuid")
    inventories: dict[int, dict[str, Inventory]] = defaultdict(dict)
    for row in rows["inventories"]:
        inventories[row.resource_provider_id][_class(classes, row)] = Inventory(
            row.total, row.reserved, float(row.allocation_ratio), row.min_unit, row.max_unit, row.step_size
        )
    traits_of = _linked(rows["resource_provider_traits"], "trait_id", traits)
    aggregates_of = _linked(rows["resource_provider_aggregates"], "aggregate_id", aggregates)
    for row in sorted(rows["resource_providers"], key=lambda row: row.id):
        parent = None if row.parent_provider_id is None else uuids.get(row.parent_provider_id, "row")
        snapshot.providers[row.uuid] = Provider(
            row.uuid,
            row.name or row.uuid,
            row.uuid,
            parent,
            row.generation or 0,
            inventories[row.id],
            tuple(sorted(traits_of[row.id])),
            tuple(sorted(aggregates_of[row.id])),
            _seconds(row.updated_at or row.created_at),
        )
    snapshot.set_roots()


def _linked(rows: Sequence[Row[Any]], column: str, names: dict[int, str]) -> dict[int, list[str]]:
    linked = defaultdict(list)
    for row in rows:
        if (name := names.get(getattr(row, column))) is not None:
            linked[row.resource_provider_id].append(name)
    return linked


def _add_consumers(snapshot: Snapshot, rows: _Rows, classes: dict[int, str]) -> None:
    uuids = _names(rows["resource_providers"], "uuid")
    held: dict[str, Allocations] = defaultdict(dict)
    for row in rows["allocations"]:
        if row.resource_provider_id not in uuids:
            snapshot.notes.append(f"Left out an allocation of {row.consumer_id} on a provider that is gone.")
            continue
        amounts = held[row.consumer_id].setdefault(uuids[row.resource_provider_id], {})
        name = _class(classes, row)
        # Stock counts both of two rows that say the same.
        amounts[name] = amounts.get(name, 0) + row.used
    projects = _names(rows["projects"], "external_id")
    users = _names(rows["users"], "external_id")
    types = _names(rows.get("consumer_types", ()))
    known = {row.uuid: row for row in rows["consumers"]}
    for uuid, allocations in held.items():
        row = known.get(uuid)  # type: ignore[assignment]
        if row is None:
            snapshot.notes.append(
                f"Consumer {uuid} has allocations and no record, so it has no project or user."
            )
            snapshot.consumers[uuid] = Claim(
                uuid,
                Holding(None, allocations),
                project=NOBODY,
                user=NOBODY,
                consumer_type=None,
                generation=0,
            )
            continue
        kind = types.get(getattr(row, "consumer_type_id", -1))
        snapshot.consumers[uuid] = Claim(
            uuid,
            Holding(None, allocations),
            project=projects.get(row.project_id, NOBODY),
            user=users.get(row.user_id, NOBODY),
            consumer_type=kind,
            generation=row.generation,
            created_at=_seconds(row.created_at),
            updated_at=_seconds(row.updated_at or row.created_at),
        )


def _class(classes: dict[int, str], row: Row[Any]) -> str:
    if row.resource_class_id not in classes:
        raise InvalidInput(
            f"Placement's database uses the resource class {row.resource_class_id} and does not name it. "
            "Start a current Placement on it once, or import from its API."
        )
    return classes[row.resource_class_id]


def _seconds(moment: datetime | str | None) -> float:
    """Placement keeps UTC with no zone, and SQLite keeps it as text."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment.replace(tzinfo=UTC).timestamp() if moment else 0.0
