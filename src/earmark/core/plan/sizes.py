"""How large a claim is, for choosing which to move first."""

from collections import Counter
from collections.abc import Iterable

from earmark.core.cards.states import geometries
from earmark.core.index import HostIndex, measures
from earmark.core.index.hosts import Mask
from earmark.core.model import HOST_SCOPE, Claim, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.place.expectation import holding_totals
from earmark.core.rules.capacity import lent_classes

# Stands beside the resource classes for a host's cards, counted in whole cards.
CARDS = "cards"


def amounts(index: HostIndex, claims: Iterable[Claim], host: Host) -> dict[str, float]:
    """What these claims hold of one host."""
    fleet = index.fleet
    totals = dict[str, float]()
    for claim in claims:
        for uuid, held in claim.holding.allocations.items():
            if fleet.providers[uuid].root == host.uuid:
                totals |= {resource: totals.get(resource, 0) + n for resource, n in held.items()}
        if claim.holding.devices and claim.holding.host == host.uuid:
            cards = {card.address: g for card, g in zip(host.cards, geometries(fleet, host), strict=True)}
            for device in claim.holding.devices:
                if (card := cards.get(device.card)) and (cut := card.cuts.get(device.profile)):
                    totals[CARDS] = totals.get(CARDS, 0) + cut.size / card.slots
    return totals


def total(index: HostIndex, host: Host, dimension: str) -> float:
    return len(host.cards) if dimension == CARDS else measures.capacity(index, host, dimension)


def used(index: HostIndex, host: Host, dimension: str) -> float:
    if dimension == CARDS:
        return len(host.cards) - measures.free_cards(index, host)
    return sum([index.fleet.usage(provider.uuid).get(dimension, 0) for provider in host.providers])


def dimensions(host: Host) -> list[str]:
    classes = {resource: None for provider in host.providers for resource in provider.inventories}
    return [*classes, CARDS] if host.cards else list(classes)


def load_of(index: HostIndex, host: Host, dimension: str) -> float:
    return used(index, host, dimension) / max(total(index, host, dimension), 1)


def load(index: HostIndex, host: Host) -> float:
    """The share in use of whatever the host has least left of."""
    return max((load_of(index, host, d) for d in dimensions(host)), default=0.0)


def share(index: HostIndex, claims: Iterable[Claim], host: Host) -> float:
    """The shares of its host that claims hold, summed over the dimensions."""
    return sum(n / max(total(index, host, d), 1) for d, n in amounts(index, claims, host).items())


def holding(index: HostIndex, claims: Iterable[Claim], scope: str = HOST_SCOPE) -> Mask:
    """The rows whose domain has enough free in total for all of these claims."""
    resources = Counter[str]()
    devices = Counter[str]()
    for claim, demand in ((claim, claim.demand) for claim in claims if claim.demand is not None):
        lent = lent_classes(index.fleet, ClaimRequest(claim, demand))
        resources.update({name: n for name, n in demand.resources.items() if name not in lent})
        devices.update(demand.devices)
    return holding_totals(index, scope, resources, devices)
