"""The metrics of the queue: waits, evictions and overstays."""

from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric

from earmark.core.actions import Turn
from earmark.core.model import Event, Fleet
from earmark.core.model.claims import EvictionCause
from earmark.core.model.queue import PENDING

_WAITS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)


class QueueFigures(NamedTuple):
    requests: dict[str, int]
    longest_wait: float
    noticed: int
    overstaying: int
    troubled: int

    @classmethod
    def of(cls, turn: Turn) -> "QueueFigures":
        fleet = turn.fleet
        line = fleet.line
        asked = (request.created_at for request in fleet.requests.values() if request.is_in_line)
        notices = (fleet.claims[uuid].eviction for uuid in line.noticed)
        return cls(
            requests={state: line.states[state] for state in (*PENDING, "granted")},
            longest_wait=max(turn.now - min(asked, default=turn.now), 0.0),
            noticed=len(line.noticed),
            overstaying=sum(notice is not None and notice.overdue for notice in notices),
            troubled=len(line.troubled),
        )

    def gauges(self) -> Iterator[Metric]:
        requests = GaugeMetricFamily("earmark_requests", "Requests that have not ended.", labels=["state"])
        for state, count in self.requests.items():
            requests.add_metric([state], count)
        yield requests
        for name, about, value in (
            ("longest_wait_seconds", "The age of the oldest request in line.", self.longest_wait),
            ("claims_under_notice", "Claims that have been told to leave.", self.noticed),
            ("claims_overstaying", "Claims that are past the deadline of their notice.", self.overstaying),
            ("bookings_without_room", "Bookings that lost their room, and found no other.", self.troubled),
        ):
            yield GaugeMetricFamily(f"earmark_{name}", about, value)


class QueueCounters:
    """What this replica's own commits did."""

    def __init__(self, registry: CollectorRegistry) -> None:
        about = "From a request to its grant, without bookings."
        self._waits = Histogram("wait_seconds", about, (), "earmark", registry=registry, buckets=_WAITS)
        about = "Notices given to claims."
        self._notices = Counter("eviction_notices", about, ["cause"], "earmark", registry=registry)
        for cause in get_args(EvictionCause):
            self._notices.labels(cause)

    def count(self, fleet: Fleet, events: Sequence[Event], actions: Tally[str]) -> None:
        """`actions` is the tally of `events`, which spares most batches a second look at them."""
        if "granted" not in actions and "evicting" not in actions:
            return
        for event in events:
            claim = fleet.claims.get(event.claim)
            if claim is None:
                continue
            request = fleet.requests.get(claim.request or "")
            if event.action == "evicting" and claim.eviction is not None:
                self._notices.labels(claim.eviction.cause).inc()
            elif event.action == "granted" and request is not None and request.start is None:
                self._waits.observe(max(event.at - request.created_at, 0.0))
