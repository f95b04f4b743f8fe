"""The columns of the host index."""

from functools import lru_cache

from earmark.core.cards import states
from earmark.core.cards.bound import available_on
from earmark.core.cards.geometry import Geometry
from earmark.core.index.card_kinds import by_kind_of_cards, only_where_offered
from earmark.core.index.hosts import Floats, HostIndex, fixed
from earmark.core.model import Host

# Past this many providers of a class on one host, the room of the rest is taken together.
MOST_BINS = 8


@fixed
def is_owned_by(index: HostIndex, host: Host, native: bool) -> float:
    """A root that only lends is no host."""
    return host.record.native == native and not host.root.shares


@fixed
def is_open(index: HostIndex, host: Host) -> float:
    return host.closed is None


@fixed
def is_closed_as(index: HostIndex, host: Host, word: str) -> float:
    return host.closed == word


@fixed
def has_trait(index: HostIndex, host: Host, trait: str) -> float:
    return trait in host.root.traits


@fixed
def capacity(index: HostIndex, host: Host, resource: str) -> float:
    return sum([provider.inventories[resource].capacity for provider in host.providing(resource)])


@fixed
def provider_count(index: HostIndex, host: Host, resource: str) -> float:
    return len(host.providing(resource))


def free_on_provider(index: HostIndex, host: Host, resource: str, place: int) -> float:
    providers = host.providing(resource)
    return index.fleet.free(providers[place], resource) if place < len(providers) else 0


def free_by_provider(index: HostIndex, resource: str) -> list[Floats]:
    """A column for the first provider of a class on each host, one for the second, and so on."""
    count = min(int(index.column(provider_count, resource).max(initial=1)), MOST_BINS)
    bins = [index.column(free_on_provider, resource, place) for place in range(count - 1)]
    return [*bins, index.column(free, resource) - sum(bins)]


def free(index: HostIndex, host: Host, resource: str) -> float:
    total = 0
    for provider in host.providers:
        if resource in provider.inventories:
            total += index.fleet.free(provider, resource)
    return total


@only_where_offered
def room(index: HostIndex, host: Host, profile: str) -> float:
    if host.bound is not None:
        return available_on(index.fleet, host).get(profile, 0)
    return states.room(states.card_states(index.fleet, host), profile)


@by_kind_of_cards
def least_share(index: HostIndex, host: Host, profile: str) -> float:
    """The least share of a card that a device of this profile takes, or 0 if no card offers it."""
    return _least_share(states.geometries(index.fleet, host), profile)


@lru_cache(maxsize=1024)
def _least_share(geometries: tuple[Geometry, ...], profile: str) -> float:
    cuts = ((geometry.cuts.get(profile), geometry.slots) for geometry in geometries)
    return min([cut.size / slots for cut, slots in cuts if cut is not None and cut.most], default=0)


@only_where_offered
def room_once_clean(index: HostIndex, host: Host, profile: str) -> float:
    """The room that there will be when the agent has removed the released devices."""
    if host.agent is None or not host.agent.remnants:
        return room(index, host, profile)
    staying = [remnant.device for remnant in host.agent.remnants if remnant.state == "foreign"]
    cards = states.states_with(index.fleet, host, [*index.fleet.devices_on(host.uuid), *staying])
    return sum(state.room(profile) for state in cards)


@only_where_offered
def slots_for(index: HostIndex, host: Host, profile: str) -> float:
    """How many of a profile the free slots would make, if they were all in one row."""
    cards = states.card_states(index.fleet, host)
    return sum(s.free / s.geometry.cuts[profile].size for s in cards if profile in s.geometry.cuts)


@by_kind_of_cards
def card_count(index: HostIndex, host: Host) -> float:
    return len(host.cards)


def free_cards(index: HostIndex, host: Host) -> float:
    """The free share of each card, summed."""
    return sum([s.free / s.geometry.slots for s in states.card_states(index.fleet, host) if s.free])
