"""A VM runs only on a whole, active partition, whatever fails."""

import os
from collections import Counter

from tests.simulator.boards import BoardWorld
from tests.simulator.world import simulate

SEEDS = 500 if os.environ.get("FULL") else 6


def test_partitions_are_never_split_or_left_active():
    tally = Counter()
    for seed in range(SEEDS):
        try:
            tally += simulate(seed, BoardWorld)[0]
        except Exception as error:
            raise AssertionError(f"Seed {seed} failed") from error
    assert set(tally) >= {"fmpm failures", "reboot", "starts on 1 cards", "starts on 4 cards", "migrations"}
