"""Handlers for the cards behind a Placement-owned host."""

from msgspec.structs import asdict

from earmark.actions import Turn
from earmark.actions.bound import bound_cards, put_bound_cards
from earmark.model import BoundCard, Fleet
from earmark.rules.bound import BoundSite
from earmark.service.dispatch import Call, Reply, handles
from earmark.service.views import card_spec
from earmark.wire import bound as wire
from earmark.wire.bound import BindingSpec, BoundCardSpec, BoundCardsView


@handles(wire.PUT_BOUND_CARDS)
def put_cards(turn: Turn, call: Call) -> Reply:
    status = 200 if call.name in turn.fleet.bound else 201
    put_bound_cards(turn, turn.site(call.name), call.body)
    return Reply(status, get_cards(turn, call))


@handles(wire.GET_BOUND_CARDS)
def get_cards(turn: Turn, call: Call) -> BoundCardsView:
    fleet, site = turn.fleet, turn.fleet.site_named(call.name)
    cards = bound_cards(fleet, call.name).cards
    bindings = [binding for card in cards for binding in card.bindings]
    present = {(p.name, resource) for p in (site.providers if site else ()) for resource in p.inventories}
    is_open = site is not None and site.closed is None
    return BoundCardsView(
        host=call.name,
        cards=[_card_view(fleet, card) for card in cards],
        available=BoundSite(fleet, site).available()
        if site and is_open
        else {b.profile: 0 for b in bindings},
        missing=sorted({b.provider for b in bindings if (b.provider, b.resource) not in present}),
    )


@handles(wire.DELETE_BOUND_CARDS)
def delete_cards(turn: Turn, call: Call) -> None:
    turn.fleet.remove(bound_cards(turn.fleet, call.name))


def _card_view(fleet: Fleet, bound: BoundCard) -> BoundCardSpec:
    providers = [
        BindingSpec(name=b.provider, profile=b.profile, resource=b.resource, made=b.made)
        for b in bound.bindings
    ]
    return BoundCardSpec(**asdict(card_spec(fleet, None, bound.card)), providers=providers)
