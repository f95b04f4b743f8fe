"""/metrics. Labels are closed sets or are capped, and none names a host, a claim or a caller."""

import asyncio
import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.types import Receive, Scope, Send

from earmark import limits
from earmark.api.auth import Authenticator
from earmark.api.http import respond, respond_problem
from earmark.api.service.survey import Survey, Totals, surveyed
from earmark.api.web.answers import Answers
from earmark.api.web.project_metrics import Sample, project_gauges, project_samples
from earmark.api.web.queue_metrics import QueueCounters, QueueFigures
from earmark.api.web.readers import check_method, reader
from earmark.core.actions import SYSTEM, Turn
from earmark.core.model import Event
from earmark.core.model.cards import ServiceState
from earmark.errors import Unavailable
from earmark.ledger import Ledger
from earmark.ledger.batch import Operation
from earmark.ledger.gauges import Gauges

_MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_GRANTS = frozenset({"claimed", "moving", "allocated"})
# A scrape matters most when the database hangs, so it then answers with the last figures that it had.
_SURVEY_SECONDS = 3.0


class _Figures(NamedTuple):
    totals: Totals
    violations: Tally[tuple[str, str]]
    groups: int
    queue: QueueFigures
    projects: list[Sample]


class Metrics(Gauges):
    """Measures the commit loop as it runs, and the fleet when it is asked."""

    def __init__(self, ledger: Ledger, authenticator: Authenticator) -> None:
        self._ledger = ledger
        self._authenticator = authenticator
        self._version = version("earmark")
        self._figures: _Figures | None = None
        self._surveying: asyncio.Task[None] | None = None
        self._confirmed_at = time.monotonic()
        self._is_up = True
        self._registry = registry = CollectorRegistry()
        ProcessCollector(namespace="earmark", registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, "earmark", registry=registry)

        def histogram(name: str, about: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(name, about, labels, "earmark", registry=registry, buckets=buckets)

        self._decisions = counter("decisions", "Requests for a place, without dry runs.", "outcome", "cause")
        self._events = counter("claim_events", "Lines added to claims' histories.", "action")
        self._behind = counter("commits_caught_up", "Commits by other replicas that this one has applied.")
        self._failures = counter("database_errors", "Batches that the database did not confirm.")
        self.answers = Answers(_SECONDS)
        registry.register(self.answers)
        self._sizes = histogram("batch_operations", "Operations that share one round trip.", _SIZES)
        stages = histogram("stage_seconds", "Time in each stage of a batch.", _SECONDS, "stage")
        self._stages = {stage: stages.labels(stage) for stage in ("queue", "decide", "confirm", "catch_up")}
        self._granted = self._decisions.labels("granted", "")
        self._queue = QueueCounters(registry)
        ledger.gauges = self

    def stood(self, batch: Sequence[Operation], events: Sequence[Event], times: Sequence[float]) -> None:
        self._confirmed_at = time.monotonic()
        self._is_up = True
        # The loop's own polls would drown what callers see.
        calls = [operation for operation in batch if operation.actor is not SYSTEM]
        if calls:
            began, decided, confirmed = times
            self._sizes.observe(len(calls))
            self._stages["queue"].observe(began - calls[0].queued_at)
            self._stages["decide"].observe(decided - began)
            self._stages["confirm"].observe(confirmed - decided)
        actions = Tally([event.action for event in events])
        self._queue.count(self._ledger.fleet, events, actions)
        for action, count in actions.items():
            self._events.labels(action).inc(count)
            if action in _GRANTS:
                self._granted.inc(count)
        for cause in (cause for call in calls if not call.dry_run for cause in call.refusals):
            self._decisions.labels("undecided" if cause == "search_limit" else "refused", cause).inc()

    def caught_up(self, commits: int, seconds: float) -> None:
        self._behind.inc(commits)
        self._stages["catch_up"].observe(seconds)

    def failed(self) -> None:
        self._is_up = False
        self._failures.inc()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            check_method(scope)
            await reader(self._authenticator, scope)
            if self._surveying is None or self._surveying.done():
                self._surveying = asyncio.create_task(self._survey())
            await asyncio.wait([self._surveying], timeout=_SURVEY_SECONDS)
            body = await asyncio.to_thread(generate_latest, self)
        except Exception as error:
            await respond_problem(send, error)
        else:
            await respond(send, 200, body, _MEDIA_TYPE)

    def collect(self) -> Iterator[Metric]:
        for metric in self._registry.collect():
            # When each series was made is of no use here, and would double their number.
            metric.samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
            yield metric
        yield _gauge("build_info", "The release.", ["version"], Tally([self._version]), [self._version])
        yield _single("revision", "The last commit that this replica has.", self._ledger.head.revision)
        yield _single("database_up", "Whether the database confirmed the last batch.", self._is_up)
        lag = time.monotonic() - self._confirmed_at
        yield _single("replica_lag_seconds", "How long ago this replica was known to be current.", lag)
        if self._figures is not None:
            yield from _fleet_gauges(self._figures)

    async def _survey(self) -> None:
        def read(survey: Survey, turn: Turn) -> _Figures:
            broken = Tally[tuple[str, str]](
                (v.kind, "hard" if v.hard else "soft") for v in survey.violations()
            )
            return _Figures(
                survey.totals.copy(),
                broken,
                len(turn.fleet.groups),
                QueueFigures.of(turn),
                project_samples(turn.fleet),
            )

        with suppress(Unavailable):
            self._figures = await surveyed(self._ledger, SYSTEM, read)


def _fleet_gauges(figures: _Figures) -> Iterator[Metric]:
    totals = figures.totals
    states = ("up", "cordoned", "down", "silent", "reconciling")
    yield _gauge("hosts", "Hosts, by why they take nothing new.", ["state"], totals.hosts, states)
    yield _single("agents_silent", "Hosts in service whose agent is not heard from.", totals.hosts["silent"])
    yield _gauge("claims", "Claims.", ["state"], totals.claims, ("held", "starting", "active", "moving"))
    yield _single("groups", "Groups.", figures.groups)
    classes = _first(name for name in totals.capacity if totals.capacity[name] or totals.used[name])
    yield _gauge("resource_capacity", "Capacity.", ["resource"], totals.capacity, classes)
    yield _gauge("resource_used", "What claims hold.", ["resource"], totals.used, classes)
    yield _gauge(
        "cards", "Cards, by why they take nothing new.", ["state"], totals.service, get_args(ServiceState)
    )
    about = "Devices that take room, and that no claim holds."
    yield _gauge(
        "devices_unclaimed", about, ["state"], totals.remnants, ("cleaning", "quarantined", "foreign")
    )
    steps = ("waiting", "draining", "updating", "checking", "failed")
    yield _gauge("rollout_hosts", "Hosts that a rollout has not finished.", ["step"], totals.rollouts, steps)
    kinds = [("capacity", "hard"), ("card", "hard"), ("group", "hard"), ("group", "soft")]
    kinds += [(kind, "hard") for kind in ("limit", "guarantee", "dedicated", "nic", "cores", "huge_pages")]
    yield _gauge("violations", "Rules that stand broken.", ["kind", "rule"], figures.violations, kinds)
    yield from _device_gauges(totals)
    yield from figures.queue.gauges()
    yield _free_sets(totals)
    yield from project_gauges(figures.projects)


def _device_gauges(totals: Totals) -> Iterator[Metric]:
    used = Tally[str]()
    available = Tally[str]()
    stranded = Tally[tuple[str, str]]()
    for (card, condition), count in totals.cards.items():
        held = dict(card.counts)
        for profile, cut in card.geometry.cuts.items():
            room = card.room(profile)
            own = held.get(profile, 0)
            if not (cut.most or own):
                continue
            used[profile] += count * own
            if condition == "open":
                available[profile] += count * room
            else:
                stranded[profile, condition] += count * room
            stranded[profile, "geometry"] += count * max(min(card.free // cut.size, cut.most - own) - room, 0)
    profiles = _first(used)
    yield _gauge("devices_used", "Devices on cards.", ["profile"], used, profiles)
    yield _gauge("devices_available", "How many more would fit.", ["profile"], available, profiles)
    causes = [(p, cause) for p in profiles for cause in ("geometry", "host_full", "host_closed")]
    about = "Devices that free slots would make, and that cannot be had."
    yield _gauge("devices_stranded", about, ["profile", "cause"], stranded, causes)


def _free_sets(totals: Totals) -> Metric:
    sizes = sorted({size for (size, _), count in totals.sets.items() if count})
    free = Tally({str(size): totals.sets[size, True] for size in sizes})
    return _gauge(
        "fabric_sets_free", "Sets of linked cards that are wholly free.", ["cards"], free, list(free)
    )


def _first(names: Iterable[str]) -> list[str]:
    """Operators invent classes and profiles, so their number is capped. The standard ones come first."""
    return sorted(names, key=lambda name: (name.startswith("CUSTOM_"), name))[: limits.METRIC_LABEL_VALUES]


def _single(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"earmark_{name}", about, value)


def _gauge(name: str, about: str, labels: list[str], tally: Tally[Any], keys: Iterable[Any]) -> Metric:
    """A series for each key, even where it counts nothing. A key has a value for each label."""
    family = GaugeMetricFamily(f"earmark_{name}", about, labels=labels)
    for key in keys:
        family.add_metric([key] if isinstance(key, str) else key, tally[key])
    return family
