"""What a handler is given, what it returns, and how it is found."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar
from urllib.parse import parse_qsl

import msgspec

from earmark import limits
from earmark.api.http import Pieces, WrongMethod
from earmark.core.actions import Turn
from earmark.core.index import HostIndex
from earmark.errors import InvalidInput, NotFound
from earmark.openstack.placement import versions
from earmark.openstack.placement.shapes import ANY, Shape

NOBODY = "00000000-0000-0000-0000-000000000000"
_NO_SUCH_PATH = "There is no such path."
# The items of a long answer that are written at once.
PIECE_ITEMS = 1000


@dataclass(frozen=True)
class PlacementSettings:
    """The options of placement.conf's [placement] section that mean something here, under their own names."""

    incomplete_consumer_project_id: str = NOBODY
    incomplete_consumer_user_id: str = NOBODY
    randomize_allocation_candidates: bool = False
    max_allocation_candidates: int = limits.CANDIDATES


class Query:
    """A query string, whose keys may repeat. Where one value is wanted, the last counts."""

    def __init__(self, raw: bytes, shape: Shape = ANY) -> None:
        self.lists: dict[str, list[str]] = {}
        try:
            pairs = parse_qsl(raw.decode(), keep_blank_values=True, errors="strict")
        except UnicodeError as error:
            raise InvalidInput(f"Invalid query string parameters: {error}") from None
        for key, value in pairs:
            self.lists.setdefault(key, []).append(value)
        self.last = dict(pairs)
        shape.check(self.last, "Invalid query string parameters")


class PlacementCall(NamedTuple):
    """`names` are the variable steps of the path. `prefix` is what the path is mounted under."""

    version: int
    names: list[str]
    query_string: bytes
    content: bytes
    prefix: str
    settings: PlacementSettings

    def body(self, shape: Shape) -> Any:
        try:
            value = msgspec.json.decode(self.content.removeprefix(b"\xef\xbb\xbf"))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidInput(f"Malformed JSON: {error}") from None
        return shape.check(value, "JSON does not validate")


class Response(NamedTuple):
    """With `modified`, it has the cache headers. `location` is a path below the prefix."""

    status: int
    body: bytes | Pieces = b""
    modified: float | None = None
    location: str | None = None
    headers: tuple[tuple[bytes, bytes], ...] = ()


NO_CONTENT = Response(204)


def document(value: object, modified: float | None) -> Response:
    return Response(200, msgspec.json.encode(value), modified)


def with_commas(items: Iterable[bytes]) -> Iterator[bytes]:
    """The inside of a JSON list or object that is too long to encode at once, in pieces.

    Listed at once, 100,000 providers take 0.6 s of CPU and 77 MB, which a slow reader would then hold.
    """
    remaining = iter(items)
    comma = b""
    while some := list(islice(remaining, PIECE_ITEMS)):
        yield comma + b",".join(some)
        comma = b","


class OnACopy(NamedTuple):
    """A read that no turn has time for."""

    work: Callable[[HostIndex], Response]


# A read that is more than one turn's work returns the handler for its next turn.
Handler = Callable[[Turn, PlacementCall], "Step"]
Step: TypeAlias = Response | Handler | OnACopy
H = TypeVar("H", bound=Handler)


class Route(NamedTuple):
    """`rule` is its policy rule. Below the version `first` it answers `before`."""

    handler: Handler
    rule: str
    first: int
    before: int
    takes_json: Callable[[int], bool]
    gives_json: bool


def not_allowed(method: str, allowed: list[str]) -> WrongMethod:
    return WrongMethod(f"The method {method} is not allowed for this resource.", allowed)


# Every second step of a path is a variable, so the others and the number of steps identify it.
_ROUTES: dict[tuple[object, ...], dict[str, Route]] = {}


def _key(steps: list[str]) -> tuple[object, ...]:
    return (len(steps), *steps[::2])


def route(
    call: str,
    rule: str,
    first: int = 0,
    *,
    before: int = 404,
    takes_json: Callable[[int], bool] | None = None,
    gives_json: bool | None = None,
) -> Callable[[H], H]:
    """Register a handler for `call`, such as "GET /traits/{name}". It may be run more than once."""
    method, path = call.split()

    def register(handler: H) -> H:
        _ROUTES.setdefault(_key(path[1:].split("/")), {})[method] = Route(
            handler,
            f"placement:{rule}",
            first,
            before,
            takes_json or (lambda version: method in ("PUT", "POST")),
            method == "GET" if gives_json is None else gives_json,
        )
        return handler

    return register


def find(method: str, path: str, version: int = versions.LATEST) -> tuple[Route, list[str]]:
    steps = path[1:].split("/")
    methods = _ROUTES.get(_key(steps))
    if methods is None or not all(steps):
        raise NotFound(_NO_SUCH_PATH)
    found = methods.get(method)
    if found is not None and version >= found.first:
        return found, steps[1::2]
    if found is None or found.before == WrongMethod.status:
        raise not_allowed(method, [name for name, each in methods.items() if each is not found])
    raise NotFound(f"{_NO_SUCH_PATH} It is served from microversion 1.{found.first}.")
