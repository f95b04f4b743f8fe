"""When the ledger runs the queue: before any call that could take what a request waits for, and on time.

The queue's pass is one more operation of a batch. So a release and the grant that it allows are one commit,
by whichever replica took the release.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from earmark import limits
from earmark.core.actions import SYSTEM, Turn
from earmark.core.index import Deadline, HostIndex, OutOfTime
from earmark.core.queue import is_due, next_alarm, wake
from earmark.core.queue.agenda import Found, agenda_of
from earmark.core.queue.waking import search_aside
from earmark.errors import EarmarkError
from earmark.ledger.batch import Operation
from earmark.ledger.copies import Copies
from earmark.ledger.surroundings import Surroundings

_log = logging.getLogger("earmark.ledger")


class Waker:
    """Each batch gives the queue up to `seconds` of work. `nudge` has the ledger run a batch with no call."""

    def __init__(
        self, around: Surroundings, searches: Copies, nudge: Callable[[], None], seconds: float, pause: float
    ) -> None:
        self._around = around
        self._searches = searches
        self._nudge = nudge
        self._seconds = seconds
        self._pause = pause
        self._seconds_left = seconds
        self._paused_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._aside: asyncio.Task[None] | None = None

    def begin_batch(self) -> None:
        self._seconds_left = self._seconds

    def operation(self, index: HostIndex, now: float, *, front_only: bool) -> Operation | None:
        """The pass that is due, if this batch has time for it."""
        if not is_due(index, now, front_only=front_only):
            return None
        if self._seconds_left <= 0 or self._around.stopwatch() < self._paused_until:
            return None
        return Operation(partial(self._wake, front_only), SYSTEM)

    def plan(self, index: HostIndex) -> None:
        """After a batch: see that there is another when the queue next has something to do."""
        if not index.fleet.line.follows_claims:
            return
        if self._timer is not None:
            self._timer.cancel()
        now = self._around.now()
        at = now if is_due(index, now) else next_alarm(index.fleet)
        # The ledger's own polling comes back here, so a clock that steps does no harm.
        if at is not None and at - now <= 2 * self._pause:
            delay = max(at - now, self._paused_until - self._around.stopwatch(), 0.001)
            self._timer = asyncio.get_running_loop().call_later(delay, self._nudge)
        slow = agenda_of(index).slow
        if slow and self._aside is None:
            self._aside = asyncio.create_task(self._search_aside(index, next(iter(slow))))

    def pause(self) -> None:
        """After a failure, so that reads get through and the log is not flooded."""
        self._paused_until = self._around.stopwatch() + self._pause

    def close(self) -> list[Awaitable[None]]:
        if self._timer is not None:
            self._timer.cancel()
        if self._aside is None:
            return []
        self._aside.cancel()
        return [self._aside]

    def _wake(self, front_only: bool, turn: Turn) -> None:
        worked = self._around.time_worked
        ends = worked() + self._seconds_left
        try:
            with turn.index.until(Deadline(lambda: ends - worked())):
                is_done = wake(turn, front_only=front_only)
        except Exception:
            _log.exception("The queue's pass failed")
            self.pause()
            raise
        self._seconds_left = ends - worked() if is_done else 0.0

    async def _search_aside(self, index: HostIndex, name: str) -> None:
        now = self._around.now()

        def search(copy: HostIndex) -> Found | None:
            return search_aside(Turn(copy, now, SYSTEM, self._around.new_uuid), name)

        found = None
        try:
            found = await self._searches.run(search, limits.SEARCH_SECONDS)
        except (OutOfTime, EarmarkError):
            _log.debug("The search for the request %r found nothing in time", name)
        finally:
            self._aside = None
        agenda_of(index).searched(index.fleet, name, found)
        self._nudge()
