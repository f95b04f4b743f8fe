"""Copies of the fleet, on which long work runs in a thread while the loop goes on."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from earmark import limits
from earmark.core.index import Deadline, HostIndex
from earmark.core.model import Change, Fleet
from earmark.errors import Unavailable
from earmark.ledger.surroundings import Surroundings

T = TypeVar("T")
_AT_ONCE = 2
# Past this many changes, a copy that no one has used is dropped rather than kept up.
_LONGEST_BACKLOG = 100_000
_MOST_LITTER = 20_000
# Up to this many providers and claims are copied in about 50 ms. More are indexed afresh, off the loop.
_COPIED_ON_THE_LOOP = 80_000


def _is_small(fleet: Fleet) -> bool:
    return len(fleet.providers) + len(fleet.claims) < _COPIED_ON_THE_LOOP


class _Copy:
    """It is begun on the loop. Only the thread that uses it finishes it, and applies its `backlog`."""

    def __init__(self, original: HostIndex) -> None:
        fleet = original.fleet
        self.backlog = fleet.unsettled()
        self.is_busy = False
        self.was_used = True
        self._records = [] if _is_small(fleet) else fleet.records()
        self._index = original.copy_for(fleet.copy() if _is_small(fleet) else Fleet())

    @property
    def is_littered(self) -> bool:
        """Its line notes each request that changes, and no queue runs on a copy to clear the notes."""
        fleet = self._index.fleet
        return max(len(fleet.line.changed), len(fleet.line.emptied)) > len(fleet.requests) + _MOST_LITTER

    def run(self, changes: Sequence[Change], work: Callable[[HostIndex], T]) -> T:
        fleet = self._index.fleet
        if self._records:
            fleet.load(self._records)
            fleet.touched.clear()
            self._records = []
        for change in changes:
            fleet.install(change.kind, change.key, change.record)
        try:
            return work(self._index)
        finally:
            fleet.undo()


class Copies:
    """A copy is kept for a while after its use, so that the next costs only what has changed since."""

    def __init__(
        self, around: Surroundings, original: Callable[[], HostIndex], clock: Callable[[], float]
    ) -> None:
        self._clock = clock
        self._is_closed = False
        self._around = around
        self._original = original
        self._copies: list[_Copy] = []
        self._free = asyncio.Semaphore(_AT_ONCE)
        self._askers = 0

    def close(self) -> None:
        self._is_closed = True

    def is_at_hand(self) -> bool:
        """Whether work could begin on a copy at once."""
        return not self._askers and (bool(self._copies) or _is_small(self._original().fleet))

    def committed(self, changes: Sequence[Change] | None) -> None:
        """None means that the fleet was loaded afresh."""
        for copy in self._copies:
            copy.backlog += changes or ()
        if self._copies:
            self._copies = [
                c for c in self._copies if changes is not None and len(c.backlog) < _LONGEST_BACKLOG
            ]

    async def drop_unused(self) -> None:
        """Let go of each copy that has not been used since this was last called, or has grown too much."""
        self._copies = [c for c in self._copies if c.is_busy or (c.was_used and not c.is_littered)]
        for copy in self._copies:
            copy.was_used = False

    async def run(self, work: Callable[[HostIndex], T], seconds: float) -> T:
        """Run `work` on the fleet as it is committed now. Whatever it writes is undone.

        The index's deadline passes after `seconds` on the clock, or as soon as the caller is cancelled.
        """
        if self._askers >= _AT_ONCE + limits.QUEUED_PLANS:
            raise Unavailable(f"{limits.QUEUED_PLANS} long searches are waiting already.", code="overloaded")
        self._askers += 1
        try:
            async with self._free:
                return await self._run(work, seconds)
        finally:
            self._askers -= 1

    async def _run(self, work: Callable[[HostIndex], T], seconds: float) -> T:
        copy = next((copy for copy in self._copies if not copy.is_busy), None)
        if copy is None:
            self._copies.append(copy := _Copy(self._original()))
        changes = copy.backlog
        copy.backlog = []
        copy.is_busy = copy.was_used = True
        abandoned = threading.Event()

        def in_time(index: HostIndex) -> T:
            ends = self._clock() + seconds
            with index.until(
                Deadline(lambda: 0 if abandoned.is_set() or self._is_closed else ends - self._clock())
            ):
                return work(index)

        thread = asyncio.ensure_future(self._around.aside(lambda: copy.run(changes, in_time)))
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            # The copy is the thread's until that has noticed.
            abandoned.set()
            await asyncio.wait([thread])
            thread.exception()  # No one is left to hear of it.
            raise
        finally:
            copy.is_busy = not thread.done()
