"""Quotas and dedicated hosts where one profile is on several models, against `take` and brute force."""

import itertools
import os
import random
from collections import Counter

from earmark import NoFit, OverQuota
from tests.engine.test_contract import check
from tests.support.fleets import card, host, vm
from tests.support.memory import MemoryLedger

SEEDS = 300 if os.environ.get("FULL") else 15
# The eighths of a card that a 1g.10gb takes on each model, and how many fit on one.
EIGHTHS = {"A100-40GB": 2, "A100-80GB": 1, "H100-80GB": 1}
ROOM = {"A100-40GB": 4, "A100-80GB": 7, "H100-80GB": 7}


def random_fleet(dice, client):
    """Returns the project's limits in eighths, and the room on each model that is open to it."""
    room = Counter()
    for number in range(3):
        models = dice.sample(sorted(EIGHTHS), dice.randint(1, 2))
        kept_for = dice.choice([[], [], ["p"], ["other"]])
        some = [card(model, 0x41 + at, mode="mig") for at, model in enumerate(models)]
        client.put_host(f"h{number}", host(cards=some, projects=kept_for))
        room.update({model: ROOM[model] for model in models if kept_for != ["other"]})
    limits = {key: dice.randint(0, 5) for key in (*EIGHTHS, "GPU") if dice.random() < 0.7}
    client.put_project("p", {"limit": {key: eighths / 8 for key, eighths in limits.items()}})
    return limits, room


def choices_within(limits, models, count):
    for choice in map(Counter, itertools.combinations_with_replacement(models, count)):
        eighths = {model: EIGHTHS[model] * n for model, n in choice.items()}
        if all(n <= limits.get(key, n) for key, n in (eighths | {"GPU": sum(eighths.values())}).items()):
            yield choice


def test_masks_agree_with_take_and_each_batch_gets_the_right_answer():
    seen = set()
    for seed in range(SEEDS):
        dice = random.Random(seed)
        memory = MemoryLedger()
        limits, room = random_fleet(dice, memory.client)
        spec = vm(gpu="1g.10gb", project="p")
        memory.run(lambda turn, spec=spec: check(turn, spec, seen))
        models = {card.model for each in memory.client.hosts() for card in each.cards}
        for count in (1, 3, 5):
            within = list(choices_within(limits, sorted(models), count))
            due = "granted" if any(choice <= room for choice in within) else NoFit if within else OverQuota
            try:
                memory.client.claim_all([spec | {"name": f"vm{n}"} for n in range(count)], dry_run=True)
                answer = "granted"
            except (NoFit, OverQuota) as refusal:
                answer = type(refusal)
            assert answer == due, (seed, count)
            seen.add(answer)
    assert seen >= {"granted", OverQuota, *itertools.product(("quota", "dedicated"), (True, False))}
