"""The model's calls that any Placement API has: amounts on providers, with no cards or groups."""

import ssl
import uuid
from contextlib import suppress
from typing import Any

import httpx

from earmark.errors import Conflict, EarmarkError, Forbidden, InvalidInput, Unauthorized, Unavailable
from earmark.tools.verify.model import UNITS, Answer, Held, RacedCall, Seat
from earmark.tools.verify.workload import CLASS, PREFIX, Cell

# The first with consumer generations and error codes, from OpenStack Rocky.
_VERSION = "placement 1.28"
_NAMESPACE = uuid.UUID("5d1c1b0e-6f0a-4a55-9a8e-3f1f4f0c9e21")
_OWNER = {"project_id": "earmark-verify", "user_id": "earmark-verify"}
_DESCRIPTION = "/v1/openapi.json"
_ERRORS: dict[int, type[EarmarkError]] = {401: Unauthorized, 403: Forbidden, 409: Conflict}
_CONTENDED = "placement.concurrent_update"


class PlacementTarget:
    """Nothing is sent twice, as the API has no key for that. After a failure the next URL is used."""

    def __init__(
        self, urls: list[str], token: str, ca_file: str | None, timeout: float, names: dict[str, str]
    ) -> None:
        """`names` goes from uuid to name. Callers of one cell share it."""
        self._urls = [url.rstrip("/") for url in urls]
        self._names = names
        try:
            self._http = httpx.Client(
                headers={"X-Auth-Token": token, "OpenStack-API-Version": _VERSION},
                verify=ssl.create_default_context(cafile=ca_file) if ca_file else True,
                timeout=timeout,
            )
        except (OSError, UnicodeError) as error:
            raise InvalidInput(f"Cannot use the token, or the CA file {ca_file}: {error}") from None

    def is_earmark(self) -> bool:
        """Only Earmark describes a native API, and it does so to anyone."""
        for _ in self._urls[1:]:
            with suppress(Unavailable):
                return self._describes_itself()
        return self._describes_itself()

    def set_up(self, cell: Cell) -> None:
        self._send("PUT", f"/resource_classes/{CLASS}")
        for host in cell.hosts:
            provider = self._uuid(host)
            self._send("POST", "/resource_providers", {"name": host, "uuid": provider}, 409)
            path = f"/resource_providers/{provider}/inventories"
            self._send(
                "PUT", path, self._send("GET", path).json() | {"inventories": {CLASS: {"total": UNITS}}}
            )

    def perform(self, cell: Cell, call: RacedCall) -> Answer:
        try:
            if call.kind == "list":
                return Answer("ok", self._claims_on(call.host or ""))
            return self._perform(call, f"/allocations/{self._uuid(call.name)}")
        except Unavailable:
            return Answer("unknown")

    def clean_up(self, prefix: str = PREFIX) -> int:
        listed = self._send("GET", "/resource_providers").json()["resource_providers"]
        paths = [f"/resource_providers/{p['uuid']}" for p in listed if p["name"].startswith(prefix)]
        for path in paths:
            for consumer in self._send("GET", f"{path}/allocations").json()["allocations"]:
                self._send("DELETE", f"/allocations/{consumer}", None, 404)
            self._send("DELETE", path, None, 404)
        return len(paths)

    def forget_class(self) -> None:
        """It stays if another run is using it."""
        self._send("DELETE", f"/resource_classes/{CLASS}", None, 404, 409)

    def close(self) -> None:
        self._http.close()

    def _describes_itself(self) -> bool:
        response = self._send("GET", _DESCRIPTION, None, *range(300, 500))
        return response.is_success and b'"/v1/claims"' in response.content

    def _perform(self, call: RacedCall, path: str) -> Answer:
        if call.kind == "release":
            return Answer("ok" if self._send("DELETE", path, None, 404).is_success else "absent")
        found = {} if call.kind == "claim" else self._send("GET", path).json()
        if call.kind != "claim" and not found["allocations"]:
            return Answer("absent")
        if call.kind == "read":
            ends = found["allocations"].items()
            return Answer("ok", frozenset(_held(call.name, self._name(at), end) for at, end in ends))
        host = call.host or ""
        wanted = {"resources": {CLASS: call.units}}
        body = {
            "allocations": {self._uuid(host): wanted},
            "consumer_generation": found.get("consumer_generation"),
        }
        response = self._send("PUT", path, body | _OWNER, 409)
        if response.is_success:
            return Answer("ok", frozenset({_held(call.name, host, wanted)}))
        return Answer("contended" if _CONTENDED in response.text else "no_fit")

    def _claims_on(self, host: str) -> frozenset[Held]:
        found = self._send("GET", f"/resource_providers/{self._uuid(host)}/allocations").json()["allocations"]
        return frozenset(_held(self._name(consumer), host, end) for consumer, end in found.items())

    def _uuid(self, name: str) -> str:
        made = str(uuid.uuid5(_NAMESPACE, name))
        self._names[made] = name
        return made

    def _name(self, known: str) -> str:
        return self._names.get(known, known)

    def _send(self, method: str, path: str, body: object = None, *expected: int) -> httpx.Response:
        url = self._urls[0]
        try:
            response = self._http.request(
                method, url + path, json=body, headers={"Accept": "application/json"}
            )
            if response.is_server_error:
                raise httpx.TransportError(f"it answered {response.status_code}")
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url} is not a usable URL: {error}") from None
        except httpx.TransportError as error:
            self._urls.append(self._urls.pop(0))
            raise Unavailable(f"{method} {url}{path} failed: {error}.") from None
        if (
            response.status_code == 200
            and path != _DESCRIPTION
            and not response.text.lstrip().startswith("{")
        ):
            raise EarmarkError(f"{method} {url}{path} answered, and not as Placement does. Is the URL right?")
        if response.is_success or response.status_code in expected:
            return response
        kind = _ERRORS.get(response.status_code, EarmarkError)
        raise kind(f"{method} {url}{path} answered {response.status_code}: {response.text[:300]}")


def _held(name: str, host: str, end: dict[str, Any]) -> Held:
    return Held(name, end["resources"].get(CLASS, 0), None, None, Seat(host))
