"""Calls to OpenStack's services, as the rest of this package sees them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, cast

import msgspec

from earmark.errors import InvalidInput, Unavailable

T = TypeVar("T")
Service = Literal["compute", "placement", "network", "accelerator", "image", "block_storage"]
Version = tuple[int, int]
Query = Mapping[str, Any]

PAGE = 1000
NAMES: dict[Service, str] = {
    "compute": "Nova",
    "placement": "Placement",
    "network": "Neutron",
    "accelerator": "Cyborg",
    "image": "Glance",
    "block_storage": "Cinder",
}


class CloudCall(NamedTuple):
    service: Service
    path: str
    query: Query | None = None
    version: Version | None = None
    method: str = "GET"
    body: object = None
    headers: Mapping[str, str] | None = None


class Reply(NamedTuple):
    """`at` is the service's own clock, in seconds since 1970."""

    status: int
    body: bytes
    at: float


class CloudError(Unavailable):
    """A call failed. With no `answer`, the service's status, a write may or may not have landed."""

    def __init__(self, service: Service, detail: str, answer: int | None = None) -> None:
        super().__init__(detail, code="cloud_error")
        self.service = service
        self.answer = answer


class NoEndpoint(CloudError):
    """The cloud does not have this service."""


class Api(Protocol):
    """It is called from several threads. Its methods raise CloudError if there is no reply."""

    def send(self, call: CloudCall) -> Reply: ...

    def newest_version(self, service: Service) -> Version: ...

    def roles(self) -> frozenset[str] | None:
        """Those of the token, if the way of logging in shows them."""


def connect(cloud: str | None) -> Api:
    try:
        from earmark.openstack.heal.sdk import SdkApi
    except ModuleNotFoundError as error:
        raise InvalidInput(f'{error}. In a clone, run: pip install ".[openstack]"') from None
    return SdkApi(cloud)


def checked(call: CloudCall, reply: Reply) -> Reply:
    if reply.status >= 300:
        what = f"{NAMES[call.service]} answered {reply.status} to {call.method} {call.path}"
        raise CloudError(call.service, f"{what}: {_message(reply.body)}", reply.status)
    return reply


def read(api: Api, call: CloudCall, kind: type[T], key: str = "") -> T:
    """The whole answer, or what it has under `key`."""
    return cast(T, _parse(call, api.send(call), kind, key))


def read_if_there(api: Api, call: CloudCall, kind: type[T], key: str = "") -> T | None:
    reply = api.send(call)
    return None if reply.status == 404 else cast(T, _parse(call, reply, kind, key))


def _parse(call: CloudCall, reply: Reply, kind: Any, key: str = "") -> Any:
    if key:
        return _parse(call, reply, _envelope(kind, key)).content
    try:
        return msgspec.json.decode(checked(call, reply).body, type=kind, strict=False)
    except msgspec.DecodeError as error:
        detail = f"{NAMES[call.service]}'s answer to {call.method} {call.path} cannot be read: {error}."
        raise CloudError(call.service, detail) from None


class _Link(msgspec.Struct):
    rel: str = ""


@cache
def _envelope(kind: Any, key: str) -> type[Any]:
    """Every service wraps a thing in an object with one key, and a page has its links beside that."""
    fields: list[Any] = [("content", kind), ("links", list[_Link], [])]
    return msgspec.defstruct("Envelope", fields, rename={"content": key, "links": f"{key}_links"})


def pages(
    call: CloudCall, fetch: Callable[[CloudCall], tuple[list[T], bool]], marker_of: Callable[[T], str]
) -> Iterator[T]:
    """`fetch` gives a page, and whether more may follow.

    The links themselves are not followed: behind a proxy they often name a host that cannot be reached.
    """
    query = {**(call.query or {}), "limit": PAGE}
    while True:
        items, more = fetch(call._replace(query=query))
        if not items or marker_of(items[-1]) == query.get("marker"):
            return
        yield from items
        if not more:
            return
        query = {**query, "marker": marker_of(items[-1])}


def linked_pages(
    send: Callable[[CloudCall], Reply], call: CloudCall, kind: type[list[T]], key: str
) -> Iterator[T]:
    """The things under `key`, each with an `id`, for as long as a page has a link to the next."""

    def fetch(call: CloudCall) -> tuple[list[T], bool]:
        page = _parse(call, send(call), _envelope(kind, key))
        return page.content, any(link.rel == "next" for link in page.links)

    return pages(call, fetch, attrgetter("id"))


def _message(body: bytes) -> str:
    """The sentence inside an error document. Each service wraps it in its own way."""
    try:
        found = msgspec.json.decode(body)
    except msgspec.DecodeError:
        found = body.decode(errors="replace")
    while found and isinstance(found, dict | list):
        if isinstance(found, list):
            found = found[0]
        else:
            found = found.get("detail") or found.get("message") or next(iter(found.values()))
    return " ".join(str(found).split())[:400].rstrip(".") + "."
