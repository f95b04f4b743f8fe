"""The guard against serving an empty cloud in place of a stock Placement that has one."""

from earmark.core.model import Fleet
from earmark.errors import Conflict, EarmarkError
from earmark.openstack.transfer.stock_database import count_providers


def has_placement_data(fleet: Fleet) -> bool:
    return any(not host.record.native for host in fleet.hosts())


def check_nothing_awaits_import(stock_database: str, own_database: str) -> str | None:
    """For an Earmark with no Placement data. Raises Conflict, or returns a warning if it cannot tell.

    Nova would take an empty service for the truth, and sell every running VM's room a second time.
    """
    try:
        providers = count_providers(stock_database)
    except EarmarkError as error:
        return (
            f"{own_database} has no Placement data, and it is not known whether stock Placement has. "
            f"{error.detail}"
        )
    if providers:
        raise Conflict(
            f"Earmark's database {own_database} has no Placement data, and the one in [placement_database] "
            f"has {providers:,} providers. Serving it would show Nova an empty cloud. Check that `database` "
            "in [earmark], --db or EARMARK_DB names the right one, and fill it with "
            "`earmark import-placement --config-file FILE`. To start empty on purpose, add --allow-empty.",
            code="not_imported",
        )
    return None
