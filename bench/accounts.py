"""Accounts over the Alibaba trace with its departures, against a sum that is made from the trace itself.

A third of the way through, the ledger restarts. At two thirds it is closed, and a second replica goes on.
PODS=N plays only the first N.
"""

import csv
import os
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import earmark
from bench._traces import options
from tests.support.accounts import DAY, Job, expected_hours, play, reported_hours, set_clock

PODS = int(os.environ.get("PODS", sys.maxsize))
WHOLE = 1000
USERS = 40


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def job_of(number: int, pod: dict[str, str]) -> Job:
    """The trace has no owners, so its classes of service stand for projects."""
    count = int(pod["num_gpu"])
    spec = {
        "resources": {"CUSTOM_MILLICPU": int(pod["cpu_milli"]), "MEMORY_MB": int(pod["memory_mib"])},
        "devices": [{"profile": f"{pod['gpu_milli']}m", "count": count}] if count else [],
        "project": pod["qos"],
        "user": f"user{number % USERS}",
        "policy": "best-fit",
    }
    gpus = count * Fraction(int(pod["gpu_milli"]), WHOLE)
    return Job(pod["name"], int(pod["creation_time"]), int(pod["deletion_time"]), spec, gpus)


def fleet_of(nodes: list[dict[str, str]], pods: list[dict[str, str]]) -> dict:
    sizes = {int(pod["gpu_milli"]) for pod in pods} - {0}
    layout = {
        "slots": WHOLE,
        "pooled": True,
        "lock": "none",
        "profiles": {f"{n}m": {"size": n} for n in sizes},
    }
    models = [{"name": name, "modes": {"mixed": layout}} for name in {node["model"] for node in nodes}]
    hosts = [
        {
            "name": node["sn"],
            "resources": {"CUSTOM_MILLICPU": int(node["cpu_milli"]), "MEMORY_MB": int(node["memory_mib"])},
            "cards": [
                {"address": f"gpu{n}", "model": node["model"], "mode": "mixed"}
                for n in range(int(node["gpu"]))
            ],
        }
        for node in nodes
    ]
    return {"models": models, "hosts": hosts}


def main() -> int:
    nodes, pods = map(rows_of, options(__doc__).parse_args().traces.gpu("default"))
    jobs = [job_of(number, pod) for number, pod in enumerate(pods[:PODS])]
    models = {node["sn"]: node["model"] for node in nodes}
    # The last arrival, so that some claims still stand.
    end = max(job.start for job in jobs) + 1
    with tempfile.TemporaryDirectory() as scratch, set_clock() as clock:
        database = Path(scratch, "accounts.db")
        clients = [earmark.connect(database)]
        clients[0].apply(fleet_of(nodes, pods))
        with earmark.connect(database) as second:

            def client_at(share: float) -> earmark.Client:
                if share * 3 >= len(clients):
                    clients[-1].close()
                    clients.append(earmark.connect(database) if len(clients) == 1 else second)
                return clients[-1]

            ran = play(jobs, clock, client_at, end)
            started = time.perf_counter()
            total = sum(row.hours.get("GPU", 0) for row in second.usage().usage)
            seconds = time.perf_counter() - started
            wrong = [
                (by, period)
                for by in ("project", "user", "model", "claim")
                for period in ((0, end), (end - 20 * DAY + 1234, end - 3 * DAY - 77))
                if reported_hours(second, by, *period) != expected_hours(ran, models, by, *period)
            ]
    print(f"{len(ran)} of {len(jobs)} pods ran, for {total:,.2f} GPU-hours. The sum took {seconds:.2f} s.")
    print(f"Differs from the trace's own sum: {wrong}" if wrong else "Every sum equals the trace's own.")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
