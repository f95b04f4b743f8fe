"""An OpenStack cloud in memory. suites/openstack/heal runs the real Nova and Placement.

It does no scheduling: a test states the allocation that Nova would have made.
"""

import copy
import itertools
import json
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime

from earmark.core.model import Evidence, SeenDevice, SeenDomain
from earmark.openstack.heal.api import NoEndpoint, Reply

BASE = {"VCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
PLACEHOLDER = "00000000-0000-0000-0000-000000000000"
HOST, NODE = "OS-EXT-SRV-ATTR:host", "OS-EXT-SRV-ATTR:hypervisor_hostname"
STATE, TASK = "OS-EXT-STS:vm_state", "OS-EXT-STS:task_state"
VOLUMES = "os-extended-volumes:volumes_attached"


class Refusal(Exception):
    def __init__(self, status, detail="", code="placement.undefined_code"):
        self.status, self.body = status, {"errors": [{"detail": detail, "code": code}]}


def gpu(host, number):
    return f"{host}_pci_0000_{0x81 + number:02x}_00_0"


class World:
    """The cloud's state, and ways to set it up. Providers go by name here."""

    def __init__(self):
        self.now = 1_700_000_000
        self.providers, self.uuids = {}, {}
        self.consumers, self.holders = {}, defaultdict(dict)
        self.servers, self.deleted, self.ports = {}, {}, {}
        self.migrations, self.arqs, self.groups = [], [], []
        self.profiles, self.images, self.volumes, self.devices = {}, {}, {}, defaultdict(list)
        self.nodes, self.down_cell = {}, set()
        self._numbers = itertools.count(1)

    def uuid(self):
        return f"{next(self._numbers):08x}-0000-4000-8000-000000000000"

    def provider(self, name, parent=None, traits=(), aggregates=(), **inventories):
        uuid = self.uuids[name] = self.uuid()
        above = self.providers[self.uuids[parent]] if parent else None
        self.providers[uuid] = {
            "uuid": uuid,
            "name": name,
            "parent_provider_uuid": above and above["uuid"],
            "root_provider_uuid": above["root_provider_uuid"] if above else uuid,
            "inventories": {resource: {"total": total} for resource, total in inventories.items() if total},
            "traits": list(traits),
            "aggregates": list(aggregates),
        }
        return name

    def host(self, name, gpus=0, slots=4, **more):
        self.provider(name, **{"VCPU": 256, "MEMORY_MB": 1 << 20, "DISK_GB": 10_000} | more)
        self.nodes[name] = self.uuids[name]
        for number in range(gpus):
            self.provider(gpu(name, number), name, VGPU=slots)
        return name

    def boot(self, host, specs=None, *, root=BASE, on=None, image=None, project="p1", **flavor):
        """`root` is its allocation on the host, and `on` that on other providers. Each vGPU gets an mdev."""
        uuid = self.uuid()
        sizes = {"vcpus": 2, "ram": 2048, "disk": 20, "ephemeral": 0, "swap": 0} | flavor
        self.servers[uuid] = {
            "id": uuid,
            "name": f"vm-{len(self.servers)}",
            "tenant_id": project,
            "user_id": "u1",
            "flavor": {"original_name": "m1", "extra_specs": specs or {}, **sizes},
            "image": {"id": "image-1", "properties": image or {}},
            "addresses": {},
            "OS-EXT-SRV-ATTR:root_device_name": "/dev/vda",
            VOLUMES: [],
        }
        self.update(uuid, {HOST: host, NODE: host, STATE: "active", TASK: None})
        self.hold(uuid, {host: root} | (on or {}))
        for name, amounts in (on or {}).items():
            if found := re.search(r"_pci_0000_(..)_00_0$", name):
                for _ in range(sum(amounts.values())):
                    self.devices[uuid].append(SeenDevice("mdev", self.uuid(), f"0000:{found[1]}:00.0"))
        return uuid

    def update(self, uuid, fields):
        self.now += 1
        stamp = datetime.fromtimestamp(self.now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.servers[uuid] |= fields | {"updated": stamp}

    def delete(self, uuid, *, leak=False):
        self.update(uuid, {STATE: "deleted"})
        self.deleted[uuid] = self.servers.pop(uuid)
        self.migrations = [each for each in self.migrations if each["instance_uuid"] != uuid]
        if not leak:
            self.hold(uuid, {})

    def migration(self, server, source, destination, status, kind="migration"):
        uuid = self.uuid()
        row = {"id": len(self.migrations), "uuid": uuid, "instance_uuid": server, "migration_type": kind}
        self.migrations.insert(0, row | {"status": status, "source_node": source, "dest_node": destination})
        return uuid

    def port(self, server, request, binding):
        """`binding` is a provider's name, a name for each group, or None."""
        uuid = self.uuid()
        if isinstance(binding, dict):
            binding = {group: self.uuids[name] for group, name in binding.items()}
        profile = {"physical_network": "net1"} | (
            {"allocation": binding if isinstance(binding, dict) else self.uuids[binding]} if binding else {}
        )
        row = {"id": uuid, "device_id": server, "resource_request": request, "revision_number": 1}
        self.ports[uuid] = row | {"binding:profile": profile}
        self.servers[server]["addresses"] = {"net1": [{"addr": "192.0.2.1"}]}
        return uuid

    def bind(self, server, profile, provider, group=0, bus=None):
        handle = {"domain": "0000", "bus": bus, "device": "00", "function": "0"}
        self.arqs.append(
            {
                "uuid": self.uuid(),
                "state": "Bound",
                "instance_uuid": server,
                "device_profile_name": profile,
                "device_profile_group_id": group,
                "device_rp_uuid": self.uuids[provider],
                "attach_handle_type": "PCI" if bus else "TEST_PCI",
                "attach_handle_info": handle,
            }
        )

    def hold(self, uuid, allocations, **fields):
        """Write an allocation, with no check."""
        if uuid in self.servers and uuid not in self.consumers:
            fields = {"project_id": self.servers[uuid]["tenant_id"]} | fields
        self.store(uuid, {self.uuids[name]: dict(held) for name, held in allocations.items() if held}, fields)

    def store(self, uuid, allocations, fields):
        blank = {"allocations": {}, "project_id": "p1", "user_id": "u1", "consumer_type": "unknown"}
        old = self.consumers.pop(uuid, blank | {"consumer_generation": 0})
        for provider in old["allocations"]:
            del self.holders[provider][uuid]
        if allocations:
            changes = {"allocations": allocations, "consumer_generation": old["consumer_generation"] + 1}
            self.consumers[uuid] = old | fields | changes
        for provider, amounts in allocations.items():
            self.holders[provider][uuid] = amounts

    def held(self, uuid):
        allocations = self.consumers.get(uuid, {}).get("allocations", {})
        return {self.providers[provider]["name"]: dict(amounts) for provider, amounts in allocations.items()}

    def books(self):
        """All that a repair can change, less generations."""
        owners = {
            uuid: (c["project_id"], c["user_id"], c["consumer_type"]) for uuid, c in self.consumers.items()
        }
        profiles = {uuid: copy.deepcopy(port["binding:profile"]) for uuid, port in self.ports.items()}
        return {uuid: (self.held(uuid), owner) for uuid, owner in owners.items()} | profiles

    def evidence(self, host, also=()):
        """What `earmark agent evidence` would print there now."""
        here = [uuid for uuid, server in self.servers.items() if server[NODE] == host]
        domains = (
            SeenDomain(u, f"instance-{u[:8]}", True, None, tuple(self.devices[u])) for u in [*here, *also]
        )
        return Evidence(host, "boot", 1, self.now + 0.5, tuple(domains))


class FakeCloud(World):
    """`before(call)` runs ahead of each call: it may change the cloud, or raise a Refusal."""

    def __init__(self):
        super().__init__()
        self.versions = {"compute": (2, 104), "placement": (1, 39)}
        self.lacks = set()
        self.page = 1000
        self.calls = []
        self.token_roles = frozenset({"admin", "service"})
        self.port_writers = "service"
        self.before = lambda call: None

    @property
    def writes(self):
        return [call for call in self.calls if call.method != "GET"]

    def newest_version(self, service):
        return self.versions[service]

    def roles(self):
        return self.token_roles

    def send(self, call):
        if call.service in self.lacks:
            raise NoEndpoint(call.service, f"There is no {call.service} service.")
        self.calls.append(call)
        try:
            self.before(call)
            if call.version and call.version > self.versions[call.service]:
                raise Refusal(406)
            status, body = 200, getattr(self, f"_{call.service}")(call, *call.path.split("/")[1:])
        except Refusal as refusal:
            status, body = refusal.status, refusal.body
        return Reply(status, json.dumps(body).encode(), self.now)

    def _paged(self, call, key, rows, marker="id"):
        query = call.query or {}
        start = 0
        if "marker" in query:
            start = next((n + 1 for n, row in enumerate(rows) if row[marker] == query["marker"]), len(rows))
        page = rows[start : start + self.page]
        return {key: page} | ({f"{key}_links": [{"rel": "next"}]} if len(page) == self.page else {})

    def _compute(self, call, collection, uuid=None, _attachments=None):
        query = call.query or {}
        if collection == "os-migrations":
            rows = [
                row for row in self.migrations if query.get("instance_uuid") in (None, row["instance_uuid"])
            ]
            rows = [row for row in rows if row["source_node"] not in self.down_cell]
            return self._paged(call, "migrations", rows, "uuid")
        if collection == "os-hypervisors":
            if self.down_cell:
                raise Refusal(500, "Unexpected API Error")
            rows = [{"id": root, "hypervisor_hostname": name} for name, root in self.nodes.items()]
            return self._paged(call, "hypervisors", rows)
        if collection == "os-services":
            return {
                "services": [
                    {"host": h, "status": "UNKNOWN" if h in self.down_cell else "enabled"} for h in self.nodes
                ]
            }
        if collection == "os-server-groups":
            return {"server_groups": self.groups[int(query["offset"]) :][: self.page]}
        if uuid == "detail":
            page = self._paged(call, "servers", self._listing(query))
            return page | {"servers": [self._shown(call, server) for server in page["servers"]]}
        if uuid not in self.servers:
            raise Refusal(404)
        if _attachments:
            attached = [
                (v["id"], self.volumes[v["id"]]["attachments"][0]) for v in self.servers[uuid][VOLUMES]
            ]
            return {
                "volumeAttachments": [{"volumeId": volume, "device": a["device"]} for volume, a in attached]
            }
        return {"server": self._shown(call, self.servers[uuid])}

    def _listing(self, query):
        if "changes-since" in query:
            rows = [
                s for s in (self.servers | self.deleted).values() if s["updated"] >= query["changes-since"]
            ]
        else:
            rows = [server for server in self.servers.values() if server[STATE] != "soft-delete"]
        return [s for s in rows if s[NODE] not in self.down_cell and query.get("node") in (None, s[NODE])]

    def _shown(self, call, server):
        if server[NODE] in self.down_cell:
            return {"id": server["id"], "status": "UNKNOWN", "tenant_id": server["tenant_id"]}
        if server["image"] and call.version < (2, 98):
            return server | {"image": {"id": server["image"]["id"]}}
        return server

    def _placement(self, call, collection, uuid=None, detail=None):
        query = call.query or {}
        if call.method == "POST":
            return self._allocate(call.body)
        if collection == "usages":
            mine = [
                c for c in self.consumers.values() if all(c[key] == value for key, value in query.items())
            ]
            return {
                "usages": sum((Counter(held) for c in mine for held in c["allocations"].values()), Counter())
            }
        if collection == "allocations":
            found = dict(self.consumers.get(uuid, {"allocations": {}}))
            if call.version < (1, 38):
                found.pop("consumer_type", None)
            return found | {
                "allocations": {p: {"resources": held} for p, held in found["allocations"].items()}
            }
        if uuid is None:
            return {"resource_providers": [p for p in self.providers.values() if self._matches(p, query)]}
        if uuid not in self.providers:
            raise Refusal(404)
        if detail != "allocations":
            return {detail: self.providers[uuid][detail]}
        return {
            "allocations": {
                consumer: {
                    "resources": held,
                    "consumer_generation": self.consumers[consumer]["consumer_generation"],
                }
                for consumer, held in self.holders[uuid].items()
            }
        }

    def _matches(self, provider, query):
        if "in_tree" in query:
            return provider["root_provider_uuid"] == self.providers.get(query["in_tree"], {}).get(
                "root_provider_uuid"
            )
        if "required" in query:
            return query["required"] in provider["traits"]
        return all(provider[key] == value for key, value in query.items())

    def _allocate(self, body):
        draws = Counter()
        for uuid, new in body.items():
            old = self.consumers.get(uuid, {"allocations": {}})
            if new["consumer_generation"] != old.get("consumer_generation"):
                raise Refusal(409, "consumer generation conflict", "placement.concurrent_update")
            draws.update(
                {(p, r): n for p, a in new["allocations"].items() for r, n in a["resources"].items()}
            )
            draws.subtract({(p, r): n for p, held in old["allocations"].items() for r, n in held.items()})
        for (provider, resource), draw in draws.items():
            used = sum(held.get(resource, 0) for held in self.holders[provider].values())
            if draw > 0 and used + draw > self.providers[provider]["inventories"].get(resource, {}).get(
                "total", 0
            ):
                raise Refusal(
                    409, f"Unable to allocate inventory: {resource} on {provider} would exceed the capacity."
                )
        for uuid, new in body.items():
            fields = {key: new[key] for key in ("project_id", "user_id", "consumer_type") if key in new}
            self.store(uuid, {p: dict(held["resources"]) for p, held in new["allocations"].items()}, fields)
        return {}

    def _network(self, call, _ports, uuid=None):
        if uuid is None:
            device = (call.query or {}).get("device_id")
            return self._paged(
                call, "ports", [p for p in self.ports.values() if device in (None, p["device_id"])]
            )
        port = self.ports[uuid]
        if call.method == "PUT":
            if self.port_writers not in self.token_roles:
                raise Refusal(403)
            if call.headers["If-Match"] != f"revision_number={port['revision_number']}":
                raise Refusal(412)
            port |= call.body["port"] | {"revision_number": port["revision_number"] + 1}
        return {"port": port}

    def _accelerator(self, call, collection):
        if collection == "device_profiles":
            return {
                "device_profiles": [
                    {"name": name, "groups": groups} for name, groups in self.profiles.items()
                ]
            }
        return {
            "arqs": [a for a in self.arqs if (call.query or {}).get("instance") in (None, a["instance_uuid"])]
        }

    def _image(self, call, _images, uuid):
        if uuid not in self.images:
            raise Refusal(404)
        return self.images[uuid]

    def _block_storage(self, call, _volumes, uuid):
        if uuid == "detail":
            return self._paged(call, "volumes", list(self.volumes.values()))
        return {"volume": self.volumes[uuid]}
