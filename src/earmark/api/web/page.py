"""/ui: the page, its files, and what it reads beyond the native API.

The page sends its token in a header, as every client does. There is no cookie, so no other site can act
for someone who is signed in.
"""

import hashlib
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope, Send

from earmark.api.auth import Authenticator
from earmark.api.http import JSON, headers_of, respond, respond_problem, unless_caller_leaves
from earmark.api.web import data, member_data
from earmark.api.web.readers import check_method, reader
from earmark.core.model import Principal
from earmark.core.wire.decoding import convert
from earmark.errors import Forbidden, NotFound, Unauthorized
from earmark.ledger import Ledger

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # The browser itself then refuses to turn any string into markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_GUARDS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]
_PRIVATE = [*_GUARDS, (b"cache-control", b"no-store")]
_MEDIA_TYPES = {
    ".html": b"text/html; charset=utf-8",
    ".css": b"text/css; charset=utf-8",
    ".js": b"text/javascript; charset=utf-8",
    ".svg": b"image/svg+xml",
}
_READS: dict[str, tuple[type, Callable[[Ledger, Principal, Any], Awaitable[bytes]]]] = {
    "/ui/data/fleet": (data.FleetQuery, data.fleet),
    "/ui/data/host": (data.NameQuery, data.host),
    "/ui/data/search": (data.SearchQuery, data.search),
    "/ui/data/fit": (data.FitQuery, data.fit),
}
# A member is refused any that is not here.
_MEMBERS_READS: dict[str, Callable[[Ledger, Principal, Any], Awaitable[bytes]]] = {
    "/ui/data/fleet": member_data.fleet,
    "/ui/data/search": member_data.search,
    "/ui/data/fit": member_data.fit,
}


class _File(NamedTuple):
    body: bytes
    media_type: bytes
    tag: bytes


class Page:
    def __init__(self, ledger: Ledger, authenticator: Authenticator) -> None:
        self._ledger = ledger
        self._authenticator = authenticator
        self._files = {}
        for file in (files("earmark.api.web") / "static").iterdir():
            if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
                body = file.read_bytes()
                tag = f'"{hashlib.sha256(body).hexdigest()[:20]}"'.encode()
                self._files[f"/ui/{file.name}"] = _File(body, media_type, tag)
        self._shell = self._files.pop("/ui/index.html")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        try:
            check_method(scope)
            if path in ("/ui", "/ui/"):
                await self._send_shell(scope, send)
            elif path in self._files:
                await self._send_file(scope, send, self._files[path])
            elif path in _READS:
                scope["route"] = path
                actor = await reader(self._authenticator, scope, or_member=path in _MEMBERS_READS)
                (kind, read) = _READS[path]
                if actor.role == "member":
                    read = _MEMBERS_READS[path]
                query = dict(parse_qsl(scope["query_string"].decode("utf-8", "replace")))
                reading = read(self._ledger, actor, convert(query, kind, from_text=True))
                body = await unless_caller_leaves(receive, reading)
                await respond(send, 200, body, JSON, _PRIVATE)
            else:
                raise NotFound("There is no such path.")
        except Exception as error:
            await respond_problem(send, error, _PRIVATE)

    async def _send_shell(self, scope: Scope, send: Send) -> None:
        """It holds nothing of the fleet. Without a token it comes with a 401, and asks for one."""
        status = 200
        headers = _PRIVATE
        try:
            await reader(self._authenticator, scope, or_member=True)
        except (Unauthorized, Forbidden) as error:
            status = error.status
            headers = [*headers, (b"www-authenticate", b'Bearer realm="earmark"')]
        # Relative links keep the page working under a proxy's prefix.
        body = self._shell.body.replace(b'"ui/', b'"') if scope["path"].endswith("/") else self._shell.body
        await respond(send, status, body, self._shell.media_type, headers)

    async def _send_file(self, scope: Scope, send: Send, file: _File) -> None:
        headers = [*_GUARDS, (b"etag", file.tag), (b"cache-control", b"no-cache")]
        if headers_of(scope).get(b"if-none-match") == file.tag:
            await respond(send, 304, b"", headers=headers)
        else:
            await respond(send, 200, file.body, file.media_type, headers)
