"""Handlers for plans and capacity questions that come with what Nova knows."""

from earmark.api.service.dispatch import Call, handles
from earmark.api.service.plans import on_a_copy
from earmark.core.wire import nova_plans as wire
from earmark.core.wire.capacity import Capacity, Resilience
from earmark.core.wire.plans import Plan
from earmark.ledger import Ledger
from earmark.openstack.actions import nova_plans


@handles(wire.NOVA_PLAN)
async def make_plan(ledger: Ledger, call: Call[wire.NovaPlanSpec]) -> Plan:
    return await on_a_copy(ledger, call, nova_plans.plan_for_nova)


@handles(wire.NOVA_CAPACITY)
async def count_room(ledger: Ledger, call: Call[wire.NovaCapacitySpec]) -> Capacity:
    return await on_a_copy(ledger, call, nova_plans.capacity_for_nova)


@handles(wire.NOVA_RESILIENCE)
async def try_failures(ledger: Ledger, call: Call[wire.NovaResilienceSpec]) -> Resilience:
    return await on_a_copy(ledger, call, nova_plans.resilience_for_nova)
