"""Operations, and the batches in which they are run against memory."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from earmark.core.actions import Turn
from earmark.core.actions.tokens import live
from earmark.core.model import Change, Event, Principal
from earmark.core.quota.accounts import Span
from earmark.core.wire.route import Answer
from earmark.errors import EarmarkError, InvalidInput, Problem, Unauthorized, Unavailable, error_from
from earmark.ledger.store import Commit, Head, Receipt


class Retry(NamedTuple):
    """Digests of an Idempotency-Key, with its owner, and of the request that it came with.

    `repeat` says that an earlier attempt may still be under way somewhere.
    """

    key: str
    request: str
    repeat: bool = False


class KeyReused(EarmarkError):
    status = 422
    code = "idempotency_key_reused"


class Operation:
    """`future` is None for the ledger's own. With a `retry`, the action returns an Answer.

    One that `may_run_ahead` can be decided while the batch before its own is being confirmed.
    """

    __slots__ = (
        "action",
        "actor",
        "dry_run",
        "error",
        "future",
        "may_run_ahead",
        "queued_at",
        "refusals",
        "result",
        "retry",
        "wrote",
    )

    def __init__(
        self,
        action: Callable[[Turn], Any],
        actor: Principal,
        future: "asyncio.Future[Any] | None" = None,
        retry: Retry | None = None,
        dry_run: bool = False,
        queued_at: float = 0.0,
        may_run_ahead: bool = False,
    ) -> None:
        self.action = action
        self.actor = actor
        self.future = future
        self.retry = retry
        self.dry_run = dry_run
        self.queued_at = queued_at
        self.may_run_ahead = may_run_ahead
        self.result: Any = None
        self.error: Exception | None = None
        self.wrote = False
        self.refusals: list[str] = []

    def run(self, turn: Turn) -> list[Event]:
        """An exception undoes this operation alone."""
        fleet = turn.fleet
        mark = turn.fleet.mark()
        self.result = None
        self.error = None
        turn.learns = not self.dry_run
        try:
            if self.actor.digest is not None:
                live(fleet.tokens.get(self.actor.digest), turn.now)
            self.result = self.action(turn)
        except Exception as error:
            self.error = error
            turn.refused(error)
        self.refusals = turn.refusals
        if self.error is not None or self.dry_run:
            fleet.undo(mark)
        self.wrote = fleet.mark() > mark
        return turn.events if self.wrote else []

    @property
    def key(self) -> str | None:
        """The key to look for a receipt under. A revoked token does not get its old answers."""
        return self.retry.key if self.retry and not isinstance(self.error, Unauthorized) else None

    def receipt(self) -> Receipt | None:
        """Any success has one: a retry of a write that changed nothing must not act on what came later.

        So has the refusal of a repeat, or the earlier attempt could yet be granted, unknown to the caller.
        """
        retry = self.retry
        error = self.error
        if retry is None or self.key is None:
            return None
        if error is None:
            return Receipt(retry.key, retry.request, *self.result)
        if retry.repeat and isinstance(error, EarmarkError) and error.status < Unavailable.status:
            return Receipt(retry.key, retry.request, error.status, msgspec.json.encode(error.problem()))
        return None

    def replay(self, receipt: Receipt) -> None:
        if self.retry is None or receipt.request != self.retry.request:
            self.error = KeyReused("This Idempotency-Key was used before, for a different request.")
        elif receipt.status >= InvalidInput.status:
            self.error = error_from(msgspec.json.decode(receipt.body, type=Problem))
        else:
            self.result = Answer(receipt.status, receipt.body)
            self.error = None
        self.answer()

    def refuse(self, error: Exception) -> None:
        self.error = error
        self.answer()

    def answer(self) -> None:
        if self.future is None or self.future.done():
            self.future = None
            return
        if self.error is not None:
            self.future.set_exception(self.error)
        else:
            self.future.set_result(self.result)
        # An exception's traceback leads back here, and the cycle would wait for the collector.
        self.result = self.error = self.future = None


@dataclass
class Batch:
    """Operations that stand or fall together. They are decided in one or more spells, which took `seconds`.

    Each spell has its own time, so that no call is decided as of before it came. `now` is that of the last.
    """

    operations: list[Operation] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    retry_keys: set[str] = field(default_factory=set)
    now: float = 0.0
    seconds: float = 0.0

    def run(self, operation: Operation, turn: Turn) -> None:
        self.operations.append(operation)
        self.events += operation.run(turn)

    def callers(self) -> list[Operation]:
        """The operations that someone still waits for."""
        return [operation for operation in self.operations if operation.future is not None]

    def commit(self, base: Head, changes: list[Change], new_uuid: Callable[[], str]) -> Commit | None:
        """None if there is nothing to write down."""
        receipts = [receipt for each in self.operations if (receipt := each.receipt()) is not None]
        if not (changes or receipts or self.events or self.spans):
            return None
        return Commit(base, changes, self.events, receipts, self.now, new_uuid(), self.spans)
