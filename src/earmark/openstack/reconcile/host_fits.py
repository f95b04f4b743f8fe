"""Every way in which a demand can lie on one host.

The search's own solver answers, on an empty copy of the host that has what is known built into it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from earmark.core.fit.budget import Budget
from earmark.core.fit.solver import Variety
from earmark.core.fit.tree import fits
from earmark.core.model import Allocations, Demand, Filter, Fleet, Inventory, Part, Provider

# class -> provider -> amount
Fixed = dict[str, dict[str, int]]


class HostFit(NamedTuple):
    """`providers` gives the provider of each named part."""

    allocations: Allocations
    providers: dict[str, str]


def host_fits(
    root: str,
    reach: Sequence[Provider],
    demand: Demand,
    pins: Mapping[str, str],
    fixed: Fixed,
    *,
    every_mapping: bool,
) -> Iterator[HostFit]:
    """`pins` holds named parts to providers. Raises SearchLimit."""
    fleet = Fleet.of([_emptied(provider, root, fixed) for provider in reach])
    pinned = replace(demand, parts=tuple(_pinned(part, pins) for part in demand.parts))
    variety = Variety.MAPPINGS if every_mapping else Variety.ALLOCATIONS
    for fit in fits(fleet, fleet.host(root), pinned, Budget(), variety=variety):
        yield HostFit(fit.allocations, {name: uuids[0] for name, uuids in fit.mappings.items() if name})


def _emptied(provider: Provider, root: str, fixed: Fixed) -> Provider:
    """Reservations and unit limits are dropped: they may have been set after the server was placed."""
    inventories = {
        resource: Inventory(
            fixed[resource].get(provider.uuid, 0) if resource in fixed else max(held.total, held.capacity)
        )
        for resource, held in provider.inventories.items()
    }
    # Its uuid serves as a trait that no other provider has, and the root's as an aggregate of them all.
    provider = replace(
        provider, inventories=inventories, traits=(*provider.traits, provider.uuid), aggregates=(root,)
    )
    return provider if provider.root == root else replace(provider, root=provider.uuid, parent=None)


def _pinned(part: Part, pins: Mapping[str, str]) -> Part:
    return replace(part, traits=Filter(((pins[part.name],),))) if part.name in pins else part
