"""The state of each card of a host, from the devices on it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from earmark.core.cards.geometry import CardState, Geometry, geometry_of, state_of, state_of_counts
from earmark.core.model import Amounts, BoundCard, Card, CardModel, Device, Fleet, Host, Layout, Profile

# (provider uuid, resource class) -> amount
Draws = Mapping[tuple[str, str], int]
_NO_LAYOUT = Layout(0, ())
_known_state = lru_cache(maxsize=1 << 12)(state_of)


def layout_of(card: Card, models: Mapping[str, CardModel]) -> Layout | None:
    """None if neither the card nor its model gives a layout for its mode."""
    if card.mode == "passthrough":
        return Layout(1, (Profile(card.model, 1),), pooled=True)
    if card.mode == "vf":
        return Layout(len(card.vfs or ()), (Profile(f"{card.model}-VF", 1),), pooled=True)
    if card.layout is not None:
        return card.layout
    model = models.get(card.model)
    return model.layouts.get(card.mode) if model else None


def card_geometry(card: Card, models: Mapping[str, CardModel]) -> Geometry:
    layout = layout_of(card, models) or _NO_LAYOUT
    model = None if card.mode in ("passthrough", "vf") else card.model
    return geometry_of(layout, card.caps, card.profiles, card.lock or layout.lock, model, bool(card.closed))


def addresses_of(card: Card) -> tuple[str, ...] | None:
    """What the card's devices are attached by, one each. None where they need no address."""
    return (card.address,) if card.mode == "passthrough" else card.vfs


class _Cards:
    """A host's geometries, and each card's last state with the devices that it was worked out from."""

    __slots__ = ("geometries", "held", "states")

    def __init__(self, fleet: Fleet, host: Host) -> None:
        self.geometries = tuple([card_geometry(card, fleet.models) for card in host.cards])
        self.held: list[tuple[Device, ...] | None] = [None] * len(host.cards)
        self.states: dict[int, CardState] = {}


def _cards(fleet: Fleet, host: Host) -> _Cards:
    if not isinstance(host.derived, _Cards):
        host.derived = _Cards(fleet, host)
    return host.derived


def geometries(fleet: Fleet, host: Host) -> tuple[Geometry, ...]:
    return _cards(fleet, host).geometries if host.cards else ()


def devices_on(fleet: Fleet, host: Host) -> list[Device]:
    """Everything that takes room on the host's cards."""
    return [*fleet.devices_on(host.uuid), *host.remnants]


def card_states(fleet: Fleet, host: Host) -> tuple[CardState, ...]:
    """The state of each of `host.cards`."""
    if host.bound is not None:
        uuids = {provider.name: provider.uuid for provider in host.providers}
        cards = zip(host.bound.cards, geometries(fleet, host), strict=True)
        return tuple(state_of_counts(each, bound_counts(fleet, uuids, card, {})) for card, each in cards)
    if not isinstance(host.load, tuple):
        host.load = _fresh_states(fleet, host) if host.cards else ()
    return host.load


def bound_counts(fleet: Fleet, uuids: Mapping[str, str], card: BoundCard, draws: Draws) -> Amounts:
    """The devices of each profile on a bound card, once `draws` are added. `uuids` has providers by name."""
    counts: dict[str, int] = {}
    for binding in card.bindings:
        uuid = uuids.get(binding.provider, "")
        used = fleet.usage(uuid).get(binding.resource, 0) + draws.get((uuid, binding.resource), 0)
        if count := max(used, binding.made):
            counts[binding.profile] = counts.get(binding.profile, 0) + count
    return tuple(sorted(counts.items()))


def _fresh_states(fleet: Fleet, host: Host) -> tuple[CardState, ...]:
    known = _cards(fleet, host)
    by_card = fleet.devices.get(host.uuid, {})
    for place, card in enumerate(host.cards):
        held = by_card.get(card.address, ())
        if held is not known.held[place]:
            devices = [*held, *(device for device in host.remnants if device.card == card.address)]
            known.held[place] = held
            known.states[place] = card_state(card, known.geometries[place], devices)
    return tuple(known.states.values())


def states_with(
    fleet: Fleet, host: Host, devices: Iterable[Device], *, in_service: bool = False
) -> tuple[CardState, ...]:
    """With `in_service`, as if no card were closed."""
    by_card: dict[str, list[Device]] = {}
    for device in devices:
        by_card.setdefault(device.card, []).append(device)
    return tuple(
        card_state(card, geometry.in_service if in_service else geometry, by_card.get(card.address, ()))
        for card, geometry in zip(host.cards, geometries(fleet, host), strict=True)
    )


def card_state(card: Card, geometry: Geometry, devices: Sequence[Device]) -> CardState:
    addresses = addresses_of(card)
    vfs = None
    if addresses is not None:
        # A device with no address sits on some VF all the same.
        elsewhere = len([d for d in devices if d.address is not None and d.address not in addresses])
        vfs = max(len(addresses) - len(devices) + elsewhere, 0)
    return _known_state(geometry, tuple([(device.profile, device.start) for device in devices]), vfs)


@lru_cache(maxsize=1 << 14)
def room(states: tuple[CardState, ...], profile: str) -> int:
    """Most hosts have the same cards as some other, in the same states."""
    return sum([state.room(profile) for state in states])


def available(states: Iterable[CardState]) -> dict[str, int]:
    """For each profile that these cards offer, how many more fit."""
    counts: dict[str, int] = {}
    for state in states:
        for profile, cut in state.geometry.cuts.items():
            if cut.most:
                counts[profile] = counts.get(profile, 0) + state.room(profile)
    return counts
