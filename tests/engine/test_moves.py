"""Moves, resizes and evacuations."""

import pytest

from earmark import Conflict, NoFit
from earmark.core.model import Agent
from tests.support.fleets import add_hosts, card, cards, host, vm


def used(fleet, resource="VCPU"):
    return {each.name: each.used[resource] for each in fleet.hosts()}


def test_an_affinity_group_moves_whole_or_not_at_all_c9(fleet):
    for name, memory in (("h1", 16384), ("h2", 8192)):
        fleet.put_host(name, host(memory=memory))
    fleet.put_group("g", {"policy": "affinity"})
    fleet.claim_all({"name": name, **vm(memory=8192, groups=["g"])} for name in "ab")
    with pytest.raises(NoFit):
        fleet.move("a")
    assert [claim.move for claim in fleet.claims()] == [None, None]

    fleet.put_host("h3", host(memory=16384))
    move = fleet.move("a").move
    assert (move.host, move.companions) == ("h3", ["b"])
    assert used(fleet, "MEMORY_MB") == {"h1": 16384, "h2": 0, "h3": 16384}
    assert fleet.violations() == []
    fleet.confirm_move("b")
    assert [(claim.host, claim.move) for claim in fleet.claims()] == [("h3", None)] * 2


def test_the_hint_names_the_companion_that_holds_a_move_back(fleet):
    fleet.put_host("h1", host(vcpu=9))
    fleet.put_host("h2", host(vcpu=6))
    fleet.put_group("g", {"policy": "affinity"})
    fleet.claim_all({"name": name, **vm(4, groups=["g"])} for name in "ab")
    with pytest.raises(NoFit) as refusal:
        fleet.move("a")
    assert refusal.value.hint.startswith("For 'b', which affinity makes move with 'a': Ask for 2 VCPU")
    fleet.move("b", {"resources": {"VCPU": 2}})
    with pytest.raises(NoFit) as refusal:
        fleet.move("a")
    assert refusal.value.hint.startswith("Confirm or revert the move of 'b'")
    fleet.confirm_move("b")
    assert fleet.move("a").move.companions == ["b"]


def test_a_member_of_a_rack_group_moves_alone_within_the_rack_and_with_all_beyond(fleet):
    for name in ("r1a", "r1b", "r2a"):
        fleet.put_host(name, host(labels={"rack": name[:2]}))
    fleet.put_group("g", {"policy": "affinity", "scope": "rack"})
    fleet.claim_all({"name": name, **vm(groups=["g"], host="r1a")} for name in "ab")
    assert fleet.move("a", dry_run=True).move.companions == []
    assert fleet.move("a", {"host": "r2a"}).move.companions == ["b"]


def test_a_dead_host_is_evacuated_and_removed_c14(fleet):
    add_hosts(fleet, 2)
    fleet.claim("a", vm(4, host="h1"))
    with pytest.raises(Conflict, match="still has claims: a"):
        fleet.delete_host("h1")
    fleet.update_host("h1", state="down")
    fleet.move("a")
    fleet.delete_host("h1")
    assert (fleet.get_claim("a").host, used(fleet)) == ("h2", {"h2": 4})


def test_after_a_late_resize_failure_the_books_follow_the_vm_c15(fleet):
    add_hosts(fleet, 2)
    fleet.claim("a", vm(2, host="h1"))
    fleet.move("a", {"host": "h2", "resources": {"VCPU": 8}})
    assert used(fleet) == {"h1": 2, "h2": 8}
    assert fleet.confirm_move("a").resources == {"VCPU": 8}
    assert used(fleet) == {"h1": 0, "h2": 8}


def test_an_overfull_host_can_get_better_and_not_worse_c18(fleet):
    add_hosts(fleet, 2, host(vcpu=16))
    for n in range(8):
        fleet.claim(f"vm{n}", vm(2, host="h1"))
    fleet.put_host("h1", host(vcpu=8))
    assert [violation.kind for violation in fleet.violations()] == ["capacity"]
    fleet.move("vm0")
    fleet.revert_move("vm0")
    fleet.move("vm0")
    fleet.confirm_move("vm0")
    assert fleet.move("vm1", {"resources": {"VCPU": 1}}).move.host == "h1"
    fleet.confirm_move("vm1")
    assert used(fleet) == {"h1": 13, "h2": 2}
    with pytest.raises(NoFit):
        fleet.claim("new", vm(host="h1"))
    with pytest.raises(NoFit):
        fleet.move("vm2", {"host": "h1", "resources": {"VCPU": 3}})


def test_a_resize_in_place_holds_the_larger_size_and_keeps_its_device(fleet):
    fleet.put_host("h1", host(vcpu=8, cards=[card("T4", mode="passthrough")]))
    claim = fleet.claim("a", vm(6, gpu="T4"))
    assert fleet.move("a", {"resources": {"VCPU": 8}}).move.devices == claim.devices
    assert used(fleet) == {"h1": 8}
    assert fleet.revert_move("a") == claim


def test_an_mdev_keeps_its_uuid_and_a_vf_changes_its_address(fleet):
    fleet.put_host("h1", host(cards=cards(1, vfs=4)))
    fleet.put_host("h2", host(cards=[card(bus=0x81, vfs=4)]))
    fleet.claim("a", vm(gpu="A100-20C", host="h1"))
    claim = fleet.move("a")
    (before,), (after,) = claim.devices, claim.move.devices
    assert (after.uuid, after.address) == (before.uuid, "0000:81:00.4")


def test_a_release_frees_both_ends(fleet):
    add_hosts(fleet, 2)
    fleet.claim("a", vm())
    fleet.move("a")
    fleet.release("a")
    assert used(fleet) == {"h1": 0, "h2": 0}


def test_a_silent_host_is_left_only_once_it_is_declared_down(memory, fleet):
    add_hosts(fleet, 2)
    fleet.claim("a", vm(host="h1"))
    uuid = fleet.get_host("h1").uuid
    memory.run(lambda turn: turn.fleet.put(Agent(uuid, silent=True)))
    with pytest.raises(Conflict, match="set it down"):
        fleet.move("a")
    assert fleet.update_host("h1", state="down").agent.reconciling
    assert fleet.move("a").move.host == "h2"


def test_steps_out_of_order_are_refused_by_name(fleet):
    add_hosts(fleet, 3)
    fleet.claim("a", vm(host="h1"))

    def code(call, *arguments):
        with pytest.raises(Conflict) as refusal:
            call("a", *arguments)
        return refusal.value.code

    assert code(fleet.confirm_move) == "no_move"
    assert code(fleet.move, {"host": "h1"}) == "already_there"
    assert fleet.move("a", {"host": "h2"}) == fleet.move("a", {"host": "h2"})
    assert code(fleet.move, {"host": "h3"}) == "move_in_progress"


def test_a_moves_override_stays_only_if_it_is_confirmed(fleet):
    add_hosts(fleet, 2)
    fleet.put_group("apart", {"policy": "anti-affinity"})
    for name, place in (("a", "h1"), ("b", "h2")):
        fleet.claim(name, vm(host=place, groups=["apart"]))
    move = {"host": "h2", "override": {"groups": ["apart"], "reason": "maintenance"}}
    assert fleet.move("a", move).override.reason == "maintenance"
    assert fleet.revert_move("a").override is None
    fleet.move("a", move)
    assert fleet.confirm_move("a").override.reason == "maintenance"
