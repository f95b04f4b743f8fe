"""Who is within a guarantee, who has had the least, and who may evict whom."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from earmark.core.model import Claim, Demand, Fleet
from earmark.core.model.claims import EvictionCause
from earmark.core.model.line import Rank
from earmark.core.model.queue import QueuedRequest
from earmark.core.quota import GPU, Amount, ByKey, Charge, Overrun, Tally, usage_of
from earmark.core.quota.amounts import add_to
from earmark.core.rules.held.quota import charge_of_hold


class Asked(NamedTuple):
    """What some claims count for. `classes` are those of its keys that are no kind of card."""

    amounts: ByKey
    classes: frozenset[str]


class Shares:
    """The projects' use as it will be once the notices that were given have run their course.

    It is good until the fleet is next written.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.usage = usage_of(fleet)
        self._coming: dict[Tally, dict[str, Amount]] = {}
        if not self.usage.tallies.guaranteed:
            return
        for claim in map(fleet.claims.__getitem__, fleet.line.noticed):
            if claim.eviction is not None and not claim.eviction.overdue:
                self._expect(self.usage.charge_of(claim), -1)
        for name in fleet.line.holds_for.get("victims", ()):
            self._expect(charge_of_hold(fleet, fleet.holds[name]), 1)

    def asked_by(self, demands: Iterable[tuple[Demand, int]]) -> Asked:
        """The least that so many claims of each demand count for."""
        amounts: dict[str, Amount] = {}
        classes: set[str] = set()
        for demand, count in demands:
            add_to(amounts, self.usage.least_amounts(demand), count)
            classes.update(demand.resources)
        return Asked(amounts, frozenset(classes))

    def held_by(self, claims: Iterable[Claim]) -> Asked:
        amounts: dict[str, Amount] = {}
        classes: set[str] = set()
        for claim in claims:
            add_to(amounts, self.usage.charge_of(claim).amounts)
            classes.update(name for held in claim.charges.values() for name in held)
        return Asked(amounts, frozenset(classes))

    def dominant_share(self, project: str | None) -> float:
        """The largest share that it has of anything, for its weight."""
        if project is None:
            used = dict(self.usage.of(None).used)
            for tally in self.usage.tallies.at_the_top():
                add_to(used, tally.used, -1)
        else:
            used = self.usage.of(project).used
        capacity = self.usage.capacity
        share = max((amount / capacity[key] for key, amount in used.items() if key in capacity), default=0)
        record = self.fleet.projects.get(project or "")
        return float(share) / (record.weight if record else 1.0)

    def stays_within(self, project: str | None, asked: Asked) -> bool:
        """Whether it would be within its guarantee, or that of a project above it, with this much more."""
        return any(self.covers(tally, asked, asked.amounts) for tally in self.usage.of(project).upwards())

    def covers(self, tally: Tally, asked: Asked, change: ByKey) -> bool:
        """Whether a guarantee covers what is asked, once its project's use has changed by so much.

        A guarantee of CPUs or memory alone does not cover GPUs.
        """
        keys = [key for key in tally.guarantee if key in asked.amounts]
        if not keys or (GPU in asked.amounts and asked.classes.issuperset(keys)):
            return False
        return all(self._use(tally, key) + change.get(key, 0) <= tally.guarantee[key] for key in keys)

    def overrun(self, project: str | None, preemptible: bool, asked: Asked) -> Overrun | None:
        return self.usage.overrun([Charge(project, not preemptible, asked.amounts)])

    def standing(self, project: str | None) -> list[object]:
        """All that `stays_within` and its limits depend on."""
        bounded = (t for t in self.usage.of(project).upwards() if t.guarantee or t.limit)
        return [
            (t.guarantee, t.limit, [(t.used.get(key), self._use(t, key)) for key in (*t.guarantee, *t.limit)])
            for t in bounded
        ]

    def keys_over(self, tally: Tally) -> Hashable:
        return tuple([(key, self._use(tally, key) > amount) for key, amount in tally.guarantee.items()])

    def _use(self, tally: Tally, key: str) -> Amount:
        return tally.used.get(key, 0) + self._coming.get(tally, {}).get(key, 0)

    def _expect(self, charge: Charge, times: int) -> None:
        for tally in self.usage.of(charge.project).upwards():
            if tally.guarantee:
                add_to(self._coming.setdefault(tally, {}), charge.amounts, times)


class _Relation(NamedTuple):
    """Of a request to a project: the guarantees that shield that project from it, and whether it reclaims."""

    shields: list[Tally]
    reclaims: bool


class Rights:
    """Which claims one request may evict.

    Two projects are compared below the project that they share. Within one project only priority counts.
    """

    def __init__(self, shares: Shares, request: QueuedRequest, asked: Asked) -> None:
        self._shares = shares
        self._request = request
        self._asked = asked
        self._relations: dict[str | None, _Relation] = {}
        self.ranks = {rank for rank in shares.fleet.line.preemptible if self._cause(rank) is not None}

    def cause_for(self, claim: Claim) -> EvictionCause | None:
        """Why it may evict this claim, if that were its only victim."""
        is_leaving = claim.eviction is not None
        if not claim.preemptible or is_leaving or self._is_shielded(claim, {}):
            return None
        return self._cause((claim.project, claim.priority))

    def cause_for_chosen(self, victim: Claim) -> EvictionCause:
        """For its notice. Its project's use may by now be counted without it, so that is not looked at."""
        return self._cause((victim.project, victim.priority)) or "priority"

    def allow(self, gangs: Sequence[Sequence[Claim]]) -> bool:
        """Whether each project is still over its guarantee when each of its gangs goes, the largest last.

        For a request that only borrows, the smallest goes last. Otherwise that one could return within its
        guarantee, evict the request in its turn, and so on for ever.
        """
        changes: dict[Tally, dict[str, Amount]] = {}
        shielded = [gang for gang in gangs if any(self._relation(claim.project).shields for claim in gang)]
        borrows = self._request.preemptible and not all(
            self._relation(claim.project).reclaims for gang in shielded for claim in gang
        )
        for gang in sorted(shielded, key=self._size, reverse=borrows):
            if any(self._is_shielded(claim, changes) for claim in gang):
                return False
            for claim in gang:
                for tally in self._relation(claim.project).shields:
                    add_to(changes.setdefault(tally, {}), self._shares.usage.charge_of(claim).amounts, -1)
        return True

    def hold_for(self, placed: Sequence[Claim], victims: Sequence[Sequence[Claim]]) -> bool:
        """Whether it has these rights with the devices that it really gets, which may count for more."""
        asked = self._shares.held_by(placed)
        if asked.amounts == self._asked.amounts:
            return True
        real = Rights(self._shares, self._request, asked)
        return all(real._cause((claim.project, claim.priority)) for gang in victims for claim in gang)

    def signature(self) -> Hashable:
        """Equal for rights that let the same claims be evicted."""
        keys_over = self._shares.keys_over
        return frozenset((rank, *map(keys_over, self._relation(rank[0]).shields)) for rank in self.ranks)

    def _cause(self, rank: Rank) -> EvictionCause | None:
        project, priority = rank
        if priority < self._request.priority:
            return "priority"
        return "guarantee" if self._relation(project).reclaims else None

    def _is_shielded(self, claim: Claim, changes: dict[Tally, dict[str, Amount]]) -> bool:
        shields = self._relation(claim.project).shields
        if not shields:
            return False
        held = self._shares.held_by([claim])
        return any(self._shares.covers(tally, held, changes.get(tally, {})) for tally in shields)

    def _size(self, gang: Sequence[Claim]) -> tuple[Amount, Amount]:
        amounts = self._shares.held_by(gang).amounts
        return amounts.get(GPU, 0), sum(amounts.values())

    def _relation(self, project: str | None) -> _Relation:
        if project not in self._relations:
            shares = self._shares
            own = list(shares.usage.of(self._request.project).upwards())
            theirs = list(shares.usage.of(project).upwards())
            apart = (tally for tally in own if tally not in theirs)
            reclaims = any(shares.covers(tally, self._asked, self._asked.amounts) for tally in apart)
            shields = [tally for tally in theirs if tally.guarantee and tally not in own]
            self._relations[project] = _Relation(shields, reclaims)
        return self._relations[project]


class BookingRights(Rights):
    """A booking may evict any claim that borrows its room or its quota."""

    def _cause(self, rank: Rank) -> EvictionCause | None:
        return "booking"

    def _relation(self, project: str | None) -> _Relation:
        return _Relation([], False)

    def hold_for(self, placed: Sequence[Claim], victims: Sequence[Sequence[Claim]]) -> bool:
        return True
