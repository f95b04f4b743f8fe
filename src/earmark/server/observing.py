"""Timing and logging each request."""

import logging
import re
from collections.abc import Awaitable, Collection
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.api.http import headers_of
from earmark.api.web import Metrics
from earmark.server import logs
from earmark.server.options import LoggedRequests

_LEAST_STATUS: dict[LoggedRequests, int] = {"errors": 500, "refused": 400, "all": 0}
_REQUEST_ID = re.compile(r"req-[0-9a-f-]{36}")
_log = logging.getLogger("earmark.request")


def observed(app: ASGIApp, metrics: Metrics, faces: Collection[str], logged: LoggedRequests) -> ASGIApp:
    """A face may leave its route's pattern in the scope as `route`, and the caller's name as `caller`."""
    least = _LEAST_STATUS[logged]

    async def observe(scope: Scope, receive: Receive, send: Send) -> None:
        status = 500
        began = perf_counter()

        def noting(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        before = logs.request.set(scope)
        try:
            await app(scope, receive, noting)
        finally:
            seconds = perf_counter() - began
            metrics.answers.add(scope.get("route") or _face(scope, faces), scope["method"], status, seconds)
            if status >= least:
                _log_request(scope, status, seconds)
            logs.request.reset(before)

    return observe


def _face(scope: Scope, faces: Collection[str]) -> str:
    first = scope["path"][1:].partition("/")[0]
    return f"/{first}" if first in faces else "placement"


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    """Neither other headers nor the query, where a careless client may have put a token."""
    # OpenStack services pass on the id of the request that they are serving.
    theirs = headers_of(scope).get(b"x-openstack-request-id", b"").decode("latin-1")
    fields = {
        "method": scope["method"],
        "path": scope["path"][:500],
        "status": status,
        "ms": round(seconds * 1000, 1),
        "caller": scope.get("caller"),
        "peer": (scope.get("client") or [None])[0],
        "global_request_id": theirs if _REQUEST_ID.fullmatch(theirs) else None,
    }
    _log.log(logging.WARNING if status >= 500 else logging.INFO, "Answered", extra={"fields": fields})
