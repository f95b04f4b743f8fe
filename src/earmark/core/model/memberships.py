"""What Nova has said of its instances, which Placement's API has no words for."""

from earmark.core.model.claims import Allocations
from earmark.core.model.record import Record


class Membership(Record, frozen=True):
    """It outlives the instance's allocation, which Nova deletes before it tries an alternate host.

    `hold` is the consumer that held its source in its latest migration. `at` is when it was last confirmed.
    """

    kind = "membership"
    keyed_by = "instance"

    instance: str
    at: float
    group: str | None = None
    hold: str | None = None


class Suggestion(Record, frozen=True):
    """The child providers that an instance was advised to claim, on each host that it may go to.

    It holds nothing. Until the instance claims, others are advised differently where there is a choice.
    """

    kind = "suggestion"
    keyed_by = "instance"

    instance: str
    at: float
    allocations: Allocations
