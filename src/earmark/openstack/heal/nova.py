"""Reading Nova."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from earmark.core.model import Group
from earmark.core.wire.nova import NovaPolicy, ServerGroupSpec
from earmark.openstack.heal.api import (
    PAGE,
    Api,
    CloudCall,
    CloudError,
    Query,
    Reply,
    checked,
    linked_pages,
    pages,
    read,
    read_if_there,
)
from earmark.openstack.reconcile.cloud import Flavor, Image, Migration, Server

# 2.59 gives migrations their uuids, 2.69 shows cells that are down, and 2.98 the properties of images.
_OLDEST = (2, 59)
_SHOWS_CELLS = (2, 69)
_NEWEST = (2, 98)
_CLOCK_MARGIN_SECONDS = 300
_USEFUL_PROPERTIES = ("hw_cpu_policy", "hw_cpu_realtime_mask", "hw_mem_encryption", "trait:")


class _Flavor(Struct):
    original_name: str = ""
    vcpus: int = 0
    ram: int = 0
    disk: int = 0
    ephemeral: int | None = 0
    swap: int | str | None = 0
    extra_specs: dict[str, str | int] | None = None


class _Image(Struct):
    id: str = ""
    properties: dict[str, Any] | None = None


class _Volume(Struct):
    id: str


class _Server(Struct):
    id: str
    name: str | None = ""
    tenant_id: str = ""
    user_id: str = ""
    updated: str | None = None
    flavor: _Flavor | None = None
    image: _Image | str | None = None
    addresses: dict[str, msgspec.Raw] = {}
    host: str | UnsetType | None = field(name="OS-EXT-SRV-ATTR:host", default=UNSET)
    node: str | None = field(name="OS-EXT-SRV-ATTR:hypervisor_hostname", default=None)
    root_device: str | None = field(name="OS-EXT-SRV-ATTR:root_device_name", default=None)
    state: str | None = field(name="OS-EXT-STS:vm_state", default=None)
    task: str | None = field(name="OS-EXT-STS:task_state", default=None)
    volumes: list[_Volume] = field(name="os-extended-volumes:volumes_attached", default_factory=list)


class Listed(NamedTuple):
    """A server, and where to find what Nova does not show of it."""

    server: Server
    image: str | None
    volumes: tuple[str, ...]
    root_device: str | None


def image_from(properties: dict[str, Any], *, original: bool = False) -> Image:
    useful = ((key, str(value)) for key, value in properties.items() if key.startswith(_USEFUL_PROPERTIES))
    return Image(tuple(sorted(useful)), original)


class Nova:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._version = min(api.newest_version("compute"), _NEWEST)
        if self._version < _OLDEST:
            raise CloudError("compute", "Nova's API is at {}.{}, and 2.59 is needed.".format(*self._version))
        self._flavors: dict[Flavor, Flavor] = {}
        self._first_listing_at: float | None = None

    @property
    def shows_down_cells(self) -> bool:
        return self._version >= _SHOWS_CELLS

    def servers(self, query: Query | None = None) -> Iterator[Listed]:
        def send(call: CloudCall) -> Reply:
            reply = checked(call, self._api.send(call))
            self._first_listing_at = self._first_listing_at or reply.at
            return reply

        call = self._call("/servers/detail", {"all_tenants": 1, **(query or {})})
        return map(self._listed, linked_pages(send, call, list[_Server], "servers"))

    def recent_servers(self) -> Iterator[Listed]:
        """Those changed or deleted since the first listing began, and some from just before."""
        since = datetime.fromtimestamp((self._first_listing_at or 0) - _CLOCK_MARGIN_SECONDS, UTC)
        return self.servers({"changes-since": since.strftime("%Y-%m-%dT%H:%M:%SZ")})

    def server(self, uuid: str) -> Listed | None:
        found = read_if_there(self._api, self._call(f"/servers/{uuid}"), _Server, "server")
        return self._listed(found) if found else None

    def volumes_by_device(self, uuid: str) -> dict[str, str]:
        attached = self._rows(self._call(f"/servers/{uuid}/os-volume_attachments"), "volumeAttachments")
        return {row["device"]: row["volumeId"] for row in attached if row.get("device")}

    def migrations(self, server: str | None = None, *, source: str | None = None) -> list[Migration]:
        """Those of one server, those off one compute service, or all. The newest comes first."""
        query = {"instance_uuid": server, "source_compute": source}
        call = self._call("/os-migrations", {key: value for key, value in query.items() if value})
        rows = self._every_row(call, "migrations", "uuid")
        return [
            Migration(
                row["uuid"],
                row["instance_uuid"],
                row.get("migration_type") or "migration",
                row["status"],
                row.get("source_node"),
                row.get("dest_node"),
            )
            for row in sorted(
                rows, key=lambda row: (row.get("created_at") or "", row.get("id", 0)), reverse=True
            )
        ]

    def nodes(self) -> dict[str, str]:
        """A hypervisor's id is the uuid of its root provider."""
        rows = self._every_row(self._call("/os-hypervisors"), "hypervisors", "id")
        return {row["hypervisor_hostname"]: row["id"] for row in rows}

    def hosts_in_down_cells(self) -> list[str]:
        """A listing of servers leaves such a cell out in silence. That of services does not."""
        rows = self._rows(self._call("/os-services", {"binary": "nova-compute"}), "services")
        return sorted(row["host"] for row in rows if row.get("status") == "UNKNOWN")

    def groups(self) -> list[tuple[Group, list[str]]]:
        return [(_group(row), row.get("members") or []) for row in self._group_rows()]

    def group_specs(self) -> list[ServerGroupSpec]:
        return [
            ServerGroupSpec(
                uuid=row["id"],
                policy=_policy(row),
                max_server_per_host=_group(row).max_per_domain,
                members=row.get("members") or [],
            )
            for row in self._group_rows()
        ]

    def _group_rows(self) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        while True:
            call = self._call(
                "/os-server-groups", {"all_projects": True, "limit": PAGE, "offset": len(found)}
            )
            rows = {row["id"]: row for row in self._rows(call, "server_groups")}
            if rows.keys() <= found.keys():
                return list(found.values())
            found |= rows

    def _call(self, path: str, query: Query | None = None) -> CloudCall:
        return CloudCall("compute", path, query, self._version)

    def _rows(self, call: CloudCall, key: str) -> list[dict[str, Any]]:
        rows = read(self._api, call, dict[str, list[dict[str, Any]]]).get(key)
        if rows is None:
            raise CloudError("compute", f"Nova's answer to GET {call.path} has no {key!r}.")
        return rows

    def _every_row(self, call: CloudCall, key: str, marker: str) -> Iterator[dict[str, Any]]:
        # Nova drops rows from these pages after cutting them, and then leaves out the link to the next.
        return pages(call, lambda page: (self._rows(page, key), True), lambda row: str(row[marker]))

    def _listed(self, row: _Server) -> Listed:
        image = row.image if isinstance(row.image, _Image) and row.image.id else None
        server = Server(
            row.id,
            row.name or "",
            row.tenant_id,
            row.user_id,
            row.host or None,
            row.node if row.host else None,
            row.state or "unknown",
            row.task,
            _seconds(row.updated),
            None if row.host is UNSET or row.state is None else self._flavor(row.flavor),
            image_from(image.properties, original=True) if image and image.properties is not None else None,
            # A server can name an image and still have its root on a volume.
            on_volume=True if image is None else None if row.volumes else False,
            networked=bool(row.addresses),
        )
        return Listed(server, image.id if image else None, tuple(v.id for v in row.volumes), row.root_device)

    def _flavor(self, row: _Flavor | None) -> Flavor | None:
        if row is None or row.extra_specs is None:
            return None
        specs = tuple(sorted((key, str(value)) for key, value in row.extra_specs.items()))
        flavor = Flavor(
            row.original_name, row.vcpus, row.ram, row.disk, row.ephemeral or 0, int(row.swap or 0), specs
        )
        return self._flavors.setdefault(flavor, flavor)


def _seconds(text: str | None) -> float:
    if not text:
        return 0.0
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _policy(row: dict[str, Any]) -> NovaPolicy:
    return cast(NovaPolicy, row.get("policy") or next(iter(row.get("policies") or ()), "soft-affinity"))


def _group(row: dict[str, Any]) -> Group:
    policy = _policy(row)
    return Group(
        f"{row['name']} ({row['id']})",
        "anti-affinity" if "anti" in policy else "affinity",
        hard=not policy.startswith("soft"),
        max_per_domain=int((row.get("rules") or {}).get("max_server_per_host", 1)),
    )
