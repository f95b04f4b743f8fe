"""Earmark beside kube-scheduler: 3,200 claims in hard anti-affinity groups of 16, on a fresh server.

Both get the same hosts and the same requests. PEER=0 times Earmark alone.
"""

import os
import random
import statistics
import sys
import tempfile
import uuid
from pathlib import Path

import msgspec

from bench import _kubernetes, _varied
from bench._load import Connection, run_load
from bench._varied import Size
from tests.support.fleets import host, vm
from tests.support.servers import Server

CLAIMS, GROUP_SIZE, CLIENTS, ROUNDS = 3200, 16, 64, 3
TARGET_RATIO = 10
# How many hosts, and whether they and the requests differ.
FLEETS = [(1000, False), (1000, True), (5000, True)]


def work_of(count: int, is_varied: bool) -> tuple[list[Size], list[Size]]:
    if not is_varied:
        return [_varied.LIKE_HOST] * count, [_varied.LIKE_SIZE] * CLAIMS
    chance = random.Random(1)
    hosts = [_varied.host_size(chance) for _ in range(count)]
    return hosts, chance.choices(_varied.request_sizes(chance), k=CLAIMS)


def claims_a_second(folder: Path, hosts: list[Size], vms: list[Size]) -> float:
    """From the first request to the last answer. Each claim has a token and a retry key."""
    bodies = [msgspec.json.encode(vm(*size, groups=[f"g{n // GROUP_SIZE}"])) for n, size in enumerate(vms)]
    waiting = enumerate(bodies)

    async def claim(connection: Connection, _: int) -> int:
        number, body = next(waiting)
        status, _ = await connection.call("PUT", f"/v1/claims/vm{number}", body, key=str(uuid.uuid4()))
        return status

    with Server(folder / "bench.db", auth="token") as server, server.client() as client:
        client.apply({"hosts": [{"name": f"h{n}", **host(*size)} for n, size in enumerate(hosts)]})
        groups = range(len(vms) // GROUP_SIZE)
        client.apply({"groups": [{"name": f"g{n}", "policy": "anti-affinity"} for n in groups]})
        headers = {"X-Auth-Token": server.token}
        load = run_load([server.url], headers, claim, clients=CLIENTS, seconds=600, rounds=len(vms))
        assert load.outcomes == {201: len(vms)}, load.outcomes
        assert client.violations() == []
    return load.rate(201)


def main() -> int:
    peer = _kubernetes.version() if os.environ.get("PEER") != "0" else None
    missed = False
    for count, is_varied in FLEETS:
        hosts, vms = work_of(count, is_varied)
        # Not the default temporary directory, which may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            folder = Path(scratch).resolve()
            ours = [claims_a_second(Path(tempfile.mkdtemp(dir=folder)), hosts, vms) for _ in range(ROUNDS)]
            rate = statistics.median(ours)
            line = f"{count} {'varied' if is_varied else 'like'} hosts: "
            line += f"Earmark {rate:.0f}/s ({min(ours):.0f} to {max(ours):.0f})"
            if peer:
                theirs = _kubernetes.bindings_a_second(folder, hosts, vms, GROUP_SIZE)
                line += (
                    f", kube-scheduler {peer} {theirs:.0f}/s: {rate / theirs:.1f}x (target {TARGET_RATIO}x)"
                )
                missed |= rate < TARGET_RATIO * theirs
        print(line, flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
