"""What must hold of the accounts on any database."""

from contextlib import closing

import pytest
from sqlalchemy import func, select

import earmark
from earmark.core.wire.usage import GET_USAGE
from earmark.ledger.store import Store, schema
from earmark.ledger.store.archive import Retention
from tests.projects.small_trace import DAYS, MODELS, add_fleet, jobs
from tests.support.accounts import DAY, expected_hours, play, reported_hours, set_clock

END = DAYS * DAY
PERIODS = [(0, END), (7 * DAY + 1234, 31 * DAY + 77)]


def assert_equal_sums(client, ran):
    for by in ("project", "user", "model", "claim"):
        for period in PERIODS:
            assert reported_hours(client, by, *period) == expected_hours(ran, MODELS, by, *period), (
                by,
                period,
            )


def trim(database, now, **keep):
    """Returns how many spans and days are left."""
    with closing(Store.open(database)) as store:
        while store.archive.trim(now, Retention(0, 0, 0, 0, **keep)):
            pass
        with store.backend.transaction(writing=False) as connection:
            return [
                connection.scalar(select(func.count()).select_from(t)) for t in (schema.spans, schema.days)
            ]


def check_accounts(database):
    """Through a restart, a change of replica, the trimming of history, and the merging of old spans."""
    with set_clock() as clock, earmark.connect(database) as second:
        first = [earmark.connect(database)]
        add_fleet(first[0])

        def client_at(share):
            if share > 0.3 and len(first) == 1:
                first[0].close()
                first.append(earmark.connect(database))
            return second if share > 0.6 else first[-1]

        ran = play(jobs(60), clock, client_at, END)
        with first[-1] as restarted:
            assert trim(database, clock.now) == [sum(job.end <= END for job, _ in ran), 0]
            assert_equal_sums(second, ran)
            assert restarted.usage("claim") == second.usage("claim")

        spans, days = trim(database, clock.now, usage_spans=10)
        assert spans == 10 and days > 0
        whole_days = (3 * DAY, 40 * DAY)
        for by in ("project", "user", "model"):
            assert reported_hours(second, by, *whole_days) == expected_hours(ran, MODELS, by, *whole_days)
        by_claim = second.usage("claim").usage
        assert by_claim[0].name is None
        for by in ("user", "claim"):
            pages = list(second._pages(GET_USAGE, {"by": by, "limit": 1}))
            assert len(pages) > 1
            assert [row for page in pages for row in page.usage] == second.usage(by).usage
        total = sum(hours["VCPU"] for hours in expected_hours(ran, MODELS, "user", 0, END).values())
        assert sum(row.hours["VCPU"] for row in by_claim) == pytest.approx(total)

        assert trim(database, clock.now + 402 * DAY) == [0, 0]
