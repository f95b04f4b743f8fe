"""Affinity: all the members share one domain."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from earmark.core.index import Floats, HostIndex
from earmark.core.index.domains import add_by_domain
from earmark.core.model import HOST_SCOPE, Claim, Fleet, Group, Host, domain_of
from earmark.core.model.request import JointMove
from earmark.core.rules.contract import Violation
from earmark.core.rules.groups.policy import GroupPolicy, Seat, by_domain, violation, weight_of
from earmark.errors import invalid_field


class Affinity(GroupPolicy):
    """`_only` has all the domains that the claim may go to, or is None where it is the first."""

    __slots__ = ("_only",)

    fields = frozenset({"scope", "expect", "tightest"})
    keeps_together = True

    def __init__(self, fleet: Fleet, group: Group, claim: Claim, joint: JointMove, binds: bool) -> None:
        super().__init__(fleet, group, claim, joint, binds)
        leader = self._leader() if joint.claims else None
        self._only = self._homes() if leader is None else self._destination_of(leader)

    @classmethod
    def check_group(cls, group: Group) -> None:
        super().check_group(group)
        scopes = (*group.tightest, group.scope)
        if len(set(scopes)) < len(scopes) or HOST_SCOPE in scopes[1:]:
            detail = (
                "List the scopes that are narrower than `scope`, each once and the narrowest first. "
                "For one host, else one rack, else one row, `tightest` is host and rack, and `scope` is row."
            )
            raise invalid_field("tightest", detail)

    @classmethod
    def violations(cls, group: Group, seats: list[Seat]) -> Iterator[Violation]:
        domains, astray = by_domain(group, seats)
        yield from astray
        homes = [seat for here in domains.values() for seat in here if seat[1].record.state != "down"]
        # A group that moves as one is in two domains and still together: some domain has every member.
        places = {(claim.member, domain_of(host, group.scope)) for claim, host in homes}
        largest = max(Counter(domain for _, domain in places).values(), default=0)
        if elsewhere := len({member for member, _ in places}) - largest:
            yield violation(group, f"is spread over more than one {group.scope}", homes, elsewhere)

    def admits(self, host: Host) -> bool:
        domain = domain_of(host, self.scope)
        return domain is not None and (self._only is None or domain in self._only)

    def judged(self, arrivals: list[Host]) -> Iterable[Host]:
        move = self.claim.move
        if self.joint.claims and move is not None and move.holding.host is not None:
            # One that stays where it is must still be where the rest are going.
            return [self.fleet.host(move.holding.host)]
        return [host for host in arrivals if host.record.state != "down" and host.uuid not in self.claim.left]

    def add_costs(self, index: HostIndex, ranks: Floats, broken: float) -> None:
        only = self._only
        homes = self.census.homes
        own = self.census.domains_of(self.claim.member)
        others = 0.0 if only is None else broken
        if broken == np.inf:
            add_by_domain(index, ranks, self.scope, only or (), lambda _: 0.0, others=others, outside=broken)
            return

        def cost(domain: str) -> float:
            neighbours = max(self.census.members_in(homes, domain) - (domain in own), 0)
            return (0.0 if only is None or domain in only else broken) - weight_of(neighbours)

        domains = homes if only is homes else {*homes, *(only or ())}
        key = self.group if only is homes else None
        add_by_domain(index, ranks, self.scope, domains, cost, others=others, outside=broken, key=key)

    def gathering(self) -> str | None:
        return self.group.name if self._only is None else None

    def words(self) -> str:
        if self._only is not None and not self._only:
            return f"must wait, as affinity group {self.group.name!r} is being moved"
        return f"is not the {self.scope} where affinity group {self.group.name!r} lives"

    def _leader(self) -> Claim | None:
        """Another member of the joint move that has its destination."""
        for uuid in self.fleet.moves.get(self.joint.move_id or "", ()):
            claim = self.fleet.claims[uuid]
            if claim.member != self.claim.member and self.group.name in claim.groups:
                return claim
        return None

    def _destination_of(self, leader: Claim) -> Collection[str]:
        assert leader.move is not None and leader.move.holding.host is not None
        domain = domain_of(self.fleet.host(leader.move.holding.host), self.scope)
        return () if domain is None else (domain,)

    def _homes(self) -> Collection[str] | None:
        member = self.claim.member
        homes = self.census.homes
        name = self.group.name
        if self.joint.claims and self.joint.takes_all(name, self.fleet.members.get(name, ())):
            return None
        is_new = not self.joint.claims and not self.census.domains_of(member)
        if is_new and (len(homes) < 2 or not self.group.hard):
            return homes or None
        domains: dict[str, set[str]] = {}
        for domain, claims in homes.items():
            for claim in claims.values():
                if claim.member == member or claim.uuid not in self.joint.claims:
                    domains.setdefault(claim.member, set()).add(domain)
        own = domains.pop(member, set())
        if not domains:
            return None
        # While a member is in two domains, either could be the one that it leaves.
        if self.group.hard and any(len(both) > 1 for both in domains.values()):
            return own
        return own.union(*domains.values())
