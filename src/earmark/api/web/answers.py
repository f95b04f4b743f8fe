"""How many calls were answered, and how fast."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_METHODS = frozenset({"GET", "HEAD", "PUT", "POST", "PATCH", "DELETE"})


class Answers(Collector):
    """Only the loop counts, so it needs none of the locks that make the library's own metrics slow."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._counts: dict[tuple[str, str, int], int] = {}
        # For each route, a count for each bound and one for the rest, and then the sum.
        self._times: dict[str, list[float]] = {}

    def add(self, route: str, method: str, status: int, seconds: float) -> None:
        """`route` is a pattern that the server defines, and never the path that was asked for."""
        key = route, method if method in _METHODS else "other", status
        self._counts[key] = self._counts.get(key, 0) + 1
        times = self._times.get(route) or self._times.setdefault(route, [0] * (len(self._bounds) + 2))
        times[bisect_left(self._bounds, seconds)] += 1
        times[-1] += seconds

    def collect(self) -> Iterator[Metric]:
        """It may run on another thread, so it reads copies."""
        counts = CounterMetricFamily(
            "earmark_http_requests", "Answers.", labels=["route", "method", "status"]
        )
        for (route, method, status), count in self._counts.copy().items():
            counts.add_metric([route, method, str(status)], count)
        yield counts
        latency = HistogramMetricFamily("earmark_http_request_seconds", "Time to answer.", labels=["route"])
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for route, (*buckets, seconds) in self._times.copy().items():
            latency.add_metric([route], list(zip(bounds, accumulate(buckets), strict=True)), seconds)
        yield latency
