"""Gangs of 256 VMs in up to four roles, each on a new server with 10,000 part-used hosts that all differ."""

import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.engine.planted import faults_in, planted
from tests.support.servers import Server

HOSTS, MEMBERS = 10_000, 256
SEEDS = range(int(os.environ.get("FIRST_SEED", "0")), int(os.environ.get("SEEDS", "40")))
TARGET_SECONDS, LONGEST_WAIT_SECONDS = 1.0, 0.25


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def place(seed: int, server: Server) -> tuple[float, float]:
    """How long the gang took, and the longest that another caller waited meanwhile."""
    gang = planted(seed, MEMBERS, HOSTS)
    with server.client(timeout=600) as client, server.http() as other, ThreadPoolExecutor(1) as pool:
        assert not client.apply(gang.fleet).refused
        other.get("/healthz")
        worked = cpu_seconds(server)
        started = time.perf_counter()
        placing = pool.submit(lambda: (client.claim_all(gang.claims), time.perf_counter()))
        waits = [0.0]
        while not placing.done():
            waits.append(other.get("/healthz").elapsed.total_seconds())
            time.sleep(0.01)
        claims, ended = placing.result()
        worked = cpu_seconds(server) - worked
    assert faults_in(gang, claims) == []
    print(f"  seed {seed}: {ended - started:.2f} s, {worked:.2f} s of CPU; others waited {max(waits):.2f} s")
    return ended - started, max(waits)


def main() -> int:
    results = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory(dir=".") as scratch, Server(Path(scratch, "bench.db")) as server:
            results.append(place(seed, server))
    times, waits = zip(*results, strict=True)
    print(f"Gangs of {MEMBERS} on {HOSTS} hosts: median {statistics.median(times):.2f} s")
    print(f"  slowest {max(times):.2f} s (target under {TARGET_SECONDS})")
    print(f"  longest wait of another caller {max(waits):.2f} s (target under {LONGEST_WAIT_SECONDS})")
    return int(max(times) >= TARGET_SECONDS or max(waits) >= LONGEST_WAIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
