"""A demand on one host, as a list of choices to make."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from earmark.model import Allocations, Amounts, Demand, Fleet, Part, Provider, Site
from earmark.rules.capacity import free


class Need(NamedTuple):
    """Amounts that one of `options` must give. Needs with an equal `kind` can swap providers."""

    part: Part
    amounts: Amounts
    options: list[Provider]
    kind: object


class Supply:
    """What each provider can still give one request. `credit` is what the request holds already."""

    __slots__ = ("_credit", "_fleet", "left")

    def __init__(self, fleet: Fleet, credit: Allocations) -> None:
        self._fleet, self._credit = fleet, credit
        self.left: dict[tuple[str, str], int] = {}

    def covers(self, provider: Provider, amounts: Amounts) -> bool:
        """Whether the provider could give these amounts if the request took nothing else from it."""
        credit: Mapping[str, int] = self._credit.get(provider.uuid, {})
        for resource, amount in amounts:
            inventory, held = provider.inventories.get(resource), credit.get(resource, 0)
            if inventory is None or not (amount == held or inventory.allows(amount)):
                return False
            # `max_unit` bounds the sum over all parts, as a claim holds one amount of each class.
            most = min(free(self._fleet, provider, resource) + held, max(inventory.max_unit, held))
            self.left[provider.uuid, resource] = most
            if amount > most:
                return False
        return True

    def times(self, provider: Provider, amounts: Amounts) -> int:
        """How many times over the provider can still give these amounts."""
        return min(
            [self.left[provider.uuid, resource] // amount for resource, amount in amounts], default=1 << 30
        )

    def draw(self, provider: Provider, amounts: Amounts, sign: int = 1) -> None:
        for resource, amount in amounts:
            self.left[provider.uuid, resource] -= sign * amount


def lenders(fleet: Fleet, site: Site) -> list[Provider]:
    """The sharing providers outside a tree that have an aggregate in common with it."""
    if not fleet.sharers:
        return []
    aggregates = {aggregate for provider in site.providers for aggregate in provider.aggregates}
    sharers = (fleet.providers[uuid] for uuid in fleet.sharers)
    found = [p for p in sharers if p.root != site.uuid and not aggregates.isdisjoint(p.aggregates)]
    return sorted(found, key=lambda provider: provider.name)


def needs_of(fleet: Fleet, site: Site, demand: Demand, supply: Supply) -> list[Need] | None:
    """The needs in the demand's order, or None if one has no option."""
    providers = [*site.providers, *lenders(fleet, site)]
    needs = []
    for part in demand.parts:
        suitable = _suitable(fleet, part, providers)
        if part.name:
            subtrees = tuple(part.name in names for names in demand.same_subtree)
            kind = (part.resources, part.devices, part.traits, part.aggregates, part.in_tree, subtrees)
            wanted: Iterable[tuple[Amounts, object]] = [(part.resources, kind)]
        elif part.resources:
            wanted = [((amount,), amount) for amount in part.resources]
        elif site.root in suitable and part.traits.accepts(site.root.traits):
            continue
        else:
            return None
        for amounts, key in wanted:
            options = [provider for provider in suitable if supply.covers(provider, amounts)]
            if not options:
                return None
            needs.append(Need(part, amounts, options, key))
    return needs


def _suitable(fleet: Fleet, part: Part, providers: list[Provider]) -> list[Provider]:
    if part.in_tree is not None:
        providers = [provider for provider in providers if provider.root == part.in_tree]
    if part.traits and part.name:
        providers = [provider for provider in providers if part.traits.accepts(provider.traits)]
    elif part.traits:
        providers = [provider for provider in providers if not part.traits.bars(provider.traits)]
    if part.aggregates and part.name:
        providers = [provider for provider in providers if part.aggregates.accepts(provider.aggregates)]
    elif part.aggregates:
        # For the unnamed part, a root's aggregates span its tree.
        providers = [
            provider
            for provider in providers
            if part.aggregates.accepts(provider.aggregates + fleet.providers[provider.root].aggregates)
        ]
    return providers


def lineage(fleet: Fleet, uuid: str) -> set[str]:
    """A provider and all those above it."""
    line, provider = {uuid}, fleet.providers.get(uuid)
    while provider is not None and provider.parent is not None:
        line.add(provider.parent)
        provider = fleet.providers.get(provider.parent)
    return line
