"""Each project's use against its limit and its guarantee."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from earmark import limits
from earmark.core.model import Fleet
from earmark.core.quota import GPU, Tally, shown, usage_of

_ALWAYS = (GPU, "VCPU", "MEMORY_MB")
_ABOUT = {
    "used": "What a project and those below it hold.",
    "borrowed": "The part of that which preemptible claims hold.",
    "limit": "The most that it may hold.",
    "guarantee": "What is kept for it.",
}


class Sample(NamedTuple):
    gauge: str
    project: str
    key: str
    value: float


def project_samples(fleet: Fleet) -> list[Sample]:
    """Of the declared projects. Where there are too many, those nearest to a limit come first."""
    if not fleet.projects:
        return []
    tallies = map(usage_of(fleet).of, fleet.projects)
    samples = []
    for tally in heapq.nlargest(limits.METRIC_LABEL_VALUES, tallies, key=_pressure):
        name = tally.name or ""
        for key in dict.fromkeys([*_ALWAYS, *tally.limit, *tally.guarantee]):
            samples.append(Sample("used", name, key, shown(tally.used.get(key, 0))))
            samples.append(Sample("borrowed", name, key, shown(tally.borrowed.get(key, 0))))
        for gauge, quota in (("limit", tally.limit), ("guarantee", tally.guarantee)):
            samples += [Sample(gauge, name, key, shown(amount)) for key, amount in quota.items()]
    return samples


def project_gauges(samples: Sequence[Sample]) -> Iterator[Metric]:
    for gauge, about in _ABOUT.items():
        family = GaugeMetricFamily(f"earmark_project_{gauge}", about, labels=["project", "key"])
        for sample in samples:
            if sample.gauge == gauge:
                family.add_metric([sample.project, sample.key], sample.value)
        yield family


def _pressure(tally: Tally) -> tuple[float, bool]:
    if not tally.used:
        return 0.0, False
    fullest = max((tally.used.get(key, 0) / (limit or 1) for key, limit in tally.limit.items()), default=0)
    return float(fullest), True
