"""How a native call is described. HTTP, OpenAPI, the client and the embedded ledger all read this."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from earmark import limits
from earmark.core.model import Role

ResultT = TypeVar("ResultT", covariant=True)
BodyT = TypeVar("BodyT", covariant=True, default=None)
QueryT = TypeVar("QueryT", covariant=True, default=None)

ADMIN: frozenset[Role] = frozenset({"admin"})
ADMIN_OR_SERVICE: frozenset[Role] = ADMIN | {"service"}
READERS: frozenset[Role] = ADMIN_OR_SERVICE | {"reader"}
# The handler of such a route confines a host token to its own host.
ADMIN_OR_HOST: frozenset[Role] = ADMIN | {"host"}
READERS_OR_HOST: frozenset[Role] = READERS | {"host"}


@dataclass(frozen=True, eq=False)
class Route(Generic[ResultT, BodyT, QueryT]):
    """`body` and `query` are struct types. A `previewable` route also takes `?dry_run=true`.

    `statuses` lists those of success, the usual one first. `reads` marks a POST that changes nothing.
    `most_values` bounds the body, and is None for an administrator's bulk write.
    """

    method: str
    path: str
    summary: str
    roles: frozenset[Role]
    result: type[ResultT]
    body: type[BodyT] | None = None
    query: type[QueryT] | None = None
    statuses: tuple[int, ...] = (200,)
    previewable: bool = False
    reads: bool = False
    most_values: int | None = limits.BODY_VALUES

    @property
    def writes(self) -> bool:
        return self.method != "GET" and not self.reads


AnyRoute = Route[Any, Any, Any]


class Request(NamedTuple):
    """A call before anything in it is trusted. `key` is its Idempotency-Key.

    `repeat` says that it was sent before, and that what became of it then is not known.
    `origin` is what comes before /v1 in the caller's URL.
    """

    route: AnyRoute
    path: dict[str, str]
    query: dict[str, str]
    body: bytes = b""
    key: str | None = None
    repeat: bool = False
    origin: str = ""


class Answer(NamedTuple):
    """A success, with its JSON."""

    status: int
    body: bytes
