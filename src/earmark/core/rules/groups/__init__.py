"""The group rules. Each policy has a file, and nothing outside that file knows what the policy means."""

from collections.abc import Iterable, Iterator

from earmark.core.model import Claim, Fleet, Group, Policy
from earmark.core.model.request import ALONE, ClaimRequest, JointMove
from earmark.core.rules.contract import Breach, Condition, Rule, Violation, Write, register
from earmark.core.rules.groups.affinity import Affinity
from earmark.core.rules.groups.anti_affinity import AntiAffinity
from earmark.core.rules.groups.host_affinity import HostAffinity, HostAntiAffinity
from earmark.core.rules.groups.partition import Partition
from earmark.core.rules.groups.policy import GroupPolicy

POLICIES: dict[Policy, type[GroupPolicy]] = {
    "affinity": Affinity,
    "anti-affinity": AntiAffinity,
    "partition": Partition,
    "host-affinity": HostAffinity,
    "host-anti-affinity": HostAntiAffinity,
}


def policy_of(group: Group) -> type[GroupPolicy]:
    return POLICIES[group.policy]


def condition_of(
    fleet: Fleet, group: Group, claim: Claim, joint: JointMove = ALONE, *, waived: bool = False
) -> GroupPolicy:
    return POLICIES[group.policy](fleet, group, claim, joint, group.hard and not waived)


def groups_of(fleet: Fleet, names: Iterable[str]) -> list[Group]:
    return [fleet.groups[name] for name in names if name in fleet.groups]


def ties_of(fleet: Fleet, names: Iterable[str], *, soft: bool = False) -> list[Group]:
    """The groups among these that keep their members together, and so take them along in a move."""
    return [g for g in groups_of(fleet, names) if policy_of(g).keeps_together and (g.hard or soft)]


@register
class Groups(Rule):
    order = 40

    def admit(self, fleet: Fleet, request: ClaimRequest) -> None:
        for group in groups_of(fleet, request.claim.groups):
            policy_of(group).check_set(group, request.claim.partition_in(group.name), "partitions")

    def breach(self, write: Write) -> Breach | None:
        fleet = write.fleet
        if len(write.claims) == 1 and not write.olds:
            return _breach_by(write, write.claims[0], set()) if write.claims[0].groups else None
        seated = {
            (old.member, name, host.uuid)
            for old in write.olds
            for name in old.groups
            for host in fleet.hosts_of(old)
        }
        # Each claim of a write is judged beside those before it, and without those that the write releases.
        mark = fleet.mark()
        kept = {claim.uuid for claim in write.claims}
        for old in write.olds:
            if old.uuid not in kept:
                fleet.remove(old)
        breach = None
        for claim in write.claims:
            if (breach := _breach_by(write, claim, seated)) or claim is write.claims[-1]:
                break
            fleet.put(claim)
        fleet.undo(mark)
        return breach

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        claim = request.claim
        return [
            condition_of(fleet, fleet.groups[name], claim, request.joint, waived=name in request.waived)
            for name in claim.groups
            if name in fleet.groups
        ]

    def group_violations(self, fleet: Fleet, group: Group) -> Iterator[Violation]:
        members = (fleet.claims[uuid] for uuid in fleet.members.get(group.name, ()))
        seats = [(c, host) for c in members for host in fleet.hosts_of(c) if host.uuid not in c.left]
        return policy_of(group).violations(group, seats)


def _breach_by(write: Write, claim: Claim, seated: set[tuple[str, str, str]]) -> Breach | None:
    fleet = write.fleet
    hosts = fleet.hosts_of(claim)
    for group in groups_of(fleet, claim.groups):
        if not group.hard or group.name in write.waived:
            continue
        arrivals = [host for host in hosts if (claim.member, group.name, host.uuid) not in seated]
        condition = condition_of(fleet, group, claim, write.joint)
        for host in condition.judged(arrivals):
            if not condition.admits(host):
                return Breach(
                    "group", f"{host.name} {condition.words_for(host)}.", host.uuid, group=group.name
                )
    return None
