"""The mdevs that belong to an instance though no domain lists them at the moment."""

import contextlib
import contextvars
import threading
from collections.abc import Iterable, Iterator


class Earmarks:
    """Hold `lock` from looking at what is free until the choice is added. Nothing is let go meanwhile.

    They live in memory only: an operation that they guard does not outlive the process.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._operations: dict[object, tuple[str, list[str]]] = {}
        # Each thread, and each greenlet under eventlet, has a value of its own.
        self._current: contextvars.ContextVar[list[str]] = contextvars.ContextVar("earmarked mdevs")

    @contextlib.contextmanager
    def during(self, instance: str) -> Iterator[None]:
        """What this thread adds in the block stays the instance's until the block ends, however it ends."""
        key = object()
        mdevs = list[str]()
        with self.lock:
            self._operations[key] = instance, mdevs
        token = self._current.set(mdevs)
        try:
            yield
        finally:
            self._current.reset(token)
            with self.lock:
                del self._operations[key]

    def add(self, mdevs: Iterable[str]) -> None:
        """Outside any operation there is no instance to keep them for."""
        with self.lock:
            self._current.get([]).extend(mdevs)

    def owners(self) -> dict[str, str]:
        """The instance of each mdev."""
        with self.lock:
            return {mdev: instance for instance, mdevs in self._operations.values() for mdev in mdevs}
