"""The little of ASGI that every face needs. Starlette's Request costs as much as placing a claim."""

import logging
from collections.abc import Iterable
from http import HTTPStatus

import msgspec
from starlette.types import Receive, Scope, Send

from earmark import limits
from earmark.errors import EarmarkError, InvalidInput, TooLarge

Headers = dict[bytes, bytes]
JSON = b"application/json"
_log = logging.getLogger("earmark.http")


class WrongMethod(EarmarkError):
    status = 405
    code = "method_not_allowed"


def headers_of(scope: Scope) -> Headers:
    """By name, in lower case."""
    return dict(scope["headers"])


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


async def respond(
    send: Send,
    status: int,
    body: bytes,
    media_type: bytes = JSON,
    headers: Iterable[tuple[bytes, bytes]] = (),
) -> None:
    fields = list(headers)
    if status != HTTPStatus.NO_CONTENT:
        fields.append((b"content-length", b"%d" % len(body)))
    if body:
        fields.append((b"content-type", media_type))
    await send({"type": "http.response.start", "status": status, "headers": fields})
    await send({"type": "http.response.body", "body": body})


def explained(error: Exception) -> EarmarkError:
    """An error that was not raised on purpose is logged, and its text kept back."""
    if isinstance(error, EarmarkError):
        return error
    _log.error("A call failed", exc_info=error)
    return EarmarkError("The call failed, and changed nothing. The server's log has the cause.")


def error_fields(error: EarmarkError) -> list[tuple[bytes, bytes]]:
    if error.status == HTTPStatus.UNAUTHORIZED:
        return [(b"www-authenticate", b'Bearer realm="earmark"')]
    return [(b"retry-after", b"1")] if error.status == HTTPStatus.SERVICE_UNAVAILABLE else []


async def respond_problem(send: Send, error: Exception, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
    """An RFC 9457 document."""
    error = explained(error)
    body = msgspec.json.encode(error.problem())
    await respond(send, error.status, body, b"application/problem+json", [*headers, *error_fields(error)])
