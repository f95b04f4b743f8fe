"""What a user does with the cloud, through Nova's API alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

from suites.openstack.nova.neighbours import IMAGE

AT_REST = {"cancelled", "completed", "confirmed", "done", "error", "failed", "finished", "reverted"}
HOST = "OS-EXT-SRV-ATTR:host"


def at_once(action, items):
    start = threading.Barrier(len(items))

    def act(item):
        start.wait()
        return action(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(act, items))


class Tenant:
    def __init__(self, cloud):
        self.cloud = cloud
        self.flavor = self.post("/flavors", flavor={"name": "small", "vcpus": 1, "ram": 64, "disk": 1})[
            "flavor"
        ]["id"]

    def call(self, method, path, body=None):
        response = self.cloud.nova.request(method, path, json=body)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json() if response.content else None

    def post(self, path, **body):
        return self.call("POST", path, body)

    def group(self, policy):
        return self.post("/os-server-groups", server_group={"name": policy, "policy": policy})[
            "server_group"
        ]["id"]

    def boot(self, group, host=None, **more):
        server = {"name": "vm", "imageRef": IMAGE, "flavorRef": self.flavor, "networks": "none"} | more
        body = {"server": server | ({"host": host} if host else {})}
        if group is not None:
            body["os:scheduler_hints"] = {"group": group}
        return self.post("/servers", **body)["server"]["id"]

    def act(self, server, action, body=None):
        self.post(f"/servers/{server}/action", **{action: body})

    def settled(self, servers):
        """The status and host of each, once none is busy."""
        return [self.cloud.processes.wait_for(server, lambda s=server: self._quiet(s)) for server in servers]

    def _quiet(self, uuid):
        def look():
            server = self.call("GET", f"/servers/{uuid}")["server"]
            busy = server["status"] == "BUILD" or server["OS-EXT-STS:task_state"]
            return not busy and (server["status"], server[HOST])

        # Nova clears a server's task before it has set its host and ended its migration.
        if not look():
            return None
        migrations = self.call("GET", f"/os-migrations?instance_uuid={uuid}")["migrations"]
        return {migration["status"] for migration in migrations} <= AT_REST and look()
