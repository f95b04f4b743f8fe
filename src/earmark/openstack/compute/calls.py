"""The calls to Nova that plans and drains need, beside those of a heal."""

from typing import Any, NamedTuple

from earmark.errors import NotFound, did_you_mean
from earmark.openstack.heal.api import CloudCall, checked, connect, read
from earmark.openstack.heal.nova import Nova
from earmark.openstack.reconcile.cloud import Flavor

# From 2.88, a list of hypervisors calls each compute service for its uptime.
_HYPERVISORS_VERSION = (2, 59)


class Node(NamedTuple):
    """A compute node, with its service. `uuid` is its root provider's. `service` is Nova's host name."""

    uuid: str
    name: str
    service: str
    service_id: str
    zone: str
    enabled: bool
    up: bool
    hypervisor: str


class Aggregate(NamedTuple):
    services: frozenset[str]
    metadata: dict[str, str]


class Compute(Nova):
    @classmethod
    def connect(cls, cloud: str | None) -> "Compute":
        return cls(connect(cloud))

    def compute_nodes(self) -> list[Node]:
        """Those of a cell that is down are left out."""
        listed = self._rows(self._call("/os-services", {"binary": "nova-compute"}), "services")
        services = {row["host"]: row for row in listed if "id" in row}
        call = CloudCall("compute", "/os-hypervisors/detail", None, _HYPERVISORS_VERSION)
        return [
            Node(
                uuid=row["id"],
                name=row["hypervisor_hostname"],
                service=service["host"],
                service_id=service["id"],
                zone=service["zone"],
                enabled=service["status"] == "enabled",
                up=service["state"] == "up",
                hypervisor=row["hypervisor_type"],
            )
            for row in self._every_row(call, "hypervisors", "id")
            if (service := services.get(row["service"]["host"]))
        ]

    def aggregates(self) -> list[Aggregate]:
        rows = self._rows(self._call("/os-aggregates"), "aggregates")
        return [Aggregate(frozenset(row["hosts"] or ()), row["metadata"] or {}) for row in rows]

    def flavor(self, given: str) -> Flavor:
        """By its id or its name, whether it is public or not."""
        rows = list(self._every_row(self._call("/flavors/detail", {"is_public": "None"}), "flavors", "id"))
        row = next((row for key in ("id", "name") for row in rows if row[key] == given), None)
        if row is None:
            names = [row["name"] for row in rows]
            raise NotFound(f"Nova has no flavor {given!r}.{did_you_mean(given, names)}")
        specs = row.get("extra_specs")
        if specs is None:  # Listed only from 2.61.
            call = self._call(f"/flavors/{row['id']}/os-extra_specs")
            specs = read(self._api, call, dict[str, Any], "extra_specs")
        return Flavor(
            name=row["name"],
            vcpus=row["vcpus"],
            ram=row["ram"],
            disk=row["disk"],
            ephemeral=row.get("OS-FLV-EXT-DATA:ephemeral") or 0,
            swap=int(row.get("swap") or 0),
            specs=tuple(sorted((key, str(value)) for key, value in specs.items())),
        )

    def disable(self, node: Node, reason: str) -> None:
        self._write(
            "PUT", f"/os-services/{node.service_id}", {"status": "disabled", "disabled_reason": reason}
        )

    def migrate(self, server: str, service: str, *, live: bool) -> None:
        """Nothing is forced, so Nova's scheduler judges the destination."""
        if live:
            action = {"os-migrateLive": {"host": service, "block_migration": "auto"}}
        else:
            action = {"migrate": {"host": service}}
        self._write("POST", f"/servers/{server}/action", action)

    def confirm_migration(self, server: str) -> None:
        self._write("POST", f"/servers/{server}/action", {"confirmResize": None})

    def _write(self, method: str, path: str, body: object) -> None:
        call = self._call(path)._replace(method=method, body=body)
        checked(call, self._api.send(call))
