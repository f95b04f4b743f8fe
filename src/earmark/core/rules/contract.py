"""The one contract for rules, which the search, the explainer, the planner, capacity and the survey all use.

A `Rule` judges writes, and lists what stands broken. For one request it gives `Condition`s, which say what
the rule means for every host at once. Each method has a safe default, so a rule says only what it knows.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import ClassVar, Literal, NamedTuple, TypeVar

import numpy as np

from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, Selection
from earmark.core.model import HOST_SCOPE, Claim, Demand, Device, Fleet, Group, Host, Record
from earmark.core.model.request import ClaimRequest, JointMove
from earmark.errors import Reason

# A relabel changes who holds something and moves nothing. A fact exists already, whether or not it fits.
WriteKind = Literal["grant", "relabel", "fact"]


class Write(NamedTuple):
    """`claims` are about to replace `olds`. `waived` names hard groups to pass over.

    `draws` is how the use of each (provider, class) changes. `gains` has each host that gains anything, with
    the devices that it gains.
    """

    fleet: Fleet
    kind: WriteKind
    olds: Sequence[Claim]
    claims: Sequence[Claim]
    draws: dict[tuple[str, str], int]
    gains: dict[Host, list[Device]]
    waived: Collection[str]
    joint: JointMove


class Breach(NamedTuple):
    """Why a write is refused. `provider` is a uuid: a root's, where the rule is about a host."""

    cause: str
    detail: str
    provider: str
    resource: str | None = None
    group: str | None = None


class Violation(NamedTuple):
    """A rule that stands broken. `hosts` and `claims` are names. A repair lowers `excess`, move by move."""

    kind: str
    detail: str
    hosts: tuple[str, ...]
    claims: tuple[str, ...]
    group: str | None = None
    hard: bool = True
    excess: float = 1.0
    project: str | None = None


class Allowance(NamedTuple):
    """Room that is shared by all the requests that name its `key`. It may be too large, and never too small.

    Each of `bins` gives, for every row, room in that row's domain. A request takes each of its `draws` whole
    from any one bin. With `scale`, a draw is that many times as large on each row.
    """

    key: Hashable
    bins: Sequence[Floats]
    draws: tuple[float, ...] = (1,)
    scope: str = HOST_SCOPE
    scale: Floats | None = None


class Blame(NamedTuple):
    """Hosts that fail for one cause, with `words` that follow the name of a host."""

    cause: str
    words: str
    hosts: Mask


class Relaxation(NamedTuple):
    """A change to suggest: `words` for an order, the request after it, and `records` to suppose written."""

    words: str
    request: ClaimRequest
    records: Sequence[Record] = ()


class Condition:
    """A rule as it bears on one request. Read it before the fleet is written again."""

    __slots__ = ()

    # As a refusal's reasons give it.
    cause: ClassVar[str]
    # Whether a host's own records and claims decide it. Such a condition binds, is hashable and is cached.
    is_local: ClassVar[bool] = False
    # Whether no move of any claim could change its answer.
    is_fixed: ClassVar[bool] = False
    # False for one that only ranks the hosts.
    binds: bool = True
    # The domains that it looks at.
    scope: str = HOST_SCOPE

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        """Which of these rows it leaves. It may be too kind, and is never too strict."""
        return np.ones(len(index), bool)[rows]

    def words(self) -> str:
        """What follows the name of a host that it rules out."""
        return f"is ruled out by the rule on {self.cause}"

    def title(self) -> str:
        """What it is called as a limit on capacity."""
        return f"The rule on {self.cause}"

    # For the search.

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return bool(self.allows(index, slice(row, row + 1))[0])

    def weigh(self, index: HostIndex, ranks: Floats) -> None:
        """Add to each row's rank: infinity where it is ruled out, or less where it is only worse."""
        ranks[~self.allows(index, EVERY_ROW)] = np.inf

    def allowances(self, index: HostIndex) -> Iterable[Allowance]:
        """At most how many more a host or a domain can take. A rule that counts claims must say so here."""
        return ()

    def gathering(self) -> str | None:
        """The name of a group whose members must share a domain, if that is yet to be chosen."""
        return None

    def side(self) -> tuple[Hashable, str] | None:
        """Requests that give the same key and different names must not share a domain."""
        return None

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        """What it can tell of a host beyond its providers and cards. Hosts that look alike are tried once."""
        return host.uuid

    # For refusals.

    def allows_with_credit(self, index: HostIndex, request: ClaimRequest) -> Mask:
        """`allows` for every row, where what a moving claim holds counts as free to it."""
        allowed = self.allows(index, EVERY_ROW)
        row = index.rows.get(request.credit.host or "")
        if row is not None and self.is_met_by_credit(index, request, row):
            allowed[row] = True
        return allowed

    def is_met_by_credit(self, index: HostIndex, request: ClaimRequest, row: int) -> bool:
        """Whether what a moving claim holds on its own host, at `row`, may make up for what that lacks."""
        return False

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        """The failed hosts, split where they need different words. Each goes by the first that has it."""
        yield Blame(self.cause, self.words(), failed)

    def remark(self, index: HostIndex, failed: Mask) -> Reason | None:
        """Something to say of the failed hosts together."""
        return None

    def misspelling(self, index: HostIndex) -> str:
        """A sentence for a name that no host has."""
        return ""

    def distance(self, index: HostIndex) -> Floats | float:
        """How large a change a failed host needs. Giving up all of an amount is 1."""
        return 1.1

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        """The least change after which it would allow a row. A hint is tried before it is offered."""
        return None

    # For plans.

    def departures(self, index: HostIndex) -> Floats:
        """For every row, no fewer claims than this must leave it. Infinite where none would help."""
        fewest = np.inf if self.is_fixed else float(self.is_local)
        return np.where(self.allows(index, EVERY_ROW), 0.0, fewest)

    def rivals(self, host: Host) -> Iterable[str]:
        """The claims on other hosts that may be in the way here."""
        return ()

    def domains_closed(self) -> int | None:
        """At most how many domains it closes, if it is not local and each claim closes at most one."""
        return None


class RoomTest(Condition):
    """It looks only at a host's providers and cards, by which hosts are told apart anyway."""

    is_local = True

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return None


class HostTest(Condition):
    """A host passes it or not, whatever claims it has."""

    is_local = True
    is_fixed = True

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return self.allows_row(index, index.rows[host.uuid])


class Nowhere(Condition):
    """It rules out every host."""

    is_fixed = True

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        return np.zeros(len(index), bool)[rows]

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return None


class Unknown(Condition):
    """Any host may do, and only `take` can tell. A rule that gives no conditions means this."""

    cause = "unknown"


class Rule:
    """Rules are asked, and blamed, by `order`: what a host is, then who is on it, then what it has left."""

    order: ClassVar[int] = 50
    judges: ClassVar[tuple[WriteKind, ...]] = ("grant",)

    def concerns(self, demand: Demand) -> bool:
        """False spares a new claim with this demand the rule's `admit`, `conditions` and `breach`."""
        return True

    def admit(self, fleet: Fleet, request: ClaimRequest) -> None:
        """Raise an EarmarkError for a request that is wrong whatever the host."""

    def breach(self, write: Write) -> Breach | None:
        """Judge only what the write adds, so that a fleet that breaks the rule can always get better."""
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        """None for a request or a fleet that does not use the rule."""
        return (Unknown(),)

    def host_violations(self, fleet: Fleet, host: Host) -> Iterable[Violation]:
        return ()

    def group_violations(self, fleet: Fleet, group: Group) -> Iterable[Violation]:
        return ()

    def fleet_violations(self, fleet: Fleet) -> Iterable[Violation]:
        """Those that belong to no host and no group. They are asked for whole, in one turn."""
        return ()


RULES: list[Rule] = []
_DEMANDS = 8192
R = TypeVar("R", bound=Rule)


def register(rule: type[R]) -> type[R]:
    RULES.append(rule())
    RULES.sort(key=lambda each: each.order)
    rules_for.cache_clear()
    return rule


class Concerned(NamedTuple):
    """The rules that concern a demand, and those of them that have an `admit` or a `breach` of their own."""

    rules: Sequence[Rule]
    admitting: Sequence[Rule]
    judging: Sequence[Rule]


@lru_cache(maxsize=_DEMANDS)
def rules_for(demand: Demand) -> Concerned:
    rules = [rule for rule in RULES if rule.concerns(demand)]
    admitting = [rule for rule in rules if type(rule).admit is not Rule.admit]
    judging = [rule for rule in rules if type(rule).breach is not Rule.breach]
    return Concerned(rules, admitting, judging)


def admit(fleet: Fleet, request: ClaimRequest) -> None:
    for rule in rules_for(request.demand).admitting:
        rule.admit(fleet, request)


def conditions_of(fleet: Fleet, request: ClaimRequest) -> list[Condition]:
    conditions: list[Condition] = []
    for rule in rules_for(request.demand).rules:
        conditions += rule.conditions(fleet, request)
    return conditions


def binding_conditions(fleet: Fleet, request: ClaimRequest) -> list[Condition]:
    return [condition for condition in conditions_of(fleet, request) if condition.binds]


def labels_of(claims: Iterable[Claim]) -> tuple[str, ...]:
    """As a violation names them."""
    return tuple(sorted({claim.label for claim in claims}))
