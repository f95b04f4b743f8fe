"""What this process has yet to do for the queue. None of it decides anything: it only says where to look."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from earmark.core.actions.turn import Turn
from earmark.core.index import NO_DEADLINE, HostIndex, Mask, OutOfTime
from earmark.core.model import Claim, Fleet
from earmark.core.place import Progress

_TURNS_WASTED = 3


class Found(NamedTuple):
    """What a search on a copy of the fleet has found for a request. It is proven again before it counts."""

    progress: Progress
    victims: Sequence[str] = ()


class Agenda:
    """`untended` are the bookings and preemptors on whose hosts something has changed since `clock`.

    `slow` are the requests whose search does not end within a turn, and is to be made on a copy of the fleet.
    `evicted` has the victims that the latest pass released at once, by request.
    """

    def __init__(self, index: HostIndex) -> None:
        self.clock = 0
        self.untended: dict[str, None] = {}
        self.front_is_due = False
        self.rest_is_due = False
        self.cut_short = 0  # how many passes in a row have ended before the front was served
        self.usable: dict[str, Mask] = {}  # the hosts that each first in line could use
        self.slow: dict[str, None] = {}
        self.found: dict[str, Found] = {}
        self.evicted: dict[str, list[Claim]] = {}
        self.moved: Counter[str] = Counter()  # how often the pass has placed each hold anew
        self._steps = 0
        self._wasted: dict[tuple[str, str], float] = {}

    def begin_pass(self) -> None:
        self.evicted.clear()
        self.moved.clear()
        self._steps = 0

    def searched(self, fleet: Fleet, name: str, found: Found | None) -> None:
        self.slow.pop(name, None)
        if found is not None:
            self.found[name] = found
            fleet.line.stirred = True

    def attempt(self, turn: Turn, name: str, what: str, step: Callable[[], bool]) -> bool:
        """Take a step for a request, unless it has several times outlasted a turn and got no further."""
        index = turn.index
        if (found := self.found.get(name)) is not None and (what == "evict") == bool(found.victims):
            turn.progress = found.progress
            try:
                with index.until(NO_DEADLINE if what != "hold" else index.deadline):
                    return step()
            finally:
                turn.progress = None
                self.found.pop(name, None)
        if self._wasted.get((name, what), 0) >= _TURNS_WASTED:
            if what != "hold":
                self.slow[name] = None
            return False
        index.deadline.check()
        lessons = index.lessons
        self._steps += 1
        try:
            succeeded = step()
        except OutOfTime:
            # A step that began late in the turn, or that learned something, may well end in the next.
            waste = 1 if self._steps == 1 and index.lessons == lessons else 1 / 8
            self._wasted[name, what] = self._wasted.get((name, what), 0) + waste
            raise
        self._wasted.pop((name, what), None)
        return succeeded

    def forget(self, name: str) -> None:
        self.slow.pop(name, None)
        self.found.pop(name, None)
        for what in ("start", "evict", "hold", "tend") if self._wasted else ():
            self._wasted.pop((name, what), None)


def agenda_of(index: HostIndex) -> Agenda:
    return index.companion(Agenda)
