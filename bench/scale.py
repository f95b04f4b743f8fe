"""Cost against fleet size: churn of 1,000 sizes, on up to 100,000 varied hosts and a million claims.

SIZES="1000 10000" runs only those. PLOT=FILE draws the figures.
"""

import itertools
import os
import random
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import msgspec

from bench import _fleets
from bench._load import Connection, Load, peak_megabytes, run_load
from tests.support.servers import Server

SIZES = [int(size) for size in os.environ.get("SIZES", "1000 10000 100000").split()]
CLIENTS, WARM_SECONDS, SECONDS = 64, 10, 30
LEAST_RATE_SHARE, MOST_P99_OVER_MEDIAN, MOST_SLOWDOWN_WHEN_FULL = 1 / 3, 5, 3
MOST_MEGABYTES, MOST_START_SECONDS, LONGEST_WAIT_SECONDS = 3000, 30, 0.25
# With one seed, every spell of churn would release the claims that the last one made.
_seeds = itertools.count()


class Run(NamedTuple):
    """`load` has the latencies of claims alone. Each one that is granted is followed by a release.

    A start ends when the server listens. `first_wait` is the longest wait in the first seconds after that.
    """

    start_seconds: float
    megabytes: float
    first_wait: float
    load: Load

    @property
    def refused(self) -> float:
        return self.load.outcomes[409] / self.load.outcomes.total()

    @property
    def rate(self) -> float:
        return self.load.rate(201, 409)

    def __str__(self) -> str:
        load = self.load
        return (
            f"{self.rate:5.0f} claims/s ({self.refused:.0%} refused), "
            f"median {load.median_ms:.0f} ms, p99 {load.p99_ms:.0f} ms, "
            f"longest {1000 * max(load.latencies):.0f} ms ({1000 * self.first_wait:.0f} at first), "
            f"{self.megabytes:.0f} MB, start {self.start_seconds:.1f} s"
        )


def churn(
    server: Server, hosts: int, names: list[str], seconds: float, *, release_share: float = 1.0
) -> Load:
    """Claim, and release a claim at random for each that is granted."""
    chance, latencies = random.Random(next(_seeds)), []

    async def work(connection: Connection, serial: int) -> int:
        body, started = (
            msgspec.json.encode(_fleets.request(chance, hosts // _fleets.BLOCK_HOSTS)),
            time.perf_counter(),
        )
        status, answer = await connection.call("PUT", f"/v1/claims/new{serial}", body, key=str(uuid.uuid4()))
        latencies.append(time.perf_counter() - started)
        assert status == 201 or b'"no_fit"' in answer, answer
        if status == 201:
            names.append(f"new{serial}")
        if chance.random() < (release_share if status == 201 or release_share < 1 else 0):
            at = chance.randrange(len(names))
            names[at], names[-1] = names[-1], names[at]
            released, answer = await connection.call(
                "DELETE", f"/v1/claims/{names.pop()}", key=str(uuid.uuid4())
            )
            assert released == 204, answer
        return status

    load = run_load([server.url], {"X-Auth-Token": server.token}, work, clients=CLIENTS, seconds=seconds)
    load.latencies = latencies
    return load


def measure(hosts: int, *, full: bool = False) -> Run:
    """A full fleet is asked for five claims for each that is released, so that it stays full."""
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        _fleets.build(database := Path(scratch, "bench.db"), hosts, full=full)
        names, share, started = _fleets.claim_names(hosts), 0.2 if full else 1.0, time.perf_counter()
        with Server(database, auth="token") as server:
            start_seconds = time.perf_counter() - started
            warming = churn(server, hosts, names, WARM_SECONDS, release_share=share)
            load = churn(server, hosts, names, SECONDS, release_share=share)
            run = Run(start_seconds, peak_megabytes(server.process.pid), max(warming.latencies), load)
    print(f"{hosts:7} hosts{', full' if full else '      '}: {run}", flush=True)
    assert run.refused > 0.5 if full else run.refused < 0.1
    return run


def plot(runs: dict[int, Run], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.8), layout="constrained")
    series = {
        "Claims a second, each with a release": [run.rate for run in runs.values()],
        "p99 latency, ms": [run.load.p99_ms for run in runs.values()],
        "Peak memory, MB": [run.megabytes for run in runs.values()],
        "Start, s": [run.start_seconds for run in runs.values()],
    }
    for axes, (title, values) in zip(figure.subplots(1, len(series)), series.items(), strict=True):
        axes.plot(list(runs), values, marker="o")
        axes.set(xscale="log", xlabel="hosts, with ten claims each", ylim=(0, max(values) * 1.15))
        axes.set_title(title, fontsize=10)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> int:
    runs = {hosts: measure(hosts) for hosts in SIZES}
    small, large, full = runs[SIZES[0]], runs[SIZES[-1]], measure(SIZES[-1], full=True)
    if "PLOT" in os.environ:
        plot(runs, os.environ["PLOT"])
    targets = {
        "rate against the smallest fleet": large.rate >= LEAST_RATE_SHARE * small.rate,
        "p99 against the median": large.load.p99_ms <= MOST_P99_OVER_MEDIAN * large.load.median_ms,
        "the longest wait": max(large.first_wait, *large.load.latencies) < LONGEST_WAIT_SECONDS,
        "memory": large.megabytes < MOST_MEGABYTES,
        "start": large.start_seconds < MOST_START_SECONDS,
        "rate when full": full.rate * MOST_SLOWDOWN_WHEN_FULL >= large.rate,
    }
    for target in (target for target, met in targets.items() if not met):
        print(f"Missed: {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
