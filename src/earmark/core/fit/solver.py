"""Which of a host's providers each part of a demand takes from."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cached_property, partial
from typing import Generic, TypeVar

from earmark.core.cards.bound import BoundHost
from earmark.core.fit.alike_providers import AlikeProviders
from earmark.core.fit.budget import Budget
from earmark.core.fit.choices import Choice, Supply, lineage
from earmark.core.model import Allocations, Demand, Fleet, Host, Part, Provider

# Each part's providers.
Mappings = dict[str, list[str]]
# The parts in each set could trade providers.
AlikeParts = tuple[tuple[str, ...], ...]
_Fit = TypeVar("_Fit")


class Variety(Enum):
    """Which fits count as different."""

    OUTCOMES = auto()  # providers that are alike stand for each other
    ALLOCATIONS = auto()  # parts that are alike stand for each other
    MAPPINGS = auto()  # every assignment of parts to providers


class Solver(Generic[_Fit]):
    """Backtracks over the choices. Those of one kind are adjacent, and share one list of options.

    `complete` gives the fits that one choice of providers leads to. With none, that choice is a dead end.
    """

    def __init__(
        self,
        fleet: Fleet,
        host: Host,
        demand: Demand,
        budget: Budget,
        supply: Supply,
        variety: Variety,
        nested: bool,
        complete: Callable[[Allocations, Mappings, AlikeParts], Iterator[_Fit]],
    ) -> None:
        self._complete = complete
        self._fleet = fleet
        self._host = host
        self._demand = demand
        self._budget = budget
        self._supply = supply
        self._variety = variety
        self._nested = nested
        self._bound = BoundHost(fleet, host) if host.bound is not None else None
        self._credit = supply.credit
        self._choices: list[Choice] = []
        self._alike: AlikeParts = ()
        self._alike_left: list[int] = []  # for each choice, how many of its kind remain, itself included
        self._subtrees: list[list[int]] = []  # the choices of each set in `same_subtree`
        self._chosen: list[Provider] = []
        self._uses: dict[str, int] = {}  # how often each provider is among the chosen
        self._isolated: set[str] = set()
        self._lineages: dict[str, set[str]] = {}
        self._found = 0

    def arrange(self, choices: list[Choice], roomy: bool | None) -> None:
        kinds: dict[object, list[Choice]] = {}
        for choice in choices:
            kinds.setdefault(choice.kind, []).append(choice)
        for alike in sorted(kinds.values(), key=_hardest_first):
            first = alike[0]
            if len(first.options) > 1:
                first.options.sort(key=partial(self._rank, first, roomy))
            self._choices += [
                n if n.options is first.options else n._replace(options=first.options) for n in alike
            ]
            self._alike_left += range(len(alike), 0, -1)
            if len(alike) > 1:
                self._alike += (tuple([choice.part.name for choice in alike]),)
        for names in self._demand.same_subtree:
            self._subtrees.append(
                [at for at, choice in enumerate(self._choices) if choice.part.name in names]
            )

    def adds_up(self) -> bool:
        """Refuse by counting what no order of choices could satisfy."""
        if len(self._choices) < 2 or len(self._demand.parts) < 2:
            return True
        askers: dict[str, list[tuple[int, frozenset[str]]]] = {}
        for choice in self._choices:
            for resource, amount in choice.amounts:
                askers.setdefault(resource, []).append((amount, choice.uuids))
        for resource, asked in askers.items():
            if len(asked) > 1:
                amounts, options = zip(*asked, strict=True)
                if self._most(resource, set().union(*options)) < sum(amounts):
                    return False
        named = [choice.uuids for choice in self._choices if choice.part.name] if self._demand.isolate else []
        if len(set().union(*named)) < len(named):
            return False
        counts = self._alike_left
        return all(self._enough(at, 0) for at, left in enumerate(counts) if left > 1 and counts[at - 1] == 1)

    def _most(self, resource: str, uuids: set[str]) -> int:
        offers = {uuid: self._supply.left[uuid, resource] for uuid in uuids}
        if self._bound is None or self._credit:
            return sum(offers.values())
        return self._bound.most(resource, offers)

    def solve(self, at: int, first: int) -> Iterator[_Fit]:
        if at == len(self._choices):
            yield from self._finish()
            return
        choice = self._choices[at]
        more_alike = self._alike_left[at] > 1
        in_order = more_alike and self._variety is not Variety.MAPPINGS
        tried: list[Provider] = []
        dead_ends: set[object] = set()
        for place in range(first, len(choice.options)):
            provider = choice.options[place]
            self._budget.spend()
            untouched = provider.uuid not in self._uses
            if not self._times(choice, provider) or (untouched and self._repeats(provider, tried, dead_ends)):
                continue
            if more_alike and not self._enough(at, place if in_order else 0):
                return
            found = self._found
            self._choose(choice, provider)
            if self._stands(at):
                yield from self.solve(at + 1, place if in_order else 0)
            self._take_back(choice, provider)
            if untouched and found == self._found and place + 1 < len(choice.options):
                dead_ends.add(self._alike_providers.role(provider, self._choices, self._supply))

    def _choose(self, choice: Choice, provider: Provider) -> None:
        self._supply.draw(provider, choice.amounts)
        self._chosen.append(provider)
        self._uses[provider.uuid] = self._uses.get(provider.uuid, 0) + 1
        if self._demand.isolate and choice.part.name:
            self._isolated.add(provider.uuid)

    def _take_back(self, choice: Choice, provider: Provider) -> None:
        self._supply.draw(provider, choice.amounts, -1)
        self._chosen.pop()
        if uses := self._uses.pop(provider.uuid) - 1:
            self._uses[provider.uuid] = uses
        if choice.part.name:
            self._isolated.discard(provider.uuid)

    @cached_property
    def _alike_providers(self) -> AlikeProviders:
        return AlikeProviders(self._fleet, self._host, self._demand, self._credit, self._bound)

    def _rank(self, choice: Choice, roomy: bool | None, provider: Provider) -> tuple[bool, bool, bool, int]:
        """What is held already, then idle devices, then the host's own providers, then by what is left."""
        resource = choice.amounts[0][0] if choice.amounts else ""
        left = 0 if roomy is None else self._supply.left.get((provider.uuid, resource), 0)
        idle = self._bound is not None and self._bound.idle(provider.uuid, resource) > 0
        return (
            provider.uuid not in self._credit,
            not idle,
            provider.root != self._host.uuid,
            -left if roomy else left,
        )

    def _times(self, choice: Choice, provider: Provider) -> int:
        if not self._nested and any(p.root == provider.root and p is not provider for p in self._chosen):
            return 0
        times = self._supply.times(provider, choice.amounts)
        if not (self._demand.isolate and choice.part.name):
            return times
        return 0 if provider.uuid in self._isolated else min(times, 1)

    def _enough(self, at: int, first: int) -> bool:
        choice = self._choices[at]
        missing = self._alike_left[at]
        for provider in choice.options[first:]:
            missing -= self._times(choice, provider)
            if missing <= 0:
                return True
        return False

    def _repeats(self, provider: Provider, tried: list[Provider], dead_ends: set[object]) -> bool:
        """Whether an untouched provider that was tried for this choice has shown all that this one could."""
        if dead_ends and self._alike_providers.role(provider, self._choices, self._supply) in dead_ends:
            return True
        if self._variety is not Variety.OUTCOMES:
            return False
        if any(self._alike_providers.look(provider) == self._alike_providers.look(other) for other in tried):
            return True
        tried.append(provider)
        return False

    def _stands(self, at: int) -> bool:
        """Whether the choices so far, the last being for the choice `at`, can still be completed."""
        part = self._choices[at].part
        if not part.name and part.traits.required and not self._may_gather(part):
            return False
        for members in self._subtrees:
            if at in members and not self._shares_subtree(members):
                return False
        if self._bound is None:
            return True
        draws = {
            (uuid, resource): amount - self._credit.get(uuid, {}).get(resource, 0)
            for uuid, amounts in self._allocations().items()
            for resource, amount in amounts.items()
        }
        return self._bound.overfilled_by(draws) is None

    def _may_gather(self, part: Part) -> bool:
        """Whether the unnamed part's providers, chosen or yet to be, have its traits between them."""
        traits: set[str] = set()
        for at, choice in enumerate(self._choices):
            if choice.part is part:
                for provider in self._chosen[at : at + 1] or choice.options:
                    traits.update(provider.traits)
        return part.traits.accepts(traits)

    def _shares_subtree(self, members: list[int]) -> bool:
        chosen = [self._chosen[at].uuid for at in members if at < len(self._chosen)]
        if chosen[-1] not in self._lineages:
            self._lineages[chosen[-1]] = lineage(self._fleet, chosen[-1])
        above_all = set.intersection(*[self._lineages[uuid] for uuid in chosen])
        if not above_all.isdisjoint(chosen):
            return True
        return any(not above_all.isdisjoint(self._choices[at].uuids) for at in members[len(chosen) :])

    def _allocations(self) -> Allocations:
        allocations: Allocations = {}
        for choice, provider in zip(self._choices, self._chosen, strict=False):
            for resource, amount in choice.amounts:
                amounts = allocations.setdefault(provider.uuid, {})
                amounts[resource] = amounts.get(resource, 0) + amount
        return allocations

    def _finish(self) -> Iterator[_Fit]:
        mappings: Mappings = {}
        for choice, provider in zip(self._choices, self._chosen, strict=True):
            if provider.uuid not in (providers := mappings.setdefault(choice.part.name, [])):
                providers.append(provider.uuid)
        for fit in self._complete(self._allocations(), mappings, self._alike):
            self._found += 1
            yield fit


def _hardest_first(alike: list[Choice]) -> tuple[int, int]:
    return len(alike[0].options), -sum([amount for _, amount in alike[0].amounts])
