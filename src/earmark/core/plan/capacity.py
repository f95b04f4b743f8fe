"""How many more of a shape fit, and what stops each host from taking another."""

from collections import Counter
from contextlib import suppress

import numpy as np
from msgspec.structs import asdict

from earmark.core.actions.claims import requests_of
from earmark.core.explain.obstacles import tests_of
from earmark.core.fit.budget import Budget
from earmark.core.fit.tree import fits
from earmark.core.index import measures
from earmark.core.model import HOST_SCOPE, Host, domain_of
from earmark.core.model.request import ClaimRequest
from earmark.core.place import counting, narrowing
from earmark.core.plan.needs import NeedForRoom
from earmark.core.plan.sandbox import OutOfTries, Sandbox
from earmark.core.plan.what_if import suppose
from earmark.core.rules.groups import Standing
from earmark.core.wire.capacity import Capacity, CapacitySpec
from earmark.core.wire.claims import ClaimSpec
from earmark.errors import Reason, SearchLimit

_NAMED_HOSTS = 10
_WORDS = {
    "closed": "Being cordoned, down or out of touch",
    "trait": "The trait {}",
    "forbidden_trait": "The forbidden trait {}",
    "label": "The label {}",
    "group": "Group {!r}",
    "device": "Room for {}",
    "layout": "The way in which room is divided among providers or cards",
}
# root -> how many it takes
Counts = dict[str, int]


def capacity(box: Sandbox, spec: CapacitySpec) -> Capacity:
    displaced = suppose(box, spec)
    (request,) = requests_of(
        box.turn, [(box.unused_name("the shape"), ClaimSpec(**asdict(spec.shape)))], preview=True
    )
    box.index.refresh()
    bounds = counting.copies(box.index, request)
    ceilings = {box.index.host(int(row)).uuid: int(bounds[row]) for row in np.flatnonzero(bounds)}
    counter = _Counter(box, request)
    with box.trial():
        on_hosts = {root: counter.count(box.fleet.host(root), most) for root, most in ceilings.items()}
    rules = [s for s in narrowing.standings(box.fleet, request) if s.group.hard]
    counts, stopped_by = _under_groups(box, rules, on_hosts)
    crossing = sum(s.group.policy == "anti-affinity" and s.group.scope != HOST_SCOPE for s in rules) > 1
    return Capacity(
        count=sum(counts.values()),
        exact=counter.exact and not crossing and not box.unsure,
        hosts=sum(count > 0 for count in counts.values()),
        limits=_limits(box, request, counts, stopped_by),
        displaced=displaced,
    )


class _Counter:
    """Counts each host by itself: by arithmetic where that is exact, and otherwise by placing claims."""

    def __init__(self, box: Sandbox, request: ClaimRequest) -> None:
        self._box = box
        self._request = request
        self._lent = narrowing.lent_classes(box.fleet, request.demand)
        self._known: dict[object, int] = {}
        self.exact = True

    def count(self, host: Host, most: int) -> int:
        if self._is_plain(host):
            with suppress(SearchLimit):
                return most if next(fits(self._box.fleet, host, self._request.demand, Budget()), None) else 0
        look = self._look(host), most
        if look not in self._known:
            self._known[look] = self._fill(host, most)
        return self._known[look]

    def _is_plain(self, host: Host) -> bool:
        demand = self._request.demand
        if self._lent or host.bound or len(demand.parts) > 1 or len(demand.devices) > 1:
            return False
        return all(sum(name in p.inventories for p in host.providers) == 1 for name in demand.resources)

    def _look(self, host: Host) -> object:
        """Equal for hosts with no cards or lenders that would take the same number."""
        if self._lent or host.bound or self._request.demand.devices:
            return host.uuid
        places = {provider.uuid: at for at, provider in enumerate(host.providers)}
        return tuple(
            (
                places.get(p.parent or ""),
                p.traits,
                p.aggregates,
                *p.inventories.items(),
                *self._box.fleet.usage(p.uuid).items(),
            )
            for p in host.providers
        )

    def _fill(self, host: Host, most: int) -> int:
        """What it takes from a lender stays taken, as other hosts would draw on the same."""
        box = self._box
        count = 0
        need = NeedForRoom(box, self._request, box.every_row()).another(groups=False)
        mark = box.mark()
        try:
            while count < most and need.meet(host.uuid):
                count = count + 1
                need = need.another()
        except OutOfTries:
            self.exact = False
        if not self._lent:
            box.undo(mark)
        self.exact &= count in (0, most) or self._has_one_choice()
        return count

    def _has_one_choice(self) -> bool:
        """Whether no placement of one claim can be better for the next than another."""
        demand = self._request.demand
        return len(demand.parts) == 1 and len(demand.devices) < 2 and not self._lent


def _under_groups(box: Sandbox, rules: list[Standing], on_hosts: Counts) -> tuple[Counts, dict[str, str]]:
    """The counts once hard groups have their say, and the group that holds back each host."""
    # An affinity group with no home yet settles in whichever domain takes most.
    unsettled = [s.group for s in rules if s.group.policy == "affinity" and s.only is None]
    homes: dict[object, list[str]] = {}
    for root in on_hosts:
        homes.setdefault(tuple(domain_of(box.fleet.host(root), g.scope) for g in unsettled), []).append(root)
    spread = [s for s in rules if s.group.policy == "anti-affinity"]
    seated = [s.company() for s in spread]
    best: tuple[Counts, dict[str, str]] = {}, {}
    for roots in homes.values():
        counts = Counts()
        stopped_by = dict[str, str]()
        taken = Counter[object]()
        for root in roots:
            counts[root] = on_hosts[root]
            seats = []
            for standing, members in zip(spread, seated, strict=True):
                group = standing.group
                seats.append((group.name, domain := domain_of(box.fleet.host(root), group.scope)))
                room = max(group.max_per_domain - members.get(domain or "", 0) - taken[seats[-1]], 0)
                if room <= counts[root]:
                    counts[root] = room
                    stopped_by[root] = group.name
            taken.update(dict.fromkeys(seats, counts[root]))
        if not best[0] or sum(counts.values()) > sum(best[0].values()):
            best = counts, stopped_by
    return best[0], {root: unsettled[0].name for root in on_hosts if root not in best[0]} | best[1]


def _limits(box: Sandbox, request: ClaimRequest, counts: Counts, stopped_by: dict[str, str]) -> list[Reason]:
    """Each host under the first test that one more would fail."""
    index = box.index
    demand = request.demand
    index.refresh()
    wanted = narrowing.by_domain(index, HOST_SCOPE, counts) + 1
    causes = []
    for test in tests_of(index, request):
        subject = test.subject if isinstance(test.subject, str) else " or ".join(test.subject)
        failed = ~test.passed
        if test.cause == "resource":
            failed = index.column(measures.free, subject) < wanted * demand.resources[subject]
        elif test.cause == "device":
            failed = index.column(measures.room, subject) < wanted * demand.devices[subject]
        elif test.cause == "group":
            failed |= box.rows_of(root for root, group in stopped_by.items() if group == subject)
        causes.append((test.cause, _WORDS.get(test.cause, "{}").format(subject), failed))
    left = index.column(measures.is_owned_by, request.native) != 0
    reasons = []
    for cause, words, failed in [*causes, ("layout", _WORDS["layout"], left)]:
        if len(rows := np.flatnonzero(left & failed)):
            names = tuple(sorted(index.host(int(row)).name for row in rows[:_NAMED_HOSTS]))
            detail = f"{words} limits {len(rows)} host{'s' * (len(rows) > 1)}."
            reasons.append(Reason(cause, detail, len(rows), names))
            left = left & ~failed
    return sorted(reasons, key=lambda reason: -reason.count)
