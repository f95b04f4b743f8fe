"""All that the queue does by itself: at set times, and whenever the fleet has changed."""

from msgspec.structs import replace

from earmark.core.actions.turn import SYSTEM, Turn
from earmark.core.index import HostIndex, OutOfTime
from earmark.core.model import Fleet
from earmark.core.model.queue import QueuedRequest
from earmark.core.place import Progress
from earmark.core.queue.agenda import Found, agenda_of
from earmark.core.queue.bookings import is_at_rest, tend_booking
from earmark.core.queue.granting import claims_are_gone, end, try_start
from earmark.core.queue.members import claim_requests
from earmark.core.queue.notices import is_overdue, time_is_up, victims_of
from earmark.core.queue.preempting import find_victims, only_awaits_victims, tend_preemptor
from earmark.core.queue.serving import Attempt, let_pass, serve_the_front, serve_the_rest
from earmark.core.queue.sieve import Sieve

# So that a pass ends even if some rule lets a hold be placed where it does not stand.
_MOVES_IN_A_PASS = 4
_TURNS_FOR_THE_FRONT = 6


def next_alarm(fleet: Fleet) -> float | None:
    return fleet.line.alarms[0].at if fleet.line.alarms else None


def is_due(index: HostIndex, now: float, *, front_only: bool = False) -> bool:
    """Whether `wake` has anything to do. With `front_only`, anything that no other call may come before."""
    line = index.fleet.line
    if not line.follows_claims:
        return False
    if line.emptied or (line.alarms and line.alarms[0].at <= now):
        return True
    agenda = agenda_of(index)
    is_unfinished = agenda.front_is_due or (agenda.rest_is_due and not front_only)
    return bool(line.promised) and (line.stirred or line.arrived or is_unfinished)


def wake(turn: Turn, *, front_only: bool = False) -> bool:
    """Do all that is due. False if the deadline came first: what was done stands, and the rest stays due."""
    if not is_due(turn.index, turn.now, front_only=front_only):
        return True
    own = Turn(turn.index, turn.now, SYSTEM, turn.new_uuid, turn.revision)
    own.events = turn.events
    own.learns = turn.learns
    agenda = agenda_of(turn.index)
    agenda.begin_pass()
    try:
        while is_due(turn.index, turn.now, front_only=front_only):
            _round(own, front_only)
    except OutOfTime:
        agenda.cut_short += agenda.front_is_due
        return False
    return True


def _round(turn: Turn, front_only: bool) -> None:
    line = turn.fleet.line
    agenda = agenda_of(turn.index)
    sieve = turn.index.companion(Sieve)
    _keep_time(turn)
    if line.stirred:
        _note_changed_hosts(turn.index)
        sieve.forget()
        agenda.front_is_due = True
        line.stirred = False
    agenda.front_is_due |= line.arrived or bool(agenda.untended)
    line.arrived = False
    if agenda.front_is_due:
        agenda.rest_is_due = True
        # A long run of evictions must not keep free room idle. Whoever's turn it is has a hold meanwhile.
        if agenda.cut_short >= _TURNS_FOR_THE_FRONT and "first" in line.holds_for:
            agenda.cut_short = 0
            let_pass(turn)
        _tend(turn)
        if line.stirred or _any_has_emptied(turn.fleet):
            return
        events = len(turn.events)
        serve_the_front(turn)
        if agenda.untended or _any_has_emptied(turn.fleet):
            return
        # The front has changed its own holds, which matters only to those behind it.
        if line.stirred:
            sieve.forget_behind(agenda.usable)
            line.stirred = bool(line.near) and len(turn.events) > events
        agenda.front_is_due = False
        agenda.cut_short = 0
    if not front_only:
        serve_the_rest(turn)
        agenda.rest_is_due = False


def _any_has_emptied(fleet: Fleet) -> bool:
    """A trial that is undone leaves its request in `emptied` too, and must not begin the round again."""
    return any(_has_emptied(fleet, name) for name in fleet.line.emptied)


def _has_emptied(fleet: Fleet, name: str) -> bool:
    request = fleet.requests.get(name)
    return request is not None and request.state == "granted" and name not in fleet.line.granted


def _keep_time(turn: Turn) -> None:
    fleet = turn.fleet
    line = fleet.line
    while line.emptied or (line.alarms and line.alarms[0].at <= turn.now):
        if line.emptied:
            name, _ = line.emptied.popitem()
            if _has_emptied(fleet, name):
                agenda_of(turn.index).forget(name)
                claims_are_gone(turn, fleet.requests[name])
        elif (alarm := line.alarms[0]).kind == "claim":
            time_is_up(turn, fleet.claims[alarm.key])
        else:
            _time_has_come(turn, fleet.requests[alarm.key])
        turn.index.deadline.check()


def _time_has_come(turn: Turn, request: QueuedRequest) -> None:
    fleet = turn.fleet
    if request.ended_at is not None:
        agenda_of(turn.index).forget(request.name)
        fleet.remove(request)
    elif request.state != "booked":
        end(turn, request, "expired")
    elif not request.is_near:
        fleet.put(replace(request, is_near=True))
        fleet.line.stirred = True
    else:
        fleet.put(replace(request, state="waiting"))
        fleet.put(replace(fleet.holds[request.name], lends=False))


def _note_changed_hosts(index: HostIndex) -> None:
    line = index.fleet.line
    agenda = agenda_of(index)
    holds = index.fleet.holds
    if "victims" in line.holds_for or "booking" in line.holds_for:
        roots = [index.roots[row] for row in index.changed_since(agenda.clock)]
        if None in roots:
            roots += [root for root in line.holds_on if root not in index.rows]
        names = [name for root in roots for name in line.holds_on.get(root or "", ())]
        # These wait for room or for quota, which may come free anywhere.
        names += [*line.near, *line.troubled]
        names += [name for name in line.victims if any(map(is_overdue, victims_of(index.fleet, name)))]
        agenda.untended.update(
            (name, None) for name in names if name in holds and holds[name].purpose != "first"
        )
    agenda.clock = index.clock


def _tend(turn: Turn) -> None:
    """Bookings and preemptors have their room already, and so come before the line."""
    fleet = turn.fleet
    agenda = agenda_of(turn.index)
    untended = agenda.untended
    for name in sorted(
        untended, key=lambda name: (hold.start if (hold := fleet.holds.get(name)) else 0, name)
    ):
        hold = fleet.holds.get(name)
        del untended[name]
        if hold is None or hold.purpose == "first":
            continue
        if (is_at_rest if hold.purpose == "booking" else only_awaits_victims)(fleet, name):
            continue
        try:
            if agenda.moved[name] < _MOVES_IN_A_PASS:
                how = tend_booking if hold.purpose == "booking" else tend_preemptor
                Attempt(turn, fleet.requests[name]).tend(how)
                agenda.moved[name] += fleet.holds.get(name) is not hold
        except OutOfTime:
            untended[name] = None
            raise


def search_aside(turn: Turn, name: str) -> Found | None:
    """On a copy of the fleet, for a request that is `slow`: where it fits, and whom it must evict first."""
    fleet = turn.fleet
    request = fleet.requests.get(name)
    if request is None or not request.is_pending:
        return None
    requests = claim_requests(turn, request)
    turn.learns = False
    turn.progress = progress = Progress()
    progress.keeps_result = True
    yielding = list(fleet.line.holds_for.get("first", ())) if name in fleet.holds else []
    if request.state != "booked" and try_start(turn, request, requests, yielding):
        return Found(progress)
    turn.progress = None
    found = find_victims(turn, request, requests, yielding) if request.state == "waiting" else None
    if found is None:
        return None
    choice, causes = found
    progress.remember(fleet, requests, choice.placed, 0)
    return Found(progress, list(causes))
