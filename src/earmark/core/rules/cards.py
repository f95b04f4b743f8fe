"""A device needs free slots on its card, whether Earmark cuts it or Nova allocates it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.bound import BoundHost, available_on, claims_on_card
from earmark.core.cards.geometry import CardState
from earmark.core.cards.names import did_you_mean_card
from earmark.core.cards.states import card_states, devices_on, geometries, states_with
from earmark.core.catalogue.spelling import spelling_of
from earmark.core.index import Floats, HostIndex, Mask, measures
from earmark.core.index.card_kinds import only_where_offered
from earmark.core.model import Claim, Demand, Device, Fleet, Holding, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.amounts import HasEnough, fewest_to_cover
from earmark.core.rules.contract import (
    Allowance,
    Blame,
    Breach,
    Condition,
    Relaxation,
    Rule,
    Violation,
    Write,
    labels_of,
    register,
)
from earmark.core.rules.identities import identity_breach
from earmark.errors import Reason

# A host with no such card is this much further from fitting than one whose cards are full.
_NO_CARD = 0.5


@dataclass(frozen=True)
class _HasDevices(HasEnough):
    cause = "device"
    free = staticmethod(measures.room)

    def held(self, holding: Holding) -> int:
        return sum(device.profile == self.name for device in holding.devices)

    def words(self) -> str:
        return f"has no room for {'another' if self.amount == 1 else self.amount} {self.name}"

    def title(self) -> str:
        return f"Room for {self.name}"

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(("profile", self.name), [index.column(measures.room, self.name)], (self.amount,))
        # Profiles compete for slots. Under Nova, a device that is idle takes no more of them.
        if not index.fleet.bound:
            share = index.column(measures.least_share, self.name)
            yield Allowance("cards", [index.column(measures.free_cards)], (self.amount,), scale=share)

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        yield Blame("profile", f"has no card that offers {self.name}", failed & ~self._offered(index))
        closed = failed & (index.column(_room_in_service, self.name) >= self.amount)
        yield Blame(
            "card_closed", f"has room for {self.name} only with a card that is out of service", closed
        )
        if index.fleet.agents:
            waiting = failed & (index.column(measures.room_once_clean, self.name) >= self.amount)
            words = f"has room for {self.name} only once a released device is confirmed clean"
            yield Blame("cleaning", words, waiting)
        yield Blame(self.cause, self.words(), failed)

    def remark(self, index: HostIndex, failed: Mask) -> Reason | None:
        return self.fragmented(index.column(measures.slots_for, self.name), failed)

    def misspelling(self, index: HostIndex) -> str:
        if self._offered(index).any():
            return ""
        models = index.fleet.models
        layouts = (layout for model in models.values() for layout in model.layouts.values())
        known = {profile.name for layout in layouts for profile in layout.profiles} | set(models)
        # A whole card goes by the name that it was given, which may be another spelling of a model.
        whole = {
            card.model for host in index.fleet.hosts() for card in host.cards if card.mode == "passthrough"
        }
        if alike := sorted(name for name in whole if spelling_of(name) == spelling_of(self.name)):
            return "" if self.name in alike else f" Did you mean {alike[0]!r}?"
        known |= whole
        return "" if self.name in known else did_you_mean_card(self.name, sorted(known))

    def distance(self, index: HostIndex) -> Floats:
        missing = 1 - np.minimum(index.column(measures.slots_for, self.name) / self.amount, 0.99)
        distances: Floats = missing + _NO_CARD * ~self._offered(index)
        return distances

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        demand = request.demand
        if count := self.within_reach(index, request, row):
            fewer = demand.with_less(self.name, count)
            return Relaxation(f"ask for {count} {self.name}", replace(request, demand=fewer))
        other = self._nearest_profile(index.fleet, index.host(row))
        if other is None:
            return None
        changed = replace(request, demand=demand.with_profile(self.name, other))
        return Relaxation(f"ask for {other} in place of {self.name}", changed)

    def departures(self, index: HostIndex) -> Floats:
        return index.column(_departures, self.name, self.amount)

    def _offered(self, index: HostIndex) -> Mask:
        return index.column(measures.least_share, self.name) > 0

    def _nearest_profile(self, fleet: Fleet, host: Host) -> str | None:
        """The largest of the same card that fits, in the same series if there is one."""
        rooms = available_on(fleet, host)
        others = [
            (name[-1] == self.name[-1], cut.size, name)
            for geometry in geometries(fleet, host)
            if self.name in geometry.cuts
            for name, cut in geometry.cuts.items()
            if rooms.get(name, 0) >= self.amount
        ]
        return max(others, key=lambda other: other[:2])[2] if others else None


@only_where_offered
def _room_in_service(index: HostIndex, host: Host, profile: str) -> float:
    """The room that there would be with its closed cards, or 0 if it has none."""
    if not any(card.closed for card in host.cards):
        return 0
    states = states_with(index.fleet, host, devices_on(index.fleet, host), in_service=True)
    return sum(state.room(profile) for state in states)


def _departures(index: HostIndex, host: Host, profile: str, count: int) -> float:
    fleet = index.fleet
    if measures.room(index, host, profile) >= count:
        return 0
    cards = zip(host.cards, geometries(fleet, host), strict=True)
    cuts = {
        card.address: geometry.cuts
        for card, geometry in cards
        if profile in geometry.cuts and not card.closed
    }
    if not cuts or host.bound is not None:
        return 1 if cuts else np.inf

    def worth(device: Device) -> float:
        cut = cuts[device.card].get(device.profile)
        return count if cut is None else cut.size / cuts[device.card][profile].size

    held = (
        sum(worth(device) for device in claim.devices_on(host.uuid) if device.card in cuts)
        for claim in fleet.claims_on(host.uuid)
    )
    return max(1, fewest_to_cover(count - measures.slots_for(index, host, profile), held))


@lru_cache(maxsize=4096)
def _conditions(demand: Demand) -> list[_HasDevices]:
    return [_HasDevices(profile, count) for profile, count in demand.devices.items()]


def slot_fault(host: Host, states: Sequence[CardState], added: Iterable[Device]) -> str | None:
    """Why these devices cannot join cards in these states, if they cannot."""
    by_card = {card.address: state for card, state in zip(host.cards, states, strict=True)}
    for device in added:
        state = by_card[device.card]
        if state.geometry.closed:
            return f"Card {device.card} of {host.name} is out of service."
        if not state.allows(device.profile, device.start):
            where = "" if device.start is None else f" at slot {device.start}"
            return f"Card {device.card} of {host.name} has no room for {device.profile}{where}."
        by_card[device.card] = state.add(device.profile, device.start)
    return None


@register
class Slots(Rule):
    order = 80

    def breach(self, write: Write) -> Breach | None:
        fleet = write.fleet
        for host, added in write.gains.items():
            if added and (fault := slot_fault(host, card_states(fleet, host), added)):
                return Breach("card", fault, host.uuid)
            if host.bound is not None and (key := BoundHost(fleet, host).overfilled_by(write.draws)):
                card = host.cards[BoundHost(fleet, host).bindings[key][0]]
                detail = f"The card behind {fleet.providers[key[0]].name} is {card.closed or 'full'}."
                return Breach("card", detail, *key)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return _conditions(request.demand)

    def host_violations(self, fleet: Fleet, host: Host) -> Iterator[Violation]:
        for detail, claims in _cut_faults(fleet, host) if host.bound is None else _bound_faults(fleet, host):
            labels = labels_of(claims)
            yield Violation("card", detail, (host.name,), labels, excess=len(labels))
        for card in host.cards:
            if card.closed == "failed" and (labels := labels_of(claims_on_card(fleet, host, card.address))):
                detail = f"Card {card.address} of {host.name} has failed. {card.status.failed}"
                yield Violation("card", detail, (host.name,), labels, excess=len(labels))


def _cut_faults(fleet: Fleet, host: Host) -> Iterator[tuple[str, list[Claim]]]:
    held = fleet.devices.get(host.uuid)
    if not held:
        return
    empty = states_with(fleet, host, (), in_service=True)
    states = zip(host.cards, card_states(fleet, host), strict=True)
    blocked = {card.address for card, state in states if state.blocked}
    for card, devices in sorted(held.items()):
        # A device with no known start goes where the others leave room.
        in_order = sorted(devices, key=lambda device: (device.start is None, device.start, device.uuid))
        breach = identity_breach(host, host.remnants, in_order)
        fault = breach.detail if breach else slot_fault(host, empty, in_order)
        if fault is None and card in blocked:
            fault = (
                f"Card {card} of {host.name} has unclaimed devices that do not fit beside the claimed ones."
            )
        if fault is not None:
            claims = fleet.claims_on(host.uuid)
            yield (
                fault,
                [claim for claim in claims if not set(devices).isdisjoint(claim.devices_on(host.uuid))],
            )


def _bound_faults(fleet: Fleet, host: Host) -> Iterator[tuple[str, list[Claim]]]:
    bound = BoundHost(fleet, host)
    for place, state in enumerate(card_states(fleet, host)):
        if state.blocked:
            providers = [provider for (provider, _), (at, _) in bound.bindings.items() if at == place]
            claims = [fleet.claims[uuid] for node in providers for uuid in fleet.holders.get(node, ())]
            held = ", ".join(f"{count} {profile}" for profile, count in bound.counts(place, {}))
            yield f"Card {host.cards[place].address} of {host.name} cannot hold {held}.", claims
