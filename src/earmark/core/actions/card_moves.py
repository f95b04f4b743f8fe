"""A claim's move to other cards of its own host."""

from msgspec.structs import replace

from earmark.core.actions.claims import describe
from earmark.core.actions.lifecycle import revised
from earmark.core.actions.turn import Turn
from earmark.core.cards.states import card_states, devices_on, states_with
from earmark.core.explain import explain
from earmark.core.model import Claim, Fleet, Host
from earmark.core.model.request import ClaimRequest, JointMove
from earmark.errors import NoFit

_ROUNDING = 1e-9


def unfit_cards(fleet: Fleet, host: Host, claim: Claim) -> frozenset[str]:
    """The claim's cards that are gone or out of service, or that hold more than they now offer."""
    fit = {
        card.address
        for card, state in zip(host.cards, card_states(fleet, host), strict=True)
        if not (card.closed or state.blocked)
        and all(count <= state.geometry.cuts[profile].most for profile, count in state.counts)
    }
    return frozenset(device.card for device in claim.holding.devices) - fit


def try_card_move(turn: Turn, claim: Claim, ranking: str) -> Claim | None:
    """Begin to move the claim off its unfit cards. If it has none, it leaves its emptiest card, but only
    where that leaves the host more room: so a repeated call changes nothing.
    """
    fleet = turn.fleet
    host = fleet.host(claim.holding.host or "")
    if not claim.holding.devices or not host.record.native:
        return None
    unfit = unfit_cards(fleet, host, claim)
    request = _request(turn, claim, unfit or _emptiest_card(fleet, host, claim), ranking)
    before = _worth(fleet, host, claim)
    mark = fleet.mark()
    fleet.put(host.record.with_cordoned(request.off_cards))
    placed = turn.placer().place([request])
    fleet.put(host.record)
    if placed is None or not (unfit or _worth(fleet, host, placed[0]) > before + _ROUNDING):
        fleet.undo(mark)
        return None
    moving = revised(turn, placed[0])
    assert moving.move is not None
    fleet.put(moving)
    turn.note(moving, "moving", f"to {describe(fleet, moving.move.holding)}")
    return moving


def card_move_refusal(turn: Turn, claim: Claim, cards: frozenset[str], ranking: str) -> NoFit:
    fleet = turn.fleet
    with fleet.trial():
        fleet.put(fleet.host(claim.holding.host or "").record.with_cordoned(cards))
        return explain(turn.index, [_request(turn, claim, cards, ranking)], turn.new_uuid)


def _request(turn: Turn, claim: Claim, cards: frozenset[str], ranking: str) -> ClaimRequest:
    assert claim.demand is not None
    joint = JointMove({claim.uuid}, turn.new_uuid())
    request = ClaimRequest(claim, claim.demand, claim.holding.host, joint=joint, ranking=ranking)
    return replace(request, off_cards=cards)


def _emptiest_card(fleet: Fleet, host: Host, claim: Claim) -> frozenset[str]:
    free = {
        card.address: state.free for card, state in zip(host.cards, card_states(fleet, host), strict=True)
    }
    return frozenset({max((device.card for device in claim.holding.devices), key=free.__getitem__)})


def _worth(fleet: Fleet, host: Host, claim: Claim) -> float:
    """What the host's cards could still give, once the claim holds only its last end."""
    left = set(claim.holding.devices) - set(claim.ends[-1].devices)
    devices = (device for device in devices_on(fleet, host) if device not in left)
    return sum(state.worth for state in states_with(fleet, host, devices))
