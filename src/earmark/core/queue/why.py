"""Why a request waits, and when it should start."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from earmark.core.actions.turn import Turn
from earmark.core.index import OutOfTime, measures
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.asks import Ask, asks_of
from earmark.core.queue.forecast import Forecaster, as_stated
from earmark.core.queue.holding import hold_at, largest_kinds
from earmark.core.queue.members import claim_requests
from earmark.core.queue.notices import is_overdue, victims_of
from earmark.core.queue.stops import stopping_quota
from earmark.core.queue.trials import at_most, trial
from earmark.core.quota import Overrun, shown
from earmark.errors import EarmarkError

# Only so many at the front of the line are given a time, as each is planned around all those before it.
FORESEEN = 32
_SECONDS_TO_FORESEE = 0.04


class Why(NamedTuple):
    """`detail` names no other request, and no claim. `project` is the one whose limit stops it."""

    cause: str
    detail: str
    project: str | None = None


BEHIND = Why("behind", "Other requests come first, and the room that it could use is held for them.")


def why_waiting(turn: Turn, request: QueuedRequest) -> Why:
    if request.state == "booked":
        return Why("start", "Its room is booked, and its time has not come.")
    if request.state == "preempting":
        return _for_victims(turn, request)
    if request.start is not None:
        return Why("room", request.trouble or "The claims before it have yet to leave its room.")
    try:
        return _in_line(turn, request, asks_of(turn.index, largest_kinds(claim_requests(turn, request))))
    except EarmarkError as error:
        return Why("rules", error.detail)
    except OutOfTime:
        return Why("room", "It waits for room.")


def _in_line(turn: Turn, request: QueuedRequest, asks: Sequence[Ask]) -> Why:
    if overrun := stopping_quota(turn, request, asks):
        return _for_quota(overrun)
    for ask in asks:
        if ask.room_now().sum() < ask.count:
            return _for_room(turn, ask)
    if any(name != request.name for name in turn.fleet.holds):
        return Why("behind", "The room that it could use is booked, or held for requests that come first.")
    return Why("rules", "Enough is free, but not where its groups, its parts and its other claims allow.")


def _for_victims(turn: Turn, request: QueuedRequest) -> Why:
    victims = victims_of(turn.fleet, request.name)
    if not victims:
        return Why("victims", "Its victims have left, and their devices are being cleaned.")
    who = "1 claim has" if len(victims) == 1 else f"{len(victims)} claims have"
    late = " It has found no way around one that overstays." if any(map(is_overdue, victims)) else ""
    return Why("victims", f"Its room is held, and {who} been given notice to leave it.{late}")


def _for_quota(overrun: Overrun) -> Why:
    if overrun.project is None:
        detail = f"The {overrun.key} that it needs is guaranteed to other projects."
        return Why("guarantees", f"{detail} A preemptible request could borrow it.")
    detail = (
        f"Project {overrun.project!r} has a limit of {shown(overrun.limit)} {overrun.key}, "
        f"and no room under it for {shown(overrun.asked)} more."
    )
    return Why("limit", detail, overrun.project)


def _for_room(turn: Turn, ask: Ask) -> Why:
    if not ask.most.any():
        return Why("room", "No host that could take it is in service.")
    short = []
    for size, most in zip(ask.sizes, ask.most_by_size, strict=True):
        totals = [
            (name, amount * ask.count, int(turn.index.column(measure, name).sum(where=most > 0)))
            for measure, amounts in zip((measures.free, measures.slots_for), size, strict=True)
            for name, amount in amounts
        ]
        lacking = [f"{asked} {name}, with {free} free" for name, asked, free in totals if free < asked]
        if not lacking:
            detail = "Enough is free in total, but it is fragmented over hosts or cards. Moves may make room."
            return Why("fragmentation", detail)
        short.append(" and ".join(lacking))
    return Why("room", f"It waits for room: it needs {', or '.join(short[:3])}.")


def expected_starts(turn: Turn, front: Sequence[QueuedRequest]) -> dict[str, float]:
    """When each of the first in line should start, if it and those before it keep to their durations."""
    fleet = turn.fleet
    starts: dict[str, float] = {}
    if not fleet.line.has_times:
        return starts
    with trial(fleet), suppress(OutOfTime), at_most(turn.index, _SECONDS_TO_FORESEE):
        for request in front:
            turn.index.deadline.check()
            if request.name not in fleet.holds:
                _plan(turn, request)
            if (start := held_start(turn, request)) is not None:
                starts[request.name] = start
    return starts


def held_start(turn: Turn, request: QueuedRequest) -> float | None:
    """When the room that is held for it should be free."""
    hold = turn.fleet.holds.get(request.name)
    if hold is None or not hold.places or request.trouble:
        return None
    start = max([turn.now, hold.start, *(claim.leaves_at for claim in victims_of(turn.fleet, request.name))])
    return start if start < float("inf") else None


def _plan(turn: Turn, request: QueuedRequest) -> None:
    with suppress(EarmarkError):
        requests = claim_requests(turn, request)
        asks = asks_of(turn.index, requests)
        if stopping_quota(turn, request, asks) is None:
            forecaster = Forecaster(turn, requests, as_stated, asks=asks, thorough=False)
            if forecast := forecaster.earliest(turn.now, request.duration):
                turn.fleet.put(hold_at(turn.fleet, request, "first", forecast.start, forecast.claims))
