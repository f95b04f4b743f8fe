"""Handlers for the cards behind a Placement-owned host."""

from msgspec.structs import asdict

from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.views import card_spec
from earmark.core.actions import Turn
from earmark.core.cards.bound import BoundHost, bindings_of
from earmark.core.model import BoundCard, Fleet
from earmark.core.wire import bound as wire
from earmark.core.wire.bound import BindingSpec, BoundCardSpec, BoundCardsSpec, BoundCardsView
from earmark.openstack.actions.bound_cards import bound_cards, put_bound_cards


@handles(wire.PUT_BOUND_CARDS)
def put_cards(turn: Turn, call: Call[BoundCardsSpec]) -> Reply[BoundCardsView]:
    status = 200 if call.name in turn.fleet.bound else 201
    put_bound_cards(turn, turn.host(call.name), call.body)
    return Reply(status, _cards_view(turn.fleet, call.name))


@handles(wire.GET_BOUND_CARDS)
def get_cards(turn: Turn, call: Call) -> BoundCardsView:
    return _cards_view(turn.fleet, call.name)


def _cards_view(fleet: Fleet, name: str) -> BoundCardsView:
    host = fleet.host_named(name)
    bound = bound_cards(fleet, name)
    bindings = bindings_of(bound)
    present = {(p.name, resource) for p in (host.providers if host else ()) for resource in p.inventories}
    is_open = host is not None and host.closed is None
    return BoundCardsView(
        host=name,
        cards=[_card_view(fleet, card) for card in bound.cards],
        available=BoundHost(fleet, host).available()
        if host and is_open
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
