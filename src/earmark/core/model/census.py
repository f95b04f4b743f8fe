"""Where a group's members are."""

from collections import Counter
from collections.abc import Collection

from earmark.core.model.claims import Claim
from earmark.core.model.groups import HOST_SCOPE, Group
from earmark.core.model.host import Host

# domain -> claim uuid -> claim
Seats = dict[str, dict[str, Claim]]


def domain_of(host: Host, scope: str) -> str | None:
    """The host's uuid or its label's value. A host that lacks the label is in no domain."""
    return host.uuid if scope == HOST_SCOPE else host.labels.get(scope)


class Census:
    """`seats` has both ends of every move. `homes` leaves out hosts that are down or were evacuated.

    `sets` counts, in each domain, the seated claims of each of the group's partitions.
    """

    __slots__ = ("_domains", "_group", "_stand_ins", "homes", "seats", "sets")

    def __init__(self, group: Group) -> None:
        self._group = group
        self.seats: Seats = {}
        self.homes: Seats = {}
        self.sets: dict[str, Counter[str]] = {}
        self._domains: dict[str, list[str]] = {}
        self._stand_ins: dict[str, str] = {}  # claim -> the member that it stands for

    def members_in(self, seats: Seats, domain: str) -> int:
        """A claim and the one that stands for it are one member."""
        claims = seats.get(domain, {})
        return len({claim.member for claim in claims.values()}) if self._stand_ins else len(claims)

    def domains_of(self, member: str) -> Collection[str]:
        own = self._domains.get(member, [])
        for uuid, stands_for in self._stand_ins.items():
            if stands_for == member:
                own = own + self._domains[uuid]
        return own

    def add(self, claim: Claim, hosts: list[Host]) -> None:
        domains = self._domains[claim.uuid] = []
        if claim.stands_for is not None:
            self._stand_ins[claim.uuid] = claim.stands_for
        for host in hosts:
            domain = domain_of(host, self._group.scope)
            if domain is None:
                continue
            if domain not in domains:
                domains.append(domain)
                self.seats.setdefault(domain, {})[claim.uuid] = claim
                self._count_set(claim, domain, 1)
            if host.record.state != "down" and host.uuid not in claim.left:
                self.homes.setdefault(domain, {})[claim.uuid] = claim

    def discard(self, claim: Claim) -> None:
        self._stand_ins.pop(claim.uuid, None)
        for domain in self._domains.pop(claim.uuid, ()):
            self._count_set(claim, domain, -1)
            for table in (self.seats, self.homes):
                members = table.get(domain)
                if members is not None and members.pop(claim.uuid, None) is not None and not members:
                    del table[domain]

    def _count_set(self, claim: Claim, domain: str, sign: int) -> None:
        if claim.partitions and (name := claim.partition_in(self._group.name)):
            self.sets.setdefault(domain, Counter())[name] += sign
