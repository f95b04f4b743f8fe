"""Running a batch against memory: the callers' operations, and among them the ledger's own that are due."""

from collections import deque

from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.lifecycle import doubt_hosts, expire_due, expiry_is_due
from earmark.core.index import HostIndex
from earmark.core.model import Fleet
from earmark.core.quota.accounts import spans_of
from earmark.ledger.batch import Batch, Operation
from earmark.ledger.surroundings import Surroundings
from earmark.ledger.waking import Waker

_BATCH_OPERATIONS = 500


class Decider:
    """A batch is full after `seconds`. While `hosts_are_in_doubt`, each batch begins by marking them so."""

    def __init__(self, around: Surroundings, waker: Waker, seconds: float) -> None:
        self.hosts_are_in_doubt = False
        self._around = around
        self._waker = waker
        self._seconds = seconds
        self._expire_from = 0.0

    def pause_expiry(self, seconds: float) -> None:
        self._expire_from = self._around.now() + seconds

    def expiry_is_due(self, fleet: Fleet, now: float) -> bool:
        return now >= self._expire_from and expiry_is_due(fleet, now)

    def decide(
        self, index: HostIndex, revision: int, waiting: deque[Operation], batch: Batch, *, ahead: bool = False
    ) -> None:
        """One spell: run the operations that wait, until the batch is full.

        `ahead` says that the batch before this one, which makes `revision`, is yet to be confirmed.
        """
        around = self._around
        fleet = index.fleet
        began = around.stopwatch()
        mark = fleet.mark()
        now = batch.now = around.now()

        def run(operation: Operation | None) -> None:
            if operation is not None:
                batch.run(operation, Turn(index, now, operation.actor, around.new_uuid, revision))

        if not batch.operations:
            self._waker.begin_batch()
        if self.hosts_are_in_doubt and not ahead:
            run(Operation(doubt_hosts, SYSTEM))
        if not ahead and self.expiry_is_due(fleet, now):
            run(Operation(expire_due, SYSTEM))
        run(self._waker.operation(index, now, front_only=True))
        deadline = began + self._seconds - batch.seconds
        is_full = len(batch.operations) >= _BATCH_OPERATIONS or batch.seconds > self._seconds
        while waiting and not is_full and (not ahead or waiting[0].may_run_ahead):
            if (retry := waiting[0].retry) is not None:
                if retry.key in batch.retry_keys:
                    break  # A retry that overtook its original waits for that one's receipt.
                batch.retry_keys.add(retry.key)
            run(waiting.popleft())
            is_full = len(batch.operations) >= _BATCH_OPERATIONS or around.stopwatch() > deadline
            # What this call has freed is the line's before it is the next call's.
            if fleet.line.follows_claims and waiting and not is_full:
                run(self._waker.operation(index, now, front_only=True))
        if not ahead:
            run(self._waker.operation(index, now, front_only=False))
        batch.spans += spans_of(fleet, fleet.changes(mark), now)
        batch.seconds += around.stopwatch() - began
