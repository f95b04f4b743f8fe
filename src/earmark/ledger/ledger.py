"""The loop: decide a batch in memory, confirm it in one round trip, and only then answer.

Nothing that a caller sees was decided on a state that the database had left, because reads and refusals
wait for the confirmation too. If another process committed first, the batch is undone and decided again.
"""

import asyncio
import logging
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from earmark import limits
from earmark.actions import SYSTEM, Turn
from earmark.actions.lifecycle import expire_due, expiry_is_due
from earmark.errors import Unavailable
from earmark.ledger.batch import Operation, Retry
from earmark.ledger.gauges import Gauges
from earmark.ledger.watch import Watch
from earmark.model import Change, Event, Fleet, Principal
from earmark.search import HostIndex
from earmark.store import Commit, Confirmation, Head, Store, StoreError
from earmark.store.archive import Retention

T = TypeVar("T")
_log = logging.getLogger("earmark.ledger")

_BATCH_SECONDS = 0.05
_BATCH_OPERATIONS = 500
_POLL_SECONDS = 1.0
_TRIM_SECONDS = 10.0


@dataclass(frozen=True)
class Settings:
    """No claim expires within `expiry_grace_seconds` of a start or an outage, when no one could start it."""

    expiry_grace_seconds: float = 0.0
    retention: Retention = field(default_factory=Retention)


class Surroundings:
    """Time, identities and threads. A simulation replaces them all."""

    def __init__(self) -> None:
        self._store_thread = ThreadPoolExecutor(1, "earmark-store")

    def now(self) -> float:
        return time.time()

    def stopwatch(self) -> float:
        return time.perf_counter()

    def new_uuid(self) -> str:
        return str(uuid.uuid4())

    async def in_order(self, work: Callable[[], T]) -> T:
        """Run a call of the loop's own on the store."""
        return await asyncio.get_running_loop().run_in_executor(self._store_thread, work)

    async def aside(self, work: Callable[[], T]) -> T:
        """Run other blocking work, which the loop does not wait for."""
        return await asyncio.to_thread(work)

    def close(self) -> None:
        self._store_thread.shutdown(wait=False)


class Committed(NamedTuple):
    """A commit, by this process or another. `changes` is None when the whole fleet was loaded afresh."""

    head: Head
    changes: Sequence[Change] | None


class Ledger:
    """`fleet` may hold changes that are not committed, so read it through `submit`."""

    def __init__(
        self, store: Store, settings: Settings | None = None, around: Surroundings | None = None
    ) -> None:
        self.store, self.settings, self.around = store, settings or Settings(), around or Surroundings()
        self.fleet = Fleet()
        self.index = HostIndex(self.fleet)
        self.head = Head(0, "")
        self.watch = Watch()
        self.gauges = Gauges()
        self.observers: list[Callable[[Committed], None]] = []
        self._queue: deque[Operation] = deque()
        self._work = asyncio.Event()
        self._loop: asyncio.Task[None] | None = None
        self._chores: list[asyncio.Task[None]] = []
        self._closing = False
        self._expire_from = 0.0
        self._hosts_are_in_doubt = False

    async def start(self) -> None:
        await self._reload()
        self._expire_from = self.around.now() + self.settings.expiry_grace_seconds
        self._loop = asyncio.create_task(self._serve())
        # So that an idle process still expires claims, and hears of what others commit.
        self.every(_POLL_SECONDS, lambda: self.submit(lambda turn: None, SYSTEM))
        self.every(_TRIM_SECONDS, self.trim)

    async def close(self) -> None:
        """Finish what is queued, and let go of the database."""
        self._closing = True
        self.watch.close()
        self._work.set()
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, *filter(None, [self._loop]), return_exceptions=True)
        await self.around.in_order(self.store.close)
        self.around.close()

    async def submit(
        self,
        action: Callable[[Turn], T],
        actor: Principal,
        *,
        retry: Retry | None = None,
        dry_run: bool = False,
    ) -> T:
        """Run `action` at its turn, maybe more than once, and return what it returned when that is durable.

        A caller that goes away does not cancel it.
        """
        if self._closing:
            raise Unavailable("Earmark is shutting down.")
        if len(self._queue) >= limits.QUEUED_OPERATIONS:
            raise Unavailable(f"{limits.QUEUED_OPERATIONS} calls are waiting already.", code="overloaded")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(Operation(action, actor, future, retry, dry_run, self.around.stopwatch()))
        self._work.set()
        return await future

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
        """Compact the log, and drop receipts and history that are past their time."""
        archive, keep = self.store.archive, self.settings.retention
        while True:
            if not await self.around.aside(lambda: archive.trim(self.around.now(), keep)):
                return
            await asyncio.sleep(_BATCH_SECONDS)

    async def _serve(self) -> None:
        while self._queue or not self._closing:
            if not self._queue:
                self._work.clear()
                await self._work.wait()
                continue
            batch: list[Operation] = []
            try:
                await self._commit(batch)
            except Exception as error:
                await self._fail(batch, error)

    async def _commit(self, batch: list[Operation]) -> None:
        """Fill `batch` from the queue and answer it, or put it back to be decided again."""
        now, began = self.around.now(), self.around.stopwatch()
        events = self._decide(batch, now)
        decided = self.around.stopwatch()
        changes = self.fleet.changes()
        receipts = [receipt for operation in batch if (receipt := operation.receipt()) is not None]
        commit = None
        if changes or receipts:
            commit = Commit(self.head, changes, events, receipts, now, self.around.new_uuid())
        confirmation = await self._confirm(commit, [key for operation in batch if (key := operation.key)])
        if confirmation.stands:
            self.fleet.settle()
            self._hosts_are_in_doubt = False
            if commit is not None:
                self._announce(commit.head, changes)
            self.gauges.stood(batch, events, (began, decided, self.around.stopwatch()))
            for operation in batch:
                operation.answer()
            return
        self.fleet.undo()
        answered = {receipt.key: receipt for receipt in confirmation.receipts}
        for operation in batch:
            if operation.key in answered:
                operation.replay(answered[operation.key])
        if not answered:
            revision, began = self.head.revision, self.around.stopwatch()
            await self._catch_up()
            self.gauges.caught_up(max(self.head.revision - revision, 0), self.around.stopwatch() - began)
        self._requeue(batch)

    def _decide(self, batch: list[Operation], now: float) -> list[Event]:
        around, events, keys = self.around, list[Event](), set[str]()
        if now >= self._expire_from and expiry_is_due(self.fleet, now):
            self._queue.appendleft(Operation(expire_due, SYSTEM))
        if self._hosts_are_in_doubt:
            self._queue.appendleft(Operation(_doubt_hosts, SYSTEM))
        deadline = around.stopwatch() + _BATCH_SECONDS
        while self._queue and len(batch) < _BATCH_OPERATIONS:
            retry = self._queue[0].retry
            if retry is not None:
                if retry.key in keys:
                    break  # A retry that overtook its original waits for that one's receipt.
                keys.add(retry.key)
            operation = self._queue.popleft()
            batch.append(operation)
            events += operation.run(
                Turn(self.index, now, operation.actor, around.new_uuid, self.head.revision)
            )
            if operation.future is not None and around.stopwatch() > deadline:
                break
        return events

    async def _confirm(self, commit: Commit | None, keys: list[str]) -> Confirmation:
        """A second try reconnects, and settles an unknown outcome by contesting the same revision."""
        head = self.head
        try:
            return await self.around.in_order(lambda: self.store.confirm(head, commit, keys))
        except StoreError as first:
            try:
                return await self.around.in_order(lambda: self.store.confirm(head, commit, keys))
            except StoreError as second:
                raise (first if first.code == "outcome_unknown" else second) from None

    async def _catch_up(self) -> None:
        """Apply what others committed, and keep the lock so that the next decision cannot lose as well."""
        head = self.head
        missed = await self.around.in_order(lambda: self.store.missed(head, lock=True))
        if missed.commits is None:
            await self.around.in_order(self.store.unlock)
            await self._reload()
            if missed.diverged:
                _log.warning("The database has lost commits. Hosts with agents must reconcile.")
                self._hosts_are_in_doubt = True
        for head, changes in missed.commits or ():
            applied = [change._replace(old=self.fleet.install(*change[:3])) for change in changes]
            self._announce(head, applied)

    async def _reload(self) -> None:
        def load() -> tuple[Head, Fleet]:
            head, records = self.store.load()
            return head, Fleet.of(records)

        head, self.fleet = await self.around.in_order(load)
        self.index = HostIndex(self.fleet)
        self._announce(head, None)

    def _announce(self, head: Head, changes: Sequence[Change] | None) -> None:
        self.head = head
        if changes is None:
            self.watch.reloaded(head.revision)
        else:
            self.watch.committed(head.revision, changes)
        for observer in self.observers:
            try:
                observer(Committed(head, changes))
            except Exception:
                _log.exception("An observer of commits failed")

    def _requeue(self, batch: list[Operation]) -> None:
        waiting = [operation for operation in batch if operation.future is not None]
        self._queue.extendleft(reversed(waiting))
        batch.clear()
        if not self._queue:
            # A confirmation is what lets go of the lock.
            self._queue.append(Operation(lambda turn: None, SYSTEM))

    async def _fail(self, batch: list[Operation], error: Exception) -> None:
        """Refuse the writes. Reads get another try by themselves, as a full disk can still serve them."""
        self.fleet.undo()
        self.gauges.failed()
        _log.error("A batch failed: %s", error, exc_info=not isinstance(error, StoreError))
        self._expire_from = self.around.now() + max(self.settings.expiry_grace_seconds, _POLL_SECONDS)
        writes = [op for op in batch if op.wrote or op.receipt() is not None]
        for operation in writes if writes and not self._hosts_are_in_doubt else batch:
            operation.error = error
            operation.answer()
        self._queue.extendleft(reversed([operation for operation in batch if operation.future is not None]))
        with suppress(Exception):
            await self.around.in_order(self.store.unlock)


def _doubt_hosts(turn: Turn) -> None:
    """Devices that were granted in the lost commits may exist, so each agent must say what is there."""
    for agent in list(turn.fleet.agents.values()):
        turn.fleet.put(replace(agent, reconciling=True))
