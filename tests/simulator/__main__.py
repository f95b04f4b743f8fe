"""`python -m tests.simulator [queue] FIRST [COUNT]` runs that many seeds, or replays the one."""

import sys
import time
import traceback
from collections import Counter

from tests.simulator.queueing import QueueWorld
from tests.simulator.world import World, simulate


def main(world, first, count=1):
    tally, failed = Counter(), []
    for seed in range(first, first + count):
        try:
            happened, last_hash = simulate(seed, world)
        except Exception:
            failed.append(seed)
            print(f"Seed {seed} failed: {traceback.format_exc(limit=-4)}", flush=True)
        else:
            tally += happened
            if count == 1:
                print(f"The last commit is {last_hash}")
        if (seed + 1 - first) % 500 == 0:
            print(f"{seed + 1 - first} seeds, {len(failed)} failed", flush=True)
    print(*(f"{number:>9,} {what}" for what, number in sorted(tally.items())), sep="\n")
    print(f"{count} seeds in {time.process_time():.0f} s of CPU. Failed: {failed or 'none'}")
    return bool(failed)


of_the_queue = sys.argv[1:2] == ["queue"]
sys.exit(main(QueueWorld if of_the_queue else World, *map(int, sys.argv[1 + of_the_queue :])))
