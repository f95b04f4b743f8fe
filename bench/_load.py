"""A load generator that is light enough to share two cores with the server."""

import asyncio
import itertools
import math
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import httptools
import uvloop


class Connection:
    """One HTTP connection, opened again whenever the server closes it."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._address = urlsplit(url)
        fields = {"Host": self._address.netloc, "Content-Type": "application/json", **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._transport: asyncio.Transport | None = None
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None

    async def call(self, method: str, path: str, body: bytes = b"", key: str = "") -> tuple[int, bytes]:
        loop = asyncio.get_running_loop()
        if self._transport is None:
            protocol = _Wire(self)
            self._transport, _ = await loop.create_connection(
                lambda: protocol, self._address.hostname, self._address.port
            )
        self._reply = loop.create_future()
        retry = f"Idempotency-Key: {key}\r\n" if key else ""
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}{retry}Content-Length: {len(body)}\r\n\r\n"
        self._transport.write(head.encode() + body)
        return await self._reply

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()
            self._transport = None


class _Wire(asyncio.Protocol):
    def __init__(self, owner: Connection) -> None:
        self._owner, self._parser, self._chunks = owner, httptools.HttpResponseParser(self), []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)

    def on_message_complete(self) -> None:
        body, self._chunks = b"".join(self._chunks), []
        if not self._parser.should_keep_alive():
            self._owner.close()
        self._owner._reply.set_result((self._parser.get_status_code(), body))

    def connection_lost(self, error: Exception | None) -> None:
        if self._owner._transport is self._transport:
            self._owner._transport = None
            if not self._owner._reply.done():
                self._owner._reply.set_exception(ConnectionError("The server closed the connection."))


@dataclass
class Load:
    """`outcomes` counts what each round of work returned."""

    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    outcomes: Counter[object] = field(default_factory=Counter)

    def rate(self, *outcomes: object) -> float:
        return sum(self.outcomes[outcome] for outcome in outcomes) / self.seconds

    @property
    def median_ms(self) -> float:
        return 1000 * statistics.median(self.latencies)

    @property
    def p99_ms(self) -> float:
        return 1000 * sorted(self.latencies)[len(self.latencies) * 99 // 100]


Work = Callable[[Connection, int], Awaitable[object]]
_serials = itertools.count()


def run_load(
    urls: list[str],
    headers: Mapping[str, str],
    work: Work,
    *,
    clients: int,
    seconds: float,
    rounds: float = math.inf,
) -> Load:
    """Each client repeats `work(connection, serial)` until the time is up, or `rounds` are done.

    No serial is used twice.
    """
    load, begun = Load(), itertools.count()

    async def client(url: str, deadline: float) -> None:
        connection = Connection(url, headers)
        while (started := time.perf_counter()) < deadline and next(begun) < rounds:
            outcome = await work(connection, next(_serials))
            load.outcomes[outcome] += 1
            load.latencies.append(time.perf_counter() - started)
        connection.close()

    async def everyone() -> None:
        started = time.perf_counter()
        await asyncio.gather(*(client(urls[n % len(urls)], started + seconds) for n in range(clients)))
        load.seconds = time.perf_counter() - started

    uvloop.run(everyone())
    return load


def peak_megabytes(pid: int) -> float:
    return megabytes(pid, "VmHWM")


def megabytes(pid: int, measure: str) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[measure].split()[0]) / 1024
