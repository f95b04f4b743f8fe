"""Anti-affinity: each domain has at most `max_per_domain` members."""

from collections.abc import Collection, Iterator

import numpy as np

from earmark.core.index import HostIndex
from earmark.core.index.domains import add_by_domain
from earmark.core.model import Group
from earmark.core.rules.contract import Allowance
from earmark.core.rules.groups.apart import KeepsApart
from earmark.core.rules.groups.policy import Seat, weight_of


class AntiAffinity(KeepsApart):
    __slots__ = ()

    fields = frozenset({"scope", "max_per_domain"})

    def is_closed(self, domain: str) -> bool:
        return not self._seats_left(domain)

    def any_member_closes(self) -> bool:
        return self.group.max_per_domain == 1

    @staticmethod
    def fault(group: Group, seats: list[Seat], place: str) -> tuple[str, int]:
        count = len({claim.member for claim, _ in seats})
        return f"has {count} members {place}, and allows {group.max_per_domain}", count - group.max_per_domain

    def neighbours_cost(self, domain: str, own: Collection[str]) -> float:
        return weight_of(self.census.members_in(self.census.seats, domain) - (domain in own))

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        left = np.zeros(len(index))
        most = float(self.group.max_per_domain)
        key = (self.group, "seats left")
        add_by_domain(index, left, self.scope, self.census.seats, self._seats_left, others=most, key=key)
        yield Allowance(self.group, [left], scope=self.scope)

    def words(self) -> str:
        most = self.group.max_per_domain
        full = "a member" if most == 1 else f"{most} members"
        return self.in_a_domain_that(f"already has {full} of anti-affinity group {self.group.name!r}")

    def _seats_left(self, domain: str) -> int:
        return max(self.group.max_per_domain - self.census.members_in(self.census.seats, domain), 0)
