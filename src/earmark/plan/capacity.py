"""How many more of a shape fit, and what stops each host from taking another."""

from collections import Counter
from contextlib import suppress

import numpy as np
from msgspec.structs import asdict

from earmark.actions.claims import wants_of
from earmark.errors import Reason, SearchLimit
from earmark.model import HOST_SCOPE, Site, domain_of
from earmark.plan.needs import Need
from earmark.plan.sandbox import OutOfTries, Sandbox
from earmark.plan.what_if import suppose
from earmark.rules.groups import Standing
from earmark.search import Want, counting, measures, narrowing
from earmark.search.budget import Budget
from earmark.search.obstacles import tests_of
from earmark.search.tree import fits
from earmark.wire.capacity import Capacity, CapacitySpec
from earmark.wire.claims import ClaimSpec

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
    (want,) = wants_of(
        box.turn, [(box.unused_name("the shape"), ClaimSpec(**asdict(spec.shape)))], preview=True
    )
    box.index.refresh()
    bounds = counting.copies(box.index, want)
    ceilings = {box.index.site(int(row)).uuid: int(bounds[row]) for row in np.flatnonzero(bounds)}
    counter = _Counter(box, want)
    with box.trial():
        on_hosts = {root: counter.count(box.fleet.site(root), most) for root, most in ceilings.items()}
    rules = [s for s in narrowing.standings(box.fleet, want) if s.group.hard]
    counts, stopped_by = _under_groups(box, rules, on_hosts)
    crossing = sum(s.group.policy == "anti-affinity" and s.group.scope != HOST_SCOPE for s in rules) > 1
    return Capacity(
        count=sum(counts.values()),
        exact=counter.exact and not crossing and not box.unsure,
        hosts=sum(count > 0 for count in counts.values()),
        limits=_limits(box, want, counts, stopped_by),
        displaced=displaced,
    )


class _Counter:
    """Counts each host by itself: by arithmetic where that is exact, and otherwise by placing claims."""

    def __init__(self, box: Sandbox, want: Want) -> None:
        self._box, self._want = box, want
        self._lent = narrowing.lent_classes(box.fleet, want.demand)
        self._known: dict[object, int] = {}
        self.exact = True

    def count(self, site: Site, most: int) -> int:
        if self._is_plain(site):
            with suppress(SearchLimit):
                return most if next(fits(self._box.fleet, site, self._want.demand, Budget()), None) else 0
        look = self._look(site), most
        if look not in self._known:
            self._known[look] = self._fill(site, most)
        return self._known[look]

    def _is_plain(self, site: Site) -> bool:
        demand = self._want.demand
        if self._lent or site.bound or len(demand.parts) > 1 or len(demand.devices) > 1:
            return False
        return all(sum(name in p.inventories for p in site.providers) == 1 for name in demand.resources)

    def _look(self, site: Site) -> object:
        """Equal for hosts with no cards or lenders that would take the same number."""
        if self._lent or site.bound or self._want.demand.devices:
            return site.uuid
        places = {provider.uuid: at for at, provider in enumerate(site.providers)}
        return tuple(
            (places.get(p.parent or ""), p.traits, p.aggregates, *p.inventories.items(),
             *self._box.fleet.usage(p.uuid).items())
            for p in site.providers
        )  # fmt: skip

    def _fill(self, site: Site, most: int) -> int:
        """What it takes from a lender stays taken, as other hosts would draw on the same."""
        box, count = self._box, 0
        need, mark = Need(box, self._want, box.every_row()).another(groups=False), box.mark()
        try:
            while count < most and need.meet(site.uuid):
                count, need = count + 1, need.another()
        except OutOfTries:
            self.exact = False
        if not self._lent:
            box.undo(mark)
        self.exact &= count in (0, most) or self._has_one_choice()
        return count

    def _has_one_choice(self) -> bool:
        """Whether no placement of one claim can be better for the next than another."""
        demand = self._want.demand
        return len(demand.parts) == 1 and len(demand.devices) < 2 and not self._lent


def _under_groups(box: Sandbox, rules: list[Standing], on_hosts: Counts) -> tuple[Counts, dict[str, str]]:
    """The counts once hard groups have their say, and the group that holds back each host."""
    # An affinity group with no home yet settles in whichever domain takes most.
    unsettled = [s.group for s in rules if s.group.policy == "affinity" and s.only is None]
    homes: dict[object, list[str]] = {}
    for root in on_hosts:
        homes.setdefault(tuple(domain_of(box.fleet.site(root), g.scope) for g in unsettled), []).append(root)
    spread = [s for s in rules if s.group.policy == "anti-affinity"]
    seated = [s.company() for s in spread]
    best: tuple[Counts, dict[str, str]] = {}, {}
    for roots in homes.values():
        counts, stopped_by, taken = Counts(), dict[str, str](), Counter[object]()
        for root in roots:
            counts[root], seats = on_hosts[root], []
            for standing, members in zip(spread, seated, strict=True):
                group = standing.group
                seats.append((group.name, domain := domain_of(box.fleet.site(root), group.scope)))
                room = max(group.max_per_domain - members.get(domain or "", 0) - taken[seats[-1]], 0)
                if room <= counts[root]:
                    counts[root], stopped_by[root] = room, group.name
            taken.update(dict.fromkeys(seats, counts[root]))
        if not best[0] or sum(counts.values()) > sum(best[0].values()):
            best = counts, stopped_by
    return best[0], {root: unsettled[0].name for root in on_hosts if root not in best[0]} | best[1]


def _limits(box: Sandbox, want: Want, counts: Counts, stopped_by: dict[str, str]) -> list[Reason]:
    """Each host under the first test that one more would fail."""
    index, demand = box.index, want.demand
    index.refresh()
    wanted = narrowing.by_domain(index, HOST_SCOPE, counts) + 1
    causes = []
    for test in tests_of(index, want):
        subject = test.subject if isinstance(test.subject, str) else " or ".join(test.subject)
        failed = ~test.passed
        if test.cause == "resource":
            failed = index.column(measures.free, subject) < wanted * demand.resources[subject]
        elif test.cause == "device":
            failed = index.column(measures.room, subject) < wanted * demand.devices[subject]
        elif test.cause == "group":
            failed |= box.rows_of(root for root, group in stopped_by.items() if group == subject)
        causes.append((test.cause, _WORDS.get(test.cause, "{}").format(subject), failed))
    left, reasons = index.column(measures.is_owned_by, want.native) != 0, []
    for cause, words, failed in [*causes, ("layout", _WORDS["layout"], left)]:
        if len(rows := np.flatnonzero(left & failed)):
            names = tuple(sorted(index.site(int(row)).name for row in rows[:_NAMED_HOSTS]))
            detail = f"{words} limits {len(rows)} host{'s' * (len(rows) > 1)}."
            reasons.append(Reason(cause, detail, len(rows), names))
            left = left & ~failed
    return sorted(reasons, key=lambda reason: -reason.count)
