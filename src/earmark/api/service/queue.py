"""Handlers for requests, bookings and the queue."""

import heapq
from collections.abc import Callable, Iterable
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from earmark import limits
from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.moments import seconds_of
from earmark.api.service.paging import page_of
from earmark.api.service.queue_views import RequestViews
from earmark.api.service.views import claim_view
from earmark.core import queue
from earmark.core.actions import Turn
from earmark.core.actions.claims import native_claim
from earmark.core.model import Claim, Fleet, Principal
from earmark.core.model.projects import subtree
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.agenda import agenda_of
from earmark.core.queue.bookings import earliest_booking
from earmark.core.queue.changing import request_named
from earmark.core.queue.hopeless import refuse_if_hopeless
from earmark.core.queue.members import claim_requests
from earmark.core.queue.order import order_of
from earmark.core.queue.submitting import record_of
from earmark.core.queue.trials import more_time
from earmark.core.queue.why import FORESEEN
from earmark.core.wire import queue as wire
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.queue import (
    DeadlineSpec,
    EarliestView,
    ExtendSpec,
    QueueQuery,
    QueueView,
    RequestPage,
    RequestQuery,
    RequestSpec,
    RequestView,
    WaitQuery,
)
from earmark.ledger import Ledger
from earmark.ledger.long_searches import TimedOperation
from earmark.ledger.watch import request_topic

T = TypeVar("T")
# So that the answer to a request that can be granted, or can evict, nearly always says so.
_SECONDS_TO_DECIDE = 0.06
_SECONDS_TO_SHOW = 0.05
# What a request's view costs a page, beside its claims.
_WORK_FOR_A_VIEW = 36
_WORK_FOR_A_CLAIM = 4


def _with_seconds(spec: RequestSpec) -> RequestSpec:
    return replace(
        spec, start=seconds_of("start", spec.start), deadline=seconds_of("deadline", spec.deadline)
    )


def decided(turn: Turn, name: str) -> RequestView:
    """The request, once the queue has had its turn."""
    is_on_a_copy = turn.progress is not None and turn.progress.keeps_result
    if not is_on_a_copy:
        with more_time(turn.index, _SECONDS_TO_DECIDE):
            queue.wake(turn)
    evicted = agenda_of(turn.index).evicted.pop(name, [])
    return request_view(turn, turn.fleet.requests[name], evicted)


def request_view(turn: Turn, request: QueuedRequest, evicted: Iterable[Claim] = ()) -> RequestView:
    with more_time(turn.index, _SECONDS_TO_SHOW):
        return RequestViews(turn).one(request, list(evicted))


@handles(wire.PUT_REQUEST)
def put_request(turn: Turn, call: Call[RequestSpec]) -> Reply[RequestView]:
    _, created = queue.submit(turn, call.name, _with_seconds(call.body))
    return Reply(201 if created else 200, decided(turn, call.name))


@handles(wire.GET_REQUEST)
async def get_request(ledger: Ledger, call: Call[None, WaitQuery]) -> RequestView:
    return await when_decided(
        ledger, call.actor, call.query.wait, lambda turn: request_named(turn, call.name), request_view
    )


async def when_decided(
    ledger: Ledger,
    actor: Principal,
    seconds: float,
    find: Callable[[Turn], QueuedRequest],
    show: Callable[[Turn, QueuedRequest], T],
) -> T:
    """What `show` gives once the request has been granted or has ended, or when the time is up."""
    ends = ledger.around.stopwatch() + seconds if seconds else 0.0

    def look(turn: Turn) -> tuple[T] | tuple[str, int]:
        request = find(turn)
        if seconds and request.is_pending and ledger.around.stopwatch() < ends and not ledger.watch.is_closed:
            return request.name, turn.revision
        return (show(turn, request),)

    while len(seen := await TimedOperation(ledger, look, actor).decide()) > 1:
        name, revision = seen  # type: ignore[misc]
        await ledger.watch.wait(revision, ends - ledger.around.stopwatch(), host=request_topic(name))
    return seen[0]  # type: ignore[return-value]


@handles(wire.CANCEL_REQUEST)
def cancel_request(turn: Turn, call: Call) -> None:
    queue.cancel(turn, request_named(turn, call.name))


@handles(wire.SET_DEADLINE)
def set_deadline(turn: Turn, call: Call[DeadlineSpec]) -> RequestView:
    queue.set_deadline(turn, request_named(turn, call.name), seconds_of("deadline", call.body.deadline))
    return decided(turn, call.name)


@handles(wire.EXTEND_REQUEST)
def extend_request(turn: Turn, call: Call[ExtendSpec]) -> RequestView:
    queue.extend_request(turn, request_named(turn, call.name), call.body.seconds)
    return decided(turn, call.name)


@handles(wire.EXTEND_CLAIM)
def extend_claim(turn: Turn, call: Call[ExtendSpec]) -> ClaimView:
    return claim_view(turn.fleet, queue.extend_claim(turn, native_claim(turn, call.name), call.body.seconds))


@handles(wire.LIST_REQUESTS)
def list_requests(turn: Turn, call: Call[None, RequestQuery]) -> RequestPage:
    fleet = turn.fleet
    query = call.query
    requests = (fleet.requests[name] for name in fleet.line.names.after(query.after))
    projects = _projects(fleet, query.project)

    def wanted(request: QueuedRequest) -> bool:
        return query.state in (None, request.state) and (projects is None or request.project in projects)

    page, following = page_of(wire.LIST_REQUESTS, call, requests, attrgetter("name"), wanted, work_for)
    return RequestPage(requests=request_views(turn, page), next=following)


def request_views(turn: Turn, requests: list[QueuedRequest]) -> list[RequestView]:
    places = order_of(turn.index).places_of([request.name for request in requests])
    views = RequestViews(turn)
    with more_time(turn.index, _SECONDS_TO_SHOW):
        views.foresee(max((place for place in places if place and place <= FORESEEN), default=0))
        return [views.at(request, place) for request, place in zip(requests, places, strict=True)]


@handles(wire.GET_QUEUE)
def get_queue(turn: Turn, call: Call[None, QueueQuery]) -> QueueView:
    fleet = turn.fleet
    limit = call.query.limit
    projects = _projects(fleet, call.query.project)
    order = order_of(turn.index)
    in_line = enumerate(order.front(limit), 1) if projects is None else islice(order.all_of(projects), limit)
    holds = [fleet.holds[name] for name in fleet.line.holds_for.get("booking", ())]
    holds = [hold for hold in holds if projects is None or hold.project in projects]
    soonest = heapq.nsmallest(limit, holds, key=lambda hold: (hold.start, hold.request))
    front = _within_a_page(in_line)
    bookings = _within_a_page((0, fleet.requests[hold.request]) for hold in soonest)
    views = RequestViews(turn)
    with more_time(turn.index, _SECONDS_TO_SHOW):
        views.foresee(max((place for place, _ in front if place <= FORESEEN), default=0))
        return QueueView(
            requests=[views.at(request, place) for place, request in front],
            bookings=[views.at(request, None) for _, request in bookings],
            waiting=len(order) if projects is None else order.count_of(projects),
            booked=len(holds),
        )


@handles(wire.FIND_EARLIEST)
def find_earliest(turn: Turn, call: Call[RequestSpec]) -> EarliestView:
    name = turn.new_uuid()
    members = [replace(member, name=None) for member in call.body.claims]
    request = record_of(turn, name, replace(_with_seconds(call.body), claims=members))
    requests = claim_requests(turn, request)
    refuse_if_hopeless(turn, requests)
    forecast = earliest_booking(turn, request, requests)
    if forecast is None:
        detail = (
            "No time is known: firm claims that have no end, a quota, or hosts out of service are in its way."
        )
        return EarliestView(start=None, hosts=[], detail=detail)
    hosts = sorted({turn.fleet.providers[claim.holding.host or ""].name for claim in forecast.claims})
    detail = (
        "It fits from then on, beside the firm claims and the bookings that there are now. Nothing is held."
    )
    return EarliestView(start=forecast.start, hosts=hosts, detail=detail)


def _projects(fleet: Fleet, top: str | None) -> set[str] | None:
    return None if top is None else set(subtree(fleet.subprojects, top))


def work_for(request: QueuedRequest) -> int:
    return _WORK_FOR_A_VIEW + _WORK_FOR_A_CLAIM * len(request.members)


def _within_a_page(requests: Iterable[tuple[int, QueuedRequest]]) -> list[tuple[int, QueuedRequest]]:
    page = []
    work = 0
    for pair in requests:
        page.append(pair)
        work += work_for(pair[1])
        if work > 1.25 * limits.PAGE_WORK:
            break
    return page
