"""Nova's API over the fleet in memory. A migration takes one step each time that a drain waits."""

import json

from msgspec.structs import replace

from earmark.core.model import Inventory, Provider
from earmark.openstack.heal.api import Reply
from tests.nova.conftest import uuid_of

HOST = "OS-EXT-SRV-ATTR:host"
NODE = "OS-EXT-SRV-ATTR:hypervisor_hostname"
STATE = "OS-EXT-STS:vm_state"
TASK = "OS-EXT-STS:task_state"


class FakeCompute:
    """`outcomes` says how a server's migration goes wrong: an HTTP status, `error`, `hangs` or `breaks`."""

    def __init__(self, nova):
        self.nova = nova
        self.services = {}
        self.aggregates = []
        self.flavors = []
        self.groups = []
        self.servers = {}
        self.migrations = []
        self.outcomes = {}
        self.writes = []
        self.ironic = set()
        for name in nova.hosts:
            self.service(name)

    def service(self, name, **fields):
        usual = {"id": name, "host": name, "zone": "nova", "status": "enabled", "state": "up"}
        self.services[name] = self.services.get(name, usual) | fields

    def aggregate(self, *hosts, **metadata):
        self.aggregates.append({"hosts": hosts, "metadata": metadata})

    def traits(self, provider, *traits):
        self.nova.fleet.put(replace(self.nova.fleet.providers[uuid_of(provider)], traits=traits))

    def gpu(self, host, name, *traits, total=1):
        root = uuid_of(host)
        held = {"VGPU": Inventory(total)}
        self.nova.fleet.put(Provider(uuid_of(name), name, root, root, inventories=held, traits=traits))

    def flavor(self, name, specs, vcpus=1):
        self.flavors.append(
            {"id": name, "name": name, "vcpus": vcpus, "ram": 0, "disk": 0, "extra_specs": specs}
        )

    def boot(self, name, host, specs=None, image=None, state="active", project="p", gpu=None):
        self.servers[uuid_of(name)] = {
            "id": uuid_of(name),
            "name": name,
            "tenant_id": project,
            "flavor": {"vcpus": 1, "extra_specs": specs or {}},
            "image": {"id": "image", "properties": image or {}},
            HOST: host,
            NODE: host,
            STATE: state,
            TASK: None,
        }
        held = {uuid_of(host): {"VCPU": 1}} | ({uuid_of(gpu): {"VGPU": 1}} if gpu else {})
        assert self.nova.write(**{name: held}) is None

    def hosts(self):
        return {server["name"]: server[HOST] for server in self.servers.values()}

    def newest_version(self, service):
        return 2, 100

    def send(self, call):
        if call.method == "GET":
            return Reply(200, json.dumps(self._read(call.path, call.query or {})).encode(), 0)
        self.writes.append(call.body)
        uuid = call.path.split("/")[2]
        if call.method == "PUT":
            self.service(uuid, **call.body)
        elif isinstance(status := self.outcomes.get(self.servers[uuid]["name"]), int):
            return Reply(status, b'{"conflictingRequest": {"message": "It is locked"}}', 0)
        elif "confirmResize" in call.body:
            self._finish(self.migrations[-1], "confirmed")
        else:
            ((action, body),) = call.body.items()
            self.begin(uuid, body["host"], "migration" if action == "migrate" else "live-migration")
        return Reply(202, b"", 0)

    def begin(self, uuid, target, kind):
        server = self.servers[uuid]
        server[TASK] = "migrating"
        row = {
            "uuid": uuid_of(f"move {len(self.migrations)}"),
            "id": len(self.migrations),
            "status": "running",
        }
        ends = {"source_compute": server[HOST], "source_node": server[HOST], "dest_node": target}
        self.migrations.append(row | ends | {"instance_uuid": uuid, "migration_type": kind})

    def step(self, _seconds=None):
        for row in (row for row in self.migrations if row["status"] == "running"):
            server = self.servers[row["instance_uuid"]]
            outcome = self.outcomes.get(server["name"])
            if outcome == "error":
                row["status"] = "error"
                server[TASK] = None
            elif outcome != "hangs":
                self.nova.hand_over(server["name"], row["uuid"])
                assert self.nova.claim(server["name"], row["dest_node"]) is None
                server |= {HOST: row["dest_node"], NODE: row["dest_node"], TASK: None, STATE: "resized"}
                row["status"] = "finished"
                if row["migration_type"] == "live-migration":
                    self._finish(row, "completed")
                if outcome == "breaks":
                    server[STATE] = "error"

    def _finish(self, row, status):
        self.nova.delete(row["uuid"])
        self.servers[row["instance_uuid"]][STATE] = "active"
        row["status"] = status

    def _read(self, path, query):
        if path.startswith("/servers/") and path != "/servers/detail":
            return {"server": self.servers[path.rpartition("/")[2]]}
        filters = {key: query[key] for key in ("instance_uuid", "source_compute") if key in query}
        nodes = [
            {
                "id": uuid_of(name),
                "hypervisor_hostname": name,
                "hypervisor_type": "ironic" if name in self.ironic else "QEMU",
                "service": {"host": name},
            }
            for name in self.services
        ]
        key, rows = {
            "/os-services": ("services", self.services.values()),
            "/os-hypervisors/detail": ("hypervisors", nodes),
            "/os-aggregates": ("aggregates", self.aggregates),
            "/flavors/detail": ("flavors", self.flavors),
            "/os-server-groups": ("server_groups", self.groups),
            "/os-migrations": ("migrations", [m for m in self.migrations if filters.items() <= m.items()]),
            "/servers/detail": (
                "servers",
                [s for s in self.servers.values() if query.get("host") in (None, s[HOST])],
            ),
        }[path]
        return {key: [] if query.get("marker") or query.get("offset") else list(rows)}
