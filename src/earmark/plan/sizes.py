"""How large a claim is, for choosing which to move first."""

from collections import Counter
from collections.abc import Iterable

from earmark.model import HOST_SCOPE, Claim, Site
from earmark.rules.cards import geometries
from earmark.search import HostIndex, counting, measures, narrowing
from earmark.search.index import Mask

# Stands beside the resource classes for a host's cards, counted in whole cards.
CARDS = "cards"


def amounts(index: HostIndex, claims: Iterable[Claim], site: Site) -> dict[str, float]:
    """What these claims hold of one host."""
    fleet, totals = index.fleet, dict[str, float]()
    for claim in claims:
        for uuid, held in claim.holding.allocations.items():
            if fleet.providers[uuid].root == site.uuid:
                totals |= {resource: totals.get(resource, 0) + n for resource, n in held.items()}
        if claim.holding.devices and claim.holding.host == site.uuid:
            cards = {card.address: g for card, g in zip(site.cards, geometries(fleet, site), strict=True)}
            for device in claim.holding.devices:
                if (card := cards.get(device.card)) and (cut := card.cuts.get(device.profile)):
                    totals[CARDS] = totals.get(CARDS, 0) + cut.size / card.slots
    return totals


def total(index: HostIndex, site: Site, dimension: str) -> float:
    return len(site.cards) if dimension == CARDS else measures.capacity(index, site, dimension)


def used(index: HostIndex, site: Site, dimension: str) -> float:
    if dimension == CARDS:
        return len(site.cards) - measures.free_cards(index, site)
    return sum([index.fleet.usage(provider.uuid).get(dimension, 0) for provider in site.providers])


def dimensions(site: Site) -> list[str]:
    classes = {resource: None for provider in site.providers for resource in provider.inventories}
    return [*classes, CARDS] if site.cards else list(classes)


def load(index: HostIndex, site: Site) -> float:
    """The share in use of whatever the host has least left of."""
    return max((used(index, site, d) / max(total(index, site, d), 1) for d in dimensions(site)), default=0.0)


def share(index: HostIndex, claims: Iterable[Claim], site: Site) -> float:
    """The shares of its host that claims hold, summed over the dimensions."""
    return sum(n / max(total(index, site, d), 1) for d, n in amounts(index, claims, site).items())


def holding(index: HostIndex, claims: Iterable[Claim], scope: str = HOST_SCOPE) -> Mask:
    """The rows whose domain has enough free in total for all of these claims."""
    resources, devices = Counter[str](), Counter[str]()
    for demand in (claim.demand for claim in claims if claim.demand is not None):
        lent = narrowing.lent_classes(index.fleet, demand)
        resources.update({name: n for name, n in demand.resources.items() if name not in lent})
        devices.update(demand.devices)
    index.refresh()
    return counting.holding_totals(index, scope, resources, devices)
