"""A shape's traits on Nova's hosts, where the child that gives a class may have them, as in a flavor."""

from msgspec.structs import replace

from earmark.core.cards.bound import bindings_of
from earmark.core.model import Demand, Filter, Fleet, Host, Provider


def apply_child_traits(fleet: Fleet, demand: Demand) -> None:
    """Rewrite a copy of the fleet so that testing each root gives Nova's answer.

    A root gains the traits that its giving children have, and the children that would not do give nothing.
    """
    if not demand.traits:
        return
    for host in [host for host in fleet.hosts() if len(host.providers) > 1 and not host.record.native]:
        asked = _classes_asked(host, demand)
        for provider in host.providers:
            if provider.parent is not None and demand.traits.bars(provider.traits):
                _withhold(fleet, provider, asked)
        for any_of in demand.traits.required:
            if set(any_of).isdisjoint(host.root.traits):
                _require_of_children(fleet, host, any_of, asked)


def with_child_traits(fleet: Fleet, demand: Demand) -> Demand:
    """The demand with the traits that some child has asked of the providers that give its classes.

    This is for a plan, whose other claims must still find the fleet as it is.
    """
    on_children = {trait for p in fleet.providers.values() if p.parent is not None for trait in p.traits}
    required = tuple(any_of for any_of in demand.traits.required if not on_children.isdisjoint(any_of))
    forbidden = tuple(trait for trait in demand.traits.forbidden if trait in on_children)
    if not (required or forbidden):
        return demand
    unnamed, *named = demand.parts
    of_the_root = tuple(any_of for any_of in demand.traits.required if any_of not in required)
    return replace(
        demand,
        parts=(replace(unnamed, traits=Filter(required, forbidden)), *named),
        traits=replace(demand.traits, required=of_the_root),
    )


def _classes_asked(host: Host, demand: Demand) -> set[str]:
    devices = {binding.resource for binding in bindings_of(host.bound) if binding.profile in demand.devices}
    return devices | dict(demand.parts[0].resources).keys()


def _require_of_children(fleet: Fleet, host: Host, any_of: tuple[str, ...], asked: set[str]) -> None:
    having = [provider for provider in host.providers if not set(any_of).isdisjoint(provider.traits)]
    given = {resource for provider in having for resource in provider.inventories} & asked
    if not given:
        return
    for provider in host.providers:
        if provider not in having:
            _withhold(fleet, provider, given)
    root = fleet.providers[host.uuid]
    gained = {trait for provider in having for trait in provider.traits if trait in any_of}
    fleet.put(replace(root, traits=tuple(sorted({*root.traits, *gained}))))


def _withhold(fleet: Fleet, provider: Provider, classes: set[str]) -> None:
    provider = fleet.providers[provider.uuid]
    full = {
        name: replace(held, reserved=held.total)
        for name, held in provider.inventories.items()
        if name in classes
    }
    if full:
        fleet.put(replace(provider, inventories=provider.inventories | full))
