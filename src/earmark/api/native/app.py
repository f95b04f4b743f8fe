"""From an HTTP request under /v1 to the service, and back."""

from functools import cache
from urllib.parse import parse_qsl, unquote

import msgspec
from starlette.types import Receive, Scope, Send

from earmark.api.auth import Authenticator
from earmark.api.http import (
    WrongMethod,
    headers_of,
    origin_of,
    read_body,
    respond,
    respond_problem,
    unless_caller_leaves,
)
from earmark.api.native.openapi import document
from earmark.api.service import HANDLERS, dispatch
from earmark.core.wire.route import AnyRoute, Request
from earmark.errors import Forbidden, InvalidInput, NotFound, did_you_mean
from earmark.ledger import Ledger

OPENAPI_PATH = "/v1/openapi.json"


class _Node:
    """A step in the tree of paths. The child `{}` stands for any name."""

    def __init__(self) -> None:
        self.children: dict[str, _Node] = {}
        self.routes: dict[str, tuple[AnyRoute, list[str]]] = {}


class NativeApi:
    def __init__(self, ledger: Ledger, authenticator: Authenticator) -> None:
        self._ledger = ledger
        self._authenticator = authenticator
        self._paths = _Node()
        for route in HANDLERS:
            node = self._paths
            steps = route.path.split("/")[1:]
            for step in steps:
                node = node.children.setdefault("{}" if step.startswith("{") else step, _Node())
            node.routes[route.method] = route, [step.strip("{}") for step in steps if step.startswith("{")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == OPENAPI_PATH and scope["method"] == "GET":
            await respond(send, 200, _openapi())
            return
        headers = headers_of(scope)
        try:
            identity = await self._authenticator.identify(headers)
            scope["caller"] = identity.user
            if identity.principal is None:
                raise Forbidden(f"{identity.user} has no role in Earmark's own API.")
            node, names = self._find(scope)
            if scope["method"] not in node.routes:
                raise WrongMethod(f"This path takes {', '.join(node.routes)}.", node.routes)
            route, fields = node.routes[scope["method"]]
            scope["route"] = route.path
            key = headers.get(b"idempotency-key")
            body = await read_body(receive, headers) if route.body is not None else b""
            path = dict(zip(fields, names, strict=True))
            request = Request(
                route,
                path,
                _query(scope),
                body,
                None if key is None else key.decode("latin-1"),
                headers.get(b"idempotency-repeat") == b"true",
                "" if route.query is None else origin_of(scope) + scope.get("root_path", ""),
            )
            answering = dispatch(self._ledger, identity.principal, request)
            may_be_dropped = not route.writes and HANDLERS[route].drives_ledger
            answer = await (unless_caller_leaves(receive, answering) if may_be_dropped else answering)
        except Exception as error:
            await respond_problem(send, error)
        else:
            await respond(send, answer.status, answer.body)

    def _find(self, scope: Scope) -> tuple[_Node, list[str]]:
        # Split before decoding, so that an encoded slash is part of a name and cannot reach another route.
        raw = (scope.get("raw_path") or scope["path"].encode()).decode("utf-8", "surrogateescape")
        node: _Node | None = self._paths
        names = []
        for step in raw.split("/")[1:]:
            if node is None:
                break
            name = unquote(step, errors="surrogateescape") if "%" in step else step
            if name != "{}" and name in node.children:
                node = node.children[name]
            else:
                node = node.children.get("{}")
                names.append(name)
        if node is None or not node.routes:
            raise NotFound(
                f"There is no such path.{did_you_mean(scope['path'], {route.path for route in HANDLERS})}"
            )
        return node, names


@cache
def _openapi() -> bytes:
    return msgspec.json.encode(document(HANDLERS))


def _query(scope: Scope) -> dict[str, str]:
    if not scope["query_string"]:
        return {}
    pairs = parse_qsl(scope["query_string"].decode("utf-8", "replace"), keep_blank_values=True)
    if len(query := dict(pairs)) < len(pairs):
        raise InvalidInput("A query parameter is given twice.")
    return query
