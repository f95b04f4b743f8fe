"""The loop: decide a batch in memory, confirm it in one round trip, and only then answer.

Nothing that a caller sees was decided on a state that the database had left, because reads and refusals
wait for the confirmation too. If another process committed first, the batch is undone and decided again.
The next batch is begun during the round trip, and is undone with the one that it rests on.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

from earmark import limits
from earmark.core.actions import SYSTEM, Turn
from earmark.core.index import HostIndex
from earmark.core.model import Change, Fleet, Principal
from earmark.core.place import warm_up
from earmark.core.queue.order import order_of
from earmark.errors import Unavailable
from earmark.ledger.batch import Batch, Operation, Retry
from earmark.ledger.copies import Copies
from earmark.ledger.deciding import Decider
from earmark.ledger.fair_turns import FairTurns
from earmark.ledger.gauges import Gauges
from earmark.ledger.settings import Settings
from earmark.ledger.store import Commit, Confirmation, Head, Store, StoreError
from earmark.ledger.surroundings import Surroundings
from earmark.ledger.waking import Waker
from earmark.ledger.watch import Watch

T = TypeVar("T")
_log = logging.getLogger("earmark.ledger")

_RACES_RETRIED = 16
# Only Galera, written to on several nodes, lets a replica lose more than once in a row.
_LOSSES_ENDURED = 200


class Committed(NamedTuple):
    """A commit, by this process or another. `changes` is None when the whole fleet was loaded afresh."""

    head: Head
    changes: Sequence[Change] | None


class Ledger:
    """`fleet` may hold changes that are not committed, so read it through `submit`."""

    def __init__(
        self, store: Store, settings: Settings | None = None, around: Surroundings | None = None
    ) -> None:
        self.store = store
        self.settings = settings or Settings()
        self.around = around or Surroundings()
        self.fleet = Fleet()
        self.index = HostIndex(self.fleet)
        self.head = Head(0, "")
        self.watch = Watch()
        self.gauges = Gauges()
        self.observers: list[Callable[[Committed], None]] = []
        # A question is answered on time. A search gets its share of work, however busy the machine is.
        self.plans = Copies(self.around, lambda: self.index, lambda: self.around.stopwatch())
        self.searches = Copies(self.around, lambda: self.index, lambda: self.around.time_worked())
        self.fair = FairTurns(lambda: self.around.stopwatch(), lambda: self.around.time_worked())
        self.further_turns = asyncio.Lock()
        self._timers = self.settings.timers
        self._waker = Waker(self.around, self.searches, self._nudge, self._timers.waking, self._timers.poll)
        self._decider = Decider(self.around, self._waker, self._timers.batch)
        self._queue: deque[Operation] = deque()
        self._next = Batch()
        self._work = asyncio.Event()
        self._loop: asyncio.Task[None] | None = None
        self._chores: list[asyncio.Task[None]] = []
        self._closing = False
        self._contended = False  # whether others have been writing too
        self._locked = False
        self._losses = 0

    async def start(self) -> None:
        await self._reload()
        self._decider.pause_expiry(self.settings.expiry_grace_seconds)
        self._loop = asyncio.create_task(self._serve())
        # So that an idle process still expires claims, and hears of what others commit.
        self.every(self._timers.poll, lambda: self.submit(lambda turn: None, SYSTEM))
        self.every(self._timers.trim, self.trim)
        for copies in (self.plans, self.searches):
            self.every(self._timers.unused_copy, copies.drop_unused)

    async def close(self) -> None:
        """Finish what is queued, and let go of the database."""
        self._closing = True
        self.watch.close()
        self.plans.close()
        self.searches.close()
        self._work.set()
        for chore in self._chores:
            chore.cancel()
        tasks = [*self._chores, *self._waker.close(), *filter(None, [self._loop])]
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.around.in_order(self.store.close)
        self.around.close()

    async def submit(
        self,
        action: Callable[[Turn], T],
        actor: Principal,
        *,
        retry: Retry | None = None,
        dry_run: bool = False,
        may_run_ahead: bool = False,
    ) -> T:
        """Run `action` at its turn, maybe more than once, and return what it returned when that is durable.

        A caller that goes away does not cancel it. An action that `may_run_ahead` reads nothing but its
        turn, and does not ask the fleet which writes are settled.
        """
        if actor.project is None:
            return await self._enqueue(actor, retry, dry_run, may_run_ahead, action)
        enqueue = partial(self._enqueue, actor, retry, dry_run, may_run_ahead)
        return await self.fair.turns.run(actor.project, action, enqueue)

    def _enqueue(
        self,
        actor: Principal,
        retry: Retry | None,
        dry_run: bool,
        may_run_ahead: bool,
        action: Callable[[Turn], T],
    ) -> asyncio.Future[T]:
        if self._closing:
            raise Unavailable("Earmark is shutting down.")
        if len(self._queue) >= limits.QUEUED_OPERATIONS:
            raise Unavailable(f"{limits.QUEUED_OPERATIONS} calls are waiting already.", code="overloaded")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        queued_at = self.around.stopwatch()
        self._queue.append(Operation(action, actor, future, retry, dry_run, queued_at, may_run_ahead))
        self._work.set()
        return future

    def every(self, seconds: float, chore: Callable[[], Awaitable[Any]]) -> None:
        """Repeat a chore until the ledger closes. A failure skips one round."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await chore()
                except Unavailable as error:
                    _log.debug("A chore waits for the database: %s", error)
                except Exception:
                    _log.exception("A chore failed")

        self._chores.append(asyncio.create_task(repeat()))

    async def trim(self) -> None:
        """Compact the log, and drop receipts, history and accounts that are past their time."""
        around = self.around
        archive = self.store.archive
        keep = self.settings.retention
        began = around.stopwatch()
        while True:
            # Short steps keep claims from waiting, until they no longer keep up.
            hurry = around.stopwatch() - began > self._timers.trim
            if not await around.aside(partial(archive.trim, around.now(), keep, hurry=hurry)):
                return
            await asyncio.sleep(self._timers.batch)

    def _nudge(self) -> None:
        if not self._queue and not self._closing:
            self._queue.append(Operation(lambda turn: None, SYSTEM, queued_at=self.around.stopwatch()))
            self._work.set()

    async def _serve(self) -> None:
        while self._queue or self._next.operations or not self._closing:
            if self._queue or self._next.operations:
                await self._round(self._queue)
                if not self._closing:
                    self._waker.plan(self.index)
                continue
            if self._locked:
                await self._unlock()
                continue
            self._contended = False
            self._work.clear()
            await self._work.wait()

    async def _round(self, waiting: deque[Operation], *, current: bool = False) -> None:
        """Take one batch from `waiting`. `current` means that memory has caught up since they were queued."""
        batch = self._next
        self._next = Batch()
        try:
            if self._contended and not self._locked and waiting is self._queue:
                self._contended = await self._recover(lock=True)
            await self._commit(waiting, batch, current)
        except Exception as error:
            await self._fail(waiting, batch, error)

    async def _drain(self, operations: list[Operation], *, current: bool = False) -> None:
        """Decide these by themselves, ahead of the queue."""
        waiting = deque(operations)
        while waiting:
            await self._round(waiting, current=current)

    async def _commit(self, waiting: deque[Operation], batch: Batch, current: bool) -> None:
        """Fill `batch` and answer it, or put it back to be decided again."""
        self._decider.decide(self.index, self.head.revision, waiting, batch)
        changes = self.fleet.changes()
        written = self.fleet.mark()
        commit = batch.commit(self.head, changes, self.around.new_uuid)
        keys = [key for operation in batch.operations if (key := operation.key)]
        decided = self.around.stopwatch()
        # While others write too, memory must catch up with them before the next batch is decided.
        is_alone = waiting is self._queue and not self._contended
        with self._deciding_ahead(commit.head if commit else self.head) if is_alone else nullcontext():
            confirmation, confirmed = await self._confirm(None if current else self.head, commit, keys)
        if confirmation.stands:
            self.fleet.settle(written)
            self._decider.hosts_are_in_doubt = False
            self._losses = 0
            if commit is not None:
                self._announce(commit.head, changes)
            else:
                self._contended = False
            self.gauges.stood(batch.operations, batch.events, (decided - batch.seconds, decided, confirmed))
            for operation in batch.operations:
                operation.answer()
            return
        self._undo()
        answered = {receipt.key: receipt for receipt in confirmation.receipts}
        for operation in batch.operations:
            if operation.key in answered:
                operation.replay(answered[operation.key])
        if not answered and commit is None:
            # What changes nothing is as good at the moment of catching up, and needs no lock to get its turn.
            await self._recover(lock=False)
            await self._drain(batch.callers(), current=True)
            return
        if not answered:
            await self._lost(batch.seconds)
        waiting.extendleft(reversed(batch.callers()))

    @contextmanager
    def _deciding_ahead(self, base: Head) -> Iterator[None]:
        """Begin the next batch with the calls that come meanwhile, as if `base` were committed."""
        written = self.fleet.mark()

        async def follow_the_queue() -> None:
            try:
                # What expires must wait, as this round trip may yet turn out to be an outage.
                while not self._decider.expiry_is_due(self.fleet, self.around.now()):
                    if self._queue and self._queue[0].may_run_ahead:
                        self._decider.decide(self.index, base.revision, self._queue, self._next, ahead=True)
                    self._work.clear()
                    await self._work.wait()
            except Exception:
                _log.exception("Deciding ahead failed, so its calls wait their turn")
                self._undo(written)

        following = asyncio.create_task(follow_the_queue())
        try:
            yield
        finally:
            following.cancel()

    def _undo(self, mark: int = 0) -> None:
        """Whatever was decided ahead goes too, and back to the front of the queue."""
        self.fleet.undo(mark)
        self._queue.extendleft(reversed(self._next.callers()))
        self._next = Batch()

    async def _confirm(
        self, base: Head | None, commit: Commit | None, keys: list[str]
    ) -> tuple[Confirmation, float]:
        """With the stopwatch when the database answered, which the loop may be too busy to hear at once."""

        def confirm(unsure: bool) -> tuple[Confirmation, float]:
            return self.store.confirm(base, commit, keys, unsure=unsure), self.around.stopwatch()

        self._locked = False
        return await self._insist(confirm)

    async def _insist(self, call: Callable[[bool], T]) -> T:
        """A second try reconnects. It is told if an earlier one may have committed, and settles that."""
        unknown = None
        failures = 0.0
        started = self.around.stopwatch()
        while True:
            try:
                result = await self.around.in_order(partial(call, unknown is not None))
            except StoreError as error:
                unknown = unknown or (error if error.code == "outcome_unknown" else None)
                failures += 1 / _RACES_RETRIED if error.lost_race else 1
                if failures > 1 or (
                    error.lost_race and self.around.stopwatch() - started > self._timers.patience
                ):
                    raise (unknown or error) from None
            else:
                if self.around.stopwatch() - started > self._timers.stall:
                    self._pause_expiry()
                return result

    async def _lost(self, decided_in: float) -> None:
        """Catch up, and from now on take the lock before deciding, until no one else is writing."""
        self._losses += 1
        if self._losses > _LOSSES_ENDURED:
            self._losses = 0
            raise StoreError("Other replicas commit first every time.", code="overloaded")
        self._contended = True
        await self._recover(lock=True, seconds=3 * decided_in)

    async def _recover(self, *, lock: bool, seconds: float = 0.0) -> bool:
        revision = self.head.revision
        began = self.around.stopwatch()
        moved = await self._catch_up(lock=lock, seconds=seconds)
        self.gauges.caught_up(max(self.head.revision - revision, 0), self.around.stopwatch() - began)
        return moved

    async def _catch_up(self, *, lock: bool, seconds: float = 0.0) -> bool:
        """Apply what others committed, and say whether there was any."""
        head = self.head
        self._locked = False
        missed = await self._insist(lambda _: self.store.missed(head, lock=lock, seconds=seconds))
        if missed.commits is None:
            if missed.diverged:
                _log.warning("The database has lost commits. Hosts with agents must reconcile.")
            await self._reload()
            self._decider.hosts_are_in_doubt |= missed.diverged
            return True
        self._locked = lock
        for head, changes in missed.commits:
            applied = [change._replace(old=self.fleet.install(*change[:3])) for change in changes]
            self._announce(head, applied)
        return bool(missed.commits)

    async def _unlock(self) -> None:
        self._locked = False
        await self.around.in_order(self.store.unlock)

    async def _reload(self) -> None:
        def load(_: bool) -> tuple[Head, HostIndex]:
            head, records = self.store.load()
            index = HostIndex(Fleet.of(records))
            if self.settings.warms_up:
                warm_up(index)
                order_of(index)
            return head, index

        head, self.index = await self._insist(load)
        self.fleet = self.index.fleet
        self._announce(head, None)

    def _announce(self, head: Head, changes: Sequence[Change] | None) -> None:
        self.head = head
        self.plans.committed(changes)
        self.searches.committed(changes)
        if changes is None:
            self.watch.reloaded(head.revision)
        else:
            self.watch.committed(head.revision, changes)
        for observer in self.observers:
            try:
                observer(Committed(head, changes))
            except Exception:
                _log.exception("An observer of commits failed")

    def _pause_expiry(self) -> None:
        self._decider.pause_expiry(max(self.settings.expiry_grace_seconds, self._timers.poll))

    async def _fail(self, waiting: deque[Operation], batch: Batch, error: Exception) -> None:
        """Refuse the writes. Reads get another try by themselves, as a full disk can still serve them."""
        self._undo()
        self.gauges.failed()
        _log.error("A batch failed: %s", error, exc_info=not isinstance(error, StoreError))
        self._contended = False
        self._pause_expiry()
        self._waker.pause()
        await self._unlock()
        callers = batch.callers()
        if not isinstance(error, StoreError) and len(callers) > 1:
            # One of them has made something that cannot be written down, and the rest are not to blame.
            for operation in callers:
                await self._drain([operation])
            return
        writes = [op for op in batch.operations if op.wrote or op.receipt() is not None]
        for operation in writes if writes and not self._decider.hosts_are_in_doubt else callers:
            operation.refuse(error)
        too_old = self.around.stopwatch() - self._timers.patience
        while waiting and waiting[0].queued_at < too_old:
            waiting.popleft().refuse(Unavailable("The database does not answer, and nothing was changed."))
        await self._drain(batch.callers())
