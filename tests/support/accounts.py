"""Jobs played through real ledgers on a clock that the caller sets, and their hours summed another way."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import earmark
from earmark.ledger.surroundings import Surroundings

START = 1_700_006_400  # a midnight in UTC
DAY = 86_400


class Job(NamedTuple):
    """`start` and `end` are seconds after START. `gpus` is the part of a card that its devices come to."""

    name: str
    start: int
    end: int
    spec: dict
    gpus: Fraction


@contextmanager
def set_clock():
    clock = SimpleNamespace(now=float(START))
    with patch.object(Surroundings, "now", lambda _: clock.now):
        yield clock


def play(jobs, clock, client_at, until):
    """`client_at(share)` gives the client to use when that share of the calls is done.

    Returns each job that was granted, with the host that it ran on.
    """
    arrivals = [(job.start, 1, job) for job in jobs if job.start < min(job.end, until)]
    calls = sorted(arrivals + [(job.end, 0, job) for *_, job in arrivals if job.end <= until], key=_in_order)
    hosts = {}
    for done, (at, arrives, job) in enumerate(calls):
        client = client_at(done / len(calls))
        clock.now = float(START + at)
        if arrives:
            try:
                hosts[job.name] = client.claim(job.name, job.spec).host
            except earmark.NoFit:
                continue
        elif job.name in hosts:
            client.release(job.name)
    clock.now = float(START + until)
    return [(job, hosts[job.name]) for job in jobs if job.name in hosts]


def _in_order(call):
    return call[0], call[1], call[2].name


def expected_hours(ran, models, by, start, end):
    """`models` gives each host's model of card. Times are seconds after START."""
    rows = defaultdict(Counter)
    for job, host in ran:
        hours = Fraction(max(min(job.end, end) - max(job.start, start), 0), 3600)
        cards = {"GPU": job.gpus, models[host]: job.gpus} if job.gpus else {}
        name = {"claim": job.name, "model": models[host]}.get(by) or job.spec.get(by)
        for key, amount in (cards if by == "model" else job.spec["resources"] | cards).items():
            if amount and hours:
                rows[name][key] += amount * hours
    return {name: {key: float(hours) for key, hours in row.items()} for name, row in rows.items()}


def reported_hours(client, by, start, end, **more):
    found = client.usage(by, start=START + start, end=START + end, **more)
    return {row.name: row.hours for row in found.usage}
