"""Handlers for the Nova plug-in."""

from functools import partial
from itertools import accumulate, groupby
from typing import TypeVar

from earmark import limits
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
from earmark.ledger import Ledger
from earmark.openstack.actions import server_groups
from earmark.openstack.actions.host_advice import advise

T = TypeVar("T")


@handles(wire.PUT_NOVA_INSTANCE)
def put_instance(turn: Turn, call: Call[InstanceSpec]) -> HostAdvice:
    instance = convert(call.path, InstancePath).uuid
    group = server_groups.learn_instance(turn, instance, call.body.group, call.body.services)
    return advise(turn, instance, group, call.body)


@handles(wire.LOAD_NOVA_GROUPS)
async def load_groups(ledger: Ledger, call: Call[ServerGroupsSpec]) -> ServerGroupsLoaded:
    """A few groups at each turn. It is safe to repeat, so it leaves no receipt."""
    submit = partial(ledger.submit, actor=call.actor, dry_run=call.dry_run)
    known = await submit(lambda turn: {name: len(some) for name, some in turn.fleet.enrolled.items()})
    listed = {server_groups.PREFIX + group.uuid: group for group in call.body.groups}
    work = [(group, len(group.members) + known.pop(name, 0)) for name, group in listed.items()]
    sizes: list[int] = []
    for groups in _in_turns(work):
        sizes += await submit(partial(server_groups.load_groups, groups=groups))
    gone: list[str] = []
    for names in _in_turns(list(known.items()) if call.body.prune else []):
        gone += await submit(partial(server_groups.prune_groups, names=names))
    return ServerGroupsLoaded(groups=sum(map(bool, sizes)), members=sum(sizes), dropped=len(gone))


def _in_turns(work: list[tuple[T, int]]) -> list[list[T]]:
    """Each item comes with its number of members."""
    totals = accumulate(1 + members for _, members in work)
    turns = groupby(work, lambda _: next(totals) // limits.NOVA_MEMBERS_IN_TURN)
    return [[item for item, _ in some] for _, some in turns]
