"""The commit loop: every operation gets its turn, and its result is durable before anyone sees it."""

from earmark.ledger.batch import Retry
from earmark.ledger.ledger import Committed, Ledger
from earmark.ledger.settings import Settings, Timers
from earmark.ledger.surroundings import Surroundings

__all__ = ["Committed", "Ledger", "Retry", "Settings", "Surroundings", "Timers"]
