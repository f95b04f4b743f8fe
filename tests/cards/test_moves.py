"""Moving between the cards of one host, and draining one card."""

import random
from contextlib import suppress

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound
from tests.support.fleets import card, cards, host, vm

FIRST = "0000:41:00.0"
SECOND = "0000:42:00.0"


def cards_of(fleet):
    return {claim.name: (claim.host, [device.card for device in claim.devices]) for claim in fleet.claims()}


def carry_out(fleet, spec):
    plan = fleet.plan(spec)
    for move in plan.moves:
        fleet.move(move.claim, {"host": move.to})
        fleet.confirm_move(move.claim)
    return [(move.claim, move.source, move.to) for move in plan.moves], [entry.claim for entry in plan.stuck]


def one_on_each_card(fleet):
    fleet.put_host("h1", host(2, cards=cards(2, "T4")))
    fleet.claim("a", vm(gpu="T4-4Q"))
    fleet.update_card("h1", FIRST, state="cordoned")
    fleet.claim("b", vm(gpu="T4-4Q"))
    fleet.update_card("h1", FIRST, state="up")


def test_a_claim_leaves_a_cordoned_card_and_holds_both_until_it_is_confirmed(fleet):
    one_on_each_card(fleet)
    fleet.update_card("h1", SECOND, state="cordoned")
    moving = fleet.move("b", {"host": "h1"})
    assert [end.devices[0].card for end in (moving, moving.move)] == [SECOND, FIRST]
    assert moving.devices[0].uuid != moving.move.devices[0].uuid
    assert (fleet.get_host("h1").used["VCPU"], fleet.get_card("h1", FIRST).claims) == (2, ["a", "b"])
    assert fleet.revert_move("b").devices == moving.devices
    fleet.move("b", {"host": "h1"})
    fleet.confirm_move("b")
    assert [(seen.state, seen.claims) for seen in fleet.cards()] == [("up", ["a", "b"]), ("cordoned", [])]


def test_only_the_devices_on_the_closed_card_move(fleet):
    fleet.put_host("h1", host(cards=cards(3, "T4", mode="passthrough")))
    kept, _ = fleet.claim("a", vm(gpu="T4", count=2)).devices
    fleet.update_card("h1", SECOND, state="cordoned")
    devices = fleet.move("a", {"host": "h1"}).move.devices
    assert (devices[0], devices[1].card) == (kept, "0000:43:00.0")


def test_a_move_that_does_no_good_is_already_there_and_one_with_no_card_to_go_to_says_so(memory, fleet):
    fleet.put_host("h1", host(cards=cards(2, "T4")))
    fleet.claim("a", vm(gpu="T4-4Q"))
    before = memory.fleet.records()
    with pytest.raises(Conflict) as refusal:
        fleet.move("a", {"host": "h1"})
    assert (refusal.value.code, memory.fleet.records()) == ("already_there", before)
    for address in (FIRST, SECOND):
        fleet.update_card("h1", address, state="cordoned")
    with pytest.raises(NoFit, match="out of service"):
        fleet.move("a", {"host": "h1"})


def test_make_room_packs_one_card_to_free_the_other(fleet):
    one_on_each_card(fleet)
    whole = vm(0, gpu="T4-16Q")
    moves, stuck = carry_out(fleet, {"goal": "make-room", "claim": whole})
    assert ([move[1:] for move in moves], stuck) == ([("h1", "h1")], [])
    fleet.claim("whole", whole)


def test_repair_moves_a_claim_off_a_card_that_no_longer_offers_its_profile(fleet):
    fleet.put_host("h1", host(cards=cards(2, "T4")))
    fleet.claim("a", vm(gpu="T4-4Q"))
    fleet.put_host("h1", host(cards=[card("T4", profiles=[]), card("T4", 0x42)]))
    assert carry_out(fleet, {"goal": "repair"}) == ([("a", "h1", "h1")], [])
    assert fleet.violations() == []


def test_a_drain_of_one_card_uses_other_hosts_then_its_own_and_leaves_the_other_cards_alone(fleet):
    fleet.put_host("h1", host(cards=cards(2, "T4")))
    for name in "abcdefg":
        fleet.claim(name, vm(gpu="T4-4Q"))
    fleet.put_host("h2", host(2, cards=[card("T4")]))
    spec = {"goal": "drain", "hosts": ["h1"], "cards": ["41:00.0"]}
    foreseen = fleet.plan(spec)
    fleet.update_card("h1", FIRST, state="cordoned")
    assert fleet.plan(spec).moves == foreseen.moves
    assert carry_out(fleet, spec) == ([("a", "h1", "h2"), ("b", "h1", "h2"), ("c", "h1", "h1")], ["d"])
    assert [seen.claims for seen in fleet.cards(host="h1")] == [["d"], ["c", "e", "f", "g"]]
    assert fleet.plan(spec).stuck[0].detail.endswith("Nor can it go to another card of h1.")


def test_cards_to_drain_must_be_of_one_host(fleet):
    fleet.put_host("h1", host(cards=[card("T4")]))
    with pytest.raises(InvalidInput, match="goal drain, and with one host"):
        fleet.plan({"goal": "repair", "hosts": ["h1"], "cards": [FIRST]})
    with pytest.raises(NotFound, match="has no card"):
        fleet.plan({"goal": "drain", "hosts": ["h1"], "cards": [SECOND]})


@pytest.mark.parametrize("seed", range(8))
def test_plans_on_random_cards_can_be_carried_out_and_do_what_they_say(fleet, seed):
    chance = random.Random(seed)
    profiles = ["L40S-12Q", "L40S-24Q", "L40S-8Q"]
    for name in ("h1", "h2"):
        fleet.put_host(name, host(8, cards=cards(3, "L40S", mode=chance.choice(["equal", "mixed"]), vfs=6)))
    for number in range(16):
        with suppress(NoFit):
            fleet.claim(f"vm{number}", vm(gpu=chance.choice(profiles), count=chance.choice([1, 1, 2])))
    for claim in list(fleet.claims()):
        if chance.random() < 0.4:
            fleet.release(claim.name)

    fleet.update_card("h1", FIRST, state="cordoned")
    _, stuck = carry_out(fleet, {"goal": "drain", "hosts": ["h1"], "cards": [FIRST]})
    assert fleet.get_card("h1", FIRST).claims == sorted(stuck)
    whole = vm(0, gpu="L40S-48Q")
    if not carry_out(fleet, {"goal": "make-room", "claim": whole})[1]:
        assert fleet.claim("whole", whole).name not in fleet.get_card("h1", FIRST).claims
    assert fleet.violations() == []
