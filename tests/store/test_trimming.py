import asyncio
from contextlib import closing
from types import SimpleNamespace

from earmark.ledger import Ledger
from earmark.ledger.store import Store


def test_a_trim_hurries_once_it_has_outlasted_its_interval():
    hurried = []

    def trim(now, keep, hurry):
        hurried.append(hurry)
        return len(hurried) < 5

    async def aside(work):
        return work()

    # Each step takes four seconds.
    around = SimpleNamespace(now=lambda: 0.0, stopwatch=lambda: 4.0 * len(hurried), aside=aside)
    asyncio.run(Ledger(SimpleNamespace(archive=SimpleNamespace(trim=trim)), around=around).trim())
    assert hurried == [False, False, False, True, True]


def test_only_the_commit_loop_has_a_large_cache(database):
    """Trimming runs on any thread of a pool, and each would come to hold a cache's worth of memory."""
    with closing(Store.open(database)) as store:
        store.session.head()
        loops = store.session._connection.exec_driver_sql("PRAGMA cache_size").scalar()
        with store.backend.transaction(writing=True) as connection:
            others = connection.exec_driver_sql("PRAGMA cache_size").scalar()
    # Negative sizes are in KiB.
    assert (-loops, -others) == (32768, 2000)
