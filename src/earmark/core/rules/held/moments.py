"""What one host will have to spare when each hold on it begins."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from earmark.core.cards.geometry import CardState
from earmark.core.cards.states import card_state, card_states, states_with
from earmark.core.model import Claim, Device, Fleet, Host
from earmark.core.model.queue import Hold, Kept, Place
from earmark.core.rules.held.nodes import spare_on_nodes

Cards = tuple[CardState, ...]


class Comer(NamedTuple):
    """What decides which holds bind a claim, beside how long it stays."""

    preemptible: bool = False
    moves: bool = False
    is_first: bool = False


# It is bound by no more holds than any new claim is.
BORROWER = Comer(preemptible=True)


class Moment(NamedTuple):
    """The host at the start of a hold, with the claims that will still be there and all that is held then.

    `spare` is by (provider, class), and has only what is held at all. `cards` is None if no device is held.
    It `is_sound` if the holds fit. The first in line's room `is_lent` if a booking will clear it before then.
    """

    hold: Hold
    spare: dict[tuple[str, str], int]
    cards: Cards | None
    is_sound: bool = True
    binds_moves: bool = True
    is_lent: bool = False

    def binds(self, comer: Comer) -> bool:
        """Whether such a claim, if it is still there by then, must fit in what is spare."""
        hold = self.hold
        if (comer.preemptible and (hold.lends or self.is_lent)) or (
            comer.is_first and hold.purpose == "first"
        ):
            return False
        return self.binds_moves or not comer.moves


class _Known(NamedTuple):
    host: Host
    moments: list[Moment]


def moments_on(fleet: Fleet, host: Host) -> Sequence[Moment]:
    """The earliest first. Use only grows when a hold begins, so these are all the times that matter."""
    line = fleet.line
    if host.uuid not in line.holds_on:
        return ()
    known = line.timelines.get(host.uuid)
    if not isinstance(known, _Known) or known.host is not host:
        known = line.timelines[host.uuid] = _Known(host, list(_moments(fleet, host)))
    return known.moments


def holds_on(fleet: Fleet, root: str) -> list[Hold]:
    holds = (fleet.holds[name] for name in fleet.line.holds_on.get(root, ()))
    return sorted(holds, key=lambda hold: (hold.start, hold.request))


def _moments(fleet: Fleet, host: Host) -> Iterator[Moment]:
    holds = holds_on(fleet, host.uuid)
    claims = fleet.claims_on(host.uuid)
    coming = [hold for hold in reversed(holds) if hold.places]
    active: list[Hold] = []
    for hold in holds:
        if hold.kept:
            yield _kept_moment(fleet, host, hold)
            continue
        while coming and coming[-1].start <= hold.start:
            active.append(coming.pop())
        active = [other for other in active if other.until > hold.start]
        counted = [other for other in active if not (hold.lends and other.borrows)]
        is_lent = (
            hold.purpose == "first" and len(counted) == 1 and any(_clears(b, hold, host.uuid) for b in holds)
        )
        gone = leavers(claims, counted, lent=hold.lends or is_lent)
        yield moment_of(fleet, host, hold, counted, gone)._replace(is_lent=is_lent)


def _clears(booking: Hold, first: Hold, root: str) -> bool:
    """Whether it comes earlier and takes all that the first will, so that no borrower is left in the way."""
    return booking.lends and booking.until <= first.start and _taken(first, root) <= _taken(booking, root)


def _taken(hold: Hold, root: str) -> Counter[object]:
    taken: Counter[object] = Counter()
    for place in hold.places_on(root):
        for uuid, amounts in place.holding.allocations.items():
            taken.update({(uuid, resource): amount for resource, amount in amounts.items()})
        taken.update(device.profile if place.loose else device for device in place.holding.devices)
    return taken


def leavers(claims: Iterable[Claim], holds: Sequence[Hold], *, lent: bool) -> set[str]:
    """The claims that will be gone once all these holds have begun. With `lent`, preemptible ones will."""
    names = {hold.request for hold in holds}
    # A preemptor waits for its victims and for no one else.
    by = max((hold.start for hold in holds if hold.purpose != "victims"), default=-math.inf)

    def leaves(claim: Claim) -> bool:
        eviction = claim.eviction
        if eviction is not None and eviction.overdue:
            return False
        is_victim = eviction is not None and eviction.request in names
        return is_victim or claim.leaves_at <= by or (lent and claim.preemptible)

    return {claim.uuid for claim in claims if leaves(claim)}


def moment_of(fleet: Fleet, host: Host, hold: Hold, active: Sequence[Hold], gone: Collection[str]) -> Moment:
    """With the places of the `active` holds, and without the claims that are `gone`."""
    places = [place for each in active for place in each.places_on(host.uuid)]
    left = [fleet.claims[uuid] for uuid in gone]
    spare = _spare_amounts(fleet, host, places, left) | spare_on_nodes(fleet, host, places, left)
    cards, are_seated = _cards_with(fleet, host, places, left)
    return Moment(hold, spare, cards, are_seated and min(spare.values(), default=0) >= 0)


def _spare_amounts(
    fleet: Fleet, host: Host, places: Sequence[Place], left: Sequence[Claim]
) -> dict[tuple[str, str], int]:
    spare: dict[tuple[str, str], int] = {}
    for place in places:
        for uuid, amounts in place.holding.allocations.items():
            provider = fleet.providers.get(uuid)
            if provider is not None and provider.root != host.uuid:
                continue
            for resource, amount in amounts.items():
                if (uuid, resource) not in spare:
                    inventory = provider.inventories.get(resource) if provider else None
                    capacity = inventory.capacity if inventory else 0
                    spare[uuid, resource] = capacity - fleet.usage(uuid).get(resource, 0)
                spare[uuid, resource] -= amount
    for claim in left if spare else ():
        for uuid, amounts in claim.charges.items():
            for resource, amount in amounts.items():
                if (uuid, resource) in spare:
                    spare[uuid, resource] += amount
    return spare


def _cards_with(
    fleet: Fleet, host: Host, places: Sequence[Place], left: Sequence[Claim]
) -> tuple[Cards | None, bool]:
    """The cards with the held devices on them, and whether all of those found their place."""
    held = [(p.loose, device) for p in places if p.holding.host == host.uuid for device in p.holding.devices]
    if not held:
        return None, True
    freed = {device for claim in left for device in claim.devices_on(host.uuid)}
    staying = [device for device in fleet.devices_on(host.uuid) if device not in freed]
    states = list(states_with(fleet, host, [*staying, *lasting_remnants(host)]))
    now = card_states(fleet, host)
    # Cards that are in use now come first, so that those that are free stay of use to others.
    in_use_first = sorted(range(len(states)), key=lambda at: now[at].free)
    positions = {card.address: at for at, card in enumerate(host.cards)}
    are_seated = True
    for loose, device in sorted(held, key=lambda pair: pair[0]):
        cards = in_use_first if loose else [positions[device.card]] if device.card in positions else []
        at = next((at for at in cards if states[at].allows(device.profile, device.start)), None)
        if at is None:
            are_seated = False
            if not loose:
                _keep_around(host, states, device)
        else:
            states[at] = states[at].add(device.profile, device.start)
    return tuple(states), are_seated


def _keep_around(host: Host, states: list[CardState], device: Device) -> None:
    """A claim that overstays is in the way of this device. The rest of its room is kept all the same."""
    for at, card in enumerate(host.cards):
        geometry = states[at].geometry
        if card.address == device.card:
            is_by_slots = not geometry.pooled and geometry.lock == "none"
            alone = card_state(card, geometry, [device])
            states[at] = states[at].beside(alone) if is_by_slots else states[at].shut()


def lasting_remnants(host: Host) -> list[Device]:
    """The unclaimed devices that no one is about to remove."""
    remnants = host.agent.remnants if host.agent else ()
    return [remnant.device for remnant in remnants if remnant.state != "cleaning"]


def _kept_moment(fleet: Fleet, host: Host, hold: Hold) -> Moment:
    kept = next(kept for kept in hold.kept if kept.host == host.uuid)
    spare = {}
    for resource, amount in kept.resources.items():
        free = {provider.uuid: fleet.free(provider, resource) for provider in host.providing(resource)}
        for uuid in sorted(free, key=lambda uuid: -free[uuid]):
            spare[uuid, resource] = max(free[uuid] - amount, 0)
            amount = max(amount - free[uuid], 0)
    return Moment(hold, spare, _kept_cards(fleet, host, kept), binds_moves=not kept.spare)


def _kept_cards(fleet: Fleet, host: Host, kept: Kept) -> Cards | None:
    """Until there is room for all the devices, any slot of a card that offers them may be needed."""
    if not kept.devices:
        return None
    states = list(card_states(fleet, host))
    for profile, count in kept.devices.items():
        if sum(state.room(profile) for state in states) < count:
            states = [state.shut() if state.offers(profile) else state for state in states]
            continue
        for _ in range(count):
            at = next(at for at, state in enumerate(states) if state.room(profile))
            states[at] = states[at].add(profile, states[at].starts(profile)[0][1])
    return tuple(states)
