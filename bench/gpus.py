"""GPUs by need: how fast such claims are granted, and how well large sets survive churn.

HOSTS and REQUESTS give smaller sizes.
"""

import heapq
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from bench import _varied
from bench._load import Connection, run_load
from earmark import Client, NoFit
from tests.need.boards import BUSES, H100, PARTITIONS, address, board, bridged
from tests.support.fleets import card, cards, host, vm
from tests.support.memory import MemoryLedger
from tests.support.servers import Server

HOSTS = int(os.environ.get("HOSTS", "10000"))
REQUESTS = int(os.environ.get("REQUESTS", "10000"))
CLIENTS = 64
ROUNDS = 3
TARGET_SHARE = 0.5
# One refusal changes all that follows, so a smaller gap between two placers is taken for chance.
NOISE = 0.01
BOARDS = 32
# The share of requests for each number of GPUs, and the demand as a share of the boards' capacity.
MIX = {1: 0.5, 2: 0.25, 4: 0.15, 8: 0.1}
LOADS = (0.8, 1.0)

NAMED = "a named profile"
KINDS = {
    NAMED: [{"devices": [{"profile": name}]} for name in (H100, "L40S-24Q", "3g.40gb", "L4-12Q")],
    "by need": [
        {"devices": [{"any_of": ["H200", H100, "A100-80GB"]}]},
        {"devices": [{"any_of": ["L40S-24Q", "L4-24Q"]}]},
        {"devices": [{"min_memory_mb": 40960, "series": ["MIG"]}]},
        {"devices": [{"min_memory_mb": 12288}]},
    ],
    "linked, near NICs": [
        {"devices": [{"profile": name, "count": count, "linked": True}], "near_nic": "switch"}
        for name, count in ((H100, 2), ("A100-80GB", 2), (H100, 4), ("A100-80GB", 2))
    ],
}
_SIZES = _varied.request_sizes(random.Random(1))


def with_nics(spec: dict) -> dict:
    """A NIC on each GPU's PCIe switch."""
    gpus = [each["address"] for each in spec["cards"]]
    nics = [card("CX7", 0xD0 + n, mode="passthrough") for n in range(len(gpus))]
    switches = {f"sw{n}": [gpu, nics[n]["address"]] for n, gpu in enumerate(gpus)}
    topology = {"switches": switches, "nics": [nic["address"] for nic in nics]}
    return spec | {"cards": [*spec["cards"], *nics], "topology": topology}


def fill(client: Client) -> None:
    chance = random.Random(1)
    kinds = [
        with_nics(board()),
        with_nics(board()),
        with_nics(bridged(8)),
        host(cards=cards(8, "L40S", mode="mixed")),
        host(cards=cards(8, "A100-80GB", mode="mig")),
        host(cards=cards(8, "L4")),
    ]
    hosts = [
        {**chance.choice(kinds), **host(*_varied.host_size(chance)), "name": f"h{n}"} for n in range(HOSTS)
    ]
    for first in range(0, HOSTS, 500):
        assert not client.apply({"hosts": hosts[first : first + 500]}).refused


def request(kind: str, serial: int) -> dict:
    return vm(*_SIZES[serial % len(_SIZES)]) | KINDS[kind][serial % len(KINDS[kind])]


async def claim(kind: str, connection: Connection, serial: int) -> int:
    status, _ = await connection.call(
        "PUT", f"/v1/claims/vm-{serial}", msgspec.json.encode(request(kind, serial))
    )
    return status


def rates() -> dict[str, float]:
    """Durable claims over HTTP. The kinds take turns, so each meets the same fleet, and none fills it."""
    seconds = Counter[str]()
    claims = HOSTS // 8
    with (
        tempfile.TemporaryDirectory(dir=".") as scratch,
        Server(Path(scratch, "bench.db"), auth="token") as server,
        server.client(timeout=600) as client,
    ):
        fill(client)
        load = partial(run_load, [server.url], {"X-Auth-Token": server.token}, clients=CLIENTS, seconds=60)
        for kind in KINDS:
            load(partial(claim, kind), rounds=claims // 4)
        for kind in [*KINDS] * ROUNDS:
            done = load(partial(claim, kind), rounds=claims)
            assert done.outcomes == {201: claims}, (kind, done.outcomes)
            seconds[kind] += done.seconds
        assert client.violations() == []
    return {kind: ROUNDS * claims / taken for kind, taken in seconds.items()}


class Baseline:
    """It takes the first free partition of the right size, on the first host or the fullest that has one."""

    def __init__(self, fullest: bool) -> None:
        self._fullest = fullest
        self._free = [set(BUSES) for _ in range(BOARDS)]
        self._held: dict[int, tuple[set[int], tuple[int, ...]]] = {}

    def claim(self, serial: int, count: int) -> bool:
        for free in sorted(self._free, key=len) if self._fullest else self._free:
            for modules in PARTITIONS:
                if len(modules) == count and free.issuperset(modules):
                    free.difference_update(modules)
                    self._held[serial] = free, modules
                    return True
        return False

    def release(self, serial: int) -> None:
        free, modules = self._held.pop(serial)
        free.update(modules)


class Earmark:
    def __init__(self) -> None:
        self._client = MemoryLedger().client
        self._client.apply({"hosts": [{"name": f"h{n}", **board(vcpu=128)} for n in range(BOARDS)]})

    def claim(self, serial: int, count: int) -> bool:
        try:
            granted = self._client.claim(f"vm-{serial}", vm(8 * count, gpu=H100, count=count))
        except NoFit:
            return False
        assert {device.card for device in granted.devices} == set(
            map(address, PARTITIONS[int(granted.fabric_set)])
        )
        return True

    def release(self, serial: int) -> None:
        self._client.release(f"vm-{serial}")


def arrivals(load: float) -> Iterator[tuple[float, float, int]]:
    """(start, end, GPUs). Arrivals and lifetimes are memoryless, and a VM lives for 1 on average."""
    chance = random.Random(1)
    rate = load * BOARDS * len(BUSES) / sum(count * share for count, share in MIX.items())
    now = 0.0
    for _ in range(REQUESTS):
        now += chance.expovariate(rate)
        yield now, now + chance.expovariate(1), chance.choices(list(MIX), list(MIX.values()))[0]


def granted_under_churn(placer: Baseline | Earmark, load: float) -> Counter[int]:
    granted = Counter[int]()
    running: list[tuple[float, int]] = []
    for serial, (start, end, count) in enumerate(arrivals(load)):
        while running and running[0][0] <= start:
            placer.release(heapq.heappop(running)[1])
        if placer.claim(serial, count):
            granted[count] += 1
            heapq.heappush(running, (end, serial))
    return granted


def churn(load: float) -> Counter[str]:
    """The GPUs that each placer gave to requests for four or eight."""
    placers: dict[str, Callable[[], Baseline | Earmark]] = {
        "first-fit": partial(Baseline, fullest=False),
        "best-fit": partial(Baseline, fullest=True),
        "Earmark": Earmark,
    }
    asked = Counter(count for _, _, count in arrivals(load))
    print(f"Requests granted on {BOARDS} boards, of {REQUESTS} that ask for {load:.0%} of the GPUs:")
    large = Counter[str]()
    for name, placer in placers.items():
        granted = granted_under_churn(placer(), load)
        large[name] = 4 * granted[4] + 8 * granted[8]
        print(f"  {name:10}", *(f"{count} GPUs {granted[count]:>5} of {asked[count]};" for count in MIX))
    return large


def main() -> int:
    large = sum(map(churn, LOADS), Counter[str]())
    print("GPUs given to large requests (target: no baseline is clearly ahead):", dict(large))
    measured = rates()
    print(f"Claims on {HOSTS} hosts with 8 GPUs each (target: {TARGET_SHARE:.0%} of the rate for {NAMED}):")
    for kind, rate in measured.items():
        print(f"  {kind}: {rate:.0f}/s, {rate / measured[NAMED]:.0%}")
    return int(
        large["Earmark"] < (1 - NOISE) * max(large.values())
        or min(measured.values()) < TARGET_SHARE * measured[NAMED]
    )


if __name__ == "__main__":
    sys.exit(main())
