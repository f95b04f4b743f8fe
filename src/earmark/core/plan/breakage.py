"""How badly a rule is broken, as a number that moves can lower."""

from collections import Counter
from collections.abc import Iterable

from earmark.core.model import Fleet, Group, Host, domain_of
from earmark.core.rules.groups import is_about_hosts, suits
from earmark.core.rules.violations import host_violations


def group_breakage(fleet: Fleet, group: Group) -> int:
    """The fewest members that would have to move. Each counts at its source."""
    sets: dict[str, Counter[str]] = {}
    astray = 0
    claims = {c.member: c for c in map(fleet.claims.__getitem__, fleet.members.get(group.name, ()))}
    for claim in claims.values():
        host = next((host for host in fleet.hosts_of(claim) if host.uuid not in claim.left), None)
        if host is None or (group.policy == "affinity" and host.record.state == "down"):
            continue
        if is_about_hosts(group):
            astray += not suits(group, host)
        elif (domain := domain_of(host, group.scope)) is None:
            astray += 1
        else:
            sets.setdefault(domain, Counter())[claim.partition_in(group.name)] += 1
    sizes = [members.total() for members in sets.values()]
    if group.policy == "affinity":
        return astray + sum(sizes) - max(sizes, default=0)
    if group.policy == "partition":
        return astray + sum(sizes) - sum(max(members.values()) for members in sets.values())
    return astray + sum(max(size - group.max_per_domain, 0) for size in sizes)


def host_breakage(fleet: Fleet, host: Host) -> float:
    """The shares by which the host is over capacity, and the claims on cards that cannot hold them."""
    excess = 0.0
    for provider in host.providers:
        for resource, used in fleet.usage(provider.uuid).items():
            capacity = provider.inventories[resource].capacity if resource in provider.inventories else 0
            excess += max(used - capacity, 0) / max(capacity, 1)
    return excess + sum(len(found.claims) for found in host_violations(fleet, host) if found.kind == "card")


class GroupBaseline:
    """How well the groups of some claims are kept now, to hold later moves against."""

    def __init__(self, fleet: Fleet, uuids: Iterable[str]) -> None:
        names = {name for uuid in uuids for name in fleet.claims[uuid].groups if name in fleet.groups}
        # Hard affinity takes other claims along, and their groups are at stake too.
        tied = [n for n in names if fleet.groups[n].policy == "affinity" and fleet.groups[n].hard]
        names |= {name for tie in tied for uuid in fleet.members[tie] for name in fleet.claims[uuid].groups}
        groups = filter(None, map(fleet.groups.get, names))
        self._fleet = fleet
        self._before = [(group, group_breakage(fleet, group)) for group in groups]

    def holds(self, *, soft: bool = True) -> bool:
        return all(
            group_breakage(self._fleet, group) <= before
            for group, before in self._before
            if soft or group.hard
        )
