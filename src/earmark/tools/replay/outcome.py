"""What a replay did, step by step and in sum."""

import csv
import io
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from earmark.core.index.hosts import Floats
from earmark.tools.replay.schedule import Step
from earmark.tools.replay.sizes import CPU, GPU, MEMORY, Scale
from earmark.tools.replay.trace import Trace

# A spreadsheet would run a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Placement(NamedTuple):
    host: str
    gpus: list[int]
    numa: list[int]
    size: Floats


# "undecided" is a search that ran out of steps, which says nothing of whether the request would fit.
Result = Placement | Literal["refused", "undecided", "left"]


class Summary(msgspec.Struct):
    """Allocation is that after the last arrival. Its means are over the arrivals since the first departure.

    Demand is in GPUs, or in CPUs on a fleet that has none.
    """

    policy: str
    hosts: int
    requests: int
    granted: int
    refused: int
    undecided: int
    demand_percent: float
    demand_granted_percent: float
    gpu_allocated_percent: float
    cpu_allocated_percent: float
    memory_allocated_percent: float
    mean_gpu_allocated_percent: float | None
    mean_cpu_allocated_percent: float | None
    mean_memory_allocated_percent: float | None
    seconds: float


@dataclass(frozen=True)
class ReplayResult:
    """`asked` is each request of the trace as a percentage of the fleet. There is a result for each step."""

    trace: Trace
    policy: str
    scale: Scale
    asked: list[float]
    steps: list[Step]
    results: list[Result]
    seconds: float

    @cached_property
    def placements(self) -> dict[Step, Placement]:
        """In the order in which they were granted."""
        return {s: r for s, r in zip(self.steps, self.results, strict=True) if isinstance(r, Placement)}

    @cached_property
    def demand(self) -> Floats:
        """After each arrival, all that has been asked for so far, as a percentage of the fleet."""
        return np.cumsum(
            [self.asked[step.request] for step in self.steps if not step.leaves], dtype=np.float64
        )

    @cached_property
    def allocation(self) -> Floats:
        """After each arrival, the percentage of each measure that is allocated."""
        changes = np.zeros((len(self.steps), len(self.scale.capacity)))
        for at, step in enumerate(self.steps):
            if (placement := self.placements.get(step._replace(leaves=False))) is not None:
                changes[at] = -placement.size if step.leaves else placement.size
        arrivals = np.array([not step.leaves for step in self.steps], bool)
        return self.scale.percent(np.maximum(changes.cumsum(axis=0)[arrivals], 0))

    def summary(self) -> Summary:
        filling = next((at for at, step in enumerate(self.steps) if step.leaves), len(self.steps))
        steady = self.allocation[filling:]
        demand = float(self.demand.max(initial=0))
        last = self.allocation[-1:].sum(axis=0).round(3).tolist()
        mean = steady.mean(axis=0).round(3).tolist() if len(steady) else [None] * len(last)
        granted = float(sum(self.asked[step.request] for step in self.placements))
        return Summary(
            self.policy,
            len(self.trace.fleet.hosts),
            len(self.demand),
            len(self.placements),
            self.results.count("refused"),
            self.results.count("undecided"),
            round(demand, 3),
            round(100 * granted / demand, 3) if demand else 100.0,
            last[GPU],
            last[CPU],
            last[MEMORY],
            mean[GPU],
            mean[CPU],
            mean[MEMORY],
            round(self.seconds, 2),
        )

    def as_csv(self) -> str:
        """A row for each granted request. The columns after `gpus` are there only if they say something."""
        arrived = {step.claim: at for at, step in enumerate(self.steps) if not step.leaves}
        left = {step.claim: at for at, step in enumerate(self.steps) if step.leaves}
        columns = ["request", "host", "gpus"]
        columns += ["numa"] if any(placement.numa for placement in self.placements.values()) else []
        columns += ["arrived", "left"] if left else []
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            {
                "request": as_text(self.trace.requests[step.request].name),
                "host": as_text(placement.host),
                "gpus": "|".join(map(str, placement.gpus)),
                "numa": "|".join(map(str, placement.numa)),
                "arrived": arrived[step.claim],
                "left": left.get(step.claim),
            }
            for step, placement in self.placements.items()
        )
        return text.getvalue()


def as_text(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
