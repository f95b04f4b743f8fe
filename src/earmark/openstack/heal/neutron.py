"""Reading ports, and writing which providers they are bound to."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from earmark.core.model import Filter, Part
from earmark.openstack.heal.api import Api, CloudCall, checked, linked_pages, read, read_if_there
from earmark.openstack.heal.placement import Outdated
from earmark.openstack.reconcile.cloud import Port, PortBinding

_FIELDS = ["id", "device_id", "resource_request", "binding:profile", "device_profile"]
_NO_SUCH_REVISION = 2**31 - 1


class _Group(Struct):
    id: str = ""
    resources: dict[str, int] = {}
    required: list[str] = []


class _Request(_Group):
    """The older form is one group. The newer one lists them."""

    request_groups: list[_Group] | None = None
    same_subtree: tuple[str, ...] = ()


class _Port(Struct):
    id: str
    device_id: str | None = None
    resource_request: _Request | None = None
    profile: dict[str, Any] | None = field(name="binding:profile", default=None)
    device_profile: str | None = None
    revision_number: int | None = None


def ports(api: Api, server: str | None = None) -> Iterator[tuple[str, Port | None]]:
    """Each port with the uuid of its device; None for one that asks for nothing.

    A token that is no administrator's sees neither bindings nor requests, so such ports count as unseen.
    """
    query = {"fields": _FIELDS} | ({"device_id": server} if server else {})
    for row in linked_pages(api.send, CloudCall("network", "/ports", query), list[_Port], "ports"):
        if row.device_id and (row.profile is not None or row.resource_request):
            yield row.device_id, _port(row)


def binding_of(api: Api, uuid: str) -> PortBinding:
    found = read_if_there(api, CloudCall("network", f"/ports/{uuid}"), _Port, "port")
    return _binding(found) if found else None


def refuses_bindings(api: Api, uuid: str) -> bool:
    """Ask with a write that cannot land: Neutron applies its policy first, and then the revision."""
    path = f"/ports/{uuid}"
    found = read_if_there(api, CloudCall("network", path), _Port, "port")
    if found is None or found.revision_number is None:
        return False
    body = {"port": {"binding:profile": found.profile or {}}}
    never = {"If-Match": f"revision_number={_NO_SUCH_REVISION}"}
    return api.send(CloudCall("network", path, method="PUT", body=body, headers=never)).status == 403


def rebind(api: Api, uuid: str, before: PortBinding, after: PortBinding) -> None:
    """Change `allocation` alone, and only from `before`. Neutron replaces the profile as a whole."""
    path = f"/ports/{uuid}"
    row = read(api, CloudCall("network", path), _Port, "port")
    if _binding(row) == before and row.device_id:
        profile = {key: value for key, value in (row.profile or {}).items() if key != "allocation"}
        body = {"port": {"binding:profile": profile | ({"allocation": after} if after else {})}}
        condition = (
            {} if row.revision_number is None else {"If-Match": f"revision_number={row.revision_number}"}
        )
        call = CloudCall("network", path, method="PUT", body=body, headers=condition)
        reply = api.send(call)
        if reply.status != 412:
            checked(call, reply)
            return
    raise Outdated("network", f"Someone else changed the port {uuid} first.", 412)


def _binding(row: _Port) -> PortBinding:
    return (row.profile or {}).get("allocation") or None


def _port(row: _Port) -> Port | None:
    request = row.resource_request or _Request()
    parts = tuple(
        Part(
            group.id,
            tuple(sorted(pair for pair in group.resources.items() if pair[1])),
            traits=Filter(tuple((trait,) for trait in group.required)),
        )
        for group in request.request_groups or [request]
        if any(group.resources.values())
    )
    if not parts and not row.device_profile:
        return None
    grouped = request.request_groups is not None
    return Port(row.id, parts, request.same_subtree, grouped, _binding(row), row.device_profile)
