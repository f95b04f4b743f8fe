"""The timed replay itself: the server's own queue on a fleet in memory, with a clock that jumps."""

import heapq
import itertools
import math
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.apply import apply
from earmark.core.actions.lifecycle import advance, release
from earmark.core.index import HostIndex
from earmark.core.model import Fleet
from earmark.core.queue import next_alarm, submit, wake
from earmark.core.wire.claims import Ranking
from earmark.core.wire.decoding import convert
from earmark.core.wire.queue import RequestSpec
from earmark.errors import Conflict, InvalidInput, NoFit, SearchLimit
from earmark.tools.replay.timed.files import TimedTrace
from earmark.tools.replay.timed.shapes import Shapes, plain_hosts
from earmark.tools.replay.timed.waits import Fate, TimedResult

_JOBS_BETWEEN_REPORTS = 200

# Told how many jobs have arrived, and how many there are.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class TimedProtocol:
    """`size` is that of a fleet that no file describes, and `gpu` the profile that a job's GPU is.

    An evicted job takes `stopping` seconds to leave. It loses its work since the last `checkpoint`, which it
    writes every that many seconds, or all its work if it writes none.
    """

    size: int | None = None
    gpu: str | None = None
    preemptible: bool = False
    stopping: float = 0.0
    checkpoint: float | None = None
    policy: Ranking = "pack"

    def __post_init__(self) -> None:
        if self.checkpoint is not None and self.checkpoint <= 0:
            raise InvalidInput("--checkpoint: Expected a time above zero.")
        if self.size is not None and not 0 < self.size <= limits.AMOUNT:
            raise InvalidInput(f"--size: Expected a number from 1 to {limits.AMOUNT}.")


@dataclass(slots=True)
class _Stay:
    """A job that has arrived and not finished. `since` is when it last joined the queue or started."""

    fate: Fate
    since: float
    left: float
    claims: list[str] = field(default_factory=list)
    # The serial of the one departure that still counts for each reason.
    departures: dict[str, int] = field(default_factory=dict)


class _Departure(NamedTuple):
    at: float
    serial: int
    request: str
    reason: Literal["finished", "evicted"]


def replay_timed(trace: TimedTrace, protocol: TimedProtocol, progress: Progress | None = None) -> TimedResult:
    """At each instant jobs leave, then jobs arrive, and then the queue grants what it can."""
    began = time.perf_counter()
    log = trace.log
    fates = [Fate(job, min(job.runs, job.stated or math.inf)) for job in log.jobs]
    replay = _Replay(trace, protocol)
    arrived = 0
    while True:
        arrival = fates[arrived].job.submitted if arrived < len(fates) else math.inf
        if not replay.go_to(arrival):
            break
        while arrived < len(fates) and fates[arrived].job.submitted <= replay.now:
            replay.arrive(f"job{arrived}", fates[arrived])
            arrived += 1
            if progress is not None and not arrived % _JOBS_BETWEEN_REPORTS:
                progress(arrived, len(fates))
        replay.grant()
    return TimedResult(fates, log.unit, replay.shapes.capacity, log.skipped, time.perf_counter() - began)


class _Replay:
    def __init__(self, trace: TimedTrace, protocol: TimedProtocol) -> None:
        self._protocol = protocol
        self._fleet = Fleet()
        self._index = HostIndex(self._fleet)
        self._serials = itertools.count(1)
        self._stays: dict[str, _Stay] = {}
        self._departures: list[_Departure] = []
        self.now = trace.log.jobs[0].submitted
        self._turn = self._new_turn()
        self._set_up(trace)
        self.shapes = Shapes(self._fleet, trace.log.unit, protocol.gpu)

    def go_to(self, arrival: float) -> bool:
        """Move on to the next instant at which anything happens. False if there is none."""
        departure = self._departures[0].at if self._departures else math.inf
        if min(arrival, departure) == math.inf:
            return False
        alarm = next_alarm(self._fleet)
        self.now = max(min(arrival, departure, math.inf if alarm is None else alarm), self.now)
        self._turn = self._new_turn()
        while self._departures and self._departures[0].at <= self.now:
            self._leave(heapq.heappop(self._departures))
        return True

    def arrive(self, name: str, fate: Fate) -> None:
        if fate.job.size > self.shapes.capacity:
            self._refuse(fate, "It is larger than the fleet.")
            return
        mark = self._fleet.mark()
        try:
            submit(self._turn, name, self._spec(fate))
        except InvalidInput as error:
            raise fate.job.place.error(error.detail) from None
        except (Conflict, NoFit, SearchLimit) as error:
            self._fleet.undo(mark)
            self._refuse(fate, error.detail)
        else:
            self._stays[name] = _Stay(fate, self.now, fate.runs)

    def grant(self) -> None:
        turn = self._turn
        wake(turn)
        for event in list(turn.events):
            claim = self._fleet.claims.get(event.claim)
            if claim is None or claim.request is None:
                continue
            stay = self._stays[claim.request]
            if event.action == "claimed" and claim.state == "held":
                advance(turn, claim, "confirm")
                self._start(claim.request, stay, claim.uuid)
            elif claim.eviction is None:
                stay.departures.pop("evicted", None)
            elif claim.eviction.cause != "duration" and "evicted" not in stay.departures:
                self._expect(claim.request, stay, "evicted", self._protocol.stopping)
        self._fleet.settle()

    def _set_up(self, trace: TimedTrace) -> None:
        fleet = trace.fleet
        if fleet.hosts and self._protocol.size is not None:
            raise InvalidInput("--size is for a replay that is given no hosts.")
        if not fleet.hosts:
            fleet = replace(fleet, hosts=plain_hosts(trace.log, self._protocol.size))
        try:
            apply(self._turn, replace(fleet, claims=[]))
        except InvalidInput as error:
            raise trace.located(error) from None
        self._fleet.settle()

    def _new_turn(self) -> Turn:
        return Turn(self._index, self.now, SYSTEM, lambda: str(uuid.UUID(int=next(self._serials), version=4)))

    def _spec(self, fate: Fate) -> RequestSpec:
        job = fate.job
        preemptible = self._protocol.preemptible if job.preemptible is None else job.preemptible
        body = {
            "claims": [claim | {"policy": self._protocol.policy} for claim in self.shapes.claims(job.size)],
            "project": job.project,
            "user": job.user,
            "priority": job.priority,
            "preemptible": preemptible,
            "requeue": preemptible,
            "duration": job.stated and min(job.stated, limits.TTL_SECONDS),
        }
        return convert(body, RequestSpec)

    def _refuse(self, fate: Fate, why: str) -> None:
        fate.ending = "refused"
        fate.detail = why

    def _start(self, name: str, stay: _Stay, claim: str) -> None:
        if not stay.claims:
            fate = stay.fate
            fate.waited += self.now - stay.since
            fate.started = self.now if fate.started is None else fate.started
            stay.since = self.now
            self._expect(name, stay, "finished", stay.left)
        stay.claims.append(claim)

    def _expect(self, name: str, stay: _Stay, reason: Literal["finished", "evicted"], seconds: float) -> None:
        serial = stay.departures[reason] = next(self._serials)
        heapq.heappush(self._departures, _Departure(self.now + seconds, serial, name, reason))

    def _leave(self, departure: _Departure) -> None:
        stay = self._stays.get(departure.request)
        if stay is None or stay.departures.get(departure.reason) != departure.serial:
            return
        if departure.reason == "finished":
            # A job that ends while under notice has no more to do, and must not be queued again.
            self._fleet.put(replace(self._fleet.requests[departure.request], requeue=False))
            stay.fate.ending = "finished"
            stay.fate.finished = self.now
            del self._stays[departure.request]
        else:
            self._lose_work(stay)
        for claim in stay.claims:
            release(self._turn, self._fleet.claims[claim])
        stay.claims.clear()
        stay.departures.clear()

    def _lose_work(self, stay: _Stay) -> None:
        ran = self.now - stay.since
        lost = ran if self._protocol.checkpoint is None else ran % self._protocol.checkpoint
        stay.fate.evictions += 1
        stay.fate.lost += lost
        stay.left -= ran - lost
        stay.since = self.now
