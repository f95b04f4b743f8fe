"""Declaring which of Nova's providers share a card."""

from earmark.core.actions.cards import as_written
from earmark.core.actions.catalogue import card_from
from earmark.core.actions.turn import Turn
from earmark.core.cards.bound import bindings_of, count_as_made
from earmark.core.cards.names import did_you_mean_card
from earmark.core.cards.states import card_geometry
from earmark.core.model import Binding, BoundCard, BoundCards, Card, Fleet, Host
from earmark.core.wire.bound import BindingSpec, BoundCardsSpec
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.errors import Conflict, NotFound, did_you_mean, invalid_field


def bound_cards(fleet: Fleet, host: str) -> BoundCards:
    """They outlive their host, which Nova may make again."""
    if host not in fleet.bound:
        raise NotFound(f"No cards are declared for {host!r}.{did_you_mean(host, fleet.bound)}")
    return fleet.bound[host]


def put_bound_cards(turn: Turn, host: Host, spec: BoundCardsSpec) -> None:
    """The hardware is as it is declared: allocations that overfill a card stay, and show as violations."""
    fleet = turn.fleet
    if host.record.native:
        raise Conflict(f"{host.name} is a native host, whose cards are in its own body.", code="native_host")
    made = {(b.provider, b.resource): b.made for b in bindings_of(host.bound)}
    cards = []
    seen = set[str]()
    for at, given in enumerate(spec.cards):
        field = f"cards[{at}]"
        _once(seen, f"The address {as_sysfs_spells(given.address)}", field)
        if given.provider is not None:
            raise invalid_field(f"{field}.provider", "List the card's providers under `providers`.")
        (card,) = as_written(turn, host.cards, [card_from(fleet, given, field)], [given])
        bindings = []
        for place, entry in enumerate(given.providers):
            where = f"{field}.providers[{place}]"
            _once(seen, f"{entry.resource} of {entry.name!r}", where)
            _check_binding(fleet, host, card, entry, where)
            count = made.get((entry.name, entry.resource), 0) if entry.made is None else entry.made
            bindings.append(Binding(entry.name, entry.resource, entry.profile, count))
        cards.append(BoundCard(card, tuple(bindings)))
    fleet.put(BoundCards(host.name, tuple(cards)))
    count_as_made(fleet, fleet.host(host.uuid))


def _check_binding(fleet: Fleet, host: Host, card: Card, entry: BindingSpec, field: str) -> None:
    profiles = card_geometry(card, fleet.models).cuts
    if entry.profile not in profiles:
        advice = did_you_mean_card(entry.profile, profiles)
        detail = f"{card.model} has no profile {entry.profile!r} in the mode {card.mode}.{advice}"
        raise invalid_field(f"{field}.profile", detail)
    provider = fleet.providers.get(fleet.provider_names.uuids.get(entry.name, ""))
    if provider is not None and provider.root != host.uuid:
        other = fleet.providers[provider.root].name
        raise invalid_field(f"{field}.name", f"{entry.name!r} is on the host {other!r}.")


def _once(seen: set[str], what: str, field: str) -> None:
    if what in seen:
        raise invalid_field(field, f"{what} is given twice.")
    seen.add(what)
