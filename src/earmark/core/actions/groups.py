"""Groups, and joining and leaving them."""

from msgspec.structs import replace

from earmark.core.actions.demands import amounts_of, counts_of, filter_of
from earmark.core.actions.lifecycle import revised
from earmark.core.actions.turn import Turn
from earmark.core.model import Claim, Expectation, Group
from earmark.core.rules import take
from earmark.core.rules.groups import policy_of
from earmark.core.wire.claims import JoinSpec
from earmark.core.wire.groups import GroupSpec
from earmark.errors import Conflict, invalid_field


def put_group(turn: Turn, name: str, spec: GroupSpec) -> Group:
    """A stricter rule always applies. Members that it catches out are listed as violations."""
    expect = None
    if spec.expect is not None:
        if not all(device.is_plain for device in spec.expect.devices):
            detail = "Totals are of named profiles. For members that ask by need, give `members`."
            raise invalid_field("expect.devices", detail)
        expect = Expectation(
            spec.expect.members or 0, amounts_of(spec.expect.resources), counts_of(spec.expect.devices)
        )
    labels = tuple(sorted(spec.labels.items()))
    traits = filter_of(spec.traits)
    group = Group(name, spec.policy, spec.hard, spec.scope, spec.max_per_domain, labels, traits, expect)
    group = replace(
        group,
        tightest=tuple(spec.tightest),
        project=spec.project or turn.fleet.groups.get(name, group).project,
    )
    policy_of(group).check_group(group)
    turn.fleet.put(group)
    return group


def delete_group(turn: Turn, group: Group) -> None:
    if members := turn.fleet.members.get(group.name):
        example = turn.fleet.claims[next(iter(members))].label
        detail = f"Group {group.name!r} still has members: {len(members)}, such as {example!r}."
        raise Conflict(detail, code="group_in_use")
    if holders := turn.fleet.line.holds_in.get(group.name):
        detail = f"Room is held for members of group {group.name!r}, by request {next(iter(holders))!r}."
        raise Conflict(detail, code="group_in_use")
    turn.fleet.remove(group)


def join(turn: Turn, claim: Claim, group: Group, spec: JoinSpec) -> Claim:
    policy_of(group).check_set(group, spec.partition, "partition")
    if group.name in claim.groups:
        if claim.partition_in(group.name) == (spec.partition or ""):
            return claim
        claim = leave(turn, claim, group)
    partitions = (*claim.partitions, (group.name, spec.partition)) if spec.partition else claim.partitions
    joined = revised(turn, claim, groups=(*claim.groups, group.name), partitions=tuple(sorted(partitions)))
    breach = take(turn.fleet, [joined])
    if breach is not None:
        if not spec.force:
            detail = (
                f"{claim.label!r} cannot join where it is: {breach.detail} Move it first, or force it in."
            )
            raise Conflict(detail, code="breaks_group")
        take(turn.fleet, [joined], waived=[group.name])
    turn.note(joined, "joined", group.name + (f", by force: {breach.detail}" if breach else ""))
    return joined


def leave(turn: Turn, claim: Claim, group: Group) -> Claim:
    if group.name not in claim.groups:
        return claim
    groups = tuple(name for name in claim.groups if name != group.name)
    partitions = tuple(pair for pair in claim.partitions if pair[0] != group.name)
    left = revised(turn, claim, groups=groups, partitions=partitions)
    turn.fleet.put(left)
    turn.note(left, "left", group.name)
    return left
