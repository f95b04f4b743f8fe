"""Cancelling a request, and changing its deadline or its duration."""

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.lifecycle import release, revised
from earmark.core.actions.turn import Turn
from earmark.core.model import Claim
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.bookings import book
from earmark.core.queue.granting import end
from earmark.core.queue.holding import drop_hold
from earmark.core.queue.members import claim_requests
from earmark.core.queue.notices import take_back, victims_of
from earmark.core.rules import take
from earmark.errors import Conflict, NoFit, NotFound, Reason, invalid_field


def request_named(turn: Turn, name: str) -> QueuedRequest:
    request = turn.fleet.requests.get(name)
    if request is None:
        raise NotFound(f"There is no request {name!r}. One that has ended is kept for a day.")
    return request


def claims_of(turn: Turn, request: QueuedRequest) -> list[Claim]:
    claims = (turn.fleet.claims.get(member.uuid) for member in request.members)
    return [claim for claim in claims if claim is not None]


def cancel(turn: Turn, request: QueuedRequest) -> None:
    """One that was granted meanwhile gives its claims back, unless a VM may have started on them."""
    if request.ended_at is not None:
        return
    claims = claims_of(turn, request)
    if started := next((claim for claim in claims if claim.state != "held"), None):
        detail = f"Request {request.name!r} was granted, and {started.label!r} is {started.state}."
        raise Conflict(f"{detail} Release its claims instead.", code="wrong_state")
    for claim in claims:
        release(turn, claim, detail="Its request was cancelled.")
    take_back(turn, victims_of(turn.fleet, request.name))
    end(turn, request, "cancelled")


def set_deadline(turn: Turn, request: QueuedRequest, deadline: float | None) -> None:
    if not request.is_in_line:
        raise Conflict(f"Request {request.name!r} is not waiting in line.", code="wrong_state")
    if deadline is not None and deadline <= turn.now:
        raise invalid_field("deadline", "That time has passed. To give up now, cancel the request.")
    turn.fleet.put(replace(request, deadline=deadline))


def extend_request(turn: Turn, request: QueuedRequest, seconds: float) -> None:
    """All its claims get the time, or none does. A booking may be placed anew to get it."""
    if request.duration is None or request.ended_at is not None or request.state == "preempting":
        why = "has no duration" if request.duration is None else f"is {request.state}"
        raise Conflict(f"Request {request.name!r} {why}, and cannot be extended.", code="wrong_state")
    if request.duration + seconds > limits.DURATION_SECONDS:
        raise invalid_field("seconds", f"A duration is at most {limits.DURATION_SECONDS} seconds.")
    longer = replace(request, duration=request.duration + seconds)
    old = turn.fleet.holds.get(request.name)
    drop_hold(turn.fleet, request.name)
    if request.state == "granted":
        for claim in claims_of(turn, request):
            extend_claim(turn, claim, seconds)
    elif old is not None and request.start is not None:
        book(turn, longer, claim_requests(turn, longer))
        new = replace(turn.fleet.holds[request.name], lends=old.lends)
        if new.places != old.places:
            take_back(turn, victims_of(turn.fleet, request.name))
        turn.fleet.put(new)
    turn.fleet.put(longer)


def extend_claim(turn: Turn, claim: Claim, seconds: float) -> Claim:
    """It lifts the notice that the end of the duration brought, if the new end is yet to come."""
    if claim.ends_at is None or (claim.eviction is not None and claim.eviction.cause != "duration"):
        why = "has no duration" if claim.ends_at is None else "is being evicted"
        raise Conflict(f"Claim {claim.label!r} {why}, and cannot be extended.", code="wrong_state")
    ends_at = claim.ends_at + seconds
    if not turn.now < ends_at <= turn.now + limits.DURATION_SECONDS:
        raise invalid_field(
            "seconds", f"The claim must end within {limits.DURATION_SECONDS} seconds from now."
        )
    longer = revised(turn, claim, ends_at=ends_at, eviction=None)
    if breach := take(turn.fleet, [longer]):
        detail = f"Claim {claim.label!r} cannot stay that long. {breach.detail}"
        raise NoFit(detail, [Reason(breach.cause, breach.detail, 1)], "Ask for less time.")
    turn.note(longer, "extended", f"by {seconds:g} s")
    return longer
