"""All that a named part asks for comes from one provider. `core/fit` sees to that, and this counts it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.states import card_states, room
from earmark.core.index import Floats, HostIndex, Rows, measures
from earmark.core.index.hosts import IN_BULK
from earmark.core.model import Demand, Fleet, Host, Part
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Allowance, Condition, RoomTest, Rule, register


@dataclass(frozen=True)
class _OnOneProvider(RoomTest):
    """It rules out no host, as one claim is tried sooner than every host is counted."""

    cause = "layout"

    part: Part

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return True

    def title(self) -> str:
        return "The way in which room is divided among providers or cards"

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(self.part, [index.column(_room_for, self.part)])


def _room_for(index: HostIndex, host: Host, part: Part) -> float:
    fleet = index.fleet
    parents = {provider.parent for provider in host.providers}
    total = 0
    for provider in host.providing(part.resources[0][0]):
        times = min([fleet.free(provider, resource) // amount for resource, amount in part.resources])
        if not times or (part.traits and not part.traits.accepts(provider.traits)):
            continue
        if part.devices and host.bound is None:
            states = card_states(fleet, host)
            # At the tree's ends, the cards below a provider are those that hang on it. Elsewhere any may be.
            if provider.uuid not in parents:
                cards = zip(host.cards, states, strict=True)
                states = tuple(
                    [each for card, each in cards if (card.provider or host.uuid) == provider.uuid]
                )
            for profile, count in part.devices:
                times = min(times, room(states, profile) // count)
        total += times
    return total


def _room_on_all(index: HostIndex, rows: Rows, part: Part) -> Floats:
    """Hosts that lack the room as a whole are not visited."""
    has_room = np.ones(len(rows), bool)
    for resource, amount in part.resources:
        has_room &= index.column(measures.free, resource)[rows] >= amount
    for profile, count in () if index.fleet.bound else part.devices:
        has_room &= index.column(measures.room, profile)[rows] >= count
    return index.measured_where(rows, has_room, _room_for, part)


IN_BULK[_room_for] = _room_on_all


@lru_cache(maxsize=4096)
def _conditions(demand: Demand) -> list[_OnOneProvider]:
    named = (part for part in demand.parts if part.name and part.resources)
    coupled = (part for part in named if part.devices or part.traits or len(part.resources) > 1)
    return [_OnOneProvider(replace(part, name="")) for part in coupled]


@register
class WholeParts(Rule):
    order = 90

    def concerns(self, demand: Demand) -> bool:
        return any(part.name for part in demand.parts)

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        # A part may sit on a lender, which is in no host's tree.
        return () if fleet.sharers else _conditions(request.demand)
