"""The ASGI face: from a request to its handler's turn, and back."""

import time
from email.utils import formatdate
from functools import partial
from urllib.parse import quote

from starlette.types import Receive, Scope, Send

from earmark import limits
from earmark.api.auth import Authenticator, Identity
from earmark.api.http import JSON, Headers, error_fields, explained, headers_of, origin_of, read_body, respond
from earmark.core.actions import Turn
from earmark.core.model import Principal
from earmark.core.quota.usage import count_some
from earmark.core.wire.decoding import check_size
from earmark.errors import Forbidden, InvalidInput
from earmark.ledger import Ledger
from earmark.openstack.placement import (  # noqa: F401
    allocations,
    candidates,
    inventories,
    providers,
    terms,
    usages,
    versions,
)
from earmark.openstack.placement.faults import NotAcceptable, UnsupportedMediaType, fault, quality
from earmark.openstack.placement.policy import PROJECT_USAGES, Policy
from earmark.openstack.placement.routing import (
    Handler,
    OnACopy,
    PlacementCall,
    PlacementSettings,
    Query,
    Response,
    Route,
    Step,
    document,
    find,
    not_allowed,
)
from earmark.openstack.placement.shapes import Misshapen

Fields = list[tuple[bytes, bytes]]
_VERSION = b"openstack-api-version"
_HOME = {
    "versions": [
        {"id": "v1.0", **versions.RANGE, "status": "CURRENT", "links": [{"rel": "self", "href": ""}]}
    ]
}


class PlacementApi:
    """`scope["path"]` is what follows `scope["root_path"]`."""

    def __init__(
        self,
        ledger: Ledger,
        authenticator: Authenticator,
        policy: Policy,
        settings: PlacementSettings | None = None,
    ) -> None:
        self._ledger = ledger
        self._authenticator = authenticator
        self._policy = policy
        self._settings = settings or PlacementSettings()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = headers_of(scope)
        fields = Fields()
        version = None
        try:
            identity = None if scope["path"] in ("", "/") else await self._authenticator.identify(headers)
            version = versions.negotiate(
                b",".join(value for key, value in scope["headers"] if key == _VERSION)
            )
            fields += [(_VERSION, b"placement 1.%d" % version), (b"vary", _VERSION)]
            if identity is None:
                response = _home(scope["method"])
            else:
                response = await self._serve(
                    scope, headers, await read_body(receive, headers), identity, version
                )
        except Exception as raised:
            error = explained(raised)
            body, media_type = fault(error, headers.get(b"accept", b""), version, scope.get("request_id"))
            await respond(send, error.status, body, media_type, fields + error_fields(error))
        else:
            await respond(
                send, response.status, response.body, JSON, fields + _fields(scope, response, version)
            )

    async def _serve(
        self, scope: Scope, headers: Headers, content: bytes, identity: Identity, version: int
    ) -> Response:
        if content and not headers.get(b"content-type"):
            raise InvalidInput("content-type header required when content-length > 0")
        route, names = find(scope["method"], scope["path"], version)
        scope["route"] = route.rule
        scope["caller"] = identity.user
        _check_media_types(route, headers, version)
        target = None
        if route.rule == PROJECT_USAGES:
            target = {"project_id": Query(scope["query_string"]).last.get("project_id")}
        if not self._policy.allows(route.rule, identity, target):
            raise Forbidden(f"Policy does not allow {route.rule} to be performed.")
        check_size(content, limits.PLACEMENT_VALUES)
        call = PlacementCall(
            version, names, scope["query_string"], content, scope.get("root_path", ""), self._settings
        )
        actor = identity.principal or Principal(identity.user, "service")
        step: Step = route.handler
        writes = scope["method"] != "GET"
        try:
            while not isinstance(step, Response):
                if isinstance(step, OnACopy):
                    return await self._ledger.searches.run(step.work, limits.SEARCH_SECONDS)
                step = await self._ledger.submit(partial(_at_turn, step, call, writes), actor)
        except Misshapen as misshapen:
            raise await self._ledger.around.aside(misshapen.worded) from None
        return step


def _at_turn(handler: Handler, call: PlacementCall, writes: bool, turn: Turn) -> Step:
    """A write comes back until the claims are counted, which is long when the first project has just come."""
    if writes and turn.fleet.projects and not count_some(turn.fleet):
        return handler
    return handler(turn, call)


def _home(method: str) -> Response:
    if method != "GET":
        raise not_allowed(method, ["GET"])
    # nova-scheduler reads this and then forks. Its workers would share a kept connection, and mix up replies.
    return document(_HOME, time.time())._replace(headers=((b"connection", b"close"),))


def _check_media_types(route: Route, headers: Headers, version: int) -> None:
    if route.gives_json and not quality(headers.get(b"accept", b""), JSON):
        raise NotAcceptable("Only application/json is provided")
    given = headers.get(b"content-type", b"").partition(b";")[0].strip()
    if given.lower() != JSON and route.takes_json(version):
        name = given.decode("latin-1") or None
        raise UnsupportedMediaType(f"The media type {name} is not supported, use application/json")


def _fields(scope: Scope, response: Response, version: int) -> Fields:
    fields = list(response.headers)
    if response.modified is not None and version >= versions.CACHE_HEADERS:
        modified = formatdate(response.modified or time.time(), usegmt=True)
        fields += [(b"cache-control", b"no-cache"), (b"last-modified", modified.encode())]
    if response.location is not None:
        location = origin_of(scope) + quote(scope.get("root_path", "") + response.location)
        fields.append((b"location", location.encode("latin-1")))
    return fields
