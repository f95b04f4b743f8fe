"""The search for the constants of `pack`, on made-up fleets alone: python -m bench._tuning --help

It replays each fleet filling, churning and churning at 90%, through the real ranking. It then tries each
constant halved and doubled, and keeps a change that raises the mean lead over best-fit by more than chance.
"""

import argparse
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module

from bench import _workloads as workloads
from bench.packing import PROTOCOLS, allocated
from earmark.tools.replay import replay

# A constant goes by its module in earmark.core.ranking, its name, and its field if it has one.
CONSTANTS = [
    "forecast._GROWING.rare",
    "forecast._GROWING.drain",
    "forecast._STEADY.rare",
    "forecast._STEADY.drain",
    "forecast._UNTOUCHED_CARD",
    "forecast._UNTOUCHED_HOST",
    "forecast._TOGETHER",
    "packing._FIT_WITH_CARDS",
    "scarcity._PREMIUM",
]
FLEETS = {"shares": workloads.made_up_shares, "models": workloads.made_up_models}
WAYS = ("filling", "churning", "at 90%")
# The benchmarks' seeds begin at 42, so they judge on fleets that the search has not seen.
FIRST_SEED = 1000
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
    sort, seed, way = run
    return allocated(replay(FLEETS[sort](seed), policy, PROTOCOLS[way](seed=seed)).summary())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=8, help="how many of each sort")
    parser.add_argument("--sorts", nargs="+", choices=FLEETS, default=list(FLEETS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--constants", nargs="*", choices=CONSTANTS, default=CONSTANTS)
    parser.add_argument("--factors", nargs="+", type=float, default=[0.5, 2])
    given = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + given.fleets)
    runs = [(sort, seed, way) for sort in given.sorts for seed in seeds for way in given.ways]
    values = {constant: value_of(constant) for constant in CONSTANTS}
    with ProcessPoolExecutor() as pool:
        rival = list(pool.map(partial(percent, "best-fit", {}), runs))

        def leads(title: str, values: dict[str, float]) -> list[float]:
            ours = pool.map(partial(percent, "pack", values), runs)
            found = [mine - theirs for mine, theirs in zip(ours, rival, strict=True)]
            worst, run = min(zip(found, runs, strict=True))
            print(
                f"{title}: mean lead {statistics.mean(found):+.2f}, worst {worst:+.2f} on {run}", flush=True
            )
            return found

        best = leads("As they are", values)
        for constant in given.constants:
            for value in [values[constant] * factor for factor in given.factors]:
                tried = leads(f"{constant} = {value:g}", values | {constant: value})
                gains = [new - old for new, old in zip(tried, best, strict=True)]
                if statistics.mean(gains) > 2 * statistics.stdev(gains) / len(gains) ** 0.5:
                    best, values[constant] = tried, value
    print("Best:", ", ".join(f"{constant} = {values[constant]:g}" for constant in given.constants))
    return 0


if __name__ == "__main__":
    sys.exit(main())
