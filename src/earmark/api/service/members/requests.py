"""A member's requests and bookings, and its part of the queue."""

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

from msgspec.structs import replace

from earmark import limits
from earmark.api.service import queue
from earmark.api.service.dispatch import MEMBER_HANDLERS, Call, handles
from earmark.api.service.members import specs
from earmark.api.service.members.claims import claim_shown, own_claim
from earmark.api.service.members.listing import first_own
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import CallT, naming, open_to_members
from earmark.api.service.paging import page_of
from earmark.core.actions import Turn
from earmark.core.model import Fleet
from earmark.core.model.projects import subtree
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.submitting import names_of
from earmark.core.wire import queue as wire
from earmark.core.wire.parking import QUEUE_RESUME
from earmark.core.wire.queue import (
    AheadView,
    QueueQuery,
    QueueView,
    RequestPage,
    RequestQuery,
    RequestSpec,
    RequestView,
    VictimView,
    WaitQuery,
    WhyView,
)
from earmark.errors import NotFound
from earmark.ledger import Ledger


def request_shown(member: Member, view: RequestView) -> RequestView:
    fleet = member.fleet
    return replace(
        view,
        name=member.name_of(fleet.requests.get, view.name),
        names=[member.name_of(fleet.claim_named, name) for name in view.names],
        claims=[claim_shown(member, claim) for claim in view.claims],
        why=view.why and _why_shown(member, view.why),
        victims=[_victim_shown(member, victim) for victim in view.victims],
        trouble=view.trouble and member.text(view.trouble),
    )


def _why_shown(member: Member, why: WhyView) -> WhyView:
    return replace(why, detail=member.text(why.detail), ahead=[_ahead_shown(member, a) for a in why.ahead])


def _ahead_shown(member: Member, ahead: AheadView) -> AheadView:
    if member.owns(ahead.project):
        return replace(ahead, name=member.request_name(ahead.name))
    return replace(ahead, name=None, project=None)


def _victim_shown(member: Member, victim: VictimView) -> VictimView:
    if victim.name and member.owns(victim.project):
        return replace(victim, name=member.name_of(member.fleet.claim_named, victim.name))
    return replace(victim, name=None, project=None)


def _request(member: Member, name: str) -> QueuedRequest:
    found = member.find(member.fleet.requests.get, name)
    if found is None:
        raise NotFound(f"There is no request {name!r}. One that has ended is kept for a day.")
    return found[1]


def _own_request(member: Member, call: CallT) -> CallT:
    return naming(call, name=_request(member, call.name).name)


def _checked(member: Member, call: Call[RequestSpec]) -> Call[RequestSpec]:
    """With its project filled in and its groups in full. A request's claims all have one project."""
    spec = call.body
    named = filter(None, [spec.project, *(claim.project for claim in spec.claims)])
    projects = [member.project_for(project) for project in dict.fromkeys(named)]
    project = projects[0] if projects else member.project
    priorities = filter(None, [spec.priority, *(claim.priority for claim in spec.claims)])
    specs.check_priority(member, project, max(priorities, default=0))
    claims = [specs.checked(member, claim) for claim in spec.claims]
    return call._replace(body=replace(spec, project=project, claims=claims))


def _new_request(member: Member, call: Call[RequestSpec]) -> Call[RequestSpec]:
    fleet = member.fleet
    spec = _checked(member, call).body
    assert spec.project is not None

    def unended(name: str) -> QueuedRequest | None:
        request = fleet.requests.get(name)
        return request if request and request.ended_at is None else None

    name = member.name_to_write(unended, call.name, "request")
    given = zip(spec.claims, names_of(call.name, spec.claims), strict=True)
    claims = [replace(claim, name=member.claim_name_to_write(each)) for claim, each in given]
    existing = unended(name)
    if existing is None:
        make_room(fleet, spec.project, len(claims))
    user = spec.user or (existing.user if existing else member.user)
    return naming(call, name=name)._replace(body=replace(spec, claims=claims, user=user))


def make_room(fleet: Fleet, project: str, claims: int) -> None:
    """For one more request. Where those that have ended are in its way, the oldest are forgotten early."""
    requests = [fleet.requests[name] for name in fleet.line.of_project.get(project, ())]
    pending = sum(request.is_pending for request in requests)
    specs.check_count(project, pending + 1, limits.MEMBER_REQUESTS, "waiting or booked requests")
    specs.check_count(project, specs.claims_in(fleet, project) + claims, limits.MEMBER_CLAIMS, "claims")
    excess = sum(len(request.members) for request in requests) + claims - limits.MEMBER_CLAIMS
    for request in sorted(requests, key=lambda request: request.serial) if excess > 0 else ():
        if excess > 0 and request.ended_at is not None:
            fleet.remove(request)
            excess -= len(request.members)


def _own_resume(member: Member, call: Call) -> Call:
    call = own_claim(member, call)
    claim = member.fleet.claim_named(call.name)
    assert claim is not None and claim.project is not None
    make_room(member.fleet, claim.project, 1)
    return call


def _own_queue(member: Member, call: Call[None, QueueQuery]) -> Call[None, QueueQuery]:
    return call._replace(query=replace(call.query, project=member.project_for(call.query.project)))


def _queue_shown(member: Member, view: QueueView) -> QueueView:
    return replace(
        view,
        requests=[request_shown(member, request) for request in view.requests],
        bookings=[request_shown(member, request) for request in view.bookings],
    )


@handles(wire.GET_REQUEST, MEMBER_HANDLERS)
async def get_request(ledger: Ledger, call: Call[None, WaitQuery]) -> RequestView:
    def find(turn: Turn) -> QueuedRequest:
        return _request(Member(turn.fleet, call.actor), call.name)

    def show(turn: Turn, request: QueuedRequest) -> RequestView:
        return request_shown(Member(turn.fleet, call.actor), queue.request_view(turn, request))

    return await queue.when_decided(ledger, call.actor, call.query.wait, find, show)


@handles(wire.LIST_REQUESTS, MEMBER_HANDLERS)
async def list_requests(ledger: Ledger, call: Call[None, RequestQuery]) -> RequestPage:
    def gather(turn: Turn, member: Member) -> Iterator[QueuedRequest]:
        fleet = turn.fleet
        projects = subtree(fleet.subprojects, member.project_for(call.query.project))
        names = list(chain.from_iterable(fleet.line.of_project.get(project, ()) for project in projects))
        requests = filter(None, map(fleet.requests.get, names))
        return (request for request in requests if call.query.state in (None, request.state))

    def name_of(member: Member, request: QueuedRequest) -> str:
        return member.name_of(member.fleet.requests.get, request.name)

    chosen = await first_own(ledger, call, gather, name_of)

    def show(turn: Turn) -> RequestPage:
        member = Member(turn.fleet, call.actor)
        page, following = page_of(
            wire.LIST_REQUESTS, call, chosen, itemgetter(0), size=lambda pair: queue.work_for(pair[1])
        )
        standing = filter(None, (turn.fleet.requests.get(request.name) for _, request in page))
        own = [request for request in standing if member.owns(request.project)]
        views = [request_shown(member, view) for view in queue.request_views(turn, own)]
        return RequestPage(requests=views, next=following)

    return await ledger.submit(show, call.actor)


open_to_members(wire.PUT_REQUEST, _new_request, request_shown)
open_to_members(wire.SET_DEADLINE, _own_request, request_shown)
open_to_members(wire.EXTEND_REQUEST, _own_request, request_shown)
open_to_members(wire.CANCEL_REQUEST, _own_request, None)
open_to_members(wire.EXTEND_CLAIM, own_claim, claim_shown)
open_to_members(wire.GET_QUEUE, _own_queue, _queue_shown)
open_to_members(wire.FIND_EARLIEST, _checked, lambda member, view: view)
open_to_members(QUEUE_RESUME, _own_resume, request_shown)
