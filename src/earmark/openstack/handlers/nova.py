"""Handlers for the Nova plug-in."""

from earmark.api.service.dispatch import Call, handles
from earmark.core.actions import Turn
from earmark.core.wire import nova as wire
from earmark.core.wire.decoding import convert
from earmark.core.wire.nova import (
    HostAdvice,
    InstancePath,
    InstanceSpec,
    ServerGroupsLoaded,
    ServerGroupsSpec,
)
from earmark.openstack.actions import server_groups
from earmark.openstack.actions.host_advice import advise


@handles(wire.PUT_NOVA_INSTANCE)
def put_instance(turn: Turn, call: Call[InstanceSpec]) -> HostAdvice:
    instance = convert(call.path, InstancePath).uuid
    group = server_groups.learn_instance(turn, instance, call.body.group, call.body.services)
    return advise(turn, instance, group, call.body)


@handles(wire.LOAD_NOVA_GROUPS)
def load_groups(turn: Turn, call: Call[ServerGroupsSpec]) -> ServerGroupsLoaded:
    return server_groups.load_groups(turn, call.body)
