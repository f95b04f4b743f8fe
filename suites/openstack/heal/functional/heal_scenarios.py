"""Servers that Nova's own scheduler placed, damaged and then repaired by the `earmark` command."""

import copy
import uuid

from exposed_cloud import ExposedCloud
from nova.tests import fixtures as nova_fixtures
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional import integrated_helpers
from nova.tests.functional import test_servers_resource_request as with_ports
from nova.tests.functional.libvirt import test_vgpu

IMAGE = "155d900f-4e14-4e4c-a73d-069cbf4541e6"
BANDWIDTH = {"NET_BW_IGR_KILOBIT_PER_SEC": 10_000, "NET_BW_EGR_KILOBIT_PER_SEC": 10_000}
PLACEHOLDER = "00000000-0000-0000-0000-000000000000"

# What `nova-manage placement heal_allocations` does: its exit code, and what the server holds afterwards.
# docs/heal.md quotes this.
NOVA_MANAGE_FORCED = {
    "vgpu": (8, "all"),
    "suffixed vgpu": (3, "all"),
    "device profile": (8, "all"),
    "bandwidth": (0, "root only"),
}
NOVA_MANAGE_ON_LOST = {
    "vgpu": (8, "nothing"),
    "suffixed vgpu": (3, "nothing"),
    "device profile": (8, "nothing"),
    "bandwidth": (0, "root only"),
}


def kinds(report):
    return sorted(finding["kind"] for finding in report["findings"])


class Books:
    """Reading and damaging Placement, behind Nova's back."""

    def books(self, consumer):
        body = self.placement.get(f"/allocations/{consumer}", version="1.28").body
        held = {provider: share["resources"] for provider, share in body["allocations"].items()}
        return held, body.get("project_id"), body.get("user_id")

    def write(self, consumer, held, project, user):
        generation = self.placement.get(f"/allocations/{consumer}", version="1.28").body.get(
            "consumer_generation"
        )
        allocations = {provider: {"resources": amounts} for provider, amounts in held.items()}
        body = {
            "allocations": allocations,
            "consumer_generation": generation,
            "project_id": project,
            "user_id": user,
        }
        self.assertEqual(204, self.placement.put(f"/allocations/{consumer}", body, version="1.28").status)

    def lose(self, consumer):
        self.write(consumer, {}, "p", "u")

    def child(self, name, parent, inventories, traits):
        body = {"name": name, "parent_provider_uuid": parent}
        provider = self.placement.post("/resource_providers", body, version="1.20").body["uuid"]
        totals = {resource: {"total": total} for resource, total in inventories.items()}
        self._update_inventory(provider, {"resource_provider_generation": 0, "inventories": totals})
        for trait in traits:
            self._create_trait(trait)
        self._set_provider_traits(provider, traits)
        return provider


class Nested(Books, test_vgpu.VGPUTestBase):
    """One libvirt host with two GPUs, two FPGAs and two bridges, so that each server has a wrong choice."""

    def setUp(self):
        super().setUp()
        self.cyborg = self.useFixture(nova_fixtures.CyborgFixture())
        self.flags(enabled_mdev_types=fakelibvirt.NVIDIA_11_VGPU_TYPE, group="devices")
        self.host = self.start_compute_with_vgpu("host1")
        root = self.compute_rp_uuids["host1"]
        for number in range(2):
            self.child(f"fpga{number}", root, {"FPGA": 2}, [self.cyborg.trait])
            self.child(f"bridge{number}", root, BANDWIDTH, ["CUSTOM_PHYSNET2", "CUSTOM_VNIC_TYPE_NORMAL"])
        self.cloud = self.useFixture(ExposedCloud(self))

    def boot(self, specs, networks="none"):
        flavor = self._create_flavor(extra_spec=specs, memory_mb=512, vcpu=1, swap=1500)
        return self._create_server(image_uuid=IMAGE, flavor_id=flavor, networks=networks)["id"]

    def test_what_is_healed_equals_what_the_scheduler_wrote(self):
        servers = {
            "vgpu": self.boot({"resources:VGPU": "1"}),
            "suffixed vgpu": self.boot({"resources1:VGPU": "1"}),
            "device profile": self.boot({"accel:device_profile": self.cyborg.dp_name}),
            "bandwidth": self.boot(None, [{"port": self.neutron.port_with_resource_request["id"]}]),
        }

        def everything():
            return {name: self.books(server) for name, server in servers.items()}

        def by_nova_manage(**flags):
            codes = {name: self.cloud.nova_manage_heal(server, **flags) for name, server in servers.items()}
            states = {0: "nothing", 1: "root only", 2: "all"}
            return {name: (codes[name], states[len(held)]) for name, (held, *_) in everything().items()}

        scheduled = everything()
        evidence = self.cloud.evidence(self.host)
        self.assertEqual([], self.cloud.earmark("audit", "--evidence", evidence)["findings"])
        self.assertEqual(
            0, self.cloud.earmark("heal", "--instance", servers["bandwidth"], "--force")["exit_code"]
        )
        self.assertEqual(scheduled, everything())

        self.assertEqual(NOVA_MANAGE_FORCED, by_nova_manage(force=True))
        for server in servers.values():
            self.lose(server)
        self.assertEqual(NOVA_MANAGE_ON_LOST, by_nova_manage())
        damaged = everything()

        unsure = self.cloud.earmark("heal", "--journal", "journal")
        self.assertEqual(8, unsure["exit_code"])
        self.assertEqual(
            scheduled | {name: damaged[name] for name in ("vgpu", "suffixed vgpu")}, everything()
        )
        self.assertIn(
            "evidence` on host1", next(o["reason"] for o in unsure["outcomes"] if o["status"] == "doubt")
        )

        self.assertEqual(
            0, self.cloud.earmark("heal", "--journal", "journal", "--evidence", evidence)["exit_code"]
        )
        self.assertEqual(scheduled, everything())

        self.assertEqual(0, self.cloud.earmark("heal", "--undo", "journal")["exit_code"])
        self.assertEqual(damaged, everything())


class Arithmetic(Books, test_vgpu.VGPUTestBase):
    def test_pinned_mixed_and_volume_backed_servers(self):
        self.flags(cpu_dedicated_set="0-9", cpu_shared_set="10-13", group="compute")
        self.flags(vcpu_pin_set=None)
        self.start_compute(
            "host1", fakelibvirt.HostInfo(cpu_nodes=1, cpu_sockets=1, cpu_cores=14, cpu_threads=1)
        )
        cloud = self.useFixture(ExposedCloud(self))
        image = copy.deepcopy(self.glance.show(self.context, IMAGE)) | {"id": str(uuid.uuid4())}
        image["properties"]["hw_cpu_policy"] = "dedicated"
        self.glance.create(self.context, image)

        def boot(specs, image=IMAGE, vcpu=2):
            flavor = self._create_flavor(extra_spec=specs, memory_mb=512, vcpu=vcpu, swap=1)
            return self._create_server(image_uuid=image, flavor_id=flavor, networks="none")["id"]

        on_volume = self._build_server(image_uuid="", networks="none")
        on_volume["flavorRef"] = self._create_flavor(extra_spec={"hw:cpu_policy": "shared"}, memory_mb=512)
        root = {"boot_index": 0, "source_type": "volume", "destination_type": "volume"}
        on_volume["block_device_mapping_v2"] = [root | {"uuid": self.cinder.IMAGE_BACKED_VOL}]
        servers = [
            boot({"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"}),
            boot({"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "^0"}, vcpu=3),
            boot(None, image["id"]),
            boot({"resources:DISK_GB": "0", "resources1:MEMORY_MB": "300"}),
            self._wait_for_state_change(self.api.post_server({"server": on_volume}), "ACTIVE")["id"],
        ]
        scheduled = list(map(self.books, servers))
        self.assertEqual(
            [3, 2, 2, 0, 0], [next(iter(held.values())).get("PCPU", 0) for held, *_ in scheduled]
        )
        for server in servers:
            self.lose(server)

        self.assertEqual(0, cloud.earmark("heal")["exit_code"])
        self.assertEqual(scheduled, list(map(self.books, servers)))


class GroupedPorts(Books, with_ports.PortResourceRequestBasedSchedulingTestBase):
    def test_a_port_gets_back_its_allocation_and_its_binding(self):
        self.neutron = self.useFixture(with_ports.MultiGroupResourceRequestNeutronFixture(self))
        cloud = self.useFixture(ExposedCloud(self))
        ports = [self.neutron.port_with_resource_request, self.neutron.port_with_sriov_resource_request]
        server = self._create_server_with_ports(*ports)["id"]

        def profiles():
            return [self.neutron.show_port(port["id"])["port"]["binding:profile"] for port in ports]

        scheduled, bound = self.books(server), profiles()
        self.assertEqual(4, len(scheduled[0]))
        self.lose(server)
        for port, profile in zip(ports, bound, strict=True):
            rest = {key: value for key, value in profile.items() if key != "allocation"}
            self.neutron.update_port(port["id"], {"port": {"binding:profile": rest}})

        report = cloud.earmark("heal")
        self.assertEqual(["missing", "unbound_port", "unbound_port"], kinds(report))
        self.assertEqual((0, scheduled, bound), (report["exit_code"], self.books(server), profiles()))


class Leaks(Books, integrated_helpers.ProviderUsageBaseTestCase):
    compute_driver = "fake.MediumFakeDriver"

    def boot(self, host):
        return self._create_server(image_uuid=IMAGE, networks="none", host=host)

    def test_only_what_nothing_uses_is_freed(self):
        self.flags(max_limit=2, group="api")
        self.flags(reclaim_instance_interval=3600)
        dead = self._start_compute("host1")
        evacuated = self.boot("host1")
        for host in ("host2", "host3"):
            self._start_compute(host)
        dead.stop()
        service = self.api.get_services(host="host1", binary="nova-compute")[0]["id"]
        self.api.put_service(service, {"forced_down": True})
        self._evacuate_server(evacuated, {"host": "host2"})
        migrating, soft_deleted, misowned = (self.boot("host2") for _ in range(3))
        self._migrate_server(migrating)
        self.api.delete_server(soft_deleted["id"])
        self._wait_for_state_change(soft_deleted, "SOFT_DELETED")
        hold = self.get_migration_uuid_for_instance(migrating["id"])
        right = {
            each: self.books(each) for each in (migrating["id"], hold, soft_deleted["id"], misowned["id"])
        }
        orphan = str(uuid.uuid4())
        self.write(orphan, *right[hold])
        self.write(misowned["id"], right[misowned["id"]][0], PLACEHOLDER, PLACEHOLDER)
        cloud = self.useFixture(ExposedCloud(self))

        with nova_fixtures.DownCellFixture([self.cell_mappings["cell1"]]):
            self.assertIn("is down", cloud.run("audit", "--delete").stderr)
        cloud.identity = "member"
        self.assertIn("403", cloud.run("audit", "--delete").stderr)
        cloud.identity = "admin"
        self.assertEqual(right[hold], self.books(orphan))

        report = cloud.earmark("audit", "--delete")
        self.assertEqual(
            (4, ["leaked_by_evacuation", "orphaned", "wrong_owner"]), (report["exit_code"], kinds(report))
        )
        self.assertEqual(0, cloud.earmark("heal")["exit_code"])

        self.assertEqual(right, {each: self.books(each) for each in right})
        self.assertEqual({}, self.books(orphan)[0])
        self.assertEqual([self._get_provider_uuid_by_host("host2")], list(self.books(evacuated["id"])[0]))
        host1 = self._get_provider_uuid_by_host("host1")
        self.assertEqual(204, self.placement.delete(f"/resource_providers/{host1}").status)
