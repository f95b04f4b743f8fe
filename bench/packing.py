"""How tightly the default policy packs: against FGD's published figures, and against best-fit."""

import statistics
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

from bench import _workloads as workloads
from bench._traces import Traces, options
from earmark.replay import Protocol, Trace, read_trace, replay

# The percentage of GPUs allocated: the published mean of FGD, and a linear programme on the mix of shares.
PUBLISHED = {
    "default": (95.39, 96.32),
    "gpushare100": (86.90, 88.20),
    "gpuspec33": (94.55, 96.32),
    "multigpu50": (97.18, 97.99),
}
WORKLOADS: dict[str, Callable[[Traces, int], Trace]] = {
    **{name: lambda traces, seed, name=name: workloads.gpu_trace(traces, name) for name in PUBLISHED},
    "by-time": lambda traces, seed: workloads.gpu_trace_by_time(traces),
    "cpu-pods": lambda traces, seed: workloads.gpu_trace_without_gpus(traces),
    "cpu-numa": lambda traces, seed: workloads.numa_trace_without_groups(traces),
    "cpu-alike": lambda traces, seed: workloads.flavours([(64, 256)], seed),
    "cpu-unlike": lambda traces, seed: workloads.flavours(
        [(64, 128), (64, 256), (96, 768), (128, 512)], seed
    ),
    "mig": lambda traces, seed: workloads.sliced("A100-40GB", "mig", workloads.MIG, seed),
    "vgpu-equal": lambda traces, seed: workloads.sliced("L40S", "equal", workloads.VGPU, seed),
    "vgpu-mixed": lambda traces, seed: workloads.sliced("L40S", "mixed", workloads.VGPU, seed),
}
PROTOCOLS = {"filling": partial(Protocol, 1.3), "churning": partial(Protocol, 1.0, 2)}


def published_protocol(traces: Traces, name: str, seed: int) -> float:
    return (
        replay(read_trace(*traces.gpu(name)), "pack", Protocol(1.3, seed=seed))
        .summary()
        .gpu_allocated_percent
    )


def beats_fgd(pool: Executor, traces: Traces, name: str, seeds: range) -> bool:
    figures = list(pool.map(partial(published_protocol, traces, name), seeds))
    mean, (fgd, reference) = statistics.mean(figures), PUBLISHED[name]
    print(
        f"{name:12} pack {mean:.2f}% ({min(figures):.2f} to {max(figures):.2f}), FGD {fgd:.2f}%: "
        f"{(mean - fgd) / (reference - fgd):.0%} of the way to {reference:.2f}%",
        flush=True,
    )
    return mean > fgd


def both_policies(traces: Traces, name: str, way: str, seed: int) -> list[float]:
    """GPUs allocated or, on a fleet with none, CPUs: at the end, or as a mean once requests leave."""
    trace = WORKLOADS[name](traces, seed)
    protocol = PROTOCOLS[way](seed=seed) if way in PROTOCOLS else Protocol(departures=True)
    summaries = [replay(trace, policy, protocol).summary() for policy in ("pack", "best-fit")]
    return [
        s.mean_gpu_allocated_percent
        or s.mean_cpu_allocated_percent
        or s.gpu_allocated_percent
        or s.cpu_allocated_percent
        for s in summaries
    ]


def matches_best_fit(pool: Executor, traces: Traces, name: str, way: str, seeds: range) -> bool:
    """Behind by no more than chance explains: two standard errors of the differences."""
    pairs = list(pool.map(partial(both_policies, traces, name, way), seeds))
    gains = [pack - best_fit for pack, best_fit in pairs]
    chance = 2 * statistics.stdev(gains) / len(gains) ** 0.5 if len(gains) > 1 else 0
    pack, best_fit = map(statistics.mean, zip(*pairs, strict=True))
    print(
        f"{name:12} {way:9} pack {pack:.2f}, best-fit {best_fit:.2f}: {pack - best_fit:+.2f} ± {chance:.2f}",
        flush=True,
    )
    return pack >= best_fit - chance


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=["fgd", *WORKLOADS], default=["fgd", *WORKLOADS])
    given = parser.parse_args()
    traces, held = given.traces, []
    # Fail now, and not minutes in, if a file is missing.
    _ = traces.groups(), *map(traces.gpu, PUBLISHED)
    with ProcessPoolExecutor() as pool:
        for name in given.only:
            if name == "fgd":
                held += [beats_fgd(pool, traces, trace, given.seeds) for trace in PUBLISHED]
            elif name == "by-time":
                held.append(matches_best_fit(pool, traces, name, "departing", given.seeds[:1]))
            else:
                held += [matches_best_fit(pool, traces, name, way, given.seeds) for way in PROTOCOLS]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
