"""What the policies that keep members apart have in common."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from earmark.core.index import Floats, HostIndex
from earmark.core.index.domains import MANY_HOSTS, add_by_domain
from earmark.core.model import HOST_SCOPE, Group, Host, domain_of
from earmark.core.rules.contract import Violation
from earmark.core.rules.groups.policy import GroupPolicy, Seat, by_domain, violation


class KeepsApart(GroupPolicy):
    """Other members close a domain to a claim, unless it has a seat there already."""

    __slots__ = ()

    def is_closed(self, domain: str) -> bool:
        raise NotImplementedError

    @staticmethod
    def fault(group: Group, seats: list[Seat], place: str) -> tuple[str, int]:
        """What would be wrong with one domain, and how many members must leave it, if any."""
        raise NotImplementedError

    def any_member_closes(self) -> bool:
        """Then a domain's members need not be looked at, which is the usual case."""
        return False

    def neighbours_cost(self, domain: str, own: Collection[str]) -> float:
        return 0.0

    @classmethod
    def violations(cls, group: Group, seats: list[Seat]) -> Iterator[Violation]:
        domains, astray = by_domain(group, seats)
        yield from astray
        for domain, here in domains.items():
            if len(here) > 1:
                place = f"on {here[0][1].name}" if group.scope == HOST_SCOPE else f"in {group.scope} {domain}"
                what, excess = cls.fault(group, here, place)
                if excess > 0:
                    yield violation(group, what, here, excess)

    def admits(self, host: Host) -> bool:
        domain = domain_of(host, self.scope)
        if domain is None:
            return False
        return not self.is_closed(domain) or domain in self.census.domains_of(self.claim.member)

    def add_costs(self, index: HostIndex, ranks: Floats, broken: float) -> None:
        own = self.census.domains_of(self.claim.member)

        is_strict = broken == np.inf
        closes_all = is_strict and not own and self.any_member_closes()
        if closes_all and self.scope == HOST_SCOPE and len(self.census.seats) <= MANY_HOSTS:
            rows = index.rows
            for root in self.census.seats:
                ranks[rows[root]] = broken
            return

        def cost(domain: str) -> float:
            if closes_all:
                return broken
            rule = broken if domain not in own and self.is_closed(domain) else 0.0
            return rule if is_strict else rule + self.neighbours_cost(domain, own)

        if self.census.seats or self.scope != HOST_SCOPE:
            key = None if own else (self.group, self.side(), broken)
            add_by_domain(index, ranks, self.scope, self.census.seats, cost, outside=broken, key=key)

    def in_a_domain_that(self, words: str) -> str:
        return words if self.scope == HOST_SCOPE else f"is in a {self.scope} that {words}"

    def rivals(self, host: Host) -> Iterable[str]:
        return self.census.seats.get(domain_of(host, self.scope) or "", ())

    def domains_closed(self) -> int:
        return len(self.census.seats)
