"""Nova's server groups: learning who is in them, and forgetting again. Nova announces no deletion."""

from collections.abc import Iterable, Mapping
from itertools import islice

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.turn import Turn
from earmark.core.index.hosts import HostIndex, fixed
from earmark.core.model import HOST_SCOPE, Claim, Fleet, Group, Host, Membership
from earmark.core.ranking.free_room import CPU_CLASSES
from earmark.core.wire.nova import ServerGroupSpec
from earmark.errors import Conflict

PREFIX = "nova:"
# The label by which a group counts compute services, where one has several nodes.
SERVICE_LABEL = "nova_host"
_SWEPT_AT_ONCE = 16
_RENEW_SECONDS = 60


def claims_of(fleet: Fleet, instance: str) -> list[Claim]:
    """An instance's own claim, then its migration's, where it has them."""
    membership = fleet.memberships.get(instance)
    uuids = (instance, membership.hold) if membership and membership.hold else (instance,)
    return [fleet.claims[uuid] for uuid in uuids if uuid in fleet.claims and not fleet.claims[uuid].native]


def learn_instance(
    turn: Turn, instance: str, spec: ServerGroupSpec | None, services: Mapping[str, str]
) -> Group | None:
    """Record what the scheduler knows of an instance that it is about to place."""
    fleet = turn.fleet
    own = fleet.claims.get(instance)
    if own is not None and own.native:
        raise Conflict(
            f"{instance} is a native Earmark claim, and no Nova instance.", code="owned_by_earmark"
        )
    if own is not None and own.stands_for:  # A write only looked like the start of a migration.
        fleet.put(replace(own, stands_for=None))
    sweep(turn)
    if spec is None:
        # A server leaves its group only when the group is deleted.
        if (known := fleet.memberships.get(instance)) and known.group:
            _drop(turn, known.group)
        return None
    _label(fleet, services)
    group = _rule(fleet, spec, by_service=bool(services))
    fleet.put(group)
    label_hypervisors(turn, [group.name])
    _enrol(turn, instance, group.name)
    _reconcile(turn, group.name, [instance, *spec.members])
    return group


def load_groups(turn: Turn, groups: Iterable[ServerGroupSpec]) -> list[int]:
    """Returns how many placed members each has."""
    fleet = turn.fleet
    listed = {PREFIX + group.uuid: group for group in groups}
    for name, group in listed.items():
        if name not in fleet.enrolled and not any(claims_of(fleet, member) for member in group.members):
            continue
        fleet.put(_rule(fleet, group, by_service=False))
        _reconcile(turn, name, group.members)
        _remove_if_empty(fleet, name)
    label_hypervisors(turn, listed)
    return [len({fleet.claims[uuid].member for uuid in fleet.members.get(name, ())}) for name in listed]


def prune_groups(turn: Turn, names: Iterable[str]) -> list[str]:
    """Drop those that have no newcomer. A group is Nova's only if Nova has named an instance in it."""
    enrolled = turn.fleet.enrolled
    gone = [n for n in names if n in enrolled and all(_predates_lists(turn, uuid) for uuid in enrolled[n])]
    for name in gone:
        _drop(turn, name)
    return gone


def label_hypervisors(turn: Turn, groups: Iterable[str]) -> None:
    """If one of these groups counts services, make each unlabelled hypervisor a service of its own."""
    fleet = turn.fleet
    index = turn.index
    if any(fleet.groups[name].scope == SERVICE_LABEL for name in groups if name in fleet.groups):
        hosts = map(index.host, index.column(_is_unlabelled_hypervisor).nonzero()[0].tolist())
        _label(fleet, {host.uuid: host.name for host in hosts})


def sweep(turn: Turn) -> None:
    """Forget a few of the oldest instances that hold nothing. An unshelved one meets the filter again."""
    fleet = turn.fleet
    for membership in list(islice(fleet.memberships.values(), _SWEPT_AT_ONCE)):
        if turn.now - membership.at > limits.NOVA_MEMBERSHIP_SECONDS:
            held = claims_of(fleet, membership.instance)
            fleet.remove(membership)
            if held and (membership.group or held[-1].uuid == membership.hold):
                fleet.put(replace(membership, at=turn.now))  # at the back of the table
            elif membership.group:
                _remove_if_empty(fleet, membership.group)


def _rule(fleet: Fleet, spec: ServerGroupSpec, by_service: bool) -> Group:
    name = PREFIX + spec.uuid
    scope = SERVICE_LABEL if by_service else fleet.groups[name].scope if name in fleet.groups else HOST_SCOPE
    hard = not spec.policy.startswith("soft-")
    if spec.policy.endswith("anti-affinity"):
        return Group(name, "anti-affinity", hard, scope, spec.max_server_per_host)
    return Group(name, "affinity", hard, scope)


def _label(fleet: Fleet, services: Mapping[str, str]) -> None:
    for root, service in services.items():
        host = fleet.host(root).record if root in fleet.trees else None
        if host is not None and not host.native and host.labels.get(SERVICE_LABEL) != service:
            fleet.put(replace(host, labels={**host.labels, SERVICE_LABEL: service}))


@fixed
def _is_unlabelled_hypervisor(_index: HostIndex, host: Host) -> bool:
    """An Ironic node has no CPU inventory, and stays unlabelled until the filter names its service."""
    runs_vms = not host.root.inventories.keys().isdisjoint(CPU_CLASSES)
    return runs_vms and not host.record.native and SERVICE_LABEL not in host.labels


def _reconcile(turn: Turn, group: str, members: Iterable[str]) -> None:
    """Take in the listed members that are placed, and let go of those that are no longer listed."""
    fleet = turn.fleet
    listed = dict.fromkeys(members)
    enrolled = fleet.enrolled.get(group, {})
    for instance in [uuid for uuid in listed if uuid not in enrolled and claims_of(fleet, uuid)]:
        _enrol(turn, instance, group)
    for instance in [uuid for uuid in enrolled if uuid not in listed and _predates_lists(turn, uuid)]:
        _leave(turn, claims_of(fleet, instance), group)
        _forget(fleet, instance)


def _predates_lists(turn: Turn, instance: str) -> bool:
    """Lists arrive out of order, so one that lacks a newcomer may only be older than it."""
    return turn.now - turn.fleet.memberships[instance].at > limits.NOVA_LIST_SECONDS


def _enrol(turn: Turn, instance: str, group: str) -> None:
    """A member joins where it is, even against the rule: that is then listed as a violation."""
    fleet = turn.fleet
    known = fleet.memberships.get(instance) or Membership(instance, turn.now)
    if known.group != group or turn.now - known.at > _RENEW_SECONDS:
        fleet.put(replace(known, group=group, at=turn.now))
    if known.group not in (None, group):
        _leave(turn, claims_of(fleet, instance), str(known.group))
        _remove_if_empty(fleet, str(known.group))
    for claim in claims_of(fleet, instance):
        if group not in claim.groups:
            # Its generation stays, or Nova's next write of it would fail.
            fleet.put(replace(claim, groups=(*claim.groups, group)))
            turn.note(claim, "joined", group)


def _leave(turn: Turn, claims: Iterable[Claim], group: str) -> None:
    for claim in claims:
        if group in claim.groups:
            turn.fleet.put(replace(claim, groups=tuple(name for name in claim.groups if name != group)))
            turn.note(claim, "left", group)


def _forget(fleet: Fleet, instance: str) -> None:
    membership = fleet.memberships[instance]
    if membership.hold in fleet.claims:
        fleet.put(replace(membership, group=None))
    else:
        fleet.remove(membership)


def _drop(turn: Turn, group: str) -> None:
    """Native claims that joined it stay in it, and so it stays for them."""
    fleet = turn.fleet
    members = [fleet.claims[uuid] for uuid in fleet.members.get(group, ())]
    _leave(turn, [claim for claim in members if not claim.native], group)
    for instance in list(fleet.enrolled.get(group, ())):
        _forget(fleet, instance)
    _remove_if_empty(fleet, group)


def _remove_if_empty(fleet: Fleet, group: str) -> None:
    if group in fleet.groups and group not in fleet.members and group not in fleet.enrolled:
        fleet.remove(fleet.groups[group])
