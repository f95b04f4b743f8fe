"""The quick proofs of N+1, against really losing each domain."""

import os
import random
from contextlib import suppress

import pytest

from earmark import NoFit
from earmark.core.plan import Sandbox
from earmark.core.plan.reserve import proven_safe
from earmark.core.plan.resilience import failure_domains
from earmark.core.plan.what_if import lose
from tests.support.fleets import cards, host, vm

SEEDS = range(60 if os.environ.get("FULL") else 2)


def racks_of(memory):
    box = Sandbox(memory.index.copy_for(memory.fleet.copy()), memory.now)
    return box, failure_domains(box, "rack")


def add_full_racks(fleet, racks):
    """Each rack has six VMs, and room for two more."""
    for at in range(2 * racks):
        fleet.put_host(f"h{at}", host(16, labels={"rack": f"r{at // 2}"}))
        for number in range(3):
            fleet.claim(f"vm{at}-{number}", vm(4, host=f"h{at}"))


@pytest.mark.parametrize(("racks", "safe"), [(3, 0), (4, 4), (12, 12)])
def test_racks_share_the_places_that_are_found(memory, fleet, racks, safe):
    add_full_racks(fleet, racks)
    box, domains = racks_of(memory)
    tries = box.tries_left
    assert len(proven_safe(box, domains)) == safe
    assert tries - box.tries_left <= 15
    assert box.fleet.claims == memory.fleet.claims


def test_a_claim_that_is_like_no_other_needs_a_place_of_its_own(memory, fleet):
    add_full_racks(fleet, 12)
    fleet.put_group("apart", {"policy": "anti-affinity", "scope": "rack"})
    fleet.claim("fixed", vm(labels={"rack": "r5"}))
    assert [each.domain for each in fleet.resilience({"scope": "rack"}).failures] == ["r5"]
    fleet.release("fixed")
    for at in range(12):
        fleet.claim(f"member{at}", vm(groups=["apart"]))
    assert proven_safe(*racks_of(memory)) == set()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_domain_that_is_proven_safe_can_be_lost(memory, fleet, seed):
    chance = random.Random(seed)
    fleet.put_group("apart", {"policy": "anti-affinity", "scope": "rack"})
    fleet.put_group("near", {"policy": "affinity", "scope": "rack"})
    for at in range(24):
        fleet.put_host(
            f"h{at}", host(chance.choice([24, 32]), labels={"rack": f"r{at // 4}"}, cards=cards(1))
        )
        for number in range(chance.randint(4, 7)):
            gpu = chance.choice([None, None, "A100-20C"])
            groups = chance.choice([["apart"], ["near"]] + [[]] * 20)
            with suppress(NoFit):
                fleet.claim(f"vm{at}-{number}", vm(4, gpu=gpu, groups=groups, host=f"h{at}"))
    if seed % 2:
        fleet.request("course", {"claims": [vm(8)] * 3, "start": memory.now + 600, "duration": 600})
    box, domains = racks_of(memory)
    for name in proven_safe(box, domains):
        with box.trial():
            assert lose(box, domains[name]) == []
