"""From a request to its answer, the same whether it came over HTTP or from this process."""

import hashlib
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import msgspec

from earmark import limits
from earmark.core.actions import Turn
from earmark.core.model import Principal, Role
from earmark.core.wire.decoding import check_path, convert, decode
from earmark.core.wire.route import Answer, AnyRoute, BodyT, QueryT, Request, Route
from earmark.errors import Forbidden, InvalidInput, TooLarge, TooManyCalls
from earmark.ledger import Ledger, Retry
from earmark.ledger.long_searches import TimedOperation

T = TypeVar("T")
CallT = TypeVar("CallT")
_KEY_LENGTH = 255
# Finding the fault in a body of more than this takes long enough to be done off the loop.
_LARGE_BODY_BYTES = 32 * 1024
# What a write leaves in the history and the log, beside its own text.
_WRITE_BYTES = 512
_REFUSAL_BYTES = 4096
_DRY_RUN = {"true": True, "1": True, "false": False, "0": False}


class Call(NamedTuple, Generic[BodyT, QueryT]):
    """A checked request. Its types are those of its route, which `handles` has mypy check."""

    actor: Principal
    path: dict[str, str]
    body: BodyT
    query: QueryT
    dry_run: bool
    origin: str

    @property
    def name(self) -> str:
        return self.path["name"]


class Reply(NamedTuple, Generic[T]):
    """A result with a status other than the route's usual one, or one that is encoded already."""

    status: int
    view: T | msgspec.Raw


Result: TypeAlias = T | Reply[T]
Handler: TypeAlias = Callable[[Turn, CallT], Result[T]] | Callable[[Ledger, CallT], Awaitable[Result[T]]]


class _Handling(NamedTuple):
    handler: Callable[..., Any]
    drives_ledger: bool


HANDLERS: dict[AnyRoute, _Handling] = {}
# The routes that members may call, whatever their `roles`. The package `members` fills it.
MEMBER_HANDLERS: dict[AnyRoute, _Handling] = {}


def handles(
    route: Route[T, BodyT, QueryT], table: dict[AnyRoute, _Handling] = HANDLERS
) -> Callable[[Handler[Call[BodyT, QueryT], T]], None]:
    """Register a route's handler, which returns its view or a Reply.

    A plain function takes (turn, call) and runs at its turn, with dry runs and retries seen to.
    A coroutine takes (ledger, call), for work off the loop. It submits at least once, as `call.actor`.
    """

    def register(handler: Callable[..., Any]) -> None:
        table[route] = _Handling(handler, inspect.iscoroutinefunction(handler))

    return register


def roles_of(route: AnyRoute) -> frozenset[Role]:
    return route.roles | {"member"} if route in MEMBER_HANDLERS else route.roles


def dispatch(ledger: Ledger, actor: Principal, request: Request) -> Coroutine[Any, Any, Answer]:
    if actor.role == "member" and request.route in MEMBER_HANDLERS:
        return _serve_member(ledger, actor, request)
    return _serve(ledger, actor, request)


async def _serve_member(ledger: Ledger, actor: Principal, request: Request) -> Answer:
    """Within its project's share of the replica."""
    assert actor.project is not None
    route = request.route
    fair = ledger.fair
    if len(request.body) > limits.MEMBER_BODY_BYTES:
        raise TooLarge(f"A member's body has at most {limits.MEMBER_BODY_BYTES} bytes.")
    writes = route.writes and not _DRY_RUN.get(request.query.get("dry_run", "").lower())
    async with (fair.followers if "wait" in request.query and not route.writes else fair.calls).passed(
        actor.project
    ):
        if writes and fair.writes.is_spent(actor.project):
            if route.method != "DELETE":
                raise TooManyCalls(f"Project {actor.project!r} has written too much of late. Wait a little.")
            # It may always give things up, but no answer is then kept for a retry.
            return await _serve(ledger, actor, request._replace(key=None), MEMBER_HANDLERS[route])
        # A refusal is stored only for a repeat.
        stored = _REFUSAL_BYTES if request.repeat else 0
        try:
            answer = await _serve(ledger, actor, request, MEMBER_HANDLERS[route])
            stored = _WRITE_BYTES + len(request.body) + len(answer.body)
            return answer
        finally:
            if writes:
                fair.writes.spend(actor.project, stored)


async def _serve(
    ledger: Ledger, actor: Principal, request: Request, for_members: _Handling | None = None
) -> Answer:
    route = request.route
    if actor.role not in route.roles and for_members is None:
        raise Forbidden(f"The role {actor.role} may not call {route.method} {route.path}.")
    if len(request.body) > _LARGE_BODY_BYTES:
        async with ledger.fair.threads.passed(actor.project):
            call = await ledger.around.aside(lambda: _checked(actor, request))
    else:
        call = _checked(actor, request)
    handler, drives_ledger = for_members or HANDLERS[route]
    if drives_ledger:
        return _answer(route, call, await handler(ledger, call))
    retry = _retry(actor, request) if route.writes and not call.dry_run else None

    def action(turn: Turn) -> Answer:
        if turn.fleet.projects and route.writes:
            # The rules count claims without a pause, which is long when the first project has just come.
            turn.usage()
        return _answer(route, call, handler(turn, call))

    return await TimedOperation(ledger, action, actor, retry, call.dry_run).decide()


def _checked(actor: Principal, request: Request) -> Call[Any, Any]:
    route = request.route
    query = dict(request.query)
    check_path(request.path)
    dry_run = _DRY_RUN.get(query.pop("dry_run", "false").lower()) if route.previewable else False
    if dry_run is None:
        raise InvalidInput("dry_run: Expected true or false.", field="dry_run")
    if query and route.query is None:
        key = next(iter(query))[:80]
        raise InvalidInput(f"This call takes no parameter {key!r}.", field=key)
    body = None if route.body is None else decode(request.body, route.body, route.most_values)
    parameters = None if route.query is None else convert(query, route.query, from_text=True)
    return Call(actor, request.path, body, parameters, dry_run, request.origin)


def _retry(actor: Principal, request: Request) -> Retry | None:
    if request.key is None:
        return None
    if not 0 < len(request.key) <= _KEY_LENGTH:
        raise InvalidInput(f"An Idempotency-Key has 1 to {_KEY_LENGTH} characters.")
    what = (request.route.method, request.route.path, sorted(request.path.items()))
    # One user of OpenStack may be a member of several projects.
    key = (actor.name, request.key) if actor.project is None else (actor.name, request.key, actor.project)
    return Retry(_digest(key), _digest(what, request.body), request.repeat)


def _digest(value: object, tail: bytes = b"") -> str:
    return hashlib.blake2b(ascii(value).encode() + tail, digest_size=16).hexdigest()


def _answer(route: AnyRoute, call: Call[Any, Any], result: object) -> Answer:
    status, view = result if isinstance(result, Reply) else (route.statuses[0], result)
    return Answer(200 if call.dry_run else status, b"" if view is None else msgspec.json.encode(view))
