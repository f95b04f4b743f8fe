"""The victims that the queue chooses, held against every set of claims that could have been evicted.

Whether a request fits is asked of plain claims, which have an oracle of their own. Who may be evicted is
worked out here from the words of the documentation.
"""

import itertools
import os
import random
from collections import Counter
from fractions import Fraction

import msgspec
import pytest

from earmark import Conflict
from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.claims import grant
from earmark.core.queue.trials import trial
from earmark.core.wire.claims import ClaimSpec
from tests.queue.asking import ask, noticed
from tests.support.fleets import cards, host, vm
from tests.support.memory import MemoryLedger

SEEDS = int(os.environ.get("SEEDS", 1500 if os.environ.get("FULL") else 15))
SHARE = {"T4": 1, "T4-4Q": Fraction(1, 4), "T4-8Q": Fraction(1, 2)}
SHARE |= {"1g.5gb": Fraction(1, 8), "2g.10gb": Fraction(1, 4), "3g.20gb": Fraction(1, 2)}
KINDS = {
    "whole": (cards(4, "T4", mode="passthrough"), ["T4"]),
    "equal": (cards(2, "T4"), ["T4-4Q", "T4-8Q"]),
    "mig": (cards(1, mode="mig"), ["1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"]),
}
PROJECTS = ("a", "b", "c")


class World:
    """A small fleet, filled at random. Each gang is a list of claims that one request made."""

    def __init__(self, seed, most):
        self.dice = dice = random.Random(seed)
        self.memory = MemoryLedger()
        self.client = client = self.memory.client
        held, self.profiles = KINDS[dice.choice(list(KINDS))]
        for n in range(dice.randint(2, 4)):
            client.put_host(f"h{n}", host(dice.choice((8, 12)), cards=held, labels={"rack": f"r{n % 2}"}))
        client.put_group("apart", {"policy": "anti-affinity", "scope": dice.choice(("host", "rack"))})
        self.guarantees = {}
        for name in PROJECTS if dice.random() < 0.6 else ():
            self.guarantees[name] = dice.choice((0, 0, 1, 2))
            limit = {"GPU": dice.randint(2, 5)} if dice.random() < 0.3 else {}
            client.put_project(name, {"guarantee": {"GPU": self.guarantees[name]}, "limit": limit})
        self.gangs = []
        for n in range(24):
            self.memory.wait(1)
            self._add(f"vm{n}", may_go=len(self.gangs) < most and dice.random() < 0.85)

    def shape(self, large=False):
        dice = self.dice
        profile = dice.choice(self.profiles) if large or dice.random() < 0.85 else None
        count = dice.randint(1, 4 if large else 2) if profile == "T4" else 1
        groups = ["apart"] if dice.random() < 0.15 else []
        return vm(dice.randint(1, 7 if large else 2), gpu=profile, count=count, groups=groups)

    def _add(self, name, may_go):
        dice = self.dice
        shapes = [self.shape() for _ in range(2 if dice.random() < 0.15 else 1)]
        fields = {"project": dice.choice(PROJECTS), "priority": dice.randint(0, 3), "preemptible": may_go}
        if not self.fits(shapes, fields, ()):
            return
        claims = [
            self.client.confirm(claim.name) for claim in ask(self.client, name, *shapes, **fields).claims
        ]
        if may_go:
            self.gangs.append(claims)

    def fits(self, shapes, fields, gone):
        fleet = self.memory.fleet
        specs = [(f"probe{n}", msgspec.convert(shape | fields, ClaimSpec)) for n, shape in enumerate(shapes)]
        with trial(fleet):
            for claim in itertools.chain(*gone):
                fleet.remove(fleet.claims[claim.uuid])
            try:
                grant(
                    Turn(self.memory.index, self.memory.now, SYSTEM, self.memory.new_uuid),
                    specs,
                    preview=True,
                )
            except Conflict:
                return False
        return True

    def may_evict(self, gangs, shapes, fields):
        """In some order, each gang goes for a higher priority or a guarantee, and is not within its own."""
        use = Counter()
        for claim in self.client.claims():
            use[claim.project] += gpus_in([claim])
        own = fields["project"]
        asked = sum(SHARE[d["profile"]] * d["count"] for shape in shapes for d in shape["devices"])
        reclaims = use[own] + asked <= self.guarantees.get(own, 0)
        for project in {gang[0].project for gang in gangs}:
            theirs = [gang for gang in gangs if gang[0].project == project]
            if any(gang[0].priority >= fields["priority"] for gang in theirs) and (
                project == own or not reclaims
            ):
                return False
            sizes = [gpus_in(gang) for gang in theirs if gpus_in(gang)]
            if (
                project != own
                and sizes
                and use[project] - sum(sizes) + max(sizes) <= self.guarantees.get(project, 0)
            ):
                return False
        return True


def gpus_in(claims):
    return sum(SHARE[device.profile] for claim in claims for device in claim.devices)


def cost(gangs):
    claims = list(itertools.chain(*gangs))
    priorities = [claim.priority for claim in claims]
    return (
        max(priorities),
        len(claims),
        sum(priorities),
        sorted((-c.created_at for c in claims), reverse=True),
    )


def chosen(world, shapes, fields):
    """None for a request that has no need of victims, or no hope."""
    if world.fits(shapes, fields, ()):
        return None
    try:
        names = {victim.name for victim in ask(world.client, "new", *shapes, dry_run=True, **fields).victims}
    except Conflict:
        assert not world.fits(shapes, fields, world.gangs)
        return None
    gangs = [gang for gang in world.gangs if gang[0].name in names]
    assert {claim.name for gang in gangs for claim in gang} == names, "a gang goes as a whole"
    return gangs


@pytest.mark.parametrize("most", [6, 14], ids=["every set", "more than are gone through"])
def test_victims_suffice_and_none_can_be_spared(most):
    seen = Counter()
    for seed in range(SEEDS if most < 10 else SEEDS // 3):
        world = World(seed, most)
        dice = world.dice
        shapes = [world.shape(large=True) for _ in range(dice.choice((1, 1, 2)))]
        fields = {
            "project": dice.choice(PROJECTS),
            "priority": dice.randint(1, 4),
            "preemptible": dice.random() < 0.7,
        }
        victims = chosen(world, shapes, fields)
        if victims is None:
            continue
        seen[bool(victims)] += 1
        if victims:
            assert world.may_evict(victims, shapes, fields), seed
            assert world.fits(shapes, fields, victims), seed
            for fewer in itertools.combinations(victims, len(victims) - 1):
                assert not world.fits(shapes, fields, fewer), seed
        singly = [gang for gang in world.gangs if world.may_evict([gang], shapes, fields)]
        sizes = range(1, len(singly) + 1 if most < 10 else 3) if world.fits(shapes, fields, singly) else ()
        for gangs in (each for size in sizes for each in itertools.combinations(singly, size)):
            depth = 4 if most < 10 else 2
            if not victims or cost(gangs)[:depth] < cost(victims)[:depth]:
                assert not (world.may_evict(gangs, shapes, fields) and world.fits(shapes, fields, gangs)), (
                    seed
                )
        assert noticed(world.client) == {}
    assert seen[True] >= 1
