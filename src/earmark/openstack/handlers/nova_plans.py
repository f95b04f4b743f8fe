"""Handlers for plans and capacity questions that come with what Nova knows."""

from earmark.api.service.plans import answer_on_a_copy
from earmark.core.wire import nova_plans as wire
from earmark.openstack.actions import nova_plans

answer_on_a_copy(wire.NOVA_PLAN, nova_plans.plan_for_nova)
answer_on_a_copy(wire.NOVA_CAPACITY, nova_plans.capacity_for_nova)
answer_on_a_copy(wire.NOVA_RESILIENCE, nova_plans.resilience_for_nova)
