"""The sums over the tree of projects, and whether a change would take one past its bound."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from earmark.core.model import Project
from earmark.core.quota.amounts import Amount, ByKey, add_to, exact_amounts


class Charge(NamedTuple):
    """What one claim counts for, and for whom."""

    project: str | None
    is_firm: bool
    amounts: ByKey


class Overrun(NamedTuple):
    """`asked` more of `key` would take `used` past `limit`.

    Without a `project`, `used` is all that the projects set aside, and `limit` is the fleet's capacity.
    """

    project: str | None
    key: str
    used: Amount
    asked: Amount
    limit: Amount


class Tally:
    """One project's quota, and the sums over its own claims and those of all the projects below it.

    `used` has all claims, and `borrowed` the preemptible ones. `idle` is what it sets aside beyond its firm
    claims, and `idle_below` is the sum of that over its children.
    """

    __slots__ = ("borrowed", "guarantee", "idle", "idle_below", "limit", "name", "parent", "used")

    def __init__(self, name: str | None, parent: "Tally | None" = None) -> None:
        self.name = name
        self.parent = parent
        self.limit: ByKey = {}
        self.guarantee: ByKey = {}
        self.used: dict[str, Amount] = {}
        self.borrowed: dict[str, Amount] = {}
        self.idle: dict[str, Amount] = {}
        self.idle_below: dict[str, Amount] = {}

    def firm(self, key: str) -> Amount:
        return self.used.get(key, 0) - self.borrowed.get(key, 0)

    def drawn(self, key: str) -> Amount:
        """What its own firm claims and its children set aside."""
        return self.firm(key) + self.idle_below.get(key, 0)

    def upwards(self) -> Iterator["Tally"]:
        """Itself, each project above it, and then the whole fleet's."""
        tally: Tally | None = self
        while tally is not None:
            yield tally
            tally = tally.parent


class Tallies:
    """`top` is the whole fleet's tally. It is the parent of every project that has no other."""

    def __init__(self) -> None:
        self.top = Tally(None)
        self.guaranteed: Counter[str] = Counter()  # key -> how many projects are guaranteed some
        self._named: dict[str | None, Tally] = {None: self.top}

    def of(self, project: str | None) -> Tally:
        """A project that holds nothing and was never declared has an empty tally, which is not kept."""
        return self._named.get(project) or Tally(project, self.top)

    def at_the_top(self) -> list[Tally]:
        """Those of the projects that have no parent."""
        return [tally for tally in self._named.values() if tally.parent is self.top]

    def count(self, charge: Charge, times: int, *, is_declared: bool) -> None:
        first = self._kept(charge.project)
        amounts = charge.amounts
        pairs = amounts.items()
        tally: Tally | None = first
        while tally is not None:
            if times == 1:
                # Every claim comes this way, and no total can come to nothing.
                used = tally.used
                for key, amount in pairs:
                    used[key] = used.get(key, 0) + amount
            else:
                add_to(tally.used, amounts, times)
            if not charge.is_firm:
                add_to(tally.borrowed, amounts, times)
            tally = tally.parent
        if self.guaranteed and charge.is_firm:
            for key in amounts:
                if key in self.guaranteed:
                    _settle_idle(first, key)
        if not is_declared and not first.used and first is not self.top:
            del self._named[charge.project]

    def declare(self, projects: Mapping[str, Project | None]) -> None:
        """Follow changes to these records. All are cut loose first, so that no cycle forms on the way."""
        for name in projects:
            self._link(self._kept(name), -1)
            self._named[name].parent = None
        for name, project in projects.items():
            self._set_quota(self._named[name], project or Project(name))
        for name, project in projects.items():
            self._named[name].parent = self._kept(project.parent if project else None)
            self._link(self._named[name], 1)
        for name, project in projects.items():
            if project is None and not self._named[name].used:
                del self._named[name]

    def overrun(
        self, added: Sequence[Charge], removed: Sequence[Charge], capacity: ByKey | None
    ) -> Overrun | None:
        """The first bound that a change would pass, or go further past. Without `capacity`, only limits."""
        if len(added) == 1 and not removed and self._has_room(added[0], capacity):
            return None
        signed = [(charge, 1) for charge in added] + [(charge, -1) for charge in removed]
        found = self._past_limit(signed)
        if found is None and capacity is not None and self.guaranteed:
            return self._past_capacity([pair for pair in signed if pair[0].is_firm], capacity)
        return found

    def _has_room(self, charge: Charge, capacity: ByKey | None) -> bool:
        """The quick test that nearly every claim passes: no bound is as near as its amounts."""
        amounts = charge.amounts
        tally = self._named.get(charge.project)
        while tally is not None:
            used = tally.used
            for key, limit in tally.limit.items():
                if key in amounts and used.get(key, 0) + amounts[key] > limit:
                    return False
            tally = tally.parent
        if capacity is None or not self.guaranteed:
            return True
        for key in amounts:
            if key in self.guaranteed and self.top.drawn(key) + amounts[key] > capacity.get(key, 0):
                return False
        return True

    def _past_limit(self, signed: Iterable[tuple[Charge, int]]) -> Overrun | None:
        growth: dict[tuple[Tally, str], Amount] = {}
        for charge, sign in signed:
            tally = self._named.get(charge.project)
            while tally is not None:
                for key in tally.limit:
                    if key in charge.amounts:
                        growth[tally, key] = growth.get((tally, key), 0) + sign * charge.amounts[key]
                tally = tally.parent
        for (tally, key), more in growth.items():
            if more > 0 and tally.used.get(key, 0) + more > tally.limit[key]:
                return Overrun(tally.name, key, tally.used.get(key, 0), more, tally.limit[key])
        return None

    def _past_capacity(self, signed: Sequence[tuple[Charge, int]], capacity: ByKey) -> Overrun | None:
        most: dict[str, Amount] = {}
        for charge, sign in signed:
            for key, amount in charge.amounts.items() if sign > 0 else ():
                if key in self.guaranteed:
                    most[key] = most.get(key, 0) + amount
        for key, amount in most.items():
            total = self.top.drawn(key)
            if total + amount > capacity.get(key, 0):
                more = self._rise(signed, key)
                if more > 0 and total + more > capacity.get(key, 0):
                    return Overrun(None, key, total, more, capacity.get(key, 0))
        return None

    def _rise(self, signed: Iterable[tuple[Charge, int]], key: str) -> Amount:
        """By how much these firm charges would raise the total that is set aside."""
        drawn: dict[Tally, Amount] = {}
        for charge, sign in signed:
            more = sign * charge.amounts.get(key, 0)
            for tally in self.of(charge.project).upwards():
                before = tally.drawn(key) + drawn.get(tally, 0)
                drawn[tally] = drawn.get(tally, 0) + more
                if tally.guarantee.get(key):
                    more = max(tally.guarantee[key], before + more) - max(tally.guarantee[key], before)
        return drawn.get(self.top, 0)

    def _kept(self, project: str | None) -> Tally:
        tally = self._named.get(project)
        if tally is None:
            tally = self._named[project] = Tally(project, self.top)
        return tally

    def _set_quota(self, tally: Tally, project: Project) -> None:
        before = tally.guarantee
        tally.limit = exact_amounts(project.limit)
        tally.guarantee = exact_amounts({key: amount for key, amount in project.guarantee.items() if amount})
        self.guaranteed += Counter(tally.guarantee.keys())
        self.guaranteed -= Counter(before.keys())
        for key in (*before, *tally.guarantee):
            _settle_idle(tally, key)

    def _link(self, tally: Tally, times: int) -> None:
        """Add a project's sums to those above it, or take them out."""
        assert tally.parent is not None
        for above in tally.parent.upwards():
            add_to(above.used, tally.used, times)
            add_to(above.borrowed, tally.borrowed, times)
        add_to(tally.parent.idle_below, tally.idle, times)
        for key in (*tally.used, *tally.idle):
            _settle_idle(tally.parent, key)


def _settle_idle(first: Tally, key: str) -> None:
    """Work `idle` out anew from a project upwards. Each passes its change on to its parent."""
    change: Amount = 0
    tally: Tally | None = first
    while tally is not None:
        idle = tally.idle_below.get(key, 0)
        if change:
            idle = tally.idle_below[key] = idle + change
        if key in tally.guarantee:
            unused = tally.guarantee[key] - tally.used.get(key, 0) + tally.borrowed.get(key, 0)
            idle = unused if unused > idle else idle
        change = idle - tally.idle.get(key, 0)
        if change:
            tally.idle[key] = idle
        tally = tally.parent
