"""When there will be room for a request, going by the durations that claims have stated."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from earmark.core.actions.turn import Turn
from earmark.core.index import Floats, HostIndex, Mask
from earmark.core.model import Claim, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.place import Progress
from earmark.core.queue.asks import Ask, Size, asks_of, usable
from earmark.core.queue.members import supposed
from earmark.core.queue.trials import suppose_clean, suppose_gone, trial, try_to_place
from earmark.core.queue.vacancy import LeastFirst, Vacancy, with_hope

# When a claim is taken to leave.
Leaving = Callable[[Claim], float]
_FIRST_WAVE = 16
_TIMES_SEEN = 4096


def as_stated(claim: Claim) -> float:
    return claim.leaves_at


def unless_firm(claim: Claim) -> float:
    """For a booking, which can evict whoever borrows its room."""
    is_overdue = claim.eviction is not None and claim.eviction.overdue
    return -math.inf if claim.preemptible and not is_overdue else claim.leaves_at


def unless_stated(claim: Claim) -> float:
    """For the earliest that it could be: a claim with no end may leave at any moment."""
    return -math.inf if claim.leaves_at == math.inf else claim.leaves_at


class Forecast(NamedTuple):
    start: float
    claims: list[Claim]


class Forecaster:
    """Nothing can start before `soonest`. `ready` is, for every row, when the host might take a first claim.

    A search that need not be `thorough` looks at a few hosts and times, and so may name a later time or none.
    """

    def __init__(
        self,
        turn: Turn,
        requests: Sequence[ClaimRequest],
        leaving: Leaving,
        *,
        asks: Sequence[Ask] | None = None,
        thorough: bool = True,
        anywhere: bool = False,
    ) -> None:
        self._turn = turn
        self._requests = requests
        self._leaving = leaving
        self._thorough = thorough
        # Whether a claim's end may help wherever it is, as it does with a group or a quota.
        self._anywhere = anywhere or any(request.claim.groups for request in requests)
        self.soonest = -math.inf
        self.ready: Floats = np.full(len(turn.index), math.inf)
        asks = asks or asks_of(turn.index, requests)
        self._usable = usable(asks)
        for ask in asks:
            soonest, ready = _soonest(turn.index, ask, ask.most > 0, leaving)
            self.soonest = max(self.soonest, soonest)
            self.ready = np.minimum(self.ready, ready)

    def earliest(self, since: float, duration: float | None) -> Forecast | None:
        for start in self.times(since):
            if claims := self.place_at(start, None if duration is None else start + duration):
                return Forecast(start, claims)
        return None

    def times(self, since: float) -> Iterator[float]:
        """The times from which it might fit: only the end of a claim or of a hold makes room."""
        start = max(self.soonest, since)
        if start == math.inf:
            return
        yield start
        ends = self._ends_after(start)
        if self._thorough:
            yield from ends
            return
        times = list(islice(ends, _TIMES_SEEN))
        spread = {0, 1, 2, *(2**power for power in range(12)), len(times) - 1}
        yield from (times[at] for at in sorted(spread) if 0 <= at < len(times))

    def place_at(self, start: float, end: float | None) -> list[Claim] | None:
        """Where the claims would go then. Nothing is written."""
        if start < self.soonest:
            return None
        index = self._turn.index
        requests = supposed(self._requests, start, end)
        within = np.zeros(len(index), bool)
        with trial(index.fleet):
            suppose_gone(index, _leaving_members(index.fleet, requests, self._leaving, start))
            for rows in self._waves(start):
                index.deadline.check()
                _clear(index, [index.host(row).uuid for row in rows], self._leaving, start)
                within[rows] = True
                if claims := try_to_place(self._turn, requests, within):
                    return claims
        return None

    def _waves(self, start: float) -> Iterator[list[int]]:
        """Clearing a host costs time, so a few are tried before more. Those that hold nothing come first."""
        index = self._turn.index
        rows = np.flatnonzero(self.ready <= start).tolist()
        size = max(2 * len(self._requests), _FIRST_WAVE)
        if len(rows) > size:
            held = index.fleet.line.holds_on
            roots = index.roots
            ready = self.ready.tolist()
            # Of a search that stops early, the hosts that were seen to be ready must not be left out.
            rows.sort(key=lambda row: (self._thorough and roots[row] in held, ready[row]))
        if not self._thorough:
            del rows[5 * size :]
        while rows:
            yield rows[:size]
            del rows[:size]
            size *= 4

    def _ends_after(self, time: float) -> Iterator[float]:
        fleet = self._turn.fleet
        rows = self._turn.index.rows

        def matter(roots: Sequence[str]) -> bool:
            return self._anywhere or any(root in rows and self._usable[rows[root]] for root in roots)

        ends = {hold.until for hold in fleet.holds.values() if matter(hold.roots)}
        alarms = fleet.line.alarms_from(time)
        for alarm in alarms if self._thorough else islice(alarms, _TIMES_SEEN):
            if alarm.kind == "claim" and matter(fleet.claims[alarm.key].hosts):
                ends.add(alarm.at)
        return iter(sorted(end for end in ends if time < end < math.inf))


def retake(
    turn: Turn,
    requests: Sequence[ClaimRequest],
    leaving: Leaving,
    start: float,
    end: float | None,
    found: Progress,
) -> list[Claim] | None:
    """Like `place_at`, for places that were found before. Nothing is written."""
    fleet = turn.fleet
    roots = {place.holding.host or "": None for place in found.places.values()}
    requests = supposed(requests, start, end)
    with trial(fleet):
        suppose_gone(turn.index, _leaving_members(fleet, requests, leaving, start))
        _clear(turn.index, [root for root in roots if root in fleet.trees], leaving, start)
        if not found.resume(fleet, requests):
            return [fleet.claims[request.claim.uuid] for request in requests]
    return None


def _clear(index: HostIndex, roots: Sequence[str], leaving: Leaving, by: float) -> None:
    """Make these hosts as they will be by then."""
    fleet = index.fleet
    suppose_gone(index, (c for root in roots for c in fleet.claims_on(root) if leaving(c) <= by))
    suppose_clean(fleet, roots)
    for name in {name: None for root in roots for name in fleet.line.holds_on.get(root, ())}:
        if fleet.holds[name].until <= by:
            fleet.remove(fleet.holds[name])


def _leaving_members(
    fleet: Fleet, requests: Sequence[ClaimRequest], leaving: Leaving, by: float
) -> list[Claim]:
    """They may close a domain from a host that the request could not use itself."""
    groups = {name: None for request in requests for name in request.claim.groups}
    members = (fleet.claims[uuid] for name in groups for uuid in fleet.members.get(name, ()))
    return [claim for claim in members if leaving(claim) <= by]


def no_sooner_than(index: HostIndex, asks: Sequence[Ask], likely: Mask) -> float:
    """The time before which the request cannot start, unless a claim leaves before its stated end."""
    soonest = -math.inf
    for ask in asks:
        # Most often the likely hosts show that it could be at any moment.
        for rows in ((ask.most > 0) & likely, ask.most > 0):
            time = _soonest(index, ask, rows, unless_stated)[0]
            if time <= soonest:
                break
        soonest = max(soonest, time)
    return soonest


def _soonest(index: HostIndex, ask: Ask, rows: Mask, leaving: Leaving) -> tuple[float, Floats]:
    """When these rows could take all the claims, and for each row no later than when it could take one."""

    def first(host: Host, sizes: Sequence[Size]) -> float:
        return next(_times(index.fleet, host, sizes, 1, leaving), math.inf)

    rows = with_hope(index, ask, rows, lambda claim: leaving(claim) < math.inf, leaving)
    ready = LeastFirst(index, ("ready", leaving), rows, ask.sizes, first)
    best: list[float] = []  # a heap of the earliest times for the claims, negated
    for row, since in ready.rows():
        if ask.count == 1:
            return since, ready.values
        if len(best) == ask.count and since >= -best[0]:
            break
        for time in _times(index.fleet, index.host(row), ask.sizes, ask.count, leaving):
            (heapq.heappush if len(best) < ask.count else heapq.heappushpop)(best, -time)
    return -best[0] if len(best) == ask.count else math.inf, ready.values


def _times(fleet: Fleet, host: Host, sizes: Sequence[Size], most: int, leaving: Leaving) -> Iterator[float]:
    """When the host could take one claim, when a second, and so on."""
    vacancy = Vacancy(fleet, host)
    claims = sorted(fleet.claims_on(host.uuid), key=leaving, reverse=True)
    time = -math.inf
    given = 0
    while time < math.inf:
        while claims and leaving(claims[-1]) <= time:
            vacancy.leave(claims.pop())
        count = vacancy.count(sizes, most)
        yield from [time] * (count - given)
        given = count
        time = leaving(claims[-1]) if claims and given < most else math.inf
