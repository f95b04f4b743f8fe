"""The grant of a request, and its ending."""

import hashlib
import math
from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from earmark.core.actions.claims import observe, try_grant
from earmark.core.actions.turn import Turn
from earmark.core.model import Fleet
from earmark.core.model.queue import Hold, QueuedRequest, RequestState, RunTimes
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.holding import drop_hold, stop_lending
from earmark.core.queue.notices import spare_victims
from earmark.core.queue.resuming import take_over
from earmark.core.rules.quota import quota_refusal
from earmark.errors import SearchLimit

_RUNS_REMEMBERED = 2
_USERS_REMEMBERED = 50_000


def try_start(
    turn: Turn,
    request: QueuedRequest,
    requests: Sequence[ClaimRequest],
    yielding: Collection[str] = (),
    *,
    only_as_held: bool = False,
) -> bool:
    """Grant it if it fits now. The holds of the `yielding` requests give way to it, and are then gone."""
    fleet = turn.fleet
    if quota_refusal(fleet, requests) is not None:
        return False
    mark = fleet.mark()
    stirred = fleet.line.stirred
    hold = fleet.holds.get(request.name)
    lifted = [name for name in (request.name, *yielding) if name in fleet.holds]
    ways = [] if only_as_held else [requests]
    if hold is not None and hold.purpose != "first" and all(root in fleet.trees for root in hold.roots):
        ways.insert(0, on_held_hosts(requests, hold))
    is_granted = False
    try:
        for name in lifted:
            drop_hold(fleet, name)
        # A victim must not come back to the room of a booking, only to be evicted again.
        lending = stop_lending(fleet) if request.evictions and fleet.line.near else []
        is_granted = any(_granted(turn, way) for way in ways)
        for booking in lending:
            fleet.put(booking)
    finally:
        if not is_granted:
            fleet.undo(mark)
        # A grant makes room for no one, but a booking may have to evict it, or it may use up a limit.
        matters = bool(lifted or fleet.line.near) or request.project in fleet.line.watched
        fleet.line.stirred = stirred or (is_granted and matters)
    if is_granted:
        _note_granted(turn, request, requests)
    return is_granted


def on_held_hosts(requests: Sequence[ClaimRequest], hold: Hold) -> list[ClaimRequest]:
    pairs = zip(requests, hold.places, strict=True)
    return [replace(request, host=place.holding.host, demand=place.demand) for request, place in pairs]


def _granted(turn: Turn, requests: Sequence[ClaimRequest]) -> bool:
    with suppress(SearchLimit):
        return try_grant(turn, requests)
    return False


def _note_granted(turn: Turn, request: QueuedRequest, requests: Sequence[ClaimRequest]) -> None:
    fleet = turn.fleet
    observe(turn, requests)
    fleet.put(replace(request, state="granted", granted_at=turn.now, is_near=False, trouble=""))
    spare_victims(turn, request.name)
    since = request.start or request.requeued_at or request.created_at
    turn.note(fleet.claims[request.members[0].uuid], "granted", f"after {max(turn.now - since, 0):.1f} s")
    if request.resumes is not None:
        take_over(turn, request.resumes, fleet.claims[request.members[0].uuid])


def end(turn: Turn, request: QueuedRequest, state: RequestState, trouble: str = "") -> None:
    drop_hold(turn.fleet, request.name)
    spare_victims(turn, request.name)
    turn.fleet.put(replace(request, state=state, ended_at=turn.now, is_near=False, trouble=trouble))


def claims_are_gone(turn: Turn, request: QueuedRequest) -> None:
    """The last claim of a granted request has been released."""
    if not request.noticed:
        _learn(turn, request)
        end(turn, request, "finished")
        return
    request = replace(request, noticed=False, evictions=request.evictions + 1)
    is_taken = any(_is_taken(turn.fleet, member.name) for member in request.members)
    if request.requeue and not is_taken:
        turn.fleet.put(replace(request, state="waiting", granted_at=None, requeued_at=turn.now))
    else:
        end(turn, request, "evicted")


def _is_taken(fleet: Fleet, name: str) -> bool:
    return name in fleet.line.promised or fleet.claim_named(name) is not None


def expected_run(fleet: Fleet, project: str | None, user: str | None, duration: float | None) -> float | None:
    """People ask for far more time than they use, but one person's runs are much alike.

    This only orders those that end in time by what they stated, so a wrong guess delays no one ahead.
    """
    runs = fleet.run_times.get(_whose(project, user)) if user and duration else None
    if runs is None or duration is None:
        return None
    usual = min(max(sum(runs.seconds) / len(runs.seconds), 1.0), duration)
    # Halfway in ratio, as the next run may be the long one that the time was asked for.
    return math.sqrt(usual * duration)


def _learn(turn: Turn, request: QueuedRequest) -> None:
    if request.user and request.duration and request.start is None and request.granted_at is not None:
        whose = _whose(request.project, request.user)
        earlier = turn.fleet.run_times.get(whose)
        # Members name their own users, so there could be no end of them.
        if earlier is None and len(turn.fleet.run_times) >= _USERS_REMEMBERED:
            turn.fleet.remove(next(iter(turn.fleet.run_times.values())))
        seconds = (*(earlier.seconds if earlier else ()), max(turn.now - request.granted_at, 0.0))
        turn.fleet.put(RunTimes(whose, seconds[-_RUNS_REMEMBERED:]))


def _whose(project: str | None, user: str | None) -> str:
    """A record's key is short, and these two may be long."""
    return hashlib.blake2b(f"{project or ''}/{user}".encode(), digest_size=12).hexdigest()
