import os
import random
from contextlib import suppress

import pytest

from earmark import InvalidInput, NoFit
from tests.maintenance.racks import add_racks, run_vm
from tests.plan.executing import execute, hosts_of
from tests.support.fleets import cards, host, vm

SEEDS = range(100 if os.environ.get("FULL") else 1)
EVERY = {"selector": "rack"}


def sizes(answer):
    return [len(wave.hosts) for wave in answer.waves]


def fill(fleet, count=6, vcpu=8):
    for at in range(1, count + 1):
        run_vm(fleet, f"vm{at}", f"h{at}", vcpu)


def test_a_wave_is_as_large_as_the_room_and_the_reserve_allow(fleet):
    add_racks(fleet)
    fill(fleet)
    # The VMs need three of the six hosts, and a fourth is the reserve.
    assert sizes(fleet.waves(EVERY | {"at_once": 6})) == [2, 2, 2]
    assert sizes(fleet.waves(EVERY | {"at_once": 6, "survive": None})) == [3, 3]
    assert sizes(fleet.waves(EVERY)) == [1] * 6
    assert not fleet.waves(EVERY | {"max_waves": 2}).complete


def test_a_group_that_needs_its_hosts_limits_a_wave(fleet):
    add_racks(fleet)
    fleet.put_group("db", {"policy": "anti-affinity"})
    for at in range(1, 5):
        run_vm(fleet, f"db{at}", f"h{at}", 1, groups=["db"])
    assert sizes(fleet.waves(EVERY | {"at_once": 6})) == [1] * 6


def test_claims_go_to_hosts_that_are_finished_so_that_few_move_twice(fleet):
    add_racks(fleet, hosts=6)
    fill(fleet, 12, vcpu=2)
    moves = [move for wave in fleet.waves(EVERY | {"at_once": 2}).waves for move in wave.moves]
    assert len(moves) == 12 + 2


def test_each_host_that_cannot_be_taken_out_says_why(fleet):
    add_racks(fleet)
    fleet.put_host("h1", host(16, cards=cards(1)))
    run_vm(fleet, "gpu", "h1", gpu="A100-20C")
    run_vm(fleet, "kept", "h2")
    fleet.update_host("h3", state="down")
    fleet.enrol("h4", "other", runner="x")
    fleet.take_step("h4", "other", {"runner": "x", "step": "draining"})
    answer = fleet.waves(EVERY | {"keep": ["kept"]})
    assert [(each.code, [stuck.code for stuck in each.stuck]) for each in answer.blocked] == [
        ("stuck", ["no_fit"]),
        ("stuck", ["kept"]),
        ("down", []),
        ("in_rollout", []),
    ]
    # The loss of h1 could never be survived, and that does not stop the others.
    assert ([wave.hosts for wave in answer.waves], answer.complete) == ([["h5"], ["h6"]], True)
    assert "loss of h1" in answer.notes[0]


def test_the_last_spare_host_is_not_taken_out(fleet):
    add_racks(fleet, hosts=1)
    fill(fleet, 1)
    assert [each.code for each in fleet.waves(EVERY).blocked] == ["no_reserve"] * 2


@pytest.mark.parametrize("spec", [{}, EVERY | {"hosts": ["h1"]}, EVERY | {"survive": "rakc"}])
def test_a_bad_question_is_refused(fleet, spec):
    add_racks(fleet)
    with pytest.raises(InvalidInput):
        fleet.waves(spec)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_wave_can_be_carried_out_and_leaves_the_reserve(fleet, seed):
    chance = random.Random(seed)
    for at in range(12):
        gpus = cards(chance.randint(1, 2)) if at % 3 else []
        fleet.put_host(f"h{at}", host(chance.choice([16, 24, 32]), labels={"rack": f"r{at % 4}"}, cards=gpus))
    fleet.put_group("apart", {"policy": "anti-affinity"})
    fleet.put_group("racks", {"policy": "anti-affinity", "scope": "rack"})
    fleet.put_group("near", {"policy": "affinity"})
    groups = [["apart"]] * 4 + [["racks"]] * 2 + [["near"]] * 2 + [[]] * chance.randint(8, 20)
    for at, joins in enumerate(groups):
        gpu = chance.choice([None, None, "A100-10C", "A100-20C"])
        with suppress(NoFit):
            fleet.claim(f"vm{at}", vm(chance.choice([2, 4, 8]), gpu=gpu, groups=joins, policy="spread"))
    scope = chance.choice(["host", "rack"])

    def stranded():
        return {each.domain: each.count for each in fleet.resilience({"scope": scope}).failures}

    answer = fleet.waves(EVERY | {"at_once": 5, "survive": scope})
    for wave in answer.waves:
        before = stranded()
        for name in wave.hosts:
            fleet.update_host(name, state="cordoned")
        execute(fleet, wave)
        assert not set(hosts_of(fleet).values()) & set(wave.hosts)
        assert fleet.violations() == []
        assert all(count <= before.get(domain, 0) for domain, count in stranded().items())
        for name in wave.hosts:
            fleet.update_host(name, state="up")
    named = [name for wave in answer.waves for name in wave.hosts] + [each.host for each in answer.blocked]
    assert sorted(named) == [each.name for each in fleet.hosts()]
    assert answer.waves
