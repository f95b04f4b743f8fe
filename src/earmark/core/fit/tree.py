"""Every way that a demand fits one host, lazily, the tightest first."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from earmark.core.fit.bare_parts import sit_lowest
from earmark.core.fit.budget import Budget
from earmark.core.fit.choices import Supply, choices_of
from earmark.core.fit.devices import Slice, has_room, slicings
from earmark.core.fit.locality import Locator
from earmark.core.fit.solver import AlikeParts, Mappings, Solver, Variety
from earmark.core.model import NOWHERE, Allocations, Demand, Device, Fleet, Holding, Host, Part
from earmark.core.model.interning import shared_amounts
from earmark.core.model.topology import Cell


class Fit(NamedTuple):
    """`devices` are those kept from the credit, or to be cut."""

    allocations: Allocations
    mappings: Mappings
    devices: tuple[Device | Slice, ...]
    alike: AlikeParts = ()
    cells: tuple[Cell, ...] = ()


def fits(
    fleet: Fleet,
    host: Host,
    demand: Demand,
    budget: Budget,
    *,
    credit: Holding = NOWHERE,
    variety: Variety = Variety.OUTCOMES,
    roomy: bool | None = False,
    nested: bool = True,
) -> Iterator[Fit]:
    """`credit` is what the claim holds now and may use again.

    `roomy` tries the emptiest providers first, and with None their room has no part in the order.
    Unless `nested`, a fit takes from at most one provider of any tree.
    The fleet may be written between two fits, if it is put back before the next is asked for.
    """
    if not demand.accepts(host.root.traits, host.labels):
        return iter(())
    kept = credit.devices if credit.host == host.uuid else ()
    if demand.devices and host.bound is None and not has_room(fleet, host, demand.devices, kept):
        return iter(())
    supply = Supply(fleet, credit.allocations)
    locator = Locator(fleet, host, demand, budget, credit, roomy) if demand.locality else None
    if len(host.providers) == 1 and host.bound is None and not fleet.sharers and _is_plain(demand):
        return _from_root(fleet, host, demand, budget, supply, kept, locator)
    choices = choices_of(fleet, host, demand, supply)
    if choices is None:
        return iter(())
    complete = partial(_completed, fleet, host, demand, budget, kept, locator)
    solver = Solver(fleet, host, demand, budget, supply, variety, nested, complete)
    solver.arrange(choices, roomy)
    return solver.solve(0, 0) if solver.adds_up() else iter(())


@lru_cache(maxsize=1024)
def _is_plain(demand: Demand) -> bool:
    """Whether it asks only for amounts and devices, from no provider in particular."""
    return len(demand.parts) == 1 and (part := demand.parts[0]) == Part("", part.resources, part.devices)


def _from_root(
    fleet: Fleet,
    host: Host,
    demand: Demand,
    budget: Budget,
    supply: Supply,
    kept: tuple[Device, ...],
    locator: Locator | None,
) -> Iterator[Fit]:
    """With one provider to take from, there is nothing to choose but the devices."""
    amounts = demand.parts[0].resources
    budget.spend(len(amounts))
    if supply.covers(host.root, amounts):
        allocations = {host.uuid: shared_amounts(amounts)} if amounts else {}
        mappings = {"": [host.uuid]} if amounts else {}
        if locator is not None:
            yield from _located(locator, allocations, mappings)
            return
        for devices in slicings(fleet, host, demand, mappings, kept, budget):
            yield Fit(allocations, mappings, devices)


def _located(locator: Locator, allocations: Allocations, mappings: Mappings) -> Iterator[Fit]:
    for way in locator.ways(allocations, mappings):
        yield Fit(way.allocations, mappings, way.devices, (), way.cells)


def _completed(
    fleet: Fleet,
    host: Host,
    demand: Demand,
    budget: Budget,
    kept: tuple[Device, ...],
    locator: Locator | None,
    allocations: Allocations,
    mappings: Mappings,
    alike: AlikeParts,
) -> Iterator[Fit]:
    """Each way to add the devices, once the providers are chosen."""
    if locator is not None:
        found = _located(locator, allocations, mappings)
    else:
        ways = slicings(fleet, host, demand, mappings, kept, budget)
        found = (Fit(allocations, mappings, devices, alike) for devices in ways)
    for fit in found:
        if len(fit.devices) < 2 or sit_lowest(fleet, demand, mappings, _hung_on(host, fit)):
            yield fit


def _hung_on(host: Host, fit: Fit) -> list[str]:
    """The provider of each device's card."""
    providers = {card.address: card.provider for card in host.cards}
    cards = (host.cards[d.card].address if isinstance(d, Slice) else d.card for d in fit.devices)
    return [providers.get(address) or host.uuid for address in cards]
