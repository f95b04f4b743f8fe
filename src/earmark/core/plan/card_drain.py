"""The goal `drain`, for some cards of one host."""

from contextlib import suppress

from earmark.core.actions.cards import card_at, put_card
from earmark.core.cards.bound import claims_on_card
from earmark.core.index import OutOfTime
from earmark.core.plan.displacing import clear_for
from earmark.core.plan.need_for_room import NeedForRoom
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.stuck import stuck_as, why_stuck
from earmark.core.wire.plans import Stuck

_TRIES_TO_DISPLACE = 500


def drain_cards(box: Sandbox, root: str, addresses: list[str]) -> list[Stuck]:
    """Each claim goes to another host, or else to another card of its own, or has room made for it."""
    fleet = box.fleet
    cards = [card_at(fleet.host(root), address) for address in addresses]
    for card in cards:
        put_card(fleet, root, card.cordoned())

    def left() -> list[str]:
        claims = (claim for card in cards for claim in claims_on_card(fleet, fleet.host(root), card.address))
        return list({claim.uuid: None for claim in sorted(claims, key=lambda claim: claim.label)})

    with suppress(OutOfTime):
        for uuid in sorted(left(), key=box.size, reverse=True):
            if uuid in left() and not box.pinned_by(uuid):
                _move_off(box, uuid)
        stuck = why_stuck(box, left(), box.every_row())
        for entry in stuck:
            if entry.code == "no_fit":
                entry.detail += f" Nor can it go to another card of {entry.host}."
        return stuck
    return [stuck_as(box, uuid, box.pinned_by(uuid) or "search_limit") for uuid in left()]


def _move_off(box: Sandbox, uuid: str) -> None:
    anywhere = box.every_row()
    if any(box.move_to(uuid, root, anywhere) for root in box.destinations_or_home(uuid, anywhere)):
        return
    need = NeedForRoom(box, box.request(uuid), anywhere)
    with box.at_most(_TRIES_TO_DISPLACE):
        if clear_for(need, anywhere, chains=False):
            need.meet()
