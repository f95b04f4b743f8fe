"""The commit loop, which gives every operation its turn and makes the result durable before anyone sees it."""

from earmark.ledger.batch import Retry
from earmark.ledger.ledger import Committed, Ledger, Settings, Surroundings

__all__ = ["Committed", "Ledger", "Retry", "Settings", "Surroundings"]
