"""Partition: each member names its set, and different sets never share a domain."""

from collections import Counter
from collections.abc import Hashable

from earmark.core.model import Group
from earmark.core.rules.groups.apart import KeepsApart
from earmark.core.rules.groups.policy import Seat
from earmark.errors import invalid_field


class Partition(KeepsApart):
    __slots__ = ()

    fields = frozenset({"scope"})

    @classmethod
    def check_set(cls, group: Group, name: str | None, field: str) -> None:
        if not name:
            raise invalid_field(field, f"Name the claim's set in partition group {group.name!r}.")

    def is_closed(self, domain: str) -> bool:
        sets = self.census.sets.get(domain) or Counter()
        if name := self.claim.partition_in(self.group.name):
            return sets[name] < len(self.census.seats.get(domain, ()))
        # It joined while the group had another policy. Such members are a set of their own.
        return sets.total() > 0

    @staticmethod
    def fault(group: Group, seats: list[Seat], place: str) -> tuple[str, int]:
        sets = Counter(claim.partition_in(group.name) for claim, _ in seats)
        return f"has members of different sets {place}", sets.total() - max(sets.values())

    def side(self) -> tuple[Hashable, str]:
        return self.group, self.claim.partition_in(self.group.name)

    def words(self) -> str:
        return self.in_a_domain_that(f"has members of another set of partition group {self.group.name!r}")
