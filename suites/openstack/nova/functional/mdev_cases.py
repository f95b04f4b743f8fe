"""One mdev in two guests (Launchpad 1836204). Each race is run with our driver, and with Nova's own."""

from pathlib import Path
from unittest import mock

from gpu_host import STOCK, GpuCase, Pause, wait_for
from nova import exception
from nova.conf import CONF
from nova.tests.fixtures import libvirt as fake


class Races:
    """Each holds an operation up between its choice and its domain, and boots a rival meanwhile."""

    def boot_a_rival(self, pause, host):
        pause.reached()
        self.boot(host)
        pause.go()

    def test_boots_with_a_slow_vif_plug_f1(self):
        driver = self.add_host("a")
        plug = Pause(driver, "plug_vifs", count=4)
        servers = [self.start_boot() for _ in range(4)]
        plug.reached()
        plug.go()
        for server in servers:
            self.settled(server, "ACTIVE")
        self.judge(self.shared(driver, guests=4))

    def test_hard_reboot(self):
        driver = self.add_host("a")
        server = self.boot()
        before = self.mdevs(driver)[server["id"]]
        plug = Pause(driver, "plug_vifs")
        self.act(server, "reboot", {"type": "HARD"})
        self.boot_a_rival(plug, "a")
        self.settled(server, "ACTIVE")
        self.assertEqual(before, self.mdevs(driver)[server["id"]])
        self.judge(self.shared(driver, guests=2))

    def test_cold_migration(self):
        self.add_host("a")
        destination = self.add_host("b")
        server = self.boot("a")
        plug = Pause(destination, "plug_vifs")
        self.act(server, "migrate", {"host": "b"})
        self.boot_a_rival(plug, "b")
        self.settled(server, "VERIFY_RESIZE")
        self.judge(self.shared(destination, guests=2))

    def test_live_migration(self):
        self.add_host("a")
        destination = self.add_host("b")
        server = self.boot("a")

        def migrate(domain, uri, params, flags):
            destination._host.get_connection().createXML(params["destination_xml"], 0)
            domain.complete_job()

        self.stub_out("nova.tests.fixtures.libvirt.Domain.migrateToURI3", migrate)
        matching = Pause(destination, "_get_mdev_types_from_uuids")
        self.act(server, "os-migrateLive", {"host": "b", "block_migration": "auto"})
        self.boot_a_rival(matching, "b")
        self.assertEqual("b", self.settled(server, "ACTIVE")["OS-EXT-SRV-ATTR:host"])
        self.judge(self.shared(destination, guests=2))

    def test_suspend(self):
        driver = self.add_host("a")
        server = self.boot()
        domain = driver._host.get_connection().lookupByUUIDString(server["id"])
        # As in real libvirt, a live detach leaves the mdev in the persistent definition.
        definition, live, devices = domain.XMLDesc(0), domain.XMLDesc, domain._def["devices"]
        attached = devices["hostdevs"]
        domain.XMLDesc = lambda flags: definition if flags & fake.VIR_DOMAIN_XML_INACTIVE else live(flags)
        driver._detach_mediated_devices = lambda guest: devices.update(hostdevs=[])
        save = Pause(domain, "managedSave")
        self.act(server, "suspend")
        self.boot_a_rival(save, "a")
        self.settled(server, "SUSPENDED")
        devices["hostdevs"] = attached
        self.judge(self.shared(driver, guests=2))


class Earmarked(Races, GpuCase):
    def judge(self, shared):
        self.assertEqual([], shared)

    def test_a_failed_spawn_lets_go(self):
        driver = self.add_host("a")
        with mock.patch.object(driver, "plug_vifs", side_effect=exception.VirtualInterfacePlugException()):
            self.settled(self.start_boot(), "ERROR")
        (idle,) = driver._get_mediated_devices()
        server = self.boot()
        self.assertEqual([idle["uuid"]], self.mdevs(driver)[server["id"]])

    def test_an_abandoned_live_migration_lets_go(self):
        self.add_host("a")
        destination = self.add_host("b")
        server = self.boot("a")
        refusal = exception.MigrationPreCheckError(reason="the ports cannot be bound")
        with mock.patch(
            "nova.conductor.tasks.live_migrate.LiveMigrationTask._bind_ports_on_destination"
        ) as bind:
            bind.side_effect = refusal
            with mock.patch("nova.network.neutron.API.has_port_binding_extension", return_value=True):
                self.act(server, "os-migrateLive", {"host": "b", "block_migration": "auto"})
                wait_for(lambda: bind.called, "the pre-check")
                self.settled(server, "ACTIVE")
        (idle,) = destination._get_mediated_devices()
        rival = self.boot("b")
        self.assertEqual([idle["uuid"]], self.mdevs(destination)[rival["id"]])

    def test_rescue_keeps_the_mdev_c22(self):
        driver = self.add_host("a")
        server = self.boot()
        before = self.mdevs(driver)[server["id"]]
        Path(CONF.instances_path, server["id"]).mkdir()
        for guests, action, status in ((2, "rescue", "RESCUE"), (3, "unrescue", "ACTIVE")):
            create = Pause(driver, "_create_guest")
            self.act(server, action, {} if action == "rescue" else None)
            self.boot_a_rival(create, "a")
            self.settled(server, status)
            self.assertEqual(before, self.mdevs(driver)[server["id"]])
            self.assertEqual([], self.shared(driver, guests))

    def test_a_reverted_same_host_resize_still_has_a_vgpu(self):
        driver = self.add_host("a")
        server = self.boot()
        larger = self._create_flavor(memory_mb=1024, vcpu=1, extra_spec={"resources1:VGPU": "1"})
        self.act(server, "resize", {"flavorRef": larger})
        self.settled(server, "VERIFY_RESIZE")
        self.boot()  # It takes the mdev that the server had before.
        self.act(server, "revertResize")
        self.settled(server, "ACTIVE")
        self.assertEqual([], self.shared(driver, guests=2))

    def test_a_reboot_that_lost_its_domain_gets_a_vgpu_again(self):
        driver = self.add_host("a")
        server = self.boot()
        with mock.patch.object(driver, "plug_vifs", side_effect=exception.VirtualInterfacePlugException()):
            self.act(server, "reboot", {"type": "HARD"})
            self.settled(server, "ERROR")
        self.boot()
        self.act(server, "reboot", {"type": "HARD"})
        self.settled(server, "ACTIVE")
        self.assertEqual([], self.shared(driver, guests=2))


class Stock(Races, GpuCase):
    DRIVER = STOCK

    def judge(self, shared):
        self.assertNotEqual([], shared)
