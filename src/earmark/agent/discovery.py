"""What a host has and what it could still give, with no server."""

from earmark.agent.fabric import KnownLinks, fabric_spec, read_board
from earmark.agent.hardware import Hardware, KnownTypes
from earmark.agent.machine import host_spec
from earmark.core.cards.states import available, card_geometry, card_state
from earmark.core.catalogue import built_in_models
from earmark.core.model import Device
from earmark.core.wire.geometry import card_of
from earmark.core.wire.hosts import HostSpec


def discover(hardware: Hardware, known_types: KnownTypes, links: KnownLinks | None = None) -> HostSpec:
    """The body for PUT /v1/hosts/{name}. `available` counts the devices that exist, whoever made them."""
    survey = hardware.survey(known_types)
    spec = host_spec(hardware.context, survey)
    links = links or KnownLinks()
    board = read_board(hardware.context, links)
    spec.fabric = fabric_spec(board, links, spec.cards)
    for address in (card.address for card in spec.cards if card.mode == "passthrough"):
        if obstacle := board.obstacle(address):
            hardware.context.warn(f"Card {address} is unavailable: {obstacle}.")
    states = []
    for card in (card_of(card, card.address) for card in spec.cards):
        devices = [
            Device(thing.profile or "", thing.card, "", thing.address, thing.start)
            for thing in survey.present.get(card.address, ())
        ]
        states.append(card_state(card, card_geometry(card, built_in_models()), devices))
    spec.available = available(states)
    return spec
