"""What happens to every request before a face sees it: request ids, the URL prefix, proxies and CORS.

A layer with nothing to do afterwards returns what the next one returns, which saves a coroutine.
"""

import re
from collections.abc import Awaitable
from email.message import Message as MimeMessage
from functools import partial

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.api.cors import Cors
from earmark.ledger.surroundings import Uuids

REQUEST_ID = b"x-openstack-request-id"
PREFIX = re.compile(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~-]+)*")
_HOST = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?")
_FORWARDED_LENGTH = 1000
# OpenStack allows these without their being listed.
_SIMPLE_HEADERS = ("Cache-Control", "Expires", "Last-Modified", "Pragma")


def with_request_ids(app: ASGIApp) -> ASGIApp:
    new_uuid = Uuids()

    def wrapped(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        request_id = scope["request_id"] = f"req-{new_uuid()}"

        def sending(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start" and REQUEST_ID not in dict(message["headers"]):
                message["headers"] = [*message["headers"], (REQUEST_ID, request_id.encode())]
            return send(message)

        return app(scope, receive, sending)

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
    """Believe Forwarded and X-Forwarded-* about the client's URL, where they are well formed.

    uvicorn's own middleware reads neither Forwarded, nor the host, nor the prefix, and links need all three.
    """

    def wrapped(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        said = _forwarded(Headers(scope=scope))
        if said.get("proto", "").lower() in ("http", "https"):
            scope["scheme"] = said["proto"].lower()
        if _HOST.fullmatch(said.get("host", "")):
            others = (field for field in scope["headers"] if field[0] != b"host")
            scope["headers"] = [*others, (b"host", said["host"].encode())]
        if PREFIX.fullmatch(prefix := said.get("prefix", "").rstrip("/")):
            scope["root_path"] = prefix
        return app(scope, receive, send)

    return wrapped


class _OpenStackCors(CORSMiddleware):
    """Placement's own cases want a refused preflight to get 200, and a granted one its headers back."""

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code != 200:
            return Response(headers={"vary": "Origin"})
        response.headers["access-control-allow-headers"] = request_headers.get(
            "access-control-request-headers", ""
        )
        return response


def with_cors(app: ASGIApp, cors: Cors) -> ASGIApp:
    """As in OpenStack, credentials are for the origins that are named, and never for `*`."""
    allowing = partial(
        _OpenStackCors,
        app,
        allow_methods=[method.upper() for method in cors.allow_methods],
        allow_headers=[*cors.allow_headers, *_SIMPLE_HEADERS],
        expose_headers=cors.expose_headers,
        max_age=cors.max_age,
    )
    named = set(cors.allowed_origin) - {"*"}
    for_named = allowing(allow_origins=named, allow_credentials=cors.allow_credentials)
    for_others = allowing(allow_origins=set(cors.allowed_origin) - named)

    def wrapped(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        headers = Headers(scope=scope)
        is_preflight = "origin" in headers and "access-control-request-method" in headers
        if scope["method"] == "OPTIONS" and not is_preflight:  # Such as HAProxy's health check.
            return Response(headers={"vary": "Origin"})(scope, receive, send)
        chosen = for_named if headers.get("origin") in named else for_others
        return chosen(scope, receive, send)

    return wrapped


def _forwarded(headers: Headers) -> dict[str, str]:
    """What the proxy nearest to the client said: proto, host and prefix."""

    def first(name: str) -> str:
        return headers.get(name, "").partition(",")[0].strip()

    said = {key: first(f"x-forwarded-{key}") for key in ("proto", "host", "prefix")}
    # Forwarded has the syntax of MIME's parameters, less their `*` forms, on which the parser can fail.
    message = MimeMessage()
    message["forwarded"] = first("forwarded")[:_FORWARDED_LENGTH].replace("*", "%2A")
    for key, value in message.get_params([], "forwarded"):
        if key in ("proto", "host"):
            said[key] = value
    return said
