"""All that the loop takes from the world, apart from the store."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_RANDOM_BYTES = 4000
_VARIANTS = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))


class Uuids:
    """Gives UUIDs of version 7, to any thread: the time in milliseconds, then 74 random bits.

    Those made together are neighbours in the database's indexes, so a commit writes few pages. The kernel is
    asked for randomness a block at a time.
    """

    def __init__(self) -> None:
        self._tails: list[str] = []

    def __call__(self) -> str:
        while True:
            try:
                # The first two of the five groups are the time.
                return (time.time_ns() // 1_000_000).to_bytes(6).hex("-", -4) + self._tails.pop()
            except IndexError:
                drawn = os.urandom(_RANDOM_BYTES).hex(" ", 10).split()
                self._tails = [f"-7{d[:3]}-{_VARIANTS[d[3]]}{d[4:7]}-{d[8:]}" for d in drawn]


class Surroundings:
    """Time, identities and threads. A simulation replaces them all."""

    def __init__(self) -> None:
        self._store_thread = ThreadPoolExecutor(1, "earmark-store")
        self._new_uuid = Uuids()

    def now(self) -> float:
        return time.time()

    def stopwatch(self) -> float:
        return time.perf_counter()

    def time_worked(self) -> float:
        """A stopwatch that runs only while this thread does."""
        return time.thread_time()

    def new_uuid(self) -> str:
        return self._new_uuid()

    async def in_order(self, work: Callable[[], T]) -> T:
        """Run a call of the loop's own on the store."""
        return await asyncio.get_running_loop().run_in_executor(self._store_thread, work)

    async def aside(self, work: Callable[[], T]) -> T:
        """Run other blocking work, which the loop does not wait for."""
        return await asyncio.to_thread(work)

    def close(self) -> None:
        self._store_thread.shutdown(wait=False)
