"""All that the loop takes from the world, apart from the store."""

import asyncio
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Surroundings:
    """Time, identities and threads. A simulation replaces them all."""

    def __init__(self) -> None:
        self._store_thread = ThreadPoolExecutor(1, "earmark-store")

    def now(self) -> float:
        return time.time()

    def stopwatch(self) -> float:
        return time.perf_counter()

    def new_uuid(self) -> str:
        return str(uuid.uuid4())

    async def in_order(self, work: Callable[[], T]) -> T:
        """Run a call of the loop's own on the store."""
        return await asyncio.get_running_loop().run_in_executor(self._store_thread, work)

    async def aside(self, work: Callable[[], T]) -> T:
        """Run other blocking work, which the loop does not wait for."""
        return await asyncio.to_thread(work)

    def close(self) -> None:
        self._store_thread.shutdown(wait=False)
