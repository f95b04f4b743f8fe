"""The search for the constants of `pack`, on made-up fleets alone: python -m bench._tuning --help

It replays each fleet filling, churning and churning at 90%, through the real ranking. It then tries each
constant halved and doubled, and keeps a change that raises the mean lead over best-fit by more than chance.
To trail best-fit counts three times as much as to lead it. With `--constants` alone, it only measures.
"""

import argparse
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module

from bench import _workloads as workloads
from bench.packing import PROTOCOLS, allocated
from earmark.core.ranking.gaps import gap_worths
from earmark.tools.replay import replay

# A constant goes by its module in earmark.core.ranking, its name, and its field if it has one.
CONSTANTS = [
    "forecast._GROWING.drain",
    "forecast._STEADY.squared",
    "forecast._STEADY.drain",
    "forecast._UNTOUCHED_POOL",
    "forecast._UNTOUCHED_HOST",
    "forecast._TOGETHER",
    "forecast._NEARNESS",
    "forecast._CARDS_ALONE",
    "gaps._STEP",
    "packing._FIT_WITH_CARDS",
    "scarcity._PREMIUM",
]
FLEETS = {
    "shares": workloads.made_up_shares,
    "models": workloads.made_up_models,
    "large": workloads.made_up_large,
}
WAYS = ("filling", "churning", "at 90%")
# The benchmarks' seeds begin at 42, so they judge on fleets that the search has not seen.
FIRST_SEED = 1000
WEIGHT_OF_TRAILING = 3
Run = tuple[str, int, str]


def value_of(constant: str) -> float:
    module, name, *field = constant.split(".")
    value = getattr(import_module(f"earmark.core.ranking.{module}"), name)
    return getattr(value, field[0]) if field else value


def percent(policy: str, values: dict[str, float], run: Run) -> float:
    for constant, value in values.items():
        path, name, *field = constant.split(".")
        module = import_module(f"earmark.core.ranking.{path}")
        setattr(module, name, getattr(module, name)._replace(**{field[0]: value}) if field else value)
    gap_worths.cache_clear()
    sort, seed, way = run
    return allocated(replay(FLEETS[sort](seed), policy, PROTOCOLS[way](seed=seed)).summary())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=8, help="how many of each sort")
    parser.add_argument("--sorts", nargs="+", choices=FLEETS, default=list(FLEETS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--constants", nargs="*", choices=CONSTANTS, default=CONSTANTS)
    parser.add_argument("--factors", nargs="+", type=float, default=[0.5, 2])
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--workers", type=int, help="how many processes; by default one for each core")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.fleets)
    runs = [(sort, seed, way) for sort in given.sorts for seed in seeds for way in given.ways]
    values = {constant: value_of(constant) for constant in CONSTANTS}
    with ProcessPoolExecutor(given.workers) as pool:
        rival = list(pool.map(partial(percent, "best-fit", {}), runs))

        def leads(title: str, values: dict[str, float]) -> list[float]:
            ours = pool.map(partial(percent, "pack", values), runs)
            found = [mine - theirs for mine, theirs in zip(ours, rival, strict=True)]
            worst, run = min(zip(found, runs, strict=True))
            behind = sum(lead < 0 for lead in found)
            print(
                f"{title}: mean lead {statistics.mean(found):+.2f}, behind on {behind} of {len(runs)}, "
                f"worst {worst:+.2f} on {run}",
                flush=True,
            )
            return [lead * WEIGHT_OF_TRAILING if lead < 0 else lead for lead in found]

        best = leads("As they are", values)
        for constant in given.constants:
            for value in [values[constant] * factor for factor in given.factors]:
                tried = leads(f"{constant} = {value:g}", values | {constant: value})
                gains = [new - old for new, old in zip(tried, best, strict=True)]
                if statistics.mean(gains) > 2 * statistics.stdev(gains) / len(gains) ** 0.5:
                    best, values[constant] = tried, value
    for constant in given.constants:
        print(f"Best: {constant} = {values[constant]:g}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
