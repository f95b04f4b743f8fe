"""HTTP on a connection: uvicorn's, with the limits that it lacks, and an answer in one packet."""

import asyncio
from typing import Any, ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from earmark import limits

# Past this, copying a body costs more than sending it by itself.
_JOINED_BYTES = 64 * 1024
_LARGE_READ_BYTES = 64 * 1024
LOOK_SECONDS = 5
_LONG_HEAD = f"The URL and headers are over the limit of {limits.HEAD_BYTES} bytes."


class Http(HttpToolsProtocol):
    """A connection is looked at now and then, but only while a request or an answer is part of the way."""

    _held_by_the_slow: ClassVar[int] = 0

    _held = 0  # this connection's part of that
    _look_is_due = False
    _idle_looks = 0
    _request_bytes = 0  # of the request that has yet to end
    _head_bytes = 0  # since the last of a head or of a body was read
    _refusal: str | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, PairedWrites(transport, self.loop)))

    def data_received(self, data: bytes) -> None:
        self._request_bytes += len(data)
        self._head_bytes += len(data)
        super().data_received(data)
        if not self._request_bytes or self.transport.is_closing():
            return
        if self._head_bytes > limits.HEAD_BYTES:
            self.send_400_response(_LONG_HEAD)
            return
        self._look_later()
        # The loop would read megabytes more from this connection before it served another.
        if len(data) > _LARGE_READ_BYTES and not self.flow.read_paused:
            self.flow.pause_reading()
            self.loop.call_soon(self.flow.resume_reading)

    def on_headers_complete(self) -> None:
        if self._head_bytes > limits.HEAD_BYTES and self._size_of_head() > limits.HEAD_BYTES:
            self._refusal = _LONG_HEAD
        if len(self.pipeline) >= limits.PIPELINED_REQUESTS:
            self._refusal = f"Over {limits.PIPELINED_REQUESTS} requests are waiting on this connection."
        if self._refusal is not None:
            raise ValueError(self._refusal)  # The parser stops, and uvicorn sends a 400.
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._request_bytes = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(self._refusal or msg)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._idle_looks = 0
        self._look_later()

    def _size_of_head(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + len(": \r\n") for name, value in self.headers)

    def _look_later(self) -> None:
        if not self._look_is_due:
            self._look_is_due = True
            self.loop.call_later(LOOK_SECONDS, self._look, self.cycle)

    def _look(self, earlier: object) -> None:
        """Cut off a caller that has stopped, or that is slow while the slow hold too much memory."""
        self._look_is_due = False
        held_before = self._held
        Http._held_by_the_slow -= held_before
        self._held = 0
        if self not in self.connections:
            return
        held = self._request_bytes
        if self.flow.write_paused:
            held += self.transport.get_write_buffer_size() + self.cycle.expected_content_length
        if not held:
            return
        if self.cycle is earlier:
            self._idle_looks = self._idle_looks + 1 if held == held_before else 0
            is_stalled = self._idle_looks * LOOK_SECONDS >= limits.STALLED_SECONDS
            if is_stalled or Http._held_by_the_slow + held > limits.SLOW_BYTES:
                self.transport.abort()
                return
            self._held = held
            Http._held_by_the_slow += held
        self._look_later()


class PairedWrites:
    """A transport that holds a write back until the next one, or until the loop's next turn."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if len(data) > _JOINED_BYTES:
            self._flush()
            self._transport.write(data)
        elif self._held:
            self._held += data
            self._flush()
        else:
            self._held = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held = self._held
        self._held = b""
        if held and not self.is_closing():
            self._transport.write(held)
