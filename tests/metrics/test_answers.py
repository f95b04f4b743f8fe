from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from earmark.api.web.answers import Answers

BOUNDS = (0.001, 0.5, 1, 60)


def test_answers_read_as_the_librarys_own_metrics_would():
    answers, theirs = Answers(BOUNDS), CollectorRegistry()
    counts = Counter("earmark_http_requests", "Answers.", ["route", "method", "status"], registry=theirs)
    times = Histogram(
        "earmark_http_request_seconds", "Time to answer.", ["route"], registry=theirs, buckets=BOUNDS
    )
    for n, seconds in enumerate([0.0, 0.001, 0.0011, 0.5, 0.75, 1.0, 60.0, 61.0, 0.25] * 3):
        route, status = f"/{n % 2}", 200 + n % 3
        answers.add(route, "PUT", status, seconds)
        counts.labels(route, "PUT", status).inc()
        times.labels(route).observe(seconds)
    expected = [line for line in generate_latest(theirs).splitlines() if b"_created" not in line]
    assert generate_latest(answers).splitlines() == expected


def test_methods_that_callers_invent_share_one_series():
    answers = Answers(BOUNDS)
    for method in ("PURGE", "BREW"):
        answers.add("/", method, 405, 0.0)
    (sample,) = next(answers.collect()).samples
    assert (sample.labels["method"], sample.value) == ("other", 2)
