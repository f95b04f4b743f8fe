"""Devices that share a span, against a model that lists each instance's tenants."""

import random

import pytest

from earmark import InvalidInput, NoFit
from tests.support.fleets import card, host, vm

# name -> slots, devices to a span
SHAPES = {"small": (1, 3), "half": (1, 2), "one": (1, 1), "wide": (2, 2), "whole": (4, 1)}
LAYOUT = {"slots": 4, "profiles": {name: {"size": size, "shares": n} for name, (size, n) in SHAPES.items()}}


def room(devices, profile):
    size, shares = SHAPES[profile]
    total = 0
    for start in range(0, 4, size):
        there = [d for d in devices if d.start < start + size and start < d.start + SHAPES[d.profile][0]]
        if all(device.profile == profile for device in there):
            assert len(there) <= shares
            total += shares - len(there)
    return total


@pytest.mark.parametrize("seed", range(4))
def test_what_is_offered_is_what_the_instances_hold(fleet, seed):
    chance = random.Random(seed)
    fleet.put_host("h1", host(cards=[card("X", mode="mig", layout=LAYOUT)]))
    held = {}
    for number in range(60):
        offered = fleet.get_host("h1").available
        assert offered == {profile: room(held.values(), profile) for profile in SHAPES}
        profile = chance.choice(list(SHAPES))
        if held and chance.random() < 0.35:
            name = chance.choice(list(held))
            fleet.release(name)
            del held[name]
        elif offered[profile]:
            (held[f"vm{number}"],) = fleet.claim(f"vm{number}", vm(gpu=profile)).devices
        else:
            with pytest.raises(NoFit):
                fleet.claim("refused", vm(gpu=profile))
        assert fleet.violations() == []


def test_capacity_and_batches_count_every_seat(fleet):
    fleet.put_host("h1", host(cards=[card("X", mode="mig", layout=LAYOUT)]))
    assert fleet.capacity({"shape": vm(gpu="small")}).count == 12
    names = ["small"] * 6 + ["wide"] * 2
    assert len(fleet.claim_all({"name": f"vm{n}", **vm(gpu=name)} for n, name in enumerate(names))) == 8


def test_a_pooled_card_has_no_slots_to_share(fleet):
    with pytest.raises(InvalidInput, match="no slots to share"):
        fleet.put_host("h1", host(cards=[card("X", layout=LAYOUT | {"pooled": True})]))
