"""What the loop tells whoever measures it. The calls come between batches, and must be quick."""

from collections.abc import Sequence

from earmark.core.model import Event
from earmark.ledger.batch import Operation


class Gauges:
    """This one measures nothing."""

    def stood(self, batch: Sequence[Operation], events: Sequence[Event], times: Sequence[float]) -> None:
        """`times` are the stopwatch before the batch was decided, after that, and once it was confirmed."""

    def caught_up(self, commits: int, seconds: float) -> None:
        """This replica has read what others committed, which may have meant waiting for the lock."""

    def failed(self) -> None:
        """The database did not confirm a batch."""
