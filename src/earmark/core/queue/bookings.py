"""Bookings: proving one, clearing its room in time, and placing it anew when its host fails."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.turn import Turn
from earmark.core.model import Claim, Fleet
from earmark.core.model.claims import EvictionCause
from earmark.core.model.queue import Hold, QueuedRequest
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.forecast import Forecast, Forecaster, Leaving, as_stated, retake, unless_firm
from earmark.core.queue.gangs import Gang, Gangs, cheapest_first, without_those_spared
from earmark.core.queue.granting import try_start
from earmark.core.queue.holding import drop_hold, hold_at, hosts_stand, stands
from earmark.core.queue.members import claim_requests, end_of
from earmark.core.queue.notices import grace_of, is_overdue, take_back, victims_of
from earmark.core.queue.preempting import call_off, evict, is_cleaning, try_to_preempt
from earmark.core.queue.trials import more_time, trial
from earmark.core.quota import Overrun
from earmark.core.rules.held.moments import holds_on, leavers, moment_of
from earmark.core.rules.held.quota import charge_of_hold, held_overrun
from earmark.core.rules.quota import refusal_for
from earmark.errors import Conflict, EarmarkError, NoFit, Reason

_NO_ROOM = "Its host cannot take it, and no other has room for that time."
_NOT_LET_IN = "Its room is free, but a quota or a group does not let it in."
_SECONDS_TO_RETAKE = 0.1


def book(turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest]) -> None:
    """Hold its room, or raise."""
    assert request.start is not None
    start = max(request.start, turn.now)
    if len(turn.fleet.line.holds_for.get("booking", ())) >= limits.BOOKINGS:
        raise Conflict(f"A fleet has at most {limits.BOOKINGS} bookings.", code="too_many_bookings")
    with trial(turn.fleet):
        _pass_the_line(turn.fleet)
        claims = _places(turn, requests, start, end_of(request, start))
    if claims is None:
        detail = (
            f"There is no room for {request.name!r} for all of that time, beside firm claims and bookings."
        )
        hint = "Ask when it would fit, with `earmark book --earliest` or POST /v1/queue/earliest."
        raise NoFit(detail, [Reason("booked", detail)], hint)
    hold = hold_at(turn.fleet, request, "booking", request.start, claims)
    if overrun := _overrun(turn.fleet, hold):
        raise refusal_for(overrun, "That is at a time within the booking. Book another time, or book less.")
    if any(len(turn.fleet.line.holds_on.get(root, ())) >= limits.BOOKINGS_ON_HOST for root in hold.roots):
        raise Conflict(f"A host has at most {limits.BOOKINGS_ON_HOST} bookings.", code="too_many_bookings")
    turn.fleet.put(hold)


def _places(
    turn: Turn, requests: Sequence[ClaimRequest], start: float, end: float | None
) -> list[Claim] | None:
    """A long search is made on a copy of the fleet, and the turn that follows takes what that found."""
    progress = turn.progress
    if progress is not None and progress.is_for(requests):
        with more_time(turn.index, _SECONDS_TO_RETAKE):
            if claims := retake(turn, requests, unless_firm, start, end, progress):
                return claims
    claims = Forecaster(turn, requests, unless_firm).place_at(start, end)
    if claims and progress is not None and progress.keeps_result:
        progress.remember(turn.fleet, requests, claims, 0)
    return claims


def earliest_booking(turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest]) -> Forecast | None:
    """The first time from its `start` on, or from now, for which it could be booked."""
    fleet = turn.fleet
    with trial(fleet):
        _pass_the_line(fleet)
        forecaster = Forecaster(turn, requests, unless_firm, anywhere=bool(fleet.projects))
        for start in forecaster.times(max(request.start or 0, turn.now)):
            start = math.ceil(start * 1000) / 1000 if round(start, 3) < start else round(start, 3)
            claims = forecaster.place_at(start, end_of(replace(request, start=start), start))
            if claims and not _overrun(fleet, hold_at(fleet, request, "booking", start, claims)):
                return Forecast(start, claims)
    return None


def is_at_rest(fleet: Fleet, name: str) -> bool:
    """Whether a booking is far off, and all is well with it."""
    request = fleet.requests[name]
    hold = fleet.holds[name]
    return (
        not (request.is_near or request.trouble)
        and request.lead == _lead(fleet, hold)
        and stands(fleet, hold)
    )


def _lead(fleet: Fleet, hold: Hold) -> float:
    """How long before its start it must give notice, for the slowest of its borrowers to be gone in time."""
    claims = (claim for root in hold.roots if root in fleet.trees for claim in fleet.claims_on(root))
    graces = (grace_of(claim) for claim in claims if claim.preemptible and claim.leaves_at > hold.start)
    return float(max([limits.GRACE_SECONDS, *graces]))


def tend_booking(turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest]) -> None:
    """Something has changed where it is booked, or its time is near."""
    fleet = turn.fleet
    has_begun = request.state != "booked"
    if has_begun and try_start(turn, request, requests, _first_in_line(fleet)):
        return
    if not _can_be_kept(fleet, fleet.holds[request.name]) and not _place_anew(turn, request, requests):
        # Claims that are told to leave would leave in vain.
        if not hosts_stand(fleet, fleet.holds[request.name]):
            take_back(turn, [claim for claim in victims_of(fleet, request.name) if not is_overdue(claim)])
        fleet.put(replace(request, trouble=_NO_ROOM))
        return
    request = replace(request, trouble="", lead=_lead(fleet, fleet.holds[request.name]))
    if request.is_near:
        _clear_room(turn, request, requests, has_begun=has_begun)
    if has_begun:
        _await_room(turn, request, requests)
    else:
        fleet.put(request)


def rebook(turn: Turn, name: str) -> bool:
    """For a plan, which supposes that a booking's host is closed. False if no other has room."""
    request = turn.fleet.requests[name]
    try:
        requests = claim_requests(turn, request)
    except EarmarkError:
        return True  # What it names is gone, so it will fail wherever it is.
    return _place_anew(turn, request, requests)


def _await_room(turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest]) -> None:
    fleet = turn.fleet
    hold = fleet.holds[request.name]
    if try_start(turn, request, requests, _first_in_line(fleet)):
        return
    is_leaving = any(c.eviction and not is_overdue(c) for root in hold.roots for c in fleet.claims_on(root))
    if request.name in fleet.line.victims:
        fleet.put(replace(request, state="preempting"))
    elif is_leaving or is_cleaning(fleet, hold):
        fleet.put(replace(request, state="waiting"))
    elif not try_to_preempt(turn, request, requests, _first_in_line(fleet)):
        fleet.put(replace(request, state="waiting", trouble=_NOT_LET_IN))


def _clear_room(
    turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest], *, has_begun: bool
) -> None:
    """Give notice to as few as will do. One that is only held can stay until the last moment."""
    fleet = turn.fleet
    if _fits(fleet, fleet.holds[request.name], ()):
        return
    if request.name not in fleet.line.victims and _place_anew(turn, request, requests, as_stated):
        return
    hold = fleet.holds[request.name]
    # A borrower that has yet to start is the cheapest to turn away.
    for other in {each.request: each for root in hold.roots for each in holds_on(fleet, root)}.values():
        if other.borrows and _is_in_the_way(fleet, other, hold):
            call_off(turn, fleet.requests[other.request])
    pool = cheapest_first(_borrowers(fleet, hold))
    gangs = without_those_spared(pool, lambda gangs: _fits(fleet, hold, gangs))
    going = (gang for gang in gangs if has_begun or any(claim.state != "held" for claim in gang.claims))
    causes: dict[str, EvictionCause] = {claim.uuid: "booking" for gang in going for claim in gang.claims}
    if causes:
        evict(turn, request, causes)


def _borrowers(fleet: Fleet, hold: Hold) -> list[Gang]:
    here = (claim for root in hold.roots for claim in fleet.claims_on(root) if claim.leaves_at > hold.start)
    return Gangs(fleet, lambda claim: True).of(here)


def _is_in_the_way(fleet: Fleet, preemptor: Hold, hold: Hold) -> bool:
    """One that was turned away for nothing would take the same room again, and so on for ever."""
    if _fits(fleet, hold, ()):
        return False
    if not _fits(fleet, hold, _borrowers(fleet, hold)):
        return True
    with trial(fleet):
        fleet.remove(preemptor)
        return _fits(fleet, hold, ())


def _place_anew(
    turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest], leaving: Leaving = unless_firm
) -> bool:
    """With `as_stated`, only where it has to evict no one."""
    fleet = turn.fleet
    old = fleet.holds[request.name]
    start = max(old.start, turn.now)
    with trial(fleet):
        _pass_the_line(fleet)
        fleet.remove(old)
        claims = Forecaster(turn, requests, leaving).place_at(start, old.end)
        if claims is None:
            return False
        new = replace(hold_at(fleet, request, "booking", old.start, claims), lends=old.lends)
        fleet.put(new)
        if not (_fits(fleet, new, ()) if leaving is as_stated else _can_be_kept(fleet, new)):
            return False
    take_back(turn, [claim for claim in victims_of(fleet, request.name) if not is_overdue(claim)])
    fleet.put(new)
    return True


def _can_be_kept(fleet: Fleet, hold: Hold) -> bool:
    return hosts_stand(fleet, hold) and _fits(fleet, hold, (), lent=True)


def _fits(fleet: Fleet, hold: Hold, evicted: Sequence[Gang], *, lent: bool = False) -> bool:
    """Whether its places are free at its start. Of two that start together, the first by name has its way."""
    uuids = {claim.uuid for gang in evicted for claim in gang.claims}
    for root in hold.roots:
        active = [each for each in holds_on(fleet, root) if _comes_before(each, hold, lent=lent)]
        claims = fleet.claims_on(root)
        gone = leavers(claims, active, lent=lent) | {
            c.uuid for c in claims if c.uuid in uuids or _is_going(c)
        }
        if not moment_of(fleet, fleet.host(root), hold, active, gone).is_sound:
            return False
    return True


def _comes_before(other: Hold, hold: Hold, *, lent: bool) -> bool:
    if other.purpose == "first" or other.until <= hold.start or (lent and other.borrows):
        return False
    return other.purpose == "victims" or (other.start, other.request) <= (hold.start, hold.request)


def _is_going(claim: Claim) -> bool:
    return claim.eviction is not None and not claim.eviction.overdue


def _overrun(fleet: Fleet, hold: Hold) -> Overrun | None:
    if not fleet.projects:
        return None
    return held_overrun(fleet, charge_of_hold(fleet, hold), hold.until, since=hold.start)


def _first_in_line(fleet: Fleet) -> list[str]:
    return list(fleet.line.holds_for.get("first", ()))


def _pass_the_line(fleet: Fleet) -> None:
    """A booking is proven against firm claims and other bookings. The first in line then plans around it."""
    for name in _first_in_line(fleet):
        drop_hold(fleet, name)
