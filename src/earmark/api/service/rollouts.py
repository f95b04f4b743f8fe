"""Handlers for rollouts and their waves."""

from earmark.api.service.dispatch import Call, handles
from earmark.api.service.plans import answer_on_a_copy
from earmark.api.service.views import host_view
from earmark.core import plan
from earmark.core.actions import Turn, rollouts
from earmark.core.wire import rollouts as wire
from earmark.core.wire.hosts import HostView
from earmark.core.wire.rollouts import EnrolSpec, StepSpec

answer_on_a_copy(wire.WAVES, plan.waves)


@handles(wire.ENROL)
def enrol(turn: Turn, call: Call[EnrolSpec]) -> HostView:
    rollouts.enrol(turn, turn.host(call.name), call.path["rollout"], call.body.runner)
    return host_view(turn.fleet, turn.host(call.name))


@handles(wire.TAKE_STEP)
def take_step(turn: Turn, call: Call[StepSpec]) -> HostView:
    rollouts.take_step(turn, turn.host(call.name), call.path["rollout"], call.body)
    return host_view(turn.fleet, turn.host(call.name))


@handles(wire.FORGET)
def forget(turn: Turn, call: Call) -> HostView:
    rollouts.forget(turn, turn.host(call.name), call.path["rollout"])
    return host_view(turn.fleet, turn.host(call.name))
