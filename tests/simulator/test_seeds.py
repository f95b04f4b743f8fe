"""`python -m tests.simulator SEED` replays a failure."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulator.world import HistoryFault, World, simulate
from tests.support.sabotage import SAFEGUARDS, without

SEEDS, IN_A_TEST = 200, 50
HAZARDS = {
    "compact", "crash", "cut off", "expired", "late commits", "locks taken back", "lost and late messages",
    "lost answers to commits", "migrations", "pause", "reboot", "restores", "starts", "starts too late",
    "take database away", "pinned starts", "answers: over_quota",
}  # fmt: skip


@pytest.mark.parametrize("first", range(0, SEEDS, IN_A_TEST))
def test_the_promises_hold_under_every_hazard(first):
    tally = Counter()
    for seed in range(first, first + IN_A_TEST):
        try:
            tally += simulate(seed)[0]
        except Exception as error:
            raise AssertionError(f"Seed {seed} failed") from error
    assert HAZARDS - set(tally) == set()


def test_a_seed_replays_in_another_process():
    command = [sys.executable, "-m", "tests.simulator", "7"]
    said = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "1"}, capture_output=True, text=True)
    assert f"The last commit is {simulate(7)[1]}" in said.stdout


class CheckerAlone(World):
    """The simulator's own checks would often see the damage first."""

    def require(self, condition, what):
        pass

    def story(self):
        self.race()


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_checker_fails_without(safeguard):
    with without(safeguard):
        for seed in range(1000):
            try:
                simulate(seed, CheckerAlone)
            except HistoryFault as fault:
                if "undecided" not in str(fault):
                    print(f"Seed {seed}: {fault}")
                    return
            except Exception as error:
                print(f"Seed {seed} broke before the checker's turn: {error!r}")
    raise AssertionError(f"No history showed that {safeguard} was gone")
