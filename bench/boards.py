"""How many requests for 4 and 8 GPUs are granted on NVSwitch boards, while VMs of 1, 2, 4 and 8 come and go.

Every placer meets the same requests, and one that is refused is gone. REQUESTS and SEEDS give smaller sizes.
"""

import heapq
import os
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from earmark import NoFit
from tests.need.boards import BUSES, H100, PARTITIONS, board, modules
from tests.support.fleets import vm
from tests.support.memory import MemoryLedger

REQUESTS = int(os.environ.get("REQUESTS", "10000"))
SEEDS = range(100, 100 + int(os.environ.get("SEEDS", "3")))
BOARDS = 32
# The share of requests for each number of GPUs, and the demand as a share of the boards' capacity.
MIX = {1: 0.5, 2: 0.25, 4: 0.15, 8: 0.1}
LOADS = (0.8, 1.0)


class Placer(Protocol):
    def claim(self, serial: int, count: int) -> bool | None:
        """Whether the VM's cards are a partition, so that its NVLink works. None if it is refused."""

    def release(self, serial: int) -> None: ...


class Baseline:
    """It takes the first board, or the fullest, on which `choose` finds cards among the free ones."""

    def __init__(self, choose: Callable[[set[int], int], tuple[int, ...] | None], fullest: bool) -> None:
        self._choose = choose
        self._fullest = fullest
        self._free = [set(BUSES) for _ in range(BOARDS)]
        self._held: dict[int, tuple[set[int], tuple[int, ...]]] = {}

    def claim(self, serial: int, count: int) -> bool | None:
        for free in sorted(self._free, key=len) if self._fullest else self._free:
            if len(free) >= count and (chosen := self._choose(free, count)):
                free.difference_update(chosen)
                self._held[serial] = free, chosen
                return chosen in PARTITIONS
        return None

    def release(self, serial: int) -> None:
        free, chosen = self._held.pop(serial)
        free.update(chosen)


def first_partition(free: set[int], count: int) -> tuple[int, ...] | None:
    """Partitions are numbered from one end of the board, so this already keeps the other end whole."""
    return next((some for some in PARTITIONS if len(some) == count and free.issuperset(some)), None)


def first_addresses(free: set[int], count: int) -> tuple[int, ...]:
    """What a placer does that only counts cards."""
    return tuple(sorted(sorted(free, key=BUSES.__getitem__)[:count]))


class OnePool:
    """Any free cards of any boards will do, as for no real placer. It shows what a lack of cards costs."""

    def __init__(self) -> None:
        self._free = BOARDS * len(BUSES)
        self._held: dict[int, int] = {}

    def claim(self, serial: int, count: int) -> bool | None:
        if count > self._free:
            return None
        self._free -= count
        self._held[serial] = count
        return True

    def release(self, serial: int) -> None:
        self._free += self._held.pop(serial)


class Earmark:
    def __init__(self) -> None:
        self._client = MemoryLedger().client
        self._client.apply({"hosts": [{"name": f"h{n}", **board(vcpu=128)} for n in range(BOARDS)]})

    def claim(self, serial: int, count: int) -> bool | None:
        try:
            granted = self._client.claim(f"vm-{serial}", vm(8 * count, gpu=H100, count=count))
        except NoFit:
            return None
        assert tuple(modules(granted)) in PARTITIONS
        return True

    def release(self, serial: int) -> None:
        self._client.release(f"vm-{serial}")


RIVALS: dict[str, Callable[[], Placer]] = {
    "best-fit, blind to sets": partial(Baseline, first_addresses, fullest=True),
    "first-fit": partial(Baseline, first_partition, fullest=False),
    "best-fit": partial(Baseline, first_partition, fullest=True),
}
PLACERS = RIVALS | {"Earmark": Earmark, "one pool of cards": OnePool}


def arrivals(load: float, seed: int) -> Iterator[tuple[float, float, int]]:
    """(start, end, GPUs). Arrivals and lifetimes are memoryless, and a VM lives for 1 on average."""
    chance = random.Random(seed)
    rate = load * BOARDS * len(BUSES) / sum(count * share for count, share in MIX.items())
    now = 0.0
    for _ in range(REQUESTS):
        now += chance.expovariate(rate)
        yield now, now + chance.expovariate(1), chance.choices(list(MIX), list(MIX.values()))[0]


def served(placer: Placer, load: float, seed: int) -> Counter[int]:
    """By their number of GPUs, the requests that got a partition."""
    granted = Counter[int]()
    running: list[tuple[float, int]] = []
    for serial, (start, end, count) in enumerate(arrivals(load, seed)):
        while running and running[0][0] <= start:
            placer.release(heapq.heappop(running)[1])
        if (works := placer.claim(serial, count)) is not None:
            granted[count] += works
            heapq.heappush(running, (end, serial))
    return granted


def compare(load: float) -> bool:
    """Whether Earmark grants more large requests than every rival."""
    asked = Counter(count for seed in SEEDS for _, _, count in arrivals(load, seed))
    print(f"Requests that got a partition on {BOARDS} boards, where they ask for {load:.0%} of the GPUs:")
    print(f"  {'GPUs':24}", *(f"{count:>6}" for count in MIX), "  4 or 8, by seed")
    print(f"  {'asked':24}", *(f"{asked[count]:>6}" for count in MIX))
    large = {}
    for name, placer in PLACERS.items():
        runs = [served(placer(), load, seed) for seed in SEEDS]
        granted = sum(runs, Counter[int]())
        large[name] = granted[4] + granted[8]
        print(f"  {name:24}", *(f"{granted[count]:>6}" for count in MIX), " ", *(r[4] + r[8] for r in runs))
    return all(large["Earmark"] > large[name] for name in RIVALS)


def main() -> int:
    ahead = [compare(load) for load in LOADS]
    print("Target: at each load, Earmark grants more requests for 4 or 8 than first-fit and either best-fit.")
    return int(not all(ahead))


if __name__ == "__main__":
    sys.exit(main())
