"""How tightly the default policy packs: against FGD, published and on other mixes, and against best-fit."""

import statistics
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

from bench import _fgd as fgd
from bench import _workloads as workloads
from bench._traces import Traces, options
from earmark.tools.replay import Protocol, Trace, read_trace, replay
from earmark.tools.replay.outcome import Summary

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
    "models": lambda traces, seed: workloads.made_up_models(seed),
    "mig": lambda traces, seed: workloads.sliced("A100-40GB", "mig", workloads.MIG, seed),
    "vgpu-equal": lambda traces, seed: workloads.sliced("L40S", "equal", workloads.VGPU, seed),
    "vgpu-mixed": lambda traces, seed: workloads.sliced("L40S", "mixed", workloads.VGPU, seed),
}
# Mixes with no published figure.
UNSEEN: dict[str, Callable[[Traces, int], Trace]] = {
    "no-gpu-30": lambda traces, seed: workloads.remixed(traces, "no GPU", 0.3, seed),
    "shares-70": lambda traces, seed: workloads.remixed(traces, "a share", 0.7, seed),
    "several-5": lambda traces, seed: workloads.remixed(traces, "several GPUs", 0.05, seed),
    "made-up": lambda traces, seed: workloads.made_up_shares(seed),
}
PROTOCOLS = {
    "filling": partial(Protocol, 1.3),
    "churning": partial(Protocol, 1.0, 2),
    "at 90%": partial(Protocol, 0.9, 2),
    "departing": partial(Protocol, departures=True),
}
# With room to spare, the policies part only over the largest requests.
WAYS = dict.fromkeys(WORKLOADS, ("filling", "churning"))
WAYS |= dict.fromkeys(("default", "multigpu50", "mig", "cpu-unlike"), ("filling", "churning", "at 90%"))
WAYS["by-time"] = ("departing",)


def published_protocol(traces: Traces, name: str, seed: int) -> float:
    return (
        replay(read_trace(*traces.gpu(name)), "pack", Protocol(1.3, seed=seed))
        .summary()
        .gpu_allocated_percent
    )


def beats_fgd(pool: Executor, traces: Traces, name: str, seeds: range) -> bool:
    figures = list(pool.map(partial(published_protocol, traces, name), seeds))
    mean, (theirs, reference) = statistics.mean(figures), PUBLISHED[name]
    print(
        f"{name:12} pack {mean:.2f}% ({min(figures):.2f} to {max(figures):.2f}), FGD {theirs:.2f}%: "
        f"{(mean - theirs) / (reference - theirs):.0%} of the way to {reference:.2f}%",
        flush=True,
    )
    return mean > theirs


def rival_is_true(traces: Traces, seed: int) -> bool:
    """Our own FGD, which is the rival on other mixes, must come close to the published one."""
    trace = read_trace(*traces.gpu("default"))
    arrivals = [step.request for step in replay(trace, "best-fit", Protocol(1.3, seed=seed)).steps]
    ours, published = fgd.allocated_percent(trace, arrivals), PUBLISHED["default"][0]
    print(f"{'default':12} our FGD {ours:.2f}% on one seed, published {published:.2f}%", flush=True)
    return abs(ours - published) < 0.3


def pack_and_fgd(traces: Traces, name: str, seed: int) -> list[float]:
    trace = UNSEEN[name](traces, seed)
    outcome = replay(trace, "pack", PROTOCOLS["filling"](seed=seed))
    arrivals = [step.request for step in outcome.steps]
    return [outcome.summary().gpu_allocated_percent, fgd.allocated_percent(trace, arrivals)]


def pack_and_best_fit(traces: Traces, name: str, way: str, seed: int) -> list[float]:
    trace, protocol = WORKLOADS[name](traces, seed), PROTOCOLS[way](seed=seed)
    return [allocated(replay(trace, policy, protocol).summary()) for policy in ("pack", "best-fit")]


def allocated(summary: Summary) -> float:
    """GPUs or, on a fleet with none, CPUs: at the end, or as a mean once requests leave."""
    return (
        summary.mean_gpu_allocated_percent
        or summary.mean_cpu_allocated_percent
        or summary.gpu_allocated_percent
        or summary.cpu_allocated_percent
    )


def keeps_up(title: str, rival: str, figures: Iterable[list[float]]) -> bool:
    """Behind by no more than chance explains: two standard errors of the differences."""
    pairs = list(figures)
    gains = [ours - theirs for ours, theirs in pairs]
    chance = 2 * statistics.stdev(gains) / len(gains) ** 0.5 if len(gains) > 1 else 0
    ours, theirs = map(statistics.mean, zip(*pairs, strict=True))
    print(
        f"{title:22} pack {ours:.2f}, {rival} {theirs:.2f}: {ours - theirs:+.2f} ± {chance:.2f}", flush=True
    )
    return ours >= theirs - chance


def main() -> int:
    parser, names = options(__doc__), ["fgd", *UNSEEN, *WORKLOADS]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--workers", type=int, help="how many processes; by default one for each core")
    given = parser.parse_args()
    traces, seeds, held = given.traces, given.seeds, []
    # Fail now, and not minutes in, if a file is missing.
    _ = traces.groups(), *map(traces.gpu, PUBLISHED)
    with ProcessPoolExecutor(given.workers) as pool:
        for name in given.only:
            if name == "fgd":
                held += [beats_fgd(pool, traces, trace, seeds) for trace in PUBLISHED]
                held.append(rival_is_true(traces, seeds[0]))
            elif name in UNSEEN:
                held.append(keeps_up(name, "FGD", pool.map(partial(pack_and_fgd, traces, name), seeds)))
            for way in WAYS.get(name, ()):
                some = seeds[:1] if way == "departing" else seeds
                figures = pool.map(partial(pack_and_best_fit, traces, name, way), some)
                held.append(keeps_up(f"{name:12} {way}", "best-fit", figures))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
