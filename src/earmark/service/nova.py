"""Handlers for the Nova plug-in."""

from earmark.actions import Turn, server_groups
from earmark.actions.host_advice import advise
from earmark.service.dispatch import Call, handles
from earmark.wire import nova as wire
from earmark.wire.decoding import convert
from earmark.wire.nova import HostAdvice, InstancePath, ServerGroupsLoaded


@handles(wire.PUT_NOVA_INSTANCE)
def put_instance(turn: Turn, call: Call) -> HostAdvice:
    instance = convert(call.path, InstancePath).uuid
    group = server_groups.learn_instance(turn, instance, call.body.group, call.body.services)
    return advise(turn, instance, group, call.body)


@handles(wire.LOAD_NOVA_GROUPS)
def load_groups(turn: Turn, call: Call) -> ServerGroupsLoaded:
    return server_groups.load_groups(turn, call.body)
