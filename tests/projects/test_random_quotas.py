"""Random trees, claims and changes, against the rulings worked out afresh each time."""

import os
import random
from collections import Counter
from contextlib import suppress
from fractions import Fraction

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound, OverQuota
from tests.support.fleets import cards, host, vm

SEEDS = 300 if os.environ.get("FULL") else 10
PROJECTS = list("abcde")
MODELS = {"h1": "T4", "h2": "T4", "h3": "A10"}
SHARES = {"T4-4Q": ("T4", Fraction(1, 4)), "T4-16Q": ("T4", 1), "A10-8Q": ("A10", Fraction(1, 3))}
KEYS = {"VCPU": 30, "GPU": 5, "T4": 4, "A10": 2}


def amounts_of(vcpu, profiles):
    amounts = Counter(VCPU=vcpu)
    for model, share in map(SHARES.get, profiles):
        amounts.update({model: share, "GPU": share})
    return amounts


class Books:
    """Each claim is (project, whether it is firm, amounts)."""

    def __init__(self, client):
        self.projects = {project.name: project for project in client.projects()}
        self.capacity = Counter()
        for each in client.hosts():
            self.capacity.update({"VCPU": each.capacity["VCPU"], "GPU": len(each.cards)})
            self.capacity.update(card.model for card in each.cards)
        self.claims = []
        for claim in client.claims():
            ends = [
                amounts_of(e.resources["VCPU"], [d.profile for d in e.devices])
                for e in (claim, claim.move)
                if e
            ]
            self.claims.append((claim.project, not claim.preemptible, ends[0] | ends[-1]))

    def children(self, name):
        return [child for child, project in self.projects.items() if project.parent == name]

    def used(self, claims, name, key):
        own = sum(amounts[key] for project, _, amounts in claims if project == name)
        return own + sum(self.used(claims, child, key) for child in self.children(name))

    def set_aside(self, claims, name, key):
        """With no `name`, the fleet's total."""
        is_own = (lambda project: project == name) if name else (lambda project: project not in self.projects)
        drawn = sum(amounts[key] for project, firm, amounts in claims if firm and is_own(project))
        drawn += sum(self.set_aside(claims, child, key) for child in self.children(name))
        return max(drawn, Fraction(self.projects[name].guarantee.get(key, 0))) if name else drawn

    def forbids(self, more):
        after = self.claims + more
        for name, project in self.projects.items():
            for key, limit in project.limit.items():
                if self.used(after, name, key) > max(limit, self.used(self.claims, name, key)):
                    return True
        guaranteed = {key for each in self.projects.values() for key, n in each.guarantee.items() if n}
        return any(
            self.set_aside(after, None, key) > max(self.capacity[key], self.set_aside(self.claims, None, key))
            for key in guaranteed
        )


def quota(dice):
    return {key: dice.randint(0, 2 * KEYS[key]) / 2 for key in dice.sample(sorted(KEYS), dice.randint(0, 2))}


def disturb(dice, client):
    project = dice.choice(PROJECTS)
    claim = dice.choice([claim.name for claim in client.claims()] or ["none"])
    name = dice.choice(sorted(MODELS))
    spec = {"parent": dice.choice([None, None, *PROJECTS]), "limit": quota(dice), "guarantee": quota(dice)}
    calls = [
        *[lambda: client.put_project(project, spec, dry_run=dice.random() < 0.2)] * 4,
        lambda: client.delete_project(project),
        *[lambda: client.release(claim)] * 2,
        lambda: client.move(claim, dice.choice([{}, {"resources": {"VCPU": dice.randint(1, 4)}}])),
        lambda: dice.choice([client.confirm_move, client.revert_move])(claim),
        lambda: client.put_host(
            name, host(dice.randint(12, 20), cards=cards(dice.randint(1, 3), MODELS[name]))
        ),
    ]
    with suppress(Conflict, InvalidInput, NotFound):
        dice.choice(calls)()


def ask(dice, client, books, step):
    specs = []
    more = []
    for number in range(dice.choice((1, 1, 3))):
        vcpu = dice.randint(1, 3)
        profile = dice.choice([None, *SHARES])
        project = dice.choice([None, *PROJECTS])
        is_firm = dice.random() < 0.7
        specs.append(
            vm(vcpu, 0, profile, project=project, preemptible=not is_firm, name=f"vm{step}-{number}")
        )
        more.append((project, is_firm, amounts_of(vcpu, filter(None, [profile]))))
    try:
        client.claim_all(specs)
    except OverQuota:
        assert books.forbids(more)
        return "over_quota"
    except NoFit as refusal:
        assert not books.forbids(more)
        assert "quota" not in [reason.cause for reason in refusal.reasons]
        return "no_fit"
    assert not books.forbids(more)
    return "granted"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_answer_and_every_sum_is_as_the_rulings_say(fleet, seed):
    dice = random.Random(seed)
    for name, model in MODELS.items():
        fleet.put_host(name, host(16, cards=cards(2, model)))
    outcomes = Counter()
    for step in range(40):
        disturb(dice, fleet)
        books = Books(fleet)
        for name, project in books.projects.items():
            assert project.used == {
                key: float(n) for key in KEYS if (n := books.used(books.claims, name, key))
            }
        outcomes[ask(dice, fleet, books, step)] += 1
        disturb(dice, fleet)
    assert outcomes["granted"]
