"""The columns of the host index."""

from earmark.model import Site
from earmark.rules import capacity as capacity_rule
from earmark.rules import cards
from earmark.search.index import HostIndex, fixed


@fixed
def is_owned_by(index: HostIndex, site: Site, native: bool) -> float:
    """A root that only lends is no host."""
    return site.host.native == native and not site.root.shares


@fixed
def is_open(index: HostIndex, site: Site) -> float:
    return site.closed is None


@fixed
def takes_claims(index: HostIndex, site: Site, native: bool) -> float:
    return is_owned_by(index, site, native) and is_open(index, site)


@fixed
def is_closed_as(index: HostIndex, site: Site, word: str) -> float:
    return site.closed == word


@fixed
def has_trait(index: HostIndex, site: Site, trait: str) -> float:
    return trait in site.root.traits


@fixed
def capacity(index: HostIndex, site: Site, resource: str) -> float:
    return sum([p.inventories[resource].capacity for p in site.providers if resource in p.inventories])


def free(index: HostIndex, site: Site, resource: str) -> float:
    total = 0
    for provider in site.providers:
        if resource in provider.inventories:
            total += capacity_rule.free(index.fleet, provider, resource)
    return total


def room(index: HostIndex, site: Site, profile: str) -> float:
    return cards.room(index.fleet, site, profile) if site.cards else 0


@fixed
def offers(index: HostIndex, site: Site, profile: str) -> float:
    cuts = (geometry.cuts.get(profile) for geometry in cards.geometries(index.fleet, site))
    return any(cut is not None and cut.most for cut in cuts)


def room_once_clean(index: HostIndex, site: Site, profile: str) -> float:
    """The room that there will be when the agent has removed the released devices."""
    if site.agent is None or not site.agent.remnants:
        return room(index, site, profile)
    staying = [remnant.device for remnant in site.agent.remnants if remnant.state == "foreign"]
    states = cards.states_with(index.fleet, site, [*index.fleet.devices_on(site.uuid), *staying])
    return sum(state.room(profile) for state in states)


def slots_for(index: HostIndex, site: Site, profile: str) -> float:
    """How many of a profile the free slots would make, if they were all in one row."""
    states = cards.card_states(index.fleet, site)
    return sum(s.free / s.geometry.cuts[profile].size for s in states if profile in s.geometry.cuts)


@fixed
def card_count(index: HostIndex, site: Site) -> float:
    return len(site.cards)


def free_cards(index: HostIndex, site: Site) -> float:
    """The free share of each card, summed."""
    return sum([s.free / s.geometry.slots for s in cards.card_states(index.fleet, site) if s.free])
