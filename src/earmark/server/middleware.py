"""What happens to every request before a face sees it: request ids, the URL prefix, proxies and CORS.

A layer with nothing to do afterwards returns what the next one returns, which saves a coroutine.
"""

import re
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.api.cors import Cors
from earmark.api.http import Headers, headers_of, respond
from earmark.ledger.surroundings import Uuids

Fields = list[tuple[bytes, bytes]]
REQUEST_ID = b"x-openstack-request-id"
PREFIX = re.compile(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~-]+)*")
_HOST = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?")
# Browsers send these without asking.
_SIMPLE_HEADERS = frozenset(
    {
        "accept",
        "accept-language",
        "cache-control",
        "content-language",
        "content-type",
        "expires",
        "last-modified",
        "pragma",
    }
)


def with_request_ids(app: ASGIApp) -> ASGIApp:
    new_uuid = Uuids()

    def wrapped(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        request_id = scope["request_id"] = f"req-{new_uuid()}"
        return app(scope, receive, _adding(send, [(REQUEST_ID, request_id.encode())]))

    return wrapped


def under_prefix(app: ASGIApp, prefix: str) -> ASGIApp:
    """Serve below `prefix` as well as at the root. Faces see the rest as `path`, and it as `root_path`."""
    below = prefix.encode() + b"/"

    def wrapped(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        raw = scope.get("raw_path") or scope["path"].encode()
        if (raw + b"/").startswith(below):
            scope["root_path"] = scope.get("root_path", "") + prefix
            scope["path"] = scope["path"][len(prefix) :] or "/"
            scope["raw_path"] = raw[len(prefix) :] or b"/"
        return app(scope, receive, send)

    return wrapped


def behind_proxy(app: ASGIApp) -> ASGIApp:
    """Believe Forwarded and X-Forwarded-* about the client's URL, where they are well formed."""

    def wrapped(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        said = _forwarded(scope["headers"])
        if said.get("proto", "").lower() in ("http", "https"):
            scope["scheme"] = said["proto"].lower()
        if _HOST.fullmatch(said.get("host", "")):
            others = (field for field in scope["headers"] if field[0] != b"host")
            scope["headers"] = [*others, (b"host", said["host"].encode())]
        if PREFIX.fullmatch(prefix := said.get("prefix", "").rstrip("/")):
            scope["root_path"] = prefix
        return app(scope, receive, send)

    return wrapped


def with_cors(app: ASGIApp, cors: Cors) -> ASGIApp:
    """As in OpenStack, a preflight that is refused gets 200 too, with nothing allowed."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        headers = headers_of(scope)
        fields = _origin_fields(cors, headers.get(b"origin", b""))
        varies = [(b"vary", b"Origin")]
        if scope["method"] == "OPTIONS":
            allowed = fields and _preflight_fields(cors, headers)
            await respond(send, 200, b"", headers=varies + (fields + allowed if allowed else []))
            return
        if fields and cors.expose_headers:
            fields.append((b"access-control-expose-headers", ",".join(cors.expose_headers).encode()))
        await app(scope, receive, _adding(send, varies + fields))

    return wrapped


def _adding(send: Send, fields: Fields) -> Send:
    """Add fields to the answer. One that a face set stands, except that Vary is a list."""

    def sending(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            headers = message["headers"] = list(message.get("headers", ()))
            present = dict(headers)
            for field in fields:
                if field[0] not in present or field[0] == b"vary":
                    headers.append(field)
        return send(message)

    return sending


def _forwarded(fields: Fields) -> dict[str, str]:
    """What the proxy nearest to the client said: proto, host and prefix."""
    first = {name: value.decode("latin-1").partition(",")[0].strip() for name, value in reversed(fields)}
    said = {key: first.get(b"x-forwarded-" + key.encode(), "") for key in ("proto", "host", "prefix")}
    for pair in first.get(b"forwarded", "").split(";"):
        key, _, value = pair.strip().partition("=")
        if key.lower() in ("proto", "host"):
            said[key.lower()] = value.strip('"')
    return said


def _origin_fields(cors: Cors, origin: bytes) -> Fields:
    if origin and origin.decode("latin-1") in cors.allowed_origin:
        credentials = [(b"access-control-allow-credentials", b"true")] if cors.allow_credentials else []
        return [(b"access-control-allow-origin", origin), *credentials]
    return [(b"access-control-allow-origin", b"*")] if origin and "*" in cors.allowed_origin else []


def _preflight_fields(cors: Cors, headers: Headers) -> Fields:
    method = headers.get(b"access-control-request-method", b"")
    asked = headers.get(b"access-control-request-headers", b"")
    names = {name.strip().lower() for name in asked.decode("latin-1").split(",")} - {""}
    permitted = _SIMPLE_HEADERS | {name.lower() for name in cors.allow_headers}
    if method.decode("latin-1") not in map(str.upper, cors.allow_methods) or not names <= permitted:
        return []
    fields = [(b"access-control-allow-methods", method), (b"access-control-max-age", b"%d" % cors.max_age)]
    return [*fields, (b"access-control-allow-headers", asked)] if names else fields
