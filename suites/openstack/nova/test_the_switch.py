"""docs/openstack.md, command by command, under real Nova: from stock Placement to Earmark, and back."""

import json
import os
from contextlib import ExitStack

import httpx
import pytest

from suites.openstack.clients.services import serve_placement, stock_placement, write_placement_conf
from suites.openstack.nova.balancer import Balancer
from suites.openstack.nova.cloud import in_a_thread, prepared_cloud
from suites.openstack.nova.manual import Manual, blocks
from suites.openstack.nova.tenant import HOST, Tenant
from suites.openstack.nova_functional import is_listening
from tests.openstack.small_cloud import Placement
from tests.support.databases import free_port

pytestmark = [
    pytest.mark.timeout(2400),
    pytest.mark.skipif(not os.environ.get("FULL"), reason="It needs a cloud of its own: run it with FULL=1."),
]

ZONES = {"east": ["h1", "h2", "h3"], "west": ["h4"]}


class Rehearsal:
    def __init__(self, stack):
        self.stack = stack
        self.cloud = stack.enter_context(prepared_cloud(own_placement=False))
        self.balancer = stack.enter_context(in_a_thread(Balancer(self.cloud.ports["placement"])))
        self.placement = Placement(self.cloud.earmark_url)
        self.manual = Manual(self.folder("shell"), self.cloud.nova_url)
        self.stock = stack.enter_context(ExitStack())
        self.servers = {}

    def folder(self, name):
        (self.cloud.folder / name).mkdir()
        return self.cloud.folder / name

    def start_on_stock(self):
        folder = self.folder("stock")
        url = self.stock.enter_context(stock_placement(folder, self.cloud.postgres.new_database()))
        self.balancer.point_at(url)
        self.cloud.start()
        self.tenant = Tenant(self.cloud)
        for zone, hosts in ZONES.items():
            made = self.tenant.post("/os-aggregates", aggregate={"name": zone, "availability_zone": zone})
            for host in hosts:
                self.tenant.post(f"/os-aggregates/{made['aggregate']['id']}/action", add_host={"host": host})
        self.conf = folder / "placement.conf"
        self.manual.names |= {
            "/etc/placement/placement.conf": self.conf,
            "http://stock:8778": url,
            "m1.small": "small",
            "compute-1": "h1",
        }

    def boot(self, name, host, group=None, **more):
        self.servers[name] = self.tenant.boot(group, host, name=name, **more)
        assert self.tenant.settled([self.servers[name]]) == [("ACTIVE", host)]

    def where(self):
        """Each server's host, once it is seen that the Placement in service charges it there and no more."""
        listed = self.tenant.call("GET", "/servers/detail")["servers"]
        charged = set()
        for provider in self.placement.call("GET", "/resource_providers")["resource_providers"]:
            held = self.placement.call("GET", f"/resource_providers/{provider['uuid']}/allocations")
            for consumer, share in held["allocations"].items():
                assert share["resources"] == {"VCPU": 1, "MEMORY_MB": 64, "DISK_GB": 1}
                charged.add((consumer, provider["name"]))
        assert charged == {(server["id"], server[HOST]) for server in listed}
        return {server["name"]: server[HOST] for server in listed}

    def prepare(self):
        manual = self.manual
        self.port = free_port()
        manual.names |= {
            "mysql://earmark:SECRET@db/earmark": self.cloud.postgres.new_database(),
            "0.0.0.0:8778": f"127.0.0.1:{self.port}",
            "http://earmark:8778": f"http://127.0.0.1:{self.port}",
        }
        self.conf.write_text(self.conf.read_text() + manual.filled_in(blocks("ini")[0]))
        manual.follow("pip install")
        assert "import-placement" in manual.run(manual.unread[2], status=4)[1]  # It is too early to serve.
        assert "Would import 4 providers" in manual.follow("--dry-run")
        assert "verified 4 providers and 2 consumers" in manual.follow("import-placement")
        self.cloud.processes.start(
            "earmark", *manual.script(manual.next_command("serve")), env=manual.environment
        )
        self.cloud.processes.wait_for("Earmark", lambda: is_listening(self.port))
        assert "No differences" in manual.follow("compare-placement")

    def switch(self):
        self.stock.close()
        self.last_import = self.manual.next_command("--replace")
        assert "verified" in self.manual.run(self.last_import)[0]
        self.balancer.point_at(f"http://127.0.0.1:{self.port}")

    def go_back(self):
        folder = self.folder("fresh")
        conf = write_placement_conf(folder, self.cloud.postgres.new_database())
        self.manual.names["/etc/placement/fresh.conf"] = conf
        self.manual.follow("db sync")
        url = self.manual.names["http://fresh:8778"] = self.stack.enter_context(serve_placement(folder))
        self.balancer.point_at(None)
        assert "verified" in self.manual.follow("export-placement")
        self.balancer.point_at(url)


@pytest.fixture
def rehearsal():
    with ExitStack() as stack:
        yield Rehearsal(stack)


def test_the_switch_a_drain_and_the_way_back_lose_no_allocation(rehearsal):
    manual = rehearsal.manual
    rehearsal.start_on_stock()
    apart = rehearsal.tenant.group("anti-affinity")
    rehearsal.boot("db-1", "h1", apart)
    rehearsal.boot("db-2", "h2", apart)
    rehearsal.prepare()
    rehearsal.boot("stopped", "h1")  # Only the last import can bring it.
    rehearsal.tenant.act(rehearsal.servers["stopped"], "os-stop")
    rehearsal.switch()
    rehearsal.boot("web", "h1")
    placed = {"db-1": "h1", "db-2": "h2", "stopped": "h1", "web": "h1"}
    assert rehearsal.where() == placed

    assert rehearsal.servers["web"] in manual.run(rehearsal.last_import, status=4)[1]
    assert rehearsal.where() == placed

    assert "more fit, on 4 hosts" in manual.follow("capacity --flavor")
    assert {"db-1", "stopped", "web"} <= set(manual.follow("--nova").split())
    assert rehearsal.where() == placed
    assert "Drained h1" in manual.follow("--migrate")
    placed = rehearsal.where()
    assert (placed["db-1"], set(placed.values()) <= {"h2", "h3"}) == ("h3", True)
    assert json.loads(manual.run("earmark capacity --flavor small --json")[0])["hosts"] == 3
    manual.follow("--enable")
    a_failed_drain_stops_and_is_resumed(rehearsal)

    placed = rehearsal.where()
    rehearsal.go_back()
    assert manual.unread == []
    assert rehearsal.where() == placed
    rehearsal.boot("last", "h4")
    assert rehearsal.where() == placed | {"last": "h4"}
    assert "gunicorn" in httpx.get(rehearsal.cloud.earmark_url, trust_env=False).headers["server"]


def a_failed_drain_stops_and_is_resumed(rehearsal):
    """Two servers have a flavor that Nova's scheduler, and not Earmark, knows to fit only their host."""
    tenant = rehearsal.tenant
    flavor = tenant.post("/flavors", flavor={"name": "tied", "vcpus": 1, "ram": 64, "disk": 1})["flavor"][
        "id"
    ]
    tenant.post(f"/flavors/{flavor}/os-extra_specs", extra_specs={"capabilities:hypervisor_hostname": "h1"})
    for name in ("tied-1", "tied-2"):
        rehearsal.boot(name, "h1", flavorRef=flavor)
    placed = rehearsal.where()
    report = json.loads(rehearsal.manual.run("earmark drain h1 --migrate --json", status=1)[0])
    assert [each["outcome"] for each in report["migrations"]] == ["failed"]
    assert "host capabilities" in report["notes"][0]
    assert rehearsal.where() == placed

    # What a drain that was killed leaves behind: a cold migration that waits to be confirmed.
    rehearsal.manual.run("openstack compute service set --enable h1 nova-compute")
    rehearsal.boot("midway", "h1")
    tenant.act(rehearsal.servers["midway"], "migrate", {"host": "h2"})
    assert tenant.settled([rehearsal.servers["midway"]]) == [("VERIFY_RESIZE", "h2")]
    command = "earmark drain h1 --migrate --keep tied-1 --keep tied-2 --json"
    report = json.loads(rehearsal.manual.run(command, status=1)[0])
    assert [(each["claim"], each["outcome"]) for each in report["migrations"]] == [("midway", "moved")]
    assert [entry["code"] for entry in report["stuck"]] == ["kept", "kept"]
    assert rehearsal.where() == placed | {"midway": "h2"}
