"""The little of ASGI that every face needs. Starlette's Request costs as much as placing a claim."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable, Iterator
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import msgspec
from starlette.types import Receive, Scope, Send

from earmark import limits
from earmark.errors import EarmarkError, InvalidInput, TooLarge

T = TypeVar("T")
Headers = dict[bytes, bytes]
JSON = b"application/json"
_NO_CONTENT = 204
_PIECE_BYTES = 512 * 1024
_log = logging.getLogger("earmark.http")


class WrongMethod(EarmarkError):
    status = 405
    code = "method_not_allowed"

    def __init__(self, detail: str, allowed: Iterable[str] = ()) -> None:
        super().__init__(detail)
        self.allowed = ", ".join(allowed)


class Pieces(NamedTuple):
    """A body that is made as the caller reads it. `size` is None where it is not known beforehand."""

    pieces: Iterable[bytes]
    size: int | None = None


def headers_of(scope: Scope) -> Headers:
    """By name, in lower case."""
    return dict(scope["headers"])


def origin_of(scope: Scope) -> str:
    """The scheme and host that the caller used, or nothing if it named no host."""
    host = headers_of(scope).get(b"host")
    return f"{scope['scheme']}://{host.decode('latin-1')}" if host else ""


async def read_body(receive: Receive, headers: Headers) -> bytes:
    declared = headers.get(b"content-length", b"")
    size = 0
    chunks = []
    while not (declared.isdigit() and int(declared) > limits.BODY_BYTES) and size <= limits.BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise InvalidInput("The body was cut off.")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if not message.get("more_body") and size <= limits.BODY_BYTES:
            return b"".join(chunks)
    raise TooLarge(f"The body is over the limit of {limits.BODY_BYTES} bytes.")


async def unless_caller_leaves(receive: Receive, work: Awaitable[T]) -> T:
    """Cancel work that changes nothing, once no one waits for its answer."""

    async def leaves() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working = asyncio.ensure_future(work)
    leaving = asyncio.create_task(leaves())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise InvalidInput("The caller left before the answer.")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def respond(
    send: Send,
    status: int,
    body: bytes | Pieces,
    media_type: bytes = JSON,
    headers: Iterable[tuple[bytes, bytes]] = (),
) -> None:
    fields = list(headers)
    if isinstance(body, bytes) and len(body) > _PIECE_BYTES:
        body = Pieces(_cut(body), len(body))
    size = len(body) if isinstance(body, bytes) else body.size
    if size is not None and status != _NO_CONTENT:
        fields.append((b"content-length", b"%d" % size))
    if body:
        fields.append((b"content-type", media_type))
    await send({"type": "http.response.start", "status": status, "headers": fields})
    if isinstance(body, Pieces):
        for piece in body.pieces:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)  # Others are served between two pieces.
        body = b""
    await send({"type": "http.response.body", "body": body})


def _cut(body: bytes) -> Iterator[bytes]:
    return (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))


def explained(error: Exception) -> EarmarkError:
    """An error that was not raised on purpose is logged, and its text kept back."""
    if isinstance(error, EarmarkError):
        return error
    _log.error("A call failed", exc_info=error)
    return EarmarkError("The call failed, and changed nothing. The server's log has the cause.")


def error_fields(error: EarmarkError) -> list[tuple[bytes, bytes]]:
    if isinstance(error, WrongMethod):
        return [(b"allow", error.allowed.encode())]
    if error.status == HTTPStatus.UNAUTHORIZED:
        return [(b"www-authenticate", b'Bearer realm="earmark"')]
    passes = error.status in (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS)
    return [(b"retry-after", b"1")] if passes else []


async def respond_problem(send: Send, error: Exception, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
    """An RFC 9457 document."""
    error = explained(error)
    body = msgspec.json.encode(error.problem())
    await respond(send, error.status, body, b"application/problem+json", [*headers, *error_fields(error)])
