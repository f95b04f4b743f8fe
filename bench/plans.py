"""A drain plan for 100 VMs among 10,000 hosts with 100,000 claims, while 16 clients go on claiming."""

import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import _fleets
from bench._load import Connection, run_load
from earmark import Client
from tests.support.fleets import vm
from tests.support.servers import Server

HOSTS = int(os.environ.get("HOSTS", "10000"))
VMS, CLIENTS, PLANS = 100, 16, 5
TARGET_SECONDS, LONGEST_PAUSE_SECONDS = 2.0, 0.5
_CLAIM = b'{"resources": {"VCPU": 1}, "labels": {"rack": "r1@1@"}}'


def hosts_holding(client: Client, vms: int) -> list[str]:
    """Some hosts are passed over, as a VM there has a GPU that no other host has room for."""
    hosts: list[str] = []
    names = (f"h{number}@0@" for number in itertools.count())
    moves = 0
    while moves < vms:
        name = next(names)
        plan = client.plan({"goal": "drain", "hosts": [*hosts, name]})
        if not plan.stuck:
            hosts.append(name)
            moves = len(plan.moves)
    return hosts


def timed(question: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    answer = question()
    return time.perf_counter() - started, answer


def under_load(server: Server, work: Callable[[], object]) -> tuple[object, float, float]:
    """What `work` returned, the claims granted each second meanwhile, and the longest wait for one."""

    async def claim(connection: Connection, serial: int) -> int:
        status, _ = await connection.call("PUT", f"/v1/claims/new{serial}", _CLAIM)
        await connection.call("DELETE", f"/v1/claims/new{serial}")
        return status

    loads = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            loads.append(run_load([server.url], {"X-Auth-Token": "admin"}, claim, clients=CLIENTS, seconds=1))
    rate = sum(load.outcomes[201] for load in loads) / sum(load.seconds for load in loads)
    return running.result(), rate, max(max(load.latencies) for load in loads)


def main() -> int:
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        _fleets.build(Path(scratch, "bench.db"), HOSTS)
        with Server(Path(scratch, "bench.db")) as server, server.client(timeout=600) as client:
            drain = {"goal": "drain", "hosts": hosts_holding(client, VMS)}
            under_load(server, lambda: time.sleep(2))
            _, usual, _ = under_load(server, lambda: time.sleep(3))
            runs, rate, pause = under_load(
                server, lambda: [timed(lambda: client.plan(drain)) for _ in range(PLANS)]
            )
            assert all(len(plan.moves) >= VMS and not plan.stuck for _, plan in runs), runs[0][1].stuck[:1]
            seconds = statistics.median(seconds for seconds, _ in runs)
            print(f"Drain of {len(runs[0][1].moves)} VMs: {seconds:.2f} s (target {TARGET_SECONDS})")
            print(f"  claims meanwhile {rate:.0f}/s, and otherwise {usual:.0f}/s")
            print(f"  longest claim and release {pause:.2f} s (target {LONGEST_PAUSE_SECONDS})")
            for name, question in {
                "drain": lambda: client.plan(drain),
                "make-room": lambda: client.plan({"goal": "make-room", "claim": vm(128, 0, "A100-40C", 8)}),
                "consolidate, 100 moves": lambda: client.plan({"goal": "consolidate", "max_moves": 100}),
                "balance, 100 moves": lambda: client.plan({"goal": "balance", "max_moves": 100}),
                "repair": lambda: client.plan({"goal": "repair"}),
                "capacity": lambda: client.capacity({"shape": vm(4, 16384, "A100-10C")}),
                "N+1": lambda: client.resilience(),
            }.items():
                print(f"With no load, {name}: {timed(question)[0]:.2f} s")
    return int(seconds >= TARGET_SECONDS or pause >= LONGEST_PAUSE_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
