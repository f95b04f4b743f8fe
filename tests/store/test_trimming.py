import asyncio
from types import SimpleNamespace

from earmark.ledger import Ledger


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
