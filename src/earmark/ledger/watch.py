"""Waiting for commits, without waking everyone at each."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from earmark.core.model import Agent, Change, Claim, HostRecord, Record
from earmark.core.model.queue import QueuedRequest

_ANY = ""


def request_topic(name: str) -> str:
    """What to wait for, in place of a host, to hear when a request is granted or ends."""
    return f"request/{name}"


class Watch:
    """Long polls give the revision that they saw, so that no commit can slip in between."""

    def __init__(self) -> None:
        self._floor = 0  # any host may have changed up to here
        self._changed: dict[str, int] = {}
        self._waiters: dict[str, dict[asyncio.Future[None], None]] = {}  # in order, so that a seed replays
        self._closed = False

    @property
    def is_closed(self) -> bool:
        return self._closed

    async def wait(self, after: int, seconds: float, *, host: str = _ANY) -> None:
        """Return at the first commit past `after`, or the first that concerns the root `host`, or in time."""
        if self._closed or max(self._floor, self._changed.get(host, 0)) > after:
            return
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(host, {})
        waiters[future] = None
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(future, seconds)
        finally:
            waiters.pop(future, None)
            if not waiters and self._waiters.get(host) is waiters:
                del self._waiters[host]

    def committed(self, revision: int, changes: Sequence[Change]) -> None:
        hosts = {
            host: None
            for change in changes
            for record in (change.old, change.record)
            if record is not None
            for host in _hosts(record)
        }
        for host in (*hosts, _ANY):
            self._changed[host] = revision
            self._wake(host)
        for change in changes:
            if change.kind == QueuedRequest.kind and change.record is None:
                self._changed.pop(request_topic(change.key), None)

    def reloaded(self, revision: int) -> None:
        self._floor = revision
        self._changed.clear()
        for host in list(self._waiters):
            self._wake(host)

    def close(self) -> None:
        """End every wait, now and from now on, so that a server can stop."""
        self._closed = True
        self.reloaded(self._floor)

    def _wake(self, host: str) -> None:
        for future in self._waiters.pop(host, ()):
            if not future.done():
                future.set_result(None)


def _hosts(record: Record) -> tuple[str, ...]:
    if isinstance(record, Claim):
        return record.hosts
    if isinstance(record, QueuedRequest):
        return () if record.is_pending else (request_topic(record.name),)
    if isinstance(record, HostRecord):
        return (record.uuid,)
    return (record.host,) if isinstance(record, Agent) else ()
