"""Every way that a demand fits one host, lazily, the tightest first."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from earmark.model import Allocations, Demand, Device, Fleet, Holding, Provider, Site
from earmark.rules.bound import BoundSite
from earmark.search.budget import Budget
from earmark.search.devices import Slice, has_room, slicings
from earmark.search.needs import Need, Supply, lineage, needs_of

_NOTHING_HELD = Holding(None, {})


class Fit(NamedTuple):
    """`mappings` gives each part's providers. `devices` are those kept from the credit, or to be cut.

    The parts in each set of `alike` could trade providers.
    """

    allocations: Allocations
    mappings: dict[str, list[str]]
    devices: tuple[Device | Slice, ...]
    alike: tuple[tuple[str, ...], ...] = ()


class Variety(Enum):
    """Which fits count as different."""

    OUTCOMES = auto()  # providers that are alike stand for each other
    ALLOCATIONS = auto()  # parts that are alike stand for each other
    MAPPINGS = auto()  # every assignment of parts to providers


def fits(
    fleet: Fleet,
    site: Site,
    demand: Demand,
    budget: Budget,
    *,
    credit: Holding = _NOTHING_HELD,
    variety: Variety = Variety.OUTCOMES,
    roomy: bool = False,
    nested: bool = True,
) -> Iterator[Fit]:
    """`credit` is what the claim holds now and may use again. `roomy` tries the emptiest providers first.

    Unless `nested`, a fit takes from at most one provider of any tree.
    The fleet may be written between two fits, if it is put back before the next is asked for.
    """
    if not demand.traits.accepts(site.root.traits) or any(site.labels.get(k) != v for k, v in demand.labels):
        return iter(())
    kept = credit.devices if credit.host == site.uuid else ()
    if not has_room(fleet, site, demand, kept):
        return iter(())
    supply = Supply(fleet, credit.allocations)
    needs = needs_of(fleet, site, demand, supply)
    if needs is None:
        return iter(())
    solver = _Solver(fleet, site, demand, budget, supply, variety, kept, nested)
    solver.arrange(needs, credit.allocations, roomy)
    return solver.solve(0, 0) if solver.adds_up() else iter(())


class _Solver:
    """Backtracks over the needs. Those of one kind are adjacent, and share one list of options."""

    def __init__(
        self,
        fleet: Fleet,
        site: Site,
        demand: Demand,
        budget: Budget,
        supply: Supply,
        variety: Variety,
        kept: tuple[Device, ...],
        nested: bool,
    ) -> None:
        self._nested, self._alike = nested, tuple[tuple[str, ...], ...]()
        self._fleet, self._site, self._demand, self._budget = fleet, site, demand, budget
        self._supply, self._variety, self._kept = supply, variety, kept
        self._bound = BoundSite(fleet, site) if site.bound is not None else None
        self._credit: Allocations = {}
        self._needs: list[Need] = []
        self._alike_left: list[int] = []  # for each need, how many of its kind remain, itself included
        self._chosen: list[Provider] = []
        self._looks: dict[str, object] = {}

    def arrange(self, needs: list[Need], credit: Allocations, roomy: bool) -> None:
        self._credit = credit
        kinds: dict[object, list[Need]] = {}
        for need in needs:
            kinds.setdefault(need.kind, []).append(need)
        for alike in sorted(kinds.values(), key=_hardest_first):
            options = alike[0].options
            if len(options) > 1:
                options.sort(key=lambda provider, need=alike[0]: self._rank(need, provider, roomy))  # type: ignore[misc]
            self._needs += [need._replace(options=options) for need in alike] if len(alike) > 1 else alike
            self._alike_left += range(len(alike), 0, -1)
            if len(alike) > 1:
                self._alike += (tuple(need.part.name for need in alike),)

    def adds_up(self) -> bool:
        """Refuse by counting what no order of choices could satisfy."""
        if len(self._needs) < 2 or len(self._demand.parts) < 2:
            return True
        for resource, total in self._demand.resources.items():
            sources = {p.uuid for need in self._needs if resource in dict(need.amounts) for p in need.options}
            if sum(self._supply.left[uuid, resource] for uuid in sources) < total:
                return False
        named = [need for need in self._needs if need.part.name]
        if self._demand.isolate and len({p.uuid for need in named for p in need.options}) < len(named):
            return False
        return all(self._enough(at, 0) for at, left in enumerate(self._alike_left) if left > 1)

    def solve(self, at: int, first: int) -> Iterator[Fit]:
        if at == len(self._needs):
            yield from self._finish()
            return
        need, more_alike = self._needs[at], self._alike_left[at] > 1
        tried: list[Provider] = []
        for place in range(first, len(need.options)):
            provider = need.options[place]
            self._budget.spend()
            if not self._times(need, provider) or self._repeats(provider, tried):
                continue
            if more_alike and not self._enough(at, place if self._variety is not Variety.MAPPINGS else 0):
                return
            self._supply.draw(provider, need.amounts)
            self._chosen.append(provider)
            if self._stands(need):
                in_order = more_alike and self._variety is not Variety.MAPPINGS
                yield from self.solve(at + 1, place if in_order else 0)
            self._chosen.pop()
            self._supply.draw(provider, need.amounts, -1)

    def _rank(self, need: Need, provider: Provider, roomy: bool) -> tuple[bool, bool, bool, int]:
        """What is held already, then idle devices, then the host's own providers, then by what is left."""
        resource = need.amounts[0][0] if need.amounts else ""
        left = self._supply.left.get((provider.uuid, resource), 0)
        idle = self._bound is not None and self._bound.idle(provider.uuid, resource) > 0
        return (
            provider.uuid not in self._credit,
            not idle,
            provider.root != self._site.uuid,
            -left if roomy else left,
        )

    def _times(self, need: Need, provider: Provider) -> int:
        if not self._nested and any(p.root == provider.root and p is not provider for p in self._chosen):
            return 0
        times = self._supply.times(provider, need.amounts)
        if not (self._demand.isolate and need.part.name):
            return times
        taken = any(p is provider and n.part.name for n, p in zip(self._needs, self._chosen, strict=False))
        return 0 if taken else min(times, 1)

    def _enough(self, at: int, first: int) -> bool:
        need, missing = self._needs[at], self._alike_left[at]
        for provider in need.options[first:]:
            missing -= self._times(need, provider)
            if missing <= 0:
                return True
        return False

    def _repeats(self, provider: Provider, tried: list[Provider]) -> bool:
        """Whether an untouched provider just like this one was already tried for this need."""
        if self._variety is not Variety.OUTCOMES or any(provider is chosen for chosen in self._chosen):
            return False
        if any(self._look(provider) == self._look(other) for other in tried):
            return True
        tried.append(provider)
        return False

    def _look(self, provider: Provider) -> object:
        """All that tells a provider from its siblings. One with children, cards or credit is unique."""
        look = self._looks.get(provider.uuid)
        if look is None:
            uuid, site = provider.uuid, self._site
            unique = provider.parent is None or uuid in self._credit or provider.root != site.uuid
            if (
                unique
                or any(p.parent == uuid for p in site.providers)
                or any(c.provider == uuid for c in site.cards)
            ):
                look = uuid
            else:
                bindings = self._bound.bindings.items() if self._bound else ()
                cards = [(key[1], at, b.profile, b.made) for key, (at, b) in bindings if key[0] == uuid]
                usage = dict(self._fleet.usage(uuid))
                look = (
                    provider.parent,
                    provider.traits,
                    provider.aggregates,
                    provider.inventories,
                    usage,
                    cards,
                )
            self._looks[uuid] = look
        return look

    def _stands(self, need: Need) -> bool:
        """Whether the choices so far, the last being for `need`, can still be completed."""
        if not all(
            self._shares_subtree(names) for names in self._demand.same_subtree if need.part.name in names
        ):
            return False
        if self._bound is None:
            return True
        draws = {
            (uuid, resource): amount - self._credit.get(uuid, {}).get(resource, 0)
            for uuid, amounts in self._allocations().items()
            for resource, amount in amounts.items()
        }
        return self._bound.overfilled_by(draws) is None

    def _shares_subtree(self, names: tuple[str, ...]) -> bool:
        members = [at for at, need in enumerate(self._needs) if need.part.name in names]
        chosen = [self._chosen[at] for at in members if at < len(self._chosen)]
        above_all = set.intersection(*(lineage(self._fleet, provider.uuid) for provider in chosen))
        open_options = (p for at in members[len(chosen) :] for p in self._needs[at].options)
        return any(p.uuid in above_all for p in chosen) or any(p.uuid in above_all for p in open_options)

    def _allocations(self) -> Allocations:
        allocations: Allocations = {}
        for need, provider in zip(self._needs, self._chosen, strict=False):
            for resource, amount in need.amounts:
                amounts = allocations.setdefault(provider.uuid, {})
                amounts[resource] = amounts.get(resource, 0) + amount
        return allocations

    def _finish(self) -> Iterator[Fit]:
        mappings: dict[str, list[str]] = {}
        for need, provider in zip(self._needs, self._chosen, strict=True):
            if provider.uuid not in (providers := mappings.setdefault(need.part.name, [])):
                providers.append(provider.uuid)
        for part in self._demand.parts:
            if part.traits.required and not part.name and part.resources:
                traits = {trait for uuid in mappings[""] for trait in self._fleet.providers[uuid].traits}
                if not part.traits.accepts(traits):
                    return
        allocations = self._allocations()
        for devices in slicings(self._fleet, self._site, self._demand, mappings, self._kept, self._budget):
            yield Fit(allocations, mappings, devices, self._alike)


def _hardest_first(alike: list[Need]) -> tuple[int, int]:
    return len(alike[0].options), -sum(amount for _, amount in alike[0].amounts)
