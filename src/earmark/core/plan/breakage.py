"""How badly a rule is broken, as a number that moves can lower."""

from collections.abc import Iterable

from earmark.core.model import Fleet, Group
from earmark.core.rules import group_violations, host_violations
from earmark.core.rules.groups import groups_of, ties_of


def group_breakage(fleet: Fleet, group: Group) -> float:
    return sum(violation.excess for violation in group_violations(fleet, group))


def host_breakage(fleet: Fleet, root: str) -> float:
    return sum(violation.excess for violation in host_violations(fleet, fleet.host(root)))


class GroupBaseline:
    """How well the groups of some claims are kept now, to hold later moves against."""

    def __init__(self, fleet: Fleet, uuids: Iterable[str]) -> None:
        names = {name for uuid in uuids for name in fleet.claims[uuid].groups}
        # Hard affinity takes other claims along, and their groups are at stake too.
        companions = (uuid for tie in ties_of(fleet, names) for uuid in fleet.members[tie.name])
        names |= {name for uuid in companions for name in fleet.claims[uuid].groups}
        self._fleet = fleet
        self._before = [(group, group_breakage(fleet, group)) for group in groups_of(fleet, names)]

    def holds(self, *, soft: bool = True) -> bool:
        return all(
            group_breakage(self._fleet, group) <= before
            for group, before in self._before
            if soft or group.hard
        )
