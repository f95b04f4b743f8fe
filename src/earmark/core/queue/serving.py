"""One pass over the line: the front in its order, and then those that can pass it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property

from earmark.core.actions.turn import Turn
from earmark.core.index import NO_DEADLINE, Mask, OutOfTime
from earmark.core.model.queue import QueuedRequest
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.agenda import agenda_of
from earmark.core.queue.asks import Ask, asks_of, usable
from earmark.core.queue.granting import end, try_start
from earmark.core.queue.holding import drop_hold, hold_for_first, keep_what_comes_free, largest_kinds
from earmark.core.queue.lanes import Lanes
from earmark.core.queue.members import claim_requests
from earmark.core.queue.order import order_of
from earmark.core.queue.preempting import try_to_preempt
from earmark.core.queue.sieve import Sieve
from earmark.core.queue.stops import stopping_quota, under_its_limits
from earmark.core.quota import usage_of
from earmark.core.rules.quota import quota_refusal
from earmark.errors import EarmarkError

# Requests for different models of card do not stand in each other's way, so each model has its own first.
_FIRSTS = 8
_PREEMPTORS_BEHIND = 32


class Attempt:
    """The steps that can be taken for one request. One whose host or group is gone has failed for good."""

    def __init__(self, turn: Turn, request: QueuedRequest) -> None:
        self._turn = turn
        self.request = request
        self.requests: list[ClaimRequest] = []
        try:
            self.requests = claim_requests(turn, request)
        except EarmarkError as error:
            end(turn, request, "failed", error.detail)

    @cached_property
    def asks(self) -> list[Ask]:
        """Of a request with very many kinds of claim, only the largest are counted."""
        with self._turn.index.until(NO_DEADLINE):
            return asks_of(self._turn.index, largest_kinds(self.requests))

    def start(self, yielding: Collection[str] = ()) -> bool:
        return self._step("start", lambda: try_start(self._turn, self.request, self.requests, yielding))

    def evict(self, yielding: Collection[str] = ()) -> bool:
        return self._step("evict", lambda: try_to_preempt(self._turn, self.request, self.requests, yielding))

    def tend(self, how: Callable[[Turn, QueuedRequest, Sequence[ClaimRequest]], None]) -> None:
        def step() -> bool:
            how(self._turn, self.request, self.requests)
            return True

        self._step("tend", step)

    def lacks_only_room(self) -> bool:
        """Whether it is sure that no quota, group or long search was why it did not start."""
        fleet = self._turn.fleet
        if (
            any(each.claim.groups for each in self.requests)
            or self.request.name in agenda_of(self._turn.index).slow
        ):
            return False
        if not fleet.projects:
            return True
        is_unsure = not all(usage_of(fleet).is_least_exact(each.demand) for each in self.requests)
        is_held = "booking" in fleet.line.holds_for or "victims" in fleet.line.holds_for
        return not (is_unsure or is_held or quota_refusal(fleet, self.requests))

    def hold(self) -> None:
        def step() -> bool:
            hold_for_first(self._turn, self.request, self.requests, self.asks)
            return True

        if not self._step("hold", step):
            self.hold_for_now()

    def hold_for_now(self) -> None:
        """Without looking ahead, which takes time."""
        with self._turn.index.until(NO_DEADLINE):
            keep_what_comes_free(self._turn, self.request, self.asks, foresee=False)

    def _step(self, what: str, step: Callable[[], bool]) -> bool:
        if not self.requests:
            return True
        return agenda_of(self._turn.index).attempt(self._turn, self.request.name, what, step)


def serve_the_front(turn: Turn) -> None:
    """Grant in order for as long as there is room, or victims. The first that is left holds what it can."""
    fleet = turn.fleet
    agenda = agenda_of(turn.index)
    lone = turn.index.companion(Lanes).lone_newcomer()
    if lone is not None and lone.name not in fleet.holds:
        with suppress(OutOfTime):
            Attempt(turn, lone).start()
    order = order_of(turn.index)
    sieve = turn.index.companion(Sieve)
    firsts: dict[str, Mask] = {}  # with the hosts that each could use
    while len(firsts) < _FIRSTS and (request := sieve.first(firsts.values(), firsts)) is not None:
        yielding = [name for name in fleet.line.holds_for.get("first", ()) if name not in firsts]
        if sieve.was_tried(request) and request.name in yielding and request.name in agenda.usable:
            firsts[request.name] = agenda.usable[request.name]
            continue
        attempt = Attempt(turn, request)
        if _start_or_evict(turn, sieve, attempt, yielding):
            # What it takes may bring one of those before it to a limit.
            agenda.usable = {}
            if fleet.projects:
                firsts.clear()
            if agenda.untended:
                return
            order.keep_up()
            continue
        sieve.note_tried(request)
        if request.state == "preempting":
            continue
        if sieve.is_limited(request) or _is_stopped(turn, attempt):
            sieve.note_stopped(request)
        else:
            _hold(turn, attempt, yielding)
            firsts[request.name] = usable(attempt.asks)
    agenda.usable = firsts
    fleet.line.watched = {each for name in firsts for each in under_its_limits(fleet, fleet.requests[name])}
    for name in [name for name in fleet.line.holds_for.get("first", ()) if name not in firsts]:
        drop_hold(fleet, name)


def _start_or_evict(turn: Turn, sieve: Sieve, attempt: Attempt, yielding: list[str]) -> bool:
    request = attempt.request
    try:
        if not attempt.requests or (sieve.has_room(request) and attempt.start(yielding)):
            return True
        if request.state == "waiting" and sieve.may_evict(request):
            if attempt.evict(yielding):
                return True
            sieve.note_cannot_evict(request)
    except OutOfTime:
        # Others have their turn before the next attempt, and must not take its room meanwhile.
        if request.state == "waiting" and request.name not in turn.fleet.holds:
            attempt.hold_for_now()
        raise
    return False


def _is_stopped(turn: Turn, attempt: Attempt) -> bool:
    """By a quota, or by hosts that are out of service. No room that it held would help it."""
    if any(ask.most.sum() < ask.count for ask in attempt.asks):
        return True
    return stopping_quota(turn, attempt.request, attempt.asks) is not None


def _hold(turn: Turn, attempt: Attempt, yielding: list[str]) -> None:
    """Those that it has overtaken on its hosts give them up."""
    fleet = turn.fleet
    name = attempt.request.name
    rows = turn.index.rows
    hosts = usable(attempt.asks)
    for hold in [fleet.holds[other] for other in yielding if other != name and other in fleet.holds]:
        if any(root in rows and hosts[rows[root]] for root in hold.roots):
            fleet.remove(hold)
    try:
        attempt.hold()
    except OutOfTime:
        if name not in fleet.holds:
            attempt.hold_for_now()
        raise


def serve_the_rest(turn: Turn) -> None:
    """Grant what cannot delay the front, and then evict for those behind it, where that cannot either."""
    if not let_pass(turn):
        return
    sieve = turn.index.companion(Sieve)
    for request in sieve.preemptors(_PREEMPTORS_BEHIND):
        if not Attempt(turn, request).evict():
            sieve.note_cannot_evict(request)
        elif agenda_of(turn.index).untended:
            return


def let_pass(turn: Turn) -> bool:
    """False if a grant has changed the holds, so that the front must be looked at again."""
    order = order_of(turn.index)
    sieve = turn.index.companion(Sieve)
    while _try_passers(turn, sieve):
        if turn.fleet.line.stirred:
            return False
        order.keep_up()
    sieve.note_none_can_pass()
    return True


def _try_passers(turn: Turn, sieve: Sieve) -> bool:
    """Up to the first that is granted. False if none was left to try."""
    any_tried = False
    for request in sieve.passers(turn.now):
        attempt = Attempt(turn, request)
        if attempt.start():
            return True
        sieve.note_cannot_pass(request, only_for_room=attempt.lacks_only_room())
        any_tried = True
    return any_tried
