"""Public bug reports about moving VMs, each with its right outcome."""

import pytest

from earmark import Conflict, NoFit
from tests.plan.executing import execute, hops, hosts_of, place
from tests.support.fleets import add_hosts, cards, host, vm


def test_balancing_never_stacks_soft_anti_affine_vms_c8(fleet):
    """apache/cloudstack#12473"""
    add_hosts(fleet, 5, host(16))
    fleet.put_group("web", {"policy": "anti-affinity", "hard": False})
    for n in range(1, 6):
        place(fleet, **{f"h{n}": {f"web{n}": vm(4, groups=["web"])}})
    place(fleet, h1={f"other{n}": 2 for n in range(5)})
    plan = execute(fleet, fleet.plan({"goal": "balance"}))
    assert sorted(move.to for move in plan.moves) == ["h2", "h3", "h4", "h5"]
    assert all(move.claim.startswith("other") for move in plan.moves)
    assert fleet.violations() == []


def test_a_planned_move_is_checked_again_when_it_is_made_c8(fleet):
    add_hosts(fleet, 2, host(4))
    place(fleet, h1={"a": 3})
    plan = fleet.plan({"goal": "drain", "hosts": ["h1"]})
    place(fleet, h2={"late": 2})
    with pytest.raises(NoFit):
        execute(fleet, plan)


def test_a_drain_moves_an_affinity_group_whole_or_not_at_all_c9(fleet):
    """Red Hat bug 1651406"""
    for name, memory in (("h1", 16384), ("h2", 8192), ("h3", 16384)):
        fleet.put_host(name, host(memory=memory))
    fleet.put_group("pair", {"policy": "affinity"})
    place(fleet, h1=dict.fromkeys("ab", vm(1, 8192, groups=["pair"])))

    fleet.update_host("h3", state="cordoned")
    plan = fleet.plan({"goal": "drain", "hosts": ["h1"]})
    assert plan.moves == []
    assert [(entry.claim, entry.code) for entry in plan.stuck] == [("a", "no_fit"), ("b", "no_fit")]
    assert "together" in plan.stuck[0].detail

    fleet.update_host("h3", state="up")
    plan = execute(fleet, fleet.plan({"goal": "drain", "hosts": ["h1"]}))
    assert [(move.claim, move.to, move.step) for move in plan.moves] == [("a", "h3", 1), ("b", "h3", 1)]


@pytest.mark.parametrize("hard", [True, False])
def test_rules_bend_in_a_failure_only_if_allowed_and_are_mended_later_c10(fleet, hard):
    """OpenNebula/one#4728"""
    add_hosts(fleet, 3)
    fleet.put_group("db", {"policy": "anti-affinity", "hard": hard})
    place(fleet, **{f"h{n}": {f"db{n}": vm(groups=["db"])} for n in (1, 2, 3)})
    fleet.update_host("h1", state="down")
    plan = execute(fleet, fleet.plan({"goal": "drain", "hosts": ["h1"]}))
    if hard:
        assert (plan.moves, [entry.claim for entry in plan.stuck]) == ([], ["db1"])
        assert "anti-affinity group 'db'" in plan.stuck[0].detail
        fleet.move("db1", {"override": {"groups": ["db"], "reason": "h1 failed"}})
        fleet.confirm_move("db1")
    assert [violation.group for violation in fleet.violations()] == ["db"]
    (stuck,) = fleet.plan({"goal": "repair"}).stuck
    assert "already has a member of anti-affinity group 'db'" in stuck.detail

    fleet.update_host("h1", state="up")
    assert [move.to for move in execute(fleet, fleet.plan({"goal": "repair"})).moves] == ["h1"]
    assert fleet.violations() == []


def test_running_vms_that_join_a_group_get_a_repair_move_c11(fleet):
    """OpenNebula/one#7595"""
    add_hosts(fleet, 2)
    fleet.put_group("apart", {"policy": "anti-affinity"})
    place(fleet, h1={"a": 8, "b": 2})
    fleet.join("a", "apart")
    with pytest.raises(Conflict):
        fleet.join("b", "apart")
    fleet.join("b", "apart", force=True)
    assert len(fleet.violations()) == 1
    assert hops(execute(fleet, fleet.plan({"goal": "repair"}))) == [("b", "h1", "h2")]
    assert fleet.violations() == []


@pytest.mark.parametrize("counted", [False, True])
def test_scattered_gpus_are_gathered_in_two_moves_c29(fleet, counted):
    """volcano-sh/volcano#3948, with GPUs as cards and as a plain counter."""

    def gpus(count):
        return {"resources": {"PGPU": count}} if counted else vm(gpu="A100-40GB", count=count)

    add_hosts(fleet, 3, {"resources": {"PGPU": 8}} if counted else host(cards=cards(8, mode="passthrough")))
    for name, sizes in (("h1", (4, 2, 1)), ("h2", (4, 2)), ("h3", (4, 2, 1))):
        place(fleet, **{name: {f"{name}-{size}": gpus(size) for size in sizes}})
    with pytest.raises(NoFit) as refusal:
        fleet.claim("big", gpus(4))
    assert "fragmentation" in [reason.cause for reason in refusal.value.reasons]

    before = hosts_of(fleet)
    plan = fleet.plan({"goal": "make-room", "claim": gpus(4)})
    assert hosts_of(fleet) == before
    assert len(execute(fleet, plan).moves) == 2
    assert [fleet.claim("big", gpus(4)).host] == plan.room_on


def test_a_gang_that_cannot_fit_gets_no_moves_and_holds_nothing_c29(fleet):
    """volcano-sh/volcano#665"""
    add_hosts(fleet, 10, host(6))
    with pytest.raises(NoFit):
        fleet.claim_all([{"name": f"m{n}", **vm(4)} for n in range(12)])
    plan = fleet.plan({"goal": "make-room", "claim": vm(4), "count": 12})
    assert (plan.moves, plan.room_on, hosts_of(fleet)) == ([], [], {})
    assert "only 10 of the 12" in plan.stuck[0].detail
