"""What the policies of groups have in common."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from earmark.core.index import Floats, HostIndex, Mask, Selection
from earmark.core.model import HOST_SCOPE, Claim, Fleet, Group, Host, domain_of
from earmark.core.model.request import ClaimRequest, JointMove
from earmark.core.rules.contract import Blame, Condition, Relaxation, Violation, labels_of
from earmark.errors import invalid_field

# A host's rank is its score, from 0 to 1, plus these. Each outweighs all that those below it can add up to.
BROKEN_RULE = float(1 << 22)
_NEIGHBOUR = 2.0
_MOST_NEIGHBOURS = 1 << 13

# A member, and a host that it is on.
Seat = tuple[Claim, Host]


def weight_of(neighbours: int) -> float:
    return _NEIGHBOUR * min(neighbours, _MOST_NEIGHBOURS)


class GroupPolicy(Condition):
    """One group's rule as it bears on one claim."""

    __slots__ = ("binds", "census", "claim", "fleet", "group", "joint", "scope")

    cause = "group"
    # The optional fields of a group that mean something under this policy.
    fields: ClassVar[frozenset[str]]
    keeps_together: ClassVar[bool] = False

    def __init__(self, fleet: Fleet, group: Group, claim: Claim, joint: JointMove, binds: bool) -> None:
        self.fleet = fleet
        self.group = group
        self.claim = claim
        self.joint = joint
        self.census = fleet.census(group)
        self.binds = binds
        self.scope = group.scope

    @classmethod
    def check_group(cls, group: Group) -> None:
        plain = Group(group.name, group.policy)
        for field in ("max_per_domain", "expect", "tightest", "labels", "traits", "scope"):
            if field not in cls.fields and getattr(group, field) != getattr(plain, field):
                raise invalid_field(field, f"This means nothing with the policy {group.policy}.")

    @classmethod
    def check_set(cls, group: Group, name: str | None, field: str) -> None:
        """Check the set, if any, that a member names in the group."""
        if name:
            raise invalid_field(field, f"Group {group.name!r} is not a partition group, and has no sets.")

    @classmethod
    def violations(cls, group: Group, seats: list[Seat]) -> Iterator[Violation]:
        """The `excess` of each is the fewest members that would have to move."""
        raise NotImplementedError

    def admits(self, host: Host) -> bool:
        raise NotImplementedError

    def add_costs(self, index: HostIndex, ranks: Floats, broken: float) -> None:
        """Add `broken` where it does not admit the claim and, if that is finite, what its neighbours cost."""
        raise NotImplementedError

    def judged(self, arrivals: list[Host]) -> Iterable[Host]:
        """The hosts that must admit the claim, given those where a write seats it anew."""
        return arrivals

    def words_for(self, host: Host) -> str:
        return self._unlabelled() if domain_of(host, self.scope) is None else self.words()

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        ranks = np.zeros(len(index))
        self.add_costs(index, ranks, np.inf)
        return ranks[rows] < np.inf

    def weigh(self, index: HostIndex, ranks: Floats) -> None:
        self.add_costs(index, ranks, np.inf if self.binds else BROKEN_RULE)

    def title(self) -> str:
        return f"Group {self.group.name!r}"

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        if self.scope != HOST_SCOPE:
            return domain_of(host, self.scope)
        seated = self.census.seats.get(host.uuid, {}).values()
        return self.admits(host), tuple(sorted(claim.partition_in(self.group.name) for claim in seated))

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        if self.scope != HOST_SCOPE:
            yield Blame(self.cause, self._unlabelled(), failed & (index.label_codes(self.scope) == 0))
        yield Blame(self.cause, self.words(), failed)

    def distance(self, index: HostIndex) -> float:
        return 1.2

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation:
        name = self.group.name
        return Relaxation(f"override group {name!r}", replace(request, waived=(*request.waived, name)))

    def _unlabelled(self) -> str:
        return f"lacks the label {self.scope!r}, which group {self.group.name!r} needs"


def violation(group: Group, what: str, seats: Sequence[Seat], excess: int) -> Violation:
    hosts = tuple(sorted({host.name for _, host in seats}))
    detail = f"{group.policy.capitalize()} group {group.name!r} {what}."
    claims = labels_of(claim for claim, _ in seats)
    return Violation("group", detail, hosts, claims, group.name, group.hard, excess)


def by_domain(group: Group, seats: list[Seat]) -> tuple[dict[str, list[Seat]], list[Violation]]:
    """The seats in each domain, and a violation for those that are in none."""
    domains: dict[str, list[Seat]] = {}
    astray = []
    for seat in seats:
        domain = domain_of(seat[1], group.scope)
        if domain is None:
            astray.append(seat)
        else:
            domains.setdefault(domain, []).append(seat)
    what = f"has members on hosts with no label {group.scope!r}"
    return domains, [violation(group, what, astray, len(astray))] if astray else []
