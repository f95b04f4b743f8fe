"""`python -m tests.simulator queue SEED` replays a failure."""

import os
from collections import Counter

import pytest

from earmark.core.rules.held import HeldRoom
from tests.simulator.queueing import QueueWorld
from tests.simulator.scheduler import Broken
from tests.simulator.world import simulate

SEEDS = 300 if os.environ.get("FULL") else 6
HAZARDS = {"bookings", "cancelled", "crash", "evictions by priority", "step clock", "take database away"}


def test_the_queue_keeps_its_promises_under_every_hazard():
    tally = Counter()
    for seed in range(SEEDS):
        try:
            tally += simulate(seed, QueueWorld)[0]
        except Exception as error:
            raise AssertionError(f"Seed {seed} failed") from error
    assert HAZARDS - set(tally) == set()


def test_the_checks_notice_if_plain_claims_take_held_room(monkeypatch):
    for method, nothing in (("breach", None), ("conditions", ())):
        real = getattr(HeldRoom, method)

        def careless(rule, *arguments, real=real, nothing=nothing):
            claims = arguments[0].claims if len(arguments) == 1 else [arguments[1].claim]
            is_plain = any(claim.expires_at is not None for claim in claims)
            return nothing if is_plain else real(rule, *arguments)

        monkeypatch.setattr(HeldRoom, method, careless)
    with pytest.raises(Broken, match=r"starts|in vain"):
        for seed in range(100):
            simulate(seed, QueueWorld)
