"""The database: a head, a log of commits, and the records as they stand."""

from earmark.ledger.store.entries import Commit, Confirmation, Head, Receipt, StoreError
from earmark.ledger.store.store import Store

__all__ = ["Commit", "Confirmation", "Head", "Receipt", "Store", "StoreError"]
