"""Seeded random fleets. Plans are carried out through the API, and held against plain searches."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from earmark import Conflict, NoFit
from earmark.core.plan.reserve import _Witnesses
from tests.plan.executing import execute, hosts_of
from tests.support.fleets import cards, host, vm
from tests.support.memory import MemoryLedger

ROUNDS = 25 if os.environ.get("FULL") else 1
GROUPS = {
    "apart": {"policy": "anti-affinity"},
    "racks": {"policy": "anti-affinity", "scope": "rack", "max_per_domain": 2},
    "near": {"policy": "affinity"},
    "near-rack": {"policy": "affinity", "scope": "rack"},
    "loosely-apart": {"policy": "anti-affinity", "hard": False},
    "loosely-near": {"policy": "affinity", "hard": False},
    "licensed": {"policy": "host-affinity", "labels": {"rack": "r0"}},
}
PROFILES = [None, None, None, "A100-5C", "A100-10C", "A100-20C", "1g.5gb", "3g.20gb"]


def random_vm(dice):
    groups = dice.sample(sorted(GROUPS), dice.choice([0, 0, 1, 1, 2]))
    return vm(dice.randint(1, 5), dice.randint(0, 4), dice.choice(PROFILES), groups=groups)


def random_fleet(dice):
    fleet = MemoryLedger().client
    names = [f"h{n}" for n in range(dice.randint(3, 7))]
    for number, name in enumerate(names):
        gpus = cards(dice.randint(0, 2), mode=dice.choice(["equal", "equal", "mig"]))
        spec = host(dice.choice([8, 12, 16]), 16, cards=gpus, labels={"rack": f"r{number % 3}"})
        if dice.random() < 0.2:
            spec["children"] = {f"numa{n}": {"resources": {"VCPU": 7}} for n in range(2)}
            del spec["resources"]["VCPU"]
        fleet.put_host(name, spec)
    for name, group in GROUPS.items():
        fleet.put_group(name, group)
    for number in range(dice.randint(2, 7) * len(names)):
        with suppress(Conflict):
            fleet.claim(f"vm{number}", {**random_vm(dice), "host": dice.choice(names)})
            if dice.random() < 0.15:
                fleet.join(f"vm{number}", dice.choice(sorted(GROUPS)), force=True)
    return fleet, names


def broken(fleet, hard):
    return {violation.group for violation in fleet.violations() if violation.hard == hard}


@pytest.mark.parametrize("goal", ["drain", "make-room", "consolidate", "balance", "repair"])
def test_every_plan_can_be_carried_out_move_by_move(goal, monkeypatch):
    monkeypatch.setattr("earmark.limits.PLAN_TRIES", 200)
    moved = 0
    # In 433, mending a hard rule breaks a soft one that was kept.
    for seed in {*range(30 * ROUNDS), 433}:
        dice = random.Random(f"{goal} {seed}")
        fleet, names = random_fleet(dice)
        spec = {"goal": goal}
        if goal == "drain":
            spec["hosts"] = dice.sample(names, dice.randint(1, 2))
        elif goal == "make-room":
            spec["claim"] = vm(dice.randint(6, 12), 0, dice.choice([None, "A100-40C", "4g.20gb"]))
        before, hard, soft = hosts_of(fleet), broken(fleet, True), broken(fleet, False)
        plan = fleet.plan(spec)
        assert hosts_of(fleet) == before, seed
        moved += len(execute(fleet, plan).moves)
        after, stuck = hosts_of(fleet), {entry.claim for entry in plan.stuck}
        assert broken(fleet, True) <= hard, seed
        if goal == "drain":
            assert {name for name in after if after[name] in spec["hosts"]} == stuck, seed
        elif goal == "make-room":
            assert plan.moves == [] if stuck else fleet.claim("new", spec["claim"]), seed
        elif goal == "repair":
            assert bool(fleet.violations()) == bool(stuck) or not plan.complete, seed
        else:
            assert broken(fleet, False) <= soft, seed
            assert max(Counter(move.claim for move in plan.moves).values(), default=1) == 1, seed
        if goal == "consolidate" and plan.moves:
            assert set(after.values()) < set(before.values()), seed
    assert moved >= 10


def fewest_moves(sizes, vms, homes, request):
    """Breadth first over every sequence of moves. A VM is (VCPU, memory, whether it is anti-affine)."""

    def fits(new, target, state):
        there = [new, *(each for each, home in zip(vms, state, strict=True) if home == target)]
        return all(sum(each[n] for each in there) <= most for n, most in enumerate((*sizes[target], 1)))

    level, seen, count = {homes}, {homes}, 0
    while level:
        if any(fits(request, target, state) for state in level for target in range(len(sizes))):
            return count
        level = {
            (*state[:n], target, *state[n + 1 :])
            for state in level
            for n, each in enumerate(vms)
            for target in range(len(sizes))
            if target != state[n] and fits(each, target, state)
        } - seen
        seen, count = seen | level, count + 1
    return None


def test_make_room_takes_as_few_moves_as_an_exhaustive_search():
    def body(vcpu, memory, apart):
        return vm(vcpu, memory, groups=["apart"] * apart)

    answers = Counter()
    for seed in range(120 * ROUNDS):
        dice, fleet = random.Random(seed), MemoryLedger().client
        sizes = [(dice.randint(6, 9), dice.randint(6, 9)) for _ in range(3)]
        for number, size in enumerate(sizes):
            fleet.put_host(f"h{number}", host(*size))
        fleet.put_group("apart", GROUPS["apart"])
        vms, homes = [], []
        for number in range(7):
            each = dice.randint(1, 4), dice.randint(1, 4), dice.random() < 0.25
            with suppress(NoFit):
                fleet.claim(f"vm{number}", {**body(*each), "host": f"h{number % 3}"})
                vms.append(each)
                homes.append(number % 3)
        request = dice.randint(4, 7), dice.randint(1, 6), dice.random() < 0.25
        fewest = fewest_moves(sizes, vms, tuple(homes), request)
        plan = execute(fleet, fleet.plan({"goal": "make-room", "claim": body(*request)}))
        if fewest is None:
            assert [entry.code for entry in plan.stuck] == ["no_fit"], seed
        else:
            assert (len(plan.moves), plan.stuck) == (fewest, []), seed
            fleet.claim("new", body(*request))
        answers[fewest] += 1
    assert answers.keys() >= {None, 0, 1, 2, 3}, answers


def test_capacity_is_what_claims_are_then_granted():
    for seed in range(60 * ROUNDS):
        dice = random.Random(seed)
        (fleet, _), shape = random_fleet(dice), random_vm(dice)
        answer = fleet.capacity({"shape": shape})
        if any("near" in group for group in shape["groups"]):
            # Only a batch knows to settle an affinity group where most will fit.
            batch = [{"name": f"new{n}", **shape} for n in range(answer.count + 1)]
            with pytest.raises(NoFit):
                fleet.claim_all(batch)
            assert not answer.count or fleet.claim_all(batch[1:]), seed
            continue
        granted = 0
        with suppress(NoFit):
            while fleet.claim(f"new{granted}", shape):
                granted += 1
        assert (answer.count, answer.exact) == (granted, True), seed


def test_the_shortcut_for_n_plus_one_agrees_with_the_search(monkeypatch):
    vouched = Counter()
    real = _Witnesses.vouch_for

    def counting(self, roots):
        vouched[answer := real(self, roots)] += 1
        return answer

    for seed in range(15 * ROUNDS):
        dice = random.Random(seed)
        fleet, names = random_fleet(dice)
        spec = {"scope": dice.choice(["host", "rack"]), "add_like": {dice.choice(names): dice.randint(1, 9)}}
        monkeypatch.setattr(_Witnesses, "vouch_for", counting)
        quick = fleet.resilience(spec)
        monkeypatch.setattr(_Witnesses, "vouch_for", lambda *_: False)
        assert quick == fleet.resilience(spec), seed
    assert vouched[True] and vouched[False]
