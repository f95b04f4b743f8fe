"""Handlers for plans and capacity answers, which work on a copy of the fleet and off the loop."""

from collections.abc import Callable
from typing import TypeVar

from earmark import limits
from earmark.api.service.dispatch import Call, handles
from earmark.core import plan
from earmark.core.fit.budget import out_of_steps
from earmark.core.index import OutOfTime
from earmark.core.wire.capacity import CAPACITY, RESILIENCE
from earmark.core.wire.plans import PLAN
from earmark.core.wire.route import BodyT, Route
from earmark.ledger import Ledger

T = TypeVar("T")


async def on_a_copy(
    ledger: Ledger,
    call: Call[BodyT],
    answer: Callable[[plan.Sandbox, BodyT], T],
    seconds: float | None = None,
) -> T:
    """At its deadline, or when its caller leaves, the answer is the best so far."""
    now = await ledger.submit(lambda turn: turn.now, call.actor)
    try:
        return await ledger.plans.run(
            lambda index: answer(plan.Sandbox(index, now), call.body), seconds or limits.PLAN_SECONDS
        )
    except OutOfTime:
        raise out_of_steps() from None


def answer_on_a_copy(route: Route[T, BodyT, None], answer: Callable[[plan.Sandbox, BodyT], T]) -> None:
    @handles(route)
    async def serve(ledger: Ledger, call: Call[BodyT]) -> T:
        return await on_a_copy(ledger, call, answer)


answer_on_a_copy(PLAN, plan.plan)
answer_on_a_copy(CAPACITY, plan.capacity)
answer_on_a_copy(RESILIENCE, plan.resilience)
