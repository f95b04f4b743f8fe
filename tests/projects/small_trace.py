"""A made-up trace on hosts that differ, for the accounts."""

import random
from fractions import Fraction

from tests.support.accounts import DAY, Job
from tests.support.fleets import cards, host, vm

MODELS = {"t4": "T4", "a10": "A10", "mig": "A100-40GB", "whole": "H100"}
DAYS = 60
_GPUS = {
    None: 0,
    "T4-4Q": Fraction(1, 4),
    "A10-8Q": Fraction(1, 3),
    "1g.5gb": Fraction(1, 8),
    "H100": 1,
}


def add_fleet(client):
    modes = {"mig": "mig", "whole": "passthrough"}
    hosts = [
        {"name": name, **host(cards=cards(4, model, mode=modes.get(name, "equal")))}
        for name, model in MODELS.items()
    ]
    client.apply({"hosts": hosts, "projects": [{"name": "lab"}, {"name": "vision", "parent": "lab"}]})


def jobs(count, seed=1):
    dice = random.Random(seed)
    made = []
    for number in range(count):
        start = dice.randrange(DAYS * DAY)
        profile = dice.choice(list(_GPUS))
        devices = dice.choice((1, 1, 2))
        whose = {
            "project": dice.choice(["lab", "vision", "other", None]),
            "user": dice.choice(["u", "ü", None]),
        }
        spec = vm(dice.randint(1, 8), 1024 * dice.randint(1, 8), profile, devices, **whose)
        length = dice.choice((60, 3600, DAY, 9 * DAY)) + dice.randrange(5000)
        made.append(Job(f"job-{number}", start, start + length, spec, _GPUS[profile] * devices))
    return made
