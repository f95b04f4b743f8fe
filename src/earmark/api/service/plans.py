"""Handlers for plans and capacity answers, which work on a copy of the fleet and off the loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from earmark import limits
from earmark.api.service.dispatch import Call, handles
from earmark.core import plan
from earmark.core.wire.capacity import (
    CAPACITY,
    RESILIENCE,
    Capacity,
    CapacitySpec,
    Resilience,
    ResilienceSpec,
)
from earmark.core.wire.plans import PLAN, Plan, PlanSpec
from earmark.core.wire.route import BodyT
from earmark.errors import Unavailable
from earmark.ledger import Ledger

T = TypeVar("T")


class _Desk:
    """One question at a time, as each holds a whole copy of the fleet."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.askers = 0


_desks: WeakKeyDictionary[Ledger, _Desk] = WeakKeyDictionary()


async def _on_a_copy(ledger: Ledger, call: Call[BodyT], answer: Callable[[plan.Sandbox, BodyT], T]) -> T:
    desk = _desks.setdefault(ledger, _Desk())
    if desk.askers > limits.QUEUED_PLANS:
        raise Unavailable(f"{limits.QUEUED_PLANS} plans are waiting already.", code="overloaded")
    desk.askers += 1
    try:
        async with desk.lock:
            copy, now = await ledger.submit(lambda turn: (turn.fleet.copy(), turn.now), call.actor)
            return await ledger.around.aside(lambda: answer(plan.Sandbox(copy, now), call.body))
    finally:
        desk.askers -= 1


@handles(PLAN)
async def make_plan(ledger: Ledger, call: Call[PlanSpec]) -> Plan:
    return await _on_a_copy(ledger, call, plan.plan)


@handles(CAPACITY)
async def count_room(ledger: Ledger, call: Call[CapacitySpec]) -> Capacity:
    return await _on_a_copy(ledger, call, plan.capacity)


@handles(RESILIENCE)
async def try_failures(ledger: Ledger, call: Call[ResilienceSpec]) -> Resilience:
    return await _on_a_copy(ledger, call, plan.resilience)
