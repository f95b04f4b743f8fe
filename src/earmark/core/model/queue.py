"""Requests that wait, and the room that is held for them."""

import math
from collections.abc import Sequence
from typing import Literal

from earmark import limits
from earmark.core.model.claims import Holding
from earmark.core.model.demand import Demand
from earmark.core.model.record import Record, Value

RequestState = Literal[
    "waiting", "booked", "preempting", "granted", "finished", "evicted", "cancelled", "expired", "failed"
]
# A request in one of these states is yet to be granted.
PENDING: tuple[RequestState, ...] = ("waiting", "booked", "preempting")
# `first`: for the first in line. `victims`: what its victims are to free. `booking`: for a booked time.
Purpose = Literal["first", "victims", "booking"]


class Member(Value, frozen=True):
    """One claim of a request. `spec` is its body as JSON, so that it is granted as a plain claim would be."""

    name: str
    uuid: str
    spec: str


class QueuedRequest(Record, frozen=True):
    """`serial` gives its age, and requests with one `shape` fit in the same places.

    `expected` is how long it will probably run. `deadline` is when it gives up, and `start` is booked.
    `evictions` counts the times that it was evicted, and `noticed` says that it is being evicted now.
    A booking `is_near` once those who borrow its room must be told to leave, which is `lead` seconds before
    its start. `trouble` says why a request failed, or why a booking has no room.
    """

    kind = "request"
    keyed_by = "name"

    name: str
    members: tuple[Member, ...]
    shape: str
    fingerprint: str
    serial: int
    created_at: float
    state: RequestState = "waiting"
    project: str | None = None
    user: str | None = None
    priority: int = 0
    preemptible: bool = False
    requeue: bool = False
    start: float | None = None
    duration: float | None = None
    expected: float | None = None
    deadline: float | None = None
    granted_at: float | None = None
    requeued_at: float | None = None
    ended_at: float | None = None
    evictions: int = 0
    noticed: bool = False
    is_near: bool = False
    trouble: str = ""
    resumes: str | None = None  # the uuid of the parked claim that it is for
    lead: float = float(limits.GRACE_SECONDS)

    @property
    def is_pending(self) -> bool:
        return self.state in PENDING

    @property
    def is_in_line(self) -> bool:
        """A booking has its time, and no place in the line."""
        return self.start is None and self.state in PENDING


class Place(Value, frozen=True):
    """Where one claim is to go. If `loose`, any whole cards of the same models there will do as well."""

    holding: Holding
    demand: Demand
    loose: bool = False
    groups: tuple[str, ...] = ()
    partitions: tuple[tuple[str, str], ...] = ()


class Kept(Value, frozen=True):
    """As much of these classes and profiles as comes free on a host is kept free.

    A move may still go to a host that is only a `spare`, as it frees as much elsewhere.
    """

    host: str
    resources: dict[str, int] = {}
    devices: dict[str, int] = {}
    spare: bool = False


class Hold(Record, frozen=True):
    """Room that is held for the request with the name `request`, from `start` until `end`.

    It has exact `places` where it is known which claims will make way. Otherwise it has what is `kept` on
    each host that the request could use, and `start` is only the earliest that it could be.
    While a booking `lends` its room, preemptible claims may have it. `roots` are all the hosts concerned.
    """

    kind = "hold"
    keyed_by = "request"

    request: str
    purpose: Purpose
    roots: tuple[str, ...]
    start: float
    end: float | None = None
    places: tuple[Place, ...] = ()
    kept: tuple[Kept, ...] = ()
    lends: bool = False
    project: str | None = None
    preemptible: bool = False

    @property
    def until(self) -> float:
        return math.inf if self.end is None else self.end

    @property
    def borrows(self) -> bool:
        """Whether it is for claims that a booking could evict."""
        return self.preemptible and self.purpose == "victims"

    def places_on(self, root: str) -> Sequence[Place]:
        """Those on a host. A provider that only lends may be drawn on by any."""
        if len(self.roots) == 1:
            return self.places
        return [place for place in self.places if place.holding.host == root] or self.places


class RunTimes(Record, frozen=True):
    """How long the latest requests of one user really ran, in seconds."""

    kind = "run_times"
    keyed_by = "user"

    user: str
    seconds: tuple[float, ...]
