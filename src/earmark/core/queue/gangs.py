"""Claims that are evicted together, and the cheapest set of them that will do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, islice
from math import comb
from typing import NamedTuple

from earmark.core.model import Claim, Fleet
from earmark.core.rules.groups import ties_of

# Up to this many sets are gone through, the cheapest first. Beyond that, the best greedy one stands.
_SETS_TRIED = 1500
_PROOFS_TRIED = 64


class Cost(NamedTuple):
    """The lowest priority first, then the fewest, then the youngest."""

    priority: float
    claims: int
    priorities: int
    ages: tuple[float, ...]


class Gang:
    """The claims of one request, and the preemptible members of a group that must stay together."""

    __slots__ = ("claims", "priority")

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.claims = claims
        self.priority = max(claim.priority for claim in claims)


Test = Callable[[Sequence[Gang]], bool]


def cost_of(gangs: Iterable[Gang]) -> Cost:
    claims = [claim for gang in gangs for claim in gang.claims]
    priorities = [claim.priority for claim in claims]
    ages = sorted((-claim.created_at for claim in claims), reverse=True)
    return Cost(max(priorities, default=float("-inf")), len(claims), sum(priorities), tuple(ages))


def size_of(gang: Gang) -> float:
    """What it frees for each claim that goes: its devices, and then its amounts."""
    devices = sum(len(claim.holding.devices) for claim in gang.claims)
    amounts = sum(n for c in gang.claims for held in c.holding.allocations.values() for n in held.values())
    return (devices * 1e12 + amounts) / len(gang.claims)


def cheapest_first(gangs: Iterable[Gang]) -> list[Gang]:
    """Identities grow with time, and so tell apart claims of one instant."""
    newest_first = sorted(gangs, key=lambda gang: gang.claims[0].uuid, reverse=True)
    return sorted(newest_first, key=lambda gang: cost_of([gang]))


class Gangs:
    """Finds the gangs all of whose claims `may_go`. Each is found once, so gangs compare by identity."""

    def __init__(self, fleet: Fleet, may_go: Callable[[Claim], object]) -> None:
        self._fleet = fleet
        self._may_go = may_go
        self._known: dict[str, Gang | None] = {}

    def of(self, claims: Iterable[Claim]) -> list[Gang]:
        found = (self._gang_of(claim) for claim in claims if claim.preemptible and claim.eviction is None)
        return list({gang: None for gang in found if gang is not None})

    def _gang_of(self, claim: Claim) -> Gang | None:
        if claim.uuid not in self._known:
            claims = self._tied_to(claim)
            gang = Gang(claims) if all(map(self._may_go, claims)) else None
            self._known.update(dict.fromkeys((each.uuid for each in claims), gang))
        return self._known[claim.uuid]

    def _tied_to(self, claim: Claim) -> list[Claim]:
        fleet = self._fleet
        found = {claim.uuid: claim}
        waiting = [claim]
        seen = set()
        while waiting:
            member = waiting.pop()
            ties = [fleet.members[group.name] for group in ties_of(fleet, member.groups)]
            for tie in [*ties, fleet.line.granted.get(member.request or "", {})]:
                if id(tie) not in seen and tie:
                    seen.add(id(tie))
                    others = (fleet.claims[uuid] for uuid in tie if uuid not in found)
                    new = [other for other in others if other.preemptible and other.eviction is None]
                    found.update((other.uuid, other) for other in new)
                    waiting += new
        return list(found.values())


def without_those_spared(gangs: Sequence[Gang], will_do: Test) -> list[Gang]:
    """Spare each that can be, from the last to the first. As more never do less, none of the rest can be."""
    needed = list(gangs)
    for at in reversed(range(len(needed))):
        fewer = needed[:at] + needed[at + 1 :]
        if will_do(fewer):
            needed = fewer
    return needed


def cheaper_set(
    pool: Sequence[Gang], than: Cost | None, may_do: Test, is_allowed: Test, will_do: Test
) -> list[Gang] | None:
    """The cheapest of the small sets that will do, if it is cheaper. `may_do` is quick, and too kind."""
    priced = ((cost_of(gangs), gangs) for gangs in _small_sets(pool, than) if may_do(gangs))
    sets = sorted((pair for pair in priced if than is None or pair[0] < than), key=lambda pair: pair[0])
    allowed = (gangs for _, gangs in sets if is_allowed(gangs))
    return next((list(gangs) for gangs in islice(allowed, _PROOFS_TRIED) if will_do(gangs)), None)


def _small_sets(pool: Sequence[Gang], than: Cost | None) -> Iterator[tuple[Gang, ...]]:
    left = _SETS_TRIED
    for size in range(1, min(len(pool), than.claims if than else len(pool)) + 1):
        left -= comb(len(pool), size)
        if left < 0:
            return
        yield from combinations(pool, size)
