"""Handlers for a card's state of service."""

from earmark.api.service.access import confine_to_host
from earmark.api.service.dispatch import Call, handles
from earmark.api.service.paging import page_of
from earmark.api.service.views import card_status_view
from earmark.core.actions import Turn, cards
from earmark.core.model import Card, Host
from earmark.core.wire import cards as wire
from earmark.core.wire.cards import CardPage, CardPatch, CardQuery, CardStatusView


@handles(wire.LIST_CARDS)
def list_cards(turn: Turn, call: Call[None, CardQuery]) -> CardPage:
    fleet = turn.fleet
    query = call.query
    roots = fleet.provider_names.after(query.after) if query.host is None else [turn.host(query.host).uuid]
    hosts = (fleet.host(uuid) for uuid in roots if uuid in fleet.trees)

    def matching(host: Host) -> list[Card]:
        return [card for card in host.cards if query.state in (None, card.status.state)]

    def size(host: Host) -> int:
        return len(matching(host)) + len(fleet.holders.get(host.uuid, ()))

    page, following = page_of(
        wire.LIST_CARDS, call, hosts, lambda host: host.name, lambda host: bool(matching(host)), size
    )
    views = [card_status_view(fleet, host, card) for host in page for card in matching(host)]
    return CardPage(cards=views, next=following)


@handles(wire.GET_CARD)
def get_card(turn: Turn, call: Call) -> CardStatusView:
    confine_to_host(turn, call.name)
    return _view(turn, call.name, call.path["address"])


@handles(wire.PATCH_CARD)
def patch_card(turn: Turn, call: Call[CardPatch]) -> CardStatusView:
    host = turn.host(call.name)
    cards.patch_card(turn, host, cards.card_at(host, call.path["address"]), call.body)
    return _view(turn, call.name, call.path["address"])


def _view(turn: Turn, name: str, address: str) -> CardStatusView:
    host = turn.host(name)
    return card_status_view(turn.fleet, host, cards.card_at(host, address))
