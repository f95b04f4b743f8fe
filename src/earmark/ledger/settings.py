"""What the commit loop is told by whoever starts it."""

from dataclasses import dataclass, field

from earmark.ledger.store.archive import Retention


@dataclass(frozen=True)
class Timers:
    """In seconds."""

    # How long operations are added to a batch.
    batch: float = 0.05
    # How long one operation may search at its first turn, and at each further one.
    first_search: float = 0.02
    further_search: float = 0.08
    # How long the queue may work in one batch.
    waking: float = 0.05
    poll: float = 1.0
    trim: float = 10.0
    unused_copy: float = 120.0
    # While the database fails, a call that has waited this long is refused without being tried.
    patience: float = 8.0
    # A round trip this slow counts as an outage.
    stall: float = 5.0


@dataclass(frozen=True)
class Settings:
    """No claim expires within `expiry_grace_seconds` of a start or an outage, when no one could start it."""

    expiry_grace_seconds: float = 0.0
    retention: Retention = field(default_factory=Retention)
    timers: Timers = Timers()
    # A server fills the index as it loads, so that its first claim holds up no one. A command need not.
    warms_up: bool = False
