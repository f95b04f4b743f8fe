"""How fast claims by need are granted, and those for linked GPUs near NICs. HOSTS gives a smaller fleet."""

import os
import random
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec

from bench import _varied
from bench._load import Connection, run_load
from earmark import Client
from tests.need.boards import H100, board, bridged
from tests.support.fleets import card, cards, host, vm
from tests.support.servers import Server

HOSTS = int(os.environ.get("HOSTS", "10000"))
CLIENTS = 64
ROUNDS = 3
TARGET_SHARE = 0.5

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


def main() -> int:
    measured = rates()
    print(f"Claims on {HOSTS} hosts with 8 GPUs each (target: {TARGET_SHARE:.0%} of the rate for {NAMED}):")
    for kind, rate in measured.items():
        print(f"  {kind}: {rate:.0f}/s, {rate / measured[NAMED]:.0%}")
    return int(min(measured.values()) < TARGET_SHARE * measured[NAMED])


if __name__ == "__main__":
    sys.exit(main())
