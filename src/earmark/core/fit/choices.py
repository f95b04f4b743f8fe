"""A demand on one host, as a list of choices to make."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from earmark.core.cards.bound import BoundHost
from earmark.core.model import Allocations, Amounts, Demand, Fleet, Host, Part, Provider


class Choice(NamedTuple):
    """Amounts that one of `options` must give. Choices with an equal `kind` can swap providers.

    `uuids` are those of the options.
    """

    part: Part
    amounts: Amounts
    options: list[Provider]
    uuids: frozenset[str]
    kind: object


class Supply:
    """What each provider can still give one request. `credit` is what the request holds already."""

    __slots__ = ("_fleet", "credit", "left")

    def __init__(self, fleet: Fleet, credit: Allocations) -> None:
        self._fleet = fleet
        self.credit = credit
        self.left: dict[tuple[str, str], int] = {}

    def covering(self, providers: list[Provider], amounts: Amounts) -> list[Provider]:
        if not amounts:
            return list(providers)
        first = amounts[0][0]
        return [p for p in providers if first in p.inventories and self.covers(p, amounts)]

    def covers(self, provider: Provider, amounts: Amounts) -> bool:
        """Whether the provider could give these amounts if the request took nothing else from it."""
        credit: Mapping[str, int] = self.credit.get(provider.uuid, {})
        for resource, amount in amounts:
            inventory = provider.inventories.get(resource)
            held = credit.get(resource, 0)
            if inventory is None or not (amount == held or inventory.allows(amount)):
                return False
            # `max_unit` bounds the sum over all parts, as a claim holds one amount of each class.
            most = min(self._fleet.free(provider, resource) + held, max(inventory.max_unit, held))
            self.left[provider.uuid, resource] = most
            if amount > most:
                return False
        return True

    def times(self, provider: Provider, amounts: Amounts) -> int:
        """How many times over the provider can still give these amounts."""
        times = 1 << 30
        for resource, amount in amounts:
            times = min(times, self.left[provider.uuid, resource] // amount)
        return times

    def draw(self, provider: Provider, amounts: Amounts, sign: int = 1) -> None:
        for resource, amount in amounts:
            self.left[provider.uuid, resource] -= sign * amount


def lenders(fleet: Fleet, host: Host, held: Allocations) -> list[Provider]:
    """The sharing providers outside a tree that have an aggregate in common with it.

    One that is closed gives nothing new, and goes on lending what is `held` of it.
    """
    if not fleet.sharers:
        return []
    aggregates = {aggregate for provider in host.providers for aggregate in provider.aggregates}
    sharers = (fleet.providers[uuid] for uuid in fleet.sharers)
    found = [p for p in sharers if p.root != host.uuid and not aggregates.isdisjoint(p.aggregates)]
    lending = [p for p in found if p.uuid in held or fleet.host(p.root).closed is None]
    return sorted(lending, key=lambda provider: provider.name)


def choices_of(fleet: Fleet, host: Host, demand: Demand, supply: Supply) -> list[Choice] | None:
    """The choices in the demand's order, or None if one has no option."""
    providers = [*host.providers, *lenders(fleet, host, supply.credit)]
    choices: list[Choice] = []
    for part in demand.parts:
        if choices and part.name and _asks_the_same(part, choices[-1].part):
            choices.append(_named_choice(demand, part, choices[-1].options, choices[-1].uuids))
            continue
        suitable = _for_named(part, providers) if part.name else _for_unnamed(host, part, providers)
        if not (part.name or part.resources):
            draws_devices = part.devices and host.bound is not None
            if host.root not in suitable or not (draws_devices or part.traits.accepts(host.root.traits)):
                return None
        for amounts in [part.resources] if part.name else [(amount,) for amount in part.resources]:
            options = supply.covering(suitable, amounts)
            if not options:
                return None
            uuids = frozenset([provider.uuid for provider in options])
            choice = _named_choice(demand, part, options, uuids) if part.name else None
            choices.append(choice or Choice(part, amounts, options, uuids, amounts))
    if demand.devices and host.bound is not None:
        devices = list(_bound_devices(fleet, host, demand, supply))
        return choices + devices if all(choice.options for choice in devices) else None
    return choices


def _bound_devices(fleet: Fleet, host: Host, demand: Demand, supply: Supply) -> Iterator[Choice]:
    """Where Nova divides the cards, a device is one unit from a provider that is bound to its profile."""
    bindings = BoundHost(fleet, host).bindings
    # The unnamed part's traits are those of all its providers, these too.
    part = next((part for part in demand.parts if not part.name and part.devices and part.traits), Part())
    for profile, count in demand.devices.items():
        keys = [key for key, (_, binding) in bindings.items() if binding.profile == profile]
        resource = keys[0][1] if keys else ""
        amounts = ((resource, 1),)
        offering = (fleet.providers[uuid] for uuid, each in keys if each == resource)
        options = supply.covering([p for p in offering if not part.traits.bars(p.traits)], amounts)
        uuids = frozenset([provider.uuid for provider in options])
        yield from [Choice(part, amounts, options, uuids, profile)] * count


def _asks_the_same(part: Part, other: Part) -> bool:
    tests, others = ((p.resources, p.traits, p.aggregates, p.in_tree, not p.devices) for p in (part, other))
    return bool(other.name) and tests == others


def _named_choice(demand: Demand, part: Part, options: list[Provider], uuids: frozenset[str]) -> Choice:
    """Parts whose tests differ are alike all the same on a host where the same providers pass them."""
    subtrees = tuple([part.name in names for names in demand.same_subtree])
    kind = part.resources, part.devices, uuids, subtrees, is_bare(part)
    return Choice(part, part.resources, options, uuids, kind)


def is_bare(part: Part) -> bool:
    """Whether it is a named part that any provider would suit."""
    return bool(part.name) and not (part.resources or part.traits or part.aggregates or part.in_tree)


def _for_named(part: Part, providers: list[Provider]) -> list[Provider]:
    if is_bare(part) and not part.devices:
        # It can only be there to gather other parts below it, and below the root they always are.
        return [provider for provider in providers if provider.parent is not None] or providers
    if part.in_tree is not None:
        providers = [provider for provider in providers if provider.root == part.in_tree]
    if part.traits:
        providers = [provider for provider in providers if part.traits.accepts(provider.traits)]
    if part.aggregates:
        providers = [provider for provider in providers if part.aggregates.accepts(provider.aggregates)]
    return providers


def _for_unnamed(host: Host, part: Part, providers: list[Provider]) -> list[Provider]:
    """Required traits are tested later, on the chosen providers together."""
    if part.in_tree is not None:
        providers = list(host.providers) if part.in_tree == host.uuid else []
    if part.traits.forbidden:
        providers = [provider for provider in providers if not part.traits.bars(provider.traits)]
    if not (aggregates := part.aggregates):
        return providers
    # A root's aggregates admit its whole tree, and bar all that the host might borrow too.
    if aggregates.bars(host.root.aggregates):
        return []
    admitted = host.uuid if aggregates.accepts(host.root.aggregates) else None
    return [
        p
        for p in providers
        if aggregates.accepts(p.aggregates) or (p.root == admitted and not aggregates.bars(p.aggregates))
    ]


def lineage(fleet: Fleet, uuid: str) -> set[str]:
    """A provider and all those above it."""
    line = {uuid}
    provider = fleet.providers.get(uuid)
    while provider is not None and provider.parent is not None:
        line.add(provider.parent)
        provider = fleet.providers.get(provider.parent)
    return line
