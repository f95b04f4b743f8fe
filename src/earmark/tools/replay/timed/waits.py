"""What became of each job, and the figures that sum it up."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from earmark.tools.replay.outcome import as_text
from earmark.tools.replay.timed.jobs import Job, Unit

# The usual bound in the literature. Without one, a job of a second that waits a minute outweighs all others.
_SHORTEST_RUN_SECONDS = 10.0
_HOUR = 3600

# `stuck` is still waiting when nothing more can happen, as behind a limit that it alone exceeds.
Ending = Literal["finished", "refused", "stuck"]


@dataclass(slots=True)
class Fate:
    """`runs` is the job's work in seconds, cut to its stated duration. `lost` is work that it did twice.

    `waited` counts every stay in the queue, and not only the first.
    """

    job: Job
    runs: float
    ending: Ending = "stuck"
    detail: str = ""
    started: float | None = None
    finished: float | None = None
    waited: float = 0.0
    evictions: int = 0
    lost: float = 0.0

    @property
    def slowdown(self) -> float:
        assert self.finished is not None
        return max((self.finished - self.job.submitted) / max(self.runs, _SHORTEST_RUN_SECONDS), 1.0)


class Waits(msgspec.Struct):
    """The waits and the slowdown are those of the jobs that finished. Hours are of GPUs or of processors."""

    jobs: int
    finished: int
    refused: int
    stuck: int
    waited: int
    mean_wait_seconds: float
    median_wait_seconds: float
    p95_wait_seconds: float
    longest_wait_seconds: float
    mean_bounded_slowdown: float
    evictions: int
    work_hours: float
    lost_hours: float
    lost_percent: float


class TimedSummary(Waits):
    unit: Unit
    capacity: int
    skipped: int
    use_percent: float
    simulated_seconds: float
    seconds: float
    projects: dict[str, Waits]


@dataclass(frozen=True)
class TimedResult:
    fates: list[Fate]
    unit: Unit
    capacity: int
    skipped: int
    seconds: float

    def summary(self) -> TimedSummary:
        whole = _waits(self.fates)
        by_project = defaultdict[str, list[Fate]](list)
        for fate in self.fates:
            by_project[fate.job.project or ""].append(fate)
        first = self.fates[0].job.submitted
        span = max((f.finished for f in self.fates if f.finished is not None), default=first) - first
        used = sum((f.runs * (f.ending == "finished") + f.lost) * f.job.size for f in self.fates)
        return TimedSummary(
            **msgspec.structs.asdict(whole),
            unit=self.unit,
            capacity=self.capacity,
            skipped=self.skipped,
            use_percent=round(100 * used / (self.capacity * span), 3) if span else 0.0,
            simulated_seconds=span,
            seconds=round(self.seconds, 3),
            projects={name: _waits(by_project[name]) for name in sorted(by_project) if name},
        )

    def as_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(
            (
                "job",
                "project",
                "size",
                "submitted",
                "started",
                "finished",
                "waited",
                "evictions",
                "lost",
                "ending",
            )
        )
        for fate in self.fates:
            job = fate.job
            names = (as_text(job.name), as_text(job.project or ""))
            times = map(_seconds, (job.submitted, fate.started, fate.finished, fate.waited))
            writer.writerow((*names, job.size, *times, fate.evictions, _seconds(fate.lost), fate.ending))
        return text.getvalue()


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}".rstrip("0").rstrip(".")


def _waits(fates: list[Fate]) -> Waits:
    finished = [fate for fate in fates if fate.ending == "finished"]
    waits = np.array([fate.waited for fate in finished] or [0.0])
    work = sum(fate.runs * fate.job.size for fate in finished) / _HOUR
    lost = sum(fate.lost * fate.job.size for fate in fates) / _HOUR
    return Waits(
        jobs=len(fates),
        finished=len(finished),
        refused=sum(fate.ending == "refused" for fate in fates),
        stuck=sum(fate.ending == "stuck" for fate in fates),
        waited=int(np.count_nonzero(waits)),
        mean_wait_seconds=round(float(waits.mean()), 3),
        median_wait_seconds=round(float(np.median(waits)), 3),
        p95_wait_seconds=round(float(np.percentile(waits, 95)), 3),
        longest_wait_seconds=round(float(waits.max()), 3),
        mean_bounded_slowdown=round(float(np.mean([fate.slowdown for fate in finished] or [1.0])), 3),
        evictions=sum(fate.evictions for fate in fates),
        work_hours=round(work, 3),
        lost_hours=round(lost, 3),
        lost_percent=round(100 * lost / work, 3) if work else 0.0,
    )
