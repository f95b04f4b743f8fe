"""The columns of the host index."""

from earmark.core.cards import states
from earmark.core.index.hosts import HostIndex, fixed
from earmark.core.model import Host


@fixed
def is_owned_by(index: HostIndex, host: Host, native: bool) -> float:
    """A root that only lends is no host."""
    return host.record.native == native and not host.root.shares


@fixed
def is_open(index: HostIndex, host: Host) -> float:
    return host.closed is None


@fixed
def takes_claims(index: HostIndex, host: Host, native: bool) -> float:
    return is_owned_by(index, host, native) and is_open(index, host)


@fixed
def is_closed_as(index: HostIndex, host: Host, word: str) -> float:
    return host.closed == word


@fixed
def has_trait(index: HostIndex, host: Host, trait: str) -> float:
    return trait in host.root.traits


@fixed
def capacity(index: HostIndex, host: Host, resource: str) -> float:
    return sum([p.inventories[resource].capacity for p in host.providers if resource in p.inventories])


def free(index: HostIndex, host: Host, resource: str) -> float:
    total = 0
    for provider in host.providers:
        if resource in provider.inventories:
            total += index.fleet.free(provider, resource)
    return total


def room(index: HostIndex, host: Host, profile: str) -> float:
    return states.room(index.fleet, host, profile) if host.cards else 0


@fixed
def offers(index: HostIndex, host: Host, profile: str) -> float:
    cuts = (geometry.cuts.get(profile) for geometry in states.geometries(index.fleet, host))
    return any(cut is not None and cut.most for cut in cuts)


def room_once_clean(index: HostIndex, host: Host, profile: str) -> float:
    """The room that there will be when the agent has removed the released devices."""
    if host.agent is None or not host.agent.remnants:
        return room(index, host, profile)
    staying = [remnant.device for remnant in host.agent.remnants if remnant.state == "foreign"]
    cards = states.states_with(index.fleet, host, [*index.fleet.devices_on(host.uuid), *staying])
    return sum(state.room(profile) for state in cards)


def slots_for(index: HostIndex, host: Host, profile: str) -> float:
    """How many of a profile the free slots would make, if they were all in one row."""
    cards = states.card_states(index.fleet, host)
    return sum(s.free / s.geometry.cuts[profile].size for s in cards if profile in s.geometry.cuts)


@fixed
def card_count(index: HostIndex, host: Host) -> float:
    return len(host.cards)


def free_cards(index: HostIndex, host: Host) -> float:
    """The free share of each card, summed."""
    return sum([s.free / s.geometry.slots for s in states.card_states(index.fleet, host) if s.free])
