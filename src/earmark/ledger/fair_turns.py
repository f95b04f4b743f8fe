"""How members share a replica, so that no project can starve another, or the operators.

These gates decide only when a call is served. What it may take is judged in its commit, like any other's.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from earmark import limits
from earmark.core.actions import Turn
from earmark.errors import TooManyCalls

T = TypeVar("T")
Action = Callable[[Turn], T]
# A project counts as slow for a while after a turn that took this much work.
_SLOW_TURN_SECONDS = 0.01
_SLOW_FOR_SECONDS = 3.0


class _Line:
    def __init__(self, at_once: int) -> None:
        self.seats = asyncio.Semaphore(at_once)
        self.length = 0


class Gate:
    """Lets in `each` callers of one project at once, and `together` of all projects.

    Only those that their own project's line has let through wait for the shared seats, so projects take
    these in turn, however many calls each has sent. A line holds at most `longest`, those inside included.
    """

    def __init__(self, each: int, *, together: int | None = None, longest: int | None = None) -> None:
        self._each = each
        self._longest = longest
        self._shared = nullcontext() if together is None else asyncio.Semaphore(together)
        self._lines: dict[str, _Line] = {}

    @asynccontextmanager
    async def passed(self, project: str | None) -> AsyncIterator[None]:
        """A caller that is no member has no project, and passes at once."""
        if project is None:
            yield
            return
        line = self._lines.get(project) or self._lines.setdefault(project, _Line(self._each))
        if line.length == self._longest:
            raise TooManyCalls(f"Project {project!r} has {line.length} such calls under way already.")
        line.length += 1
        try:
            async with line.seats, self._shared:
                yield
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[project]

    async def run(self, project: str | None, begin: Callable[[], Awaitable[T]]) -> T:
        """For work that goes on when its caller leaves, as a thread does. It keeps its seat until it ends."""
        async with self.passed(project):
            work = asyncio.ensure_future(begin())
            try:
                return await asyncio.shield(work)
            except asyncio.CancelledError:
                with suppress(Exception):
                    await work
                raise


class TurnGate:
    """Places in the ledger's queue. All slow projects share one, so that no one waits for many of them."""

    def __init__(self, clock: Callable[[], float], worked: Callable[[], float]) -> None:
        self._clock = clock
        self._worked = worked
        self._own = Gate(2)
        self._slow = Gate(1, together=1)
        self._shared = Gate(2, together=8)
        self._slow_until: dict[str, float] = {}

    async def run(self, project: str, action: Action[T], enqueue: Callable[[Action[T]], Awaitable[T]]) -> T:
        timed = partial(self._timed, project, action)
        async with self._own.passed(project):
            is_slow = self._slow_until.get(project, 0.0) > self._clock()
            return await (self._slow if is_slow else self._shared).run(project, lambda: enqueue(timed))

    def _timed(self, project: str, action: Action[T], turn: Turn) -> T:
        began = self._worked()
        try:
            return action(turn)
        finally:
            if self._worked() - began > _SLOW_TURN_SECONDS:
                now = self._clock()
                self._slow_until = {name: until for name, until in self._slow_until.items() if until > now}
                self._slow_until[project] = now + _SLOW_FOR_SECONDS


class WriteBudget:
    """Bounds the history and the receipts that a project leaves behind. It fills again at a steady rate."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._full_at: dict[str, float] = {}
        self._prune_past = 1000

    def is_spent(self, project: str) -> bool:
        seconds_owed = self._full_at.get(project, 0.0) - self._clock()
        return seconds_owed * limits.MEMBER_BYTES_A_SECOND >= limits.MEMBER_BYTES_AT_ONCE

    def spend(self, project: str, size: int) -> None:
        now = self._clock()
        self._full_at[project] = (
            max(self._full_at.get(project, now), now) + size / limits.MEMBER_BYTES_A_SECOND
        )
        if len(self._full_at) > self._prune_past:
            self._full_at = {name: at for name, at in self._full_at.items() if at > now}
            self._prune_past += len(self._full_at)


class FairTurns:
    """A call passes the gates that it needs in this order, so no two callers can wait for each other."""

    def __init__(self, clock: Callable[[], float], worked: Callable[[], float]) -> None:
        self.writes = WriteBudget(clock)
        # Long polls mostly sleep, so they are counted apart from other calls.
        self.followers = Gate(limits.MEMBER_FOLLOWERS, longest=limits.MEMBER_FOLLOWERS)
        self.calls = Gate(8, longest=limits.MEMBER_CALLS)
        # A search that has outlasted its first turn.
        self.searches = Gate(1)
        # There are two copies of the fleet for long work, and members leave one to the operators.
        self.copies = Gate(1, together=1)
        # Adding up accounts, which can take seconds.
        self.accounts = Gate(1, together=1)
        # Reading a large body, history or the log, and sorting a listing.
        self.threads = Gate(1, together=2)
        self.turns = TurnGate(clock, worked)
