"""What an operator does with one card, on a host with no agent."""

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound
from tests.support.fleets import card, cards, host, vm

FIRST = "0000:41:00.0"
SECOND = "0000:42:00.0"


@pytest.fixture
def two_cards(fleet):
    fleet.put_host("h1", host(cards=cards(2)))
    return fleet


def test_a_cordoned_card_takes_nothing_new_and_keeps_its_claims(two_cards):
    fleet = two_cards
    assert fleet.claim("old", vm(gpu="A100-10C")).devices[0].card == FIRST
    seen = fleet.update_card("h1", "41:00.0", state="cordoned", reason="Its fan rattles.")
    assert (seen.state, seen.reason, seen.claims) == ("cordoned", "Its fan rattles.", ["old"])
    assert fleet.get_host("h1").out_of_service == [seen] == list(fleet.cards(state="cordoned"))
    assert fleet.violations() == []
    assert {device.card for device in fleet.claim("new", vm(gpu="A100-10C", count=4)).devices} == {SECOND}
    assert fleet.get_host("h1").available["A100-10C"] == 0
    with pytest.raises(NoFit, match="out of service") as refusal:
        fleet.claim("more", vm(gpu="A100-10C"))
    assert refusal.value.reasons[0].cause == "card_closed"
    assert fleet.update_card("h1", FIRST, state="up").reason == ""
    assert fleet.claim("more", vm(gpu="A100-10C")).devices[0].card == FIRST


def test_a_cordon_outlasts_new_hardware_unless_that_names_a_state(two_cards):
    fleet = two_cards
    fleet.update_card("h1", FIRST, state="cordoned")
    assert len(fleet.put_host("h1", host(32, cards=cards(2))).out_of_service) == 1
    swapped = [card(state="up"), card(bus=0x42, state="cordoned", reason="On loan.")]
    [out] = fleet.put_host("h1", host(cards=swapped)).out_of_service
    assert (out.address, out.reason) == (SECOND, "On loan.")


def test_a_dry_run_and_a_repeat_change_nothing(memory, two_cards):
    before = memory.fleet.records()
    assert two_cards.update_card("h1", FIRST, state="cordoned", dry_run=True).state == "cordoned"
    two_cards.update_card("h1", FIRST, state="up", mode="equal")
    assert memory.fleet.records() == before


def test_the_mode_changes_only_once_the_card_is_empty(two_cards):
    fleet = two_cards
    fleet.claim("vm", vm(gpu="A100-10C"))
    with pytest.raises(Conflict, match="still has claims: vm") as refusal:
        fleet.update_card("h1", FIRST, mode="mig", state="cordoned")
    assert (refusal.value.code, fleet.get_card("h1", FIRST).state) == ("card_in_use", "up")
    fleet.release("vm")
    assert fleet.update_card("h1", FIRST, mode="mig").state == "up"
    assert fleet.claim("vm", vm(gpu="3g.20gb")).devices[0].card == FIRST


@pytest.mark.parametrize(
    ("address", "patch", "error", "message"),
    [
        ("0000:43:00.0", {"state": "up"}, NotFound, f"It has {FIRST}, {SECOND}"),
        (FIRST, {"state": "failed"}, InvalidInput, "not one of"),
        (FIRST, {"reason": "Why?"}, InvalidInput, "goes with the state cordoned"),
        (FIRST, {"state": "cordoned", "reason": "a\nb"}, InvalidInput, "no control character"),
        (FIRST, {"mode": "mig"}, InvalidInput, "T4 has the modes equal"),
        (SECOND, {"mode": "equal"}, Conflict, "in the mode passthrough"),
    ],
)
def test_a_wrong_change_is_refused_with_its_cause(fleet, address, patch, error, message):
    fleet.put_host("h1", host(cards=[card("T4"), card("T4", 0x42, mode="passthrough")]))
    with pytest.raises(error, match=message):
        fleet.update_card("h1", address, **patch)
