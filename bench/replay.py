"""`earmark replay` on both public traces: its speed, a published figure, and a separate check."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench._traces import Traces, options
from tests.replay import checker

TARGET_SECONDS = 30
PUBLISHED_BEST_FIT, TOLERANCE = 93.08, 0.3


def run(*arguments: object) -> tuple[dict, float]:
    """The summary, and the time of the whole command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "earmark", "replay", *map(str, arguments), "--json"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(printed), time.perf_counter() - started


def is_fast_and_right(traces: Traces, out: Path) -> bool:
    files = traces.gpu("default")
    summary, seconds = run(*files, "--inflate", 1.3, "--out", out)
    faults, percent = list(checker.faults_with_gpus(*files, out)), checker.gpu_percent(*files, out)
    print(f"GPU trace: {summary['requests']} requests in {seconds:.1f} s (target under {TARGET_SECONDS})")
    print(f"  {summary['gpu_allocated_percent']:.2f}%; by the check {percent:.2f}%, {len(faults)} faults")
    return seconds < TARGET_SECONDS and not faults and abs(percent - summary["gpu_allocated_percent"]) < 0.001


def matches_best_fit(traces: Traces, seeds: range) -> bool:
    runs = [run(*traces.gpu("default"), "--inflate", 1.3, "--policy", "best-fit", "--seed", s) for s in seeds]
    figures = [summary["gpu_allocated_percent"] for summary, _ in runs]
    mean = statistics.mean(figures)
    print(f"best-fit: {mean:.2f}%, from {min(figures):.2f} to {max(figures):.2f} over {len(seeds)} seeds")
    print(f"  target: within {TOLERANCE} of the published {PUBLISHED_BEST_FIT}")
    return abs(mean - PUBLISHED_BEST_FIT) <= TOLERANCE


def keeps_groups(traces: Traces, out: Path) -> bool:
    hosts, requests, racks = traces.groups()
    summary, seconds = run(hosts, requests, "--racks", racks, "--out", out)
    faults = list(checker.faults_with_groups(hosts, requests, racks, out))
    print(f"Group trace: {summary['granted']} of {summary['requests']} granted in {seconds:.1f} s")
    print(f"  {len(faults)} broken rules or false refusals", *faults[:5], sep="\n  ")
    return not faults


def main() -> int:
    given = options(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "placements.csv")
        held = [is_fast_and_right(given.traces, out), keeps_groups(given.traces, out)]
    return int(not all([*held, matches_best_fit(given.traces, given.seeds)]))


if __name__ == "__main__":
    sys.exit(main())
