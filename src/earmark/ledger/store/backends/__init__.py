"""What differs between databases."""

from earmark.errors import InvalidInput
from earmark.ledger.store.backends.address import address_of
from earmark.ledger.store.backends.base import Backend

__all__ = ["Backend", "backend_for"]


def backend_for(database: str, *, needs_primary: bool = True) -> Backend:
    """From a path or a URL. Nothing is connected to yet.

    Without `needs_primary` a read-only server will do, although its answers may be out of date.
    """
    address = address_of(database)
    try:
        if address.kind == "postgresql":
            from earmark.ledger.store.backends.postgresql import PostgreSQL

            return PostgreSQL(address, needs_primary)
        if address.kind == "mysql":
            from earmark.ledger.store.backends.mysql import MySQL

            return MySQL(address, needs_primary)
    except ModuleNotFoundError as error:
        raise InvalidInput(
            f"This database needs the package {error.name}: install Earmark with the extra [{address.kind}]."
        ) from None
    from earmark.ledger.store.backends.sqlite import SQLite

    return SQLite(address)
