"""The queue: waits on two public traces, in simulated time, and a server with 100,000 requests waiting.

PARTS="kth itp scale" chooses among them. WAITING=10000 makes the last smaller, with a host for every ten.
"""

import itertools
import os
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from bench._fleets import store_records
from bench._traces import Traces, options
from earmark.core.queue import submit
from earmark.core.wire.decoding import convert
from earmark.core.wire.projects import NamedProjectSpec
from earmark.core.wire.queue import RequestSpec
from earmark.tools.replay.timed import TimedProtocol, TimedTrace, read_timed_trace, replay_timed
from tests.support.fleets import cards, host, vm
from tests.support.memory import MemoryLedger
from tests.support.servers import Server

HOUR, DAY = 3600, 86400
TARGET_SLOWDOWN, AIM_SLOWDOWN, TARGET_LONGEST_DAYS = 69.4, 63.5, 3.5
TARGET_MEAN_HOURS, TARGET_LOST_PERCENT = 1, 5
TARGET_GRANT_SECONDS, TARGET_WAIT_SECONDS = 1, 0.25
# In proportion to each cluster's GPU-hours, with the first and the last raised to their largest job.
ITP_SHARES = (64, 117, 157, 668, 14, 117, 347, 63, 37, 16)
WAITING = int(os.environ.get("WAITING", 100_000))
PROJECTS, RELEASES = 20, 40
MODELS = ("A100-80GB", "L40S", "T4")


def kth(traces: Traces) -> bool:
    trace = read_timed_trace([traces.kth()])
    summary = replay_timed(trace, TimedProtocol()).summary()
    slowdown = summary.mean_bounded_slowdown
    days = summary.longest_wait_seconds / DAY
    print(f"KTH SP2: {summary.finished} of {summary.jobs} jobs, replayed in {summary.seconds:.0f} s")
    print(f"  mean bounded slowdown {slowdown:.2f} (target {TARGET_SLOWDOWN}, aim {AIM_SLOWDOWN})")
    print(f"  longest wait {days:.2f} days (target {TARGET_LONGEST_DAYS})")
    return summary.finished == summary.jobs and slowdown <= TARGET_SLOWDOWN and days <= TARGET_LONGEST_DAYS


def itp(traces: Traces) -> bool:
    """Every job may borrow. One that is evicted leaves at once, and begins again from nothing."""
    trace = read_timed_trace(traces.itp())
    projects = [
        NamedProjectSpec(name=f"cluster{number:02}", guarantee={"GPU": share})
        for number, share in enumerate(ITP_SHARES, 1)
    ]
    trace = TimedTrace(replace(trace.fleet, projects=projects), trace.log)
    summary = replay_timed(trace, TimedProtocol(size=sum(ITP_SHARES), preemptible=True)).summary()
    hours = summary.mean_wait_seconds / HOUR
    longest = summary.longest_wait_seconds / HOUR
    lost = summary.lost_percent
    print(f"ITP: {summary.finished} of {summary.jobs} jobs, replayed in {summary.seconds:.0f} s")
    print(f"  mean wait {hours:.3f} h (target under {TARGET_MEAN_HOURS}), longest {longest:.1f} h")
    print(f"  {lost:.2f}% of work lost in {summary.evictions} evictions (target under {TARGET_LOST_PERCENT})")
    return summary.finished == summary.jobs and hours < TARGET_MEAN_HOURS and lost < TARGET_LOST_PERCENT


def scale(_: Traces) -> bool:
    hosts = WAITING // 10
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        database = Path(scratch, "queue.db")
        store_records(database, _crowded_fleet(hosts))
        with Server(database) as server:
            grants, waits = _release_and_watch(server, hosts)
    print(f"{WAITING} requests waiting on {hosts} full hosts:")
    print(f"  from a release to its grant: at most {max(grants):.3f} s (target {TARGET_GRANT_SECONDS})")
    print(f"  the longest wait of another call: {max(waits):.3f} s (target {TARGET_WAIT_SECONDS})")
    return max(grants) < TARGET_GRANT_SECONDS and max(waits) < TARGET_WAIT_SECONDS


def _crowded_fleet(hosts: int) -> list:
    """Three kinds of host, each with all its cards taken, and requests of many sizes, projects and ranks."""
    memory = MemoryLedger()
    # The server reads the real clock, by which these durations must not have run out.
    memory.now = time.time()
    client = memory.client
    chance = random.Random(1)
    for number in range(PROJECTS):
        client.put_project(f"p{number}", {"weight": 1 + number % 3})
    for number in range(hosts):
        model = MODELS[number % len(MODELS)]
        client.put_host(
            f"h{number}", host(96 + 16 * (number % 5), 1 << 20, cards=cards(8, model, mode="passthrough"))
        )
        fields = {
            "host": f"h{number}",
            "project": f"p{number % PROJECTS}",
            "duration": chance.uniform(DAY, 9 * DAY),
        }
        client.claim(f"vm{number}", vm(64, 1 << 19, model, 8, **fields))
        client.confirm(f"vm{number}")

    def ask(turn) -> None:
        for number in range(WAITING):
            count = chance.choice((1, 1, 2, 4, 8))
            spec = {
                "claims": [
                    vm(
                        count * chance.randint(2, 8),
                        count * chance.randint(1, 16) * 4096,
                        chance.choice(MODELS),
                        count,
                    )
                ],
                "project": f"p{chance.randrange(PROJECTS)}",
                "priority": chance.randrange(3),
                "duration": chance.choice((None, HOUR, 8 * HOUR, 3 * DAY)),
            }
            submit(turn, f"r{number}", convert(spec, RequestSpec))

    memory.run(ask)
    return memory.fleet.records()


def _release_and_watch(server: Server, hosts: int) -> tuple[list[float], list[float]]:
    """The seconds from each release until a request has the host, and those that other calls took."""
    done = threading.Event()
    with server.client() as client, server.client() as other, ThreadPoolExecutor(1) as pool:

        def bystander() -> list[float]:
            waits = []
            while not done.is_set():
                began = time.perf_counter()
                other.get_host("h0")
                waits.append(time.perf_counter() - began)
                time.sleep(0.005)
            return waits

        def grant_seconds(number: int) -> float:
            began = time.perf_counter()
            client.release(f"vm{number}")
            while not any(client.claims(host=f"h{number}")) and time.perf_counter() - began < 30:
                time.sleep(0.005)
            return time.perf_counter() - began

        watching = pool.submit(bystander)
        try:
            grants = [grant_seconds(number) for number in itertools.islice(range(hosts), RELEASES)]
            client.queue()
        finally:
            done.set()
        return grants, watching.result()


def main() -> int:
    traces = options(__doc__).parse_args().traces
    parts = {"kth": kth, "itp": itp, "scale": scale}
    held = [parts[name](traces) for name in os.environ.get("PARTS", " ".join(parts)).split()]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
