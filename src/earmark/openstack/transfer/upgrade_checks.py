"""The checks of `placement-status upgrade check`, with oslo.upgradecheck's results."""

from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

from earmark.core.model import Fleet
from earmark.errors import Conflict, EarmarkError, NotFound
from earmark.ledger.store import Store
from earmark.ledger.store.audit import audit
from earmark.ledger.store.backends.address import address_of
from earmark.openstack.transfer.empty_start import check_nothing_awaits_import, has_placement_data


class Result(IntEnum):
    SUCCESS = 0
    WARNING = 1
    FAILURE = 2


class Check(NamedTuple):
    check: str
    result: Result
    details: str | None = None


def upgrade_checks(database: str, stock_database: str | None) -> list[Check]:
    """Nothing is changed."""
    try:
        store = Store.open(database, create=False)
    except NotFound as error:
        missing = Check("Database", Result.WARNING, f"{error.detail} Run `placement-manage db sync`.")
        return [missing, _import_check(Fleet(), database, stock_database)]
    except Conflict:
        # As with stock, the check comes before the sync.
        return [Check("Database", Result.SUCCESS, "`placement-manage db sync` will migrate it.")]
    except EarmarkError as error:
        return [Check("Database", Result.FAILURE, error.detail)]
    with closing(store):
        if damage := audit(store).damage:
            return [Check("Database", Result.FAILURE, f"It is damaged. {damage[0]}")]
        risks = " ".join(store.risks())
        return [
            Check("Database", Result.SUCCESS),
            Check("Durability", Result.WARNING if risks else Result.SUCCESS, risks or None),
            _import_check(Fleet.of(store.load()[1]), database, stock_database),
        ]


def _import_check(fleet: Fleet, database: str, stock_database: str | None) -> Check:
    if stock_database is None or has_placement_data(fleet):
        return Check("Import", Result.SUCCESS)
    try:
        warning = check_nothing_awaits_import(stock_database, str(address_of(database)))
    except Conflict as error:
        return Check("Import", Result.FAILURE, error.detail)
    return Check("Import", Result.WARNING if warning else Result.SUCCESS, warning)
