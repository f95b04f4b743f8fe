"""Claims that have no VM, and labels that stand in the way."""

import pytest

from earmark import Conflict, InvalidInput, NoFit
from tests.maintenance.racks import add_racks, logged, run_vm, write_script
from tests.plan.executing import hosts_of
from tests.support.fleets import vm

DRAIN = "drain h1 --exec './do move' --json"


@pytest.fixture(autouse=True)
def racks(earmark, fleet):
    add_racks(fleet, hosts=2, vcpu=8)
    write_script()


def test_a_held_claim_is_moved_with_no_command(earmark, fleet):
    fleet.put_group("pair", {"policy": "affinity"})
    fleet.claim("alone", vm(host="h1"))
    fleet.claim("later", vm(host="h1", groups=["pair"]))
    run_vm(fleet, "running", "h1", groups=["pair"])
    assert [each["outcome"] for each in earmark(DRAIN).json["migrations"]] == ["moved"] * 3
    assert logged("move") == ["running"]
    assert [(claim.state, claim.host != "h1") for claim in fleet.claims(state="held")] == [("held", True)] * 2


def test_the_command_is_told_whether_the_vm_runs(earmark, fleet):
    run_vm(fleet, "running", "h1")
    run_vm(fleet, "stopped", "h1")
    fleet.park("stopped")
    earmark("drain h1 --exec './do move {claim} {state}'")
    assert sorted(logged()) == [["move", "running", "active"], ["move", "stopped", "parked"]]


def test_a_claim_that_is_started_during_its_move_is_migrated_after_all(earmark, fleet, monkeypatch):
    fleet.claim("a", vm(host="h1"))
    confirm_move = fleet.confirm_move

    def started_first(name, **conditions):
        fleet.start(name)
        return confirm_move(name, **conditions)

    monkeypatch.setattr(fleet, "confirm_move", started_first)
    earmark(DRAIN)
    assert (logged("move"), hosts_of(fleet)["a"] != "h1") == (["a"], True)


def test_a_confirmation_for_a_held_claim_is_refused_once_it_has_started(fleet):
    fleet.claim("a", vm(host="h1"))
    fleet.move("a")
    fleet.start("a")
    with pytest.raises(Conflict, match="started"):
        fleet.confirm_move("a", still_held=1)


def test_a_label_is_relaxed_only_for_the_claims_that_would_be_stuck(earmark, fleet, memory):
    run_vm(fleet, "large", "h1", 5, labels={"rack": "r1"})
    run_vm(fleet, "small", "h1", 3, labels={"rack": "r1"})
    run_vm(fleet, "other", "h3", 4, labels={"rack": "r1"})
    assert [each["claim"] for each in earmark("plan drain h1 --json", 1).json["stuck"]] == ["large"]
    earmark("plan drain h1 --relax-label row", 1)
    moves = earmark("plan drain h1 --relax-label rack --json").json["moves"]
    assert [(each["claim"], each["relax_labels"]) for each in moves] == [("small", []), ("large", ["rack"])]
    earmark(f"{DRAIN} --relax-label rack")
    assert hosts_of(fleet)["small"] == "h3"
    assert hosts_of(fleet)["large"] in ("h2", "h4")
    assert any("relaxing the label rack" in event.detail for event in memory.events)


def test_a_claim_goes_on_asking_for_a_label_that_one_move_relaxed(earmark, fleet):
    fleet.put_group("pair", {"policy": "affinity"})
    for name in "ab":
        run_vm(fleet, name, "h1", 2, labels={"rack": "r1"}, groups=["pair"])
    earmark("move a --to h2", 1)
    earmark("move a --to h2 --relax-label rack")
    earmark("move a --confirm")
    assert hosts_of(fleet) == {"a": "h2", "b": "h2"}
    with pytest.raises(NoFit):
        fleet.move("b", {"host": "h4"})
    assert fleet.move("b").move.host in ("h1", "h3")
    with pytest.raises(InvalidInput):
        fleet.move("a", {"labels": {}, "relax_labels": ["rack"]})
