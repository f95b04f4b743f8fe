"""Any service that speaks Placement's API, stock or Earmark."""

import ssl
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, Self, TypeVar

import httpx
from msgspec.structs import replace

from earmark.api.connections import Connections
from earmark.core.model import Claim, Holding, Provider
from earmark.errors import EarmarkError, Forbidden, InvalidInput, Unauthorized, Unavailable
from earmark.openstack.placement.inventories import inventory_from
from earmark.openstack.placement.usages import UNTYPED
from earmark.openstack.transfer.snapshot import Snapshot

T = TypeVar("T")
R = TypeVar("R")
# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

_OLDEST = 28
_NEWEST = 39
_READERS = 8
_TIMEOUT_SECONDS = 120


class Credentials(NamedTuple):
    """`token` is asked for each call, as one may expire on the way. `endpoint` finds the catalogue's."""

    token: Callable[[], str]
    verify: bool | str = True
    endpoint: Callable[[], str] | None = None


class Refused(EarmarkError):
    """The service answered with an error."""

    code = "placement_refused"

    def __init__(self, detail: str, answered: int) -> None:
        super().__init__(detail)
        self.answered = answered


class Service:
    def __init__(self, url: str, credentials: Credentials, progress: Progress = lambda *_: None) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidInput("A Placement service's address starts with http:// or https://.")
        self._token = credentials.token
        self._progress = progress
        self.version = 0
        try:
            verify = credentials.verify
            trust = ssl.create_default_context(cafile=verify) if isinstance(verify, str) else verify
            self._http = Connections(base_url=url, verify=trust, timeout=_TIMEOUT_SECONDS)
        except (OSError, httpx.InvalidURL) as error:
            raise InvalidInput(f"Cannot use the service's address or CA file: {error}") from None
        self.url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def __enter__(self) -> Self:
        try:
            newest = int(self.call("GET", "/")["versions"][0]["max_version"].removeprefix("1."))
        except (Refused, LookupError, TypeError, ValueError):
            raise InvalidInput(f"{self.url} does not answer as a Placement service does.") from None
        if newest < _OLDEST:
            raise InvalidInput(f"{self.url} offers 1.{newest}, and 1.{_OLDEST} or later is needed.")
        self.version = min(newest, _NEWEST)
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: object = None, *, version: int | None = None) -> Any:
        return self.exchange(method, path, body, version)[0]

    def exchange(
        self, method: str, path: str, body: object, version: int | None
    ) -> tuple[Any, httpx.Headers]:
        headers = {
            "X-Auth-Token": self._token(),
            "Accept": "application/json",
            "OpenStack-API-Version": f"placement 1.{version or self.version}",
        }
        try:
            response = self._http.request(method, path, json=body, headers=headers)
        except httpx.TransportError as error:
            raise Unavailable(f"Cannot reach {self.url}: {str(error) or type(error).__name__}") from None
        if response.is_success:
            with suppress(ValueError):
                return response.json() if response.content else None, response.headers
        words = response.text[:300]
        with suppress(ValueError, LookupError, TypeError):
            words = response.json()["errors"][0]["detail"]
        detail = f"{self.url} answered {response.status_code} to {method} {path}: {' '.join(words.split())}"
        if response.status_code in (Unauthorized.status, Forbidden.status):
            raise Unauthorized(f"{detail} An administrator's credentials are needed.")
        raise Refused(detail, response.status_code)

    def each(
        self, stage: str, work: Callable[[T], R], items: Iterable[T], threads: int = _READERS
    ) -> list[R]:
        items = list(items)
        results = list[R]()
        pool = ThreadPoolExecutor(threads)
        try:
            for result in pool.map(work, items):
                results.append(result)
                self._progress(stage, len(results), len(items))
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def read(self) -> Snapshot:
        """The API has no snapshot, so this is exact only while nothing writes to the service."""
        snapshot = Snapshot()
        consumers = dict[str, None]()
        snapshot.terms["trait"] = self.call("GET", "/traits")["traits"]
        snapshot.terms["class"] = [
            c["name"] for c in self.call("GET", "/resource_classes")["resource_classes"]
        ]
        listed = self.call("GET", "/resource_providers")["resource_providers"]
        for provider, holders in filter(None, self.each("Reading providers", self._provider, listed)):
            snapshot.providers[provider.uuid] = provider
            consumers |= dict.fromkeys(holders)
        for claim in self.each("Reading consumers", self._consumer, consumers):
            allocations = {
                p: held for p, held in claim.holding.allocations.items() if p in snapshot.providers
            }
            if allocations:
                snapshot.consumers[claim.uuid] = replace(claim, holding=Holding(None, allocations))
        snapshot.set_roots()
        return snapshot

    def _provider(self, listed: dict[str, Any]) -> tuple[Provider, list[str]] | None:
        """None for one that was deleted a moment ago."""
        uuid = listed["uuid"]
        parts = ("inventories", "traits", "aggregates", "allocations")
        try:
            got = {part: self.call("GET", f"/resource_providers/{uuid}/{part}")[part] for part in parts}
        except Refused as error:
            if error.answered == httpx.codes.NOT_FOUND:
                return None
            raise
        inventories = {name: inventory_from(fields) for name, fields in got["inventories"].items()}
        provider = Provider(
            uuid,
            listed["name"],
            uuid,
            listed["parent_provider_uuid"],
            listed["generation"],
            inventories,
            tuple(sorted(got["traits"])),
            tuple(sorted(got["aggregates"])),
        )
        return provider, list(got["allocations"])

    def _consumer(self, uuid: str) -> Claim:
        got = self.call("GET", f"/allocations/{uuid}")
        allocations = {provider: entry["resources"] for provider, entry in got["allocations"].items()}
        kind = got.get("consumer_type", UNTYPED)
        return Claim(
            uuid,
            Holding(None, allocations),
            project=got.get("project_id"),
            user=got.get("user_id"),
            consumer_type=None if kind == UNTYPED else kind,
            generation=got.get("consumer_generation") or 0,
        )
