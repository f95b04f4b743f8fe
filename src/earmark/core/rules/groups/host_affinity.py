"""Host affinity and its opposite: members stay on, or off, the hosts with the group's labels and traits."""

from collections.abc import Hashable, Iterator
from typing import ClassVar

import numpy as np

from earmark.core.index import EVERY_ROW, Floats, HostIndex
from earmark.core.model import Demand, Group, Host
from earmark.core.rules.contract import Violation
from earmark.core.rules.groups.policy import GroupPolicy, Seat, violation
from earmark.core.rules.traits import host_tests
from earmark.errors import invalid_field


class HostAffinity(GroupPolicy):
    __slots__ = ()

    fields = frozenset({"labels", "traits"})
    is_fixed = True
    stays_on: ClassVar[bool] = True

    @classmethod
    def check_group(cls, group: Group) -> None:
        super().check_group(group)
        if not (group.labels or group.traits):
            detail = f"The policy {group.policy} needs labels or traits to choose hosts by."
            raise invalid_field("labels", detail)

    @classmethod
    def violations(cls, group: Group, seats: list[Seat]) -> Iterator[Violation]:
        if astray := [seat for seat in seats if not cls._suits(group, seat[1])]:
            yield violation(group, "has members on hosts that it does not allow", astray, len(astray))

    @classmethod
    def _suits(cls, group: Group, host: Host) -> bool:
        return Demand((), group.traits, group.labels).accepts(host.root.traits, host.labels) == cls.stays_on

    def admits(self, host: Host) -> bool:
        return self._suits(self.group, host)

    def add_costs(self, index: HostIndex, ranks: Floats, broken: float) -> None:
        tests = host_tests(self.group.traits, self.group.labels)
        chosen = np.all([test.allows(index, EVERY_ROW) for test in tests], axis=0)
        ranks[chosen != self.stays_on] += broken

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return self.admits(host)

    def words(self) -> str:
        return f"is not a host that {self.group.policy} group {self.group.name!r} allows"


class HostAntiAffinity(HostAffinity):
    __slots__ = ()

    stays_on = False
