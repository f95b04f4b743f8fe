"""Requests, bookings and the queue on the wire."""

from typing import Annotated

from msgspec import Meta

from earmark import limits
from earmark.core.model.queue import RequestState
from earmark.core.wire.claims import ClaimSpec, ClaimView, Duration, Priority
from earmark.core.wire.fields import Body, Name, PageQuery, View, Wait
from earmark.core.wire.route import ADMIN, READERS, Route

# Seconds since 1970, or RFC 3339.
Moment = Annotated[float, Meta(ge=0, le=limits.LAST_MOMENT)] | Annotated[str, Meta(max_length=64)]


class MemberSpec(ClaimSpec, kw_only=True):
    """Without a `name`, it takes the request's, followed by a number if there are several."""

    name: Name | None = None


class RequestSpec(Body, kw_only=True):
    """Claims to grant together when there is room. With `start` and `duration`, that time is booked.

    `project`, `user`, `priority`, `preemptible` and `duration` hold for all the claims. The request gives up
    at `deadline`. With `requeue`, it waits again after an eviction, and keeps its age.
    """

    claims: Annotated[list[MemberSpec], Meta(min_length=1, max_length=limits.BATCH_CLAIMS)]
    project: Name | None = None
    user: Name | None = None
    priority: Priority | None = None
    preemptible: bool | None = None
    start: Moment | None = None
    duration: Duration | None = None
    deadline: Moment | None = None
    requeue: bool = False


class ExtendSpec(Body, kw_only=True):
    """`seconds` are added to the duration."""

    seconds: Duration


class DeadlineSpec(Body, kw_only=True):
    """Null lets the request wait for as long as it takes."""

    deadline: Moment | None


class AheadView(View, kw_only=True):
    """A request that comes first. `name` and `project` are null where the caller may not see them."""

    name: str | None
    project: str | None
    priority: int
    place: int | None


class VictimView(View, kw_only=True):
    """A claim that must leave. `name` and `project` are null where the caller may not see them."""

    name: str | None
    project: str | None
    priority: int
    host: str
    deadline: float | None
    overdue: bool = False


class WhyView(View, kw_only=True):
    """`cause` is `room`, `fragmentation`, `rules`, `behind`, `limit`, `guarantees`, `victims` or `start`.

    `detail` names no other request or claim: `ahead` has the first few. A limit is that of `project`.
    """

    cause: str
    detail: str
    ahead: list[AheadView] = []
    project: str | None = None


class HeldDeviceView(View, kw_only=True):
    """`card` is the card's address, and `start` the first slot."""

    profile: str
    card: str
    start: int | None


class HeldView(View, kw_only=True):
    """Room that is held on one host. `devices` is empty until it is known which they will be."""

    host: str
    resources: dict[str, int]
    profiles: dict[str, int]
    devices: list[HeldDeviceView]


class RequestView(View, kw_only=True):
    """`place` counts from 1. `resources` and `profiles` are the totals that it asks for.

    `names` are those of its claims, and `claims` those that exist now. Times are seconds since 1970.
    `expected_start` goes by the durations that claims have stated. `trouble` says why it failed, or why a
    booking has no room.
    """

    name: str
    state: RequestState
    project: str | None
    user: str | None
    priority: int
    preemptible: bool
    requeue: bool
    resources: dict[str, int]
    profiles: dict[str, int]
    names: list[str]
    claims: list[ClaimView]
    place: int | None
    why: WhyView | None
    expected_start: float | None
    held: list[HeldView]
    victims: list[VictimView]
    start: float | None
    duration: float | None
    deadline: float | None
    created_at: float
    granted_at: float | None
    ended_at: float | None
    evictions: int
    trouble: str | None


class RequestPage(View, kw_only=True):
    requests: list[RequestView]
    next: str | None


class RequestQuery(PageQuery, kw_only=True):
    """`project` includes those below it."""

    state: RequestState | None = None
    project: Name | None = None


class WaitQuery(Body, kw_only=True):
    """The call waits up to `wait` seconds for the request to be granted or to end."""

    wait: Wait = 0


class QueueQuery(Body, kw_only=True):
    """`project` includes those below it."""

    limit: Annotated[int, Meta(ge=1, le=limits.PAGE)] = 100
    project: Name | None = None


class QueueView(View, kw_only=True):
    """The first `requests` in line, and the first `bookings` by start. The counts are of them all."""

    requests: list[RequestView]
    bookings: list[RequestView]
    waiting: int
    booked: int


class EarliestView(View, kw_only=True):
    """When a booking would be accepted, and on which hosts. Null if it depends on claims that have no end."""

    start: float | None
    hosts: list[str]
    detail: str


_REQUEST = "/v1/requests/{name}"
LIST_REQUESTS = Route(
    "GET", "/v1/requests", "List requests by name", READERS, RequestPage, query=RequestQuery
)
PUT_REQUEST = Route(
    "PUT",
    _REQUEST,
    "Ask for claims that may wait, evict or be booked",
    ADMIN,
    RequestView,
    body=RequestSpec,
    most_values=limits.LISTED_VALUES,
    statuses=(201, 200),
    previewable=True,
)
GET_REQUEST = Route("GET", _REQUEST, "Show a request, or wait for it", READERS, RequestView, query=WaitQuery)
SET_DEADLINE = Route(
    "PATCH", _REQUEST, "Change when a request gives up", ADMIN, RequestView, body=DeadlineSpec
)
CANCEL_REQUEST = Route(
    "DELETE", _REQUEST, "Cancel a request, and take its notices back", ADMIN, type(None), statuses=(204,)
)
EXTEND_REQUEST = Route(
    "POST",
    f"{_REQUEST}/extend",
    "Lengthen a request's duration, where room allows",
    ADMIN,
    RequestView,
    body=ExtendSpec,
    previewable=True,
)
EXTEND_CLAIM = Route(
    "POST",
    "/v1/claims/{name}/extend",
    "Lengthen a claim's duration, where room allows",
    ADMIN,
    ClaimView,
    body=ExtendSpec,
    previewable=True,
)
GET_QUEUE = Route(
    "GET", "/v1/queue", "Show the line in order, and the bookings", READERS, QueueView, query=QueueQuery
)
FIND_EARLIEST = Route(
    "POST",
    "/v1/queue/earliest",
    "Find the earliest time, from `start` on, for which a request could be booked",
    READERS,
    EarliestView,
    body=RequestSpec,
    most_values=limits.LISTED_VALUES,
    reads=True,
)
