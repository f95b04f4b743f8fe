"""What every client method goes through."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, TypeVar
from urllib.parse import parse_qsl, urlsplit

import msgspec

from earmark.core.wire.route import Answer, Request, Route
from earmark.errors import InvalidInput, Unavailable

T = TypeVar("T")
# Wherever a method takes a spec, it also takes plain data of the same shape.
Data = Mapping[str, Any]


class Transport(Protocol):
    def send(self, request: Request) -> Answer:
        """Return the success, or raise the EarmarkError that the ledger raised."""

    def close(self) -> None: ...


class Calls:
    """The base of each area's methods."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def _call(
        self,
        route: Route[T, object, object],
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        dry_run: bool = False,
        **path: str,
    ) -> T:
        texts = {key: _text(value) for key, value in (query or {}).items() if value is not None}
        if dry_run:
            texts["dry_run"] = "true"
        try:
            encoded = b"" if body is None else msgspec.json.encode(body)
        except (TypeError, UnicodeError) as error:
            raise InvalidInput(f"The body cannot be written as JSON: {error}") from None
        key = str(uuid.uuid4()) if route.writes else None
        answer = self._transport.send(Request(route, path, texts, encoded, key))
        try:
            return msgspec.json.decode(answer.body or b"null", type=route.result)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Unavailable(
                f"The server answered {answer.status}, and not as Earmark does: {error}. Is the URL right?",
                code="outcome_unknown" if route.writes else "unreachable",
            ) from None

    def _pages(self, route: Route[T, object, object], query: Mapping[str, object]) -> Iterator[T]:
        while True:
            page = self._call(route, query=query)
            yield page
            following: str | None = getattr(page, "next", None)
            if following is None:
                return
            query = dict(parse_qsl(urlsplit(following).query))


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
