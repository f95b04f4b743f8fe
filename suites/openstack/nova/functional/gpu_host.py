"""Nova's in-process cloud on fake libvirt, with what the driver's cases need to see and to hold up."""

import collections
import inspect
import threading
import time
import uuid
from pathlib import Path

import fixtures
from nova.privsep import libvirt as privsep
from nova.tests.fixtures import libvirt as fake
from nova.tests.functional.libvirt import base
from nova.virt.libvirt import LibvirtDriver
from nova.virt.libvirt import utils as libvirt_utils

PATIENCE_SECONDS = 180
AT_REST = {"cancelled", "completed", "confirmed", "done", "error", "failed", "finished", "reverted"}
OURS, STOCK = "earmark.LibvirtDriver", "libvirt.LibvirtDriver"


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {what}")
        time.sleep(0.1)
    return value


class Pause:
    """Holds up the next `count` calls of a method until `go`."""

    def __init__(self, owner, name, count=1):
        self.count, self.arrived, self._gate = count, 0, threading.Event()
        method = getattr(owner, name)

        def slow(*args, **kwargs):
            if self.arrived < count:
                self.arrived += 1
                self._gate.wait(PATIENCE_SECONDS)
            return method(*args, **kwargs)

        setattr(owner, name, slow)

    def reached(self):
        wait_for(lambda: self.arrived == self.count, "the calls to arrive")

    def go(self):
        self._gate.set()


class Vf:
    """A VF as NVIDIA's driver shows it: room for one mdev, until it has one or its card is full."""

    is_capable_of_mdevs, mac_address = True, None

    def __init__(self, card, number):
        self.card = card
        slot, function = divmod(number, 8)
        where = (card.bus, slot, function, card.bus + number, 0)
        self.device = fake.FakePCIDevice("MDEV_TYPES", *where, multiple_gpu_types=True)
        self.address = self.device.address
        self.name = "pci_" + self.address.replace(":", "_").replace(".", "_")

    def room(self, mdev_type):
        """A card's first mdev fixes its type."""
        made = self.card.made
        return int(self.name not in made and len(made) < 2 and set(made.values()) <= {mdev_type})

    def XMLDesc(self, flags):
        xml = self.device.XMLDesc(flags).replace("GRID M60-0B", "GRID A100-20C")
        for mdev_type, stated in ((fake.NVIDIA_11_VGPU_TYPE, 16), (fake.NVIDIA_12_VGPU_TYPE, 8)):
            xml = xml.replace(
                f"<availableInstances>{stated}<", f"<availableInstances>{self.room(mdev_type)}<"
            )
        return xml


class A100:
    """16 VFs, and memory for two A100-20C."""

    def __init__(self, bus, sysfs, description):
        self.bus, self.made = bus, {}
        self.vfs = [Vf(self, number) for number in range(4, 20)]
        for vf in self.vfs:
            about = sysfs / vf.address / "mdev_supported_types" / fake.NVIDIA_11_VGPU_TYPE
            about.mkdir(parents=True)
            (about / "name").write_text("GRID A100-20C\n")
            (about / "description").write_text(description)
            (sysfs / vf.address / "physfn").symlink_to(f"../0000:{bus:02x}:00.0")


class GpuCase(base.ServersTestBase):
    microversion = "latest"
    ADMIN_API = True
    CAST_AS_CALL = False
    DRIVER = OURS

    def setUp(self):
        super().setUp()
        self.flags(enabled_mdev_types=[fake.NVIDIA_11_VGPU_TYPE], group="devices")
        self.flags(allow_resize_to_same_host=True, cpu_allocation_ratio=16.0, disk_allocation_ratio=16.0)
        self.useFixture(
            fixtures.MockPatch("nova.virt.libvirt.LibvirtDriver._get_instance_disk_info", return_value=[])
        )
        self.useFixture(fixtures.MockPatch("os.rename"))
        if hasattr(LibvirtDriver, "_create_mdev"):
            self.useFixture(fixtures.MockPatchObject(LibvirtDriver, "_create_mdev", create_mdev))
        else:
            self.useFixture(fixtures.MockPatchObject(privsep, "create_mdev", self._create_mdev_in_sysfs))
        self.sysfs = Path(self.useFixture(fixtures.TempDir()).path)
        self.useFixture(fixtures.MonkeyPatch("earmark_nova.cards.PCI_DEVICES", self.sysfs))
        # A numbered group, which Nova's own repairs do not recognise as a vGPU.
        self.flavor = self._create_flavor(memory_mb=512, vcpu=1, extra_spec={"resources1:VGPU": "1"})

    def _create_mdev_in_sysfs(self, address, mdev_type, uuid=None):
        """Nova 29's way. It does not say on which host, so the caller's frame is asked."""
        driver = inspect.currentframe().f_back.f_locals["self"]
        return create_mdev(driver, "pci_" + address.replace(":", "_").replace(".", "_"), mdev_type)

    def _setup_compute_service(self):
        self.flags(compute_driver=self.DRIVER)

    def add_host(self, name, cards=()):
        """With no `cards`, it has one classic GPU for 16 mdevs."""
        pci = fake.HostPCIDevicesInfo(num_pfs=0, num_vfs=0, num_mdevcap=0 if cards else 1)
        pci.devices.update((vf.name, vf) for card in cards for vf in card.vfs)
        self.start_compute(name, pci_info=pci, libvirt_version=8006000, qemu_version=8001000)
        return self.computes[name].driver

    def a100s(self, description="num_heads=1, frl_config=60, framebuffer=20480M, max_instance=2\n"):
        return [A100(bus, self.sysfs, description) for bus in (0x41, 0x81)]

    def start_boot(self, host=None, **more):
        body = self._build_server(flavor_id=self.flavor, networks="none", host=host)
        return self.api.post_server({"server": {**body, **more}})

    def boot(self, host=None):
        server = self.start_boot(host)
        self.assertEqual("ACTIVE", self.settled(server)["status"])
        return server

    def act(self, server, action, body=None):
        self.api.post_server_action(server["id"], {action: body})

    def settled(self, server, status=None):
        """The server, once it and its migrations are at rest.

        Nova clears a server's task before it has set its host, cleaned its source and ended its migration.
        """

        def quiet():
            now = self.api.get_server(server["id"])
            busy = now["OS-EXT-STS:task_state"] or now["status"] == "BUILD"
            return not busy and status in (None, now["status"]) and now

        def migrations_ended():
            own = (row for row in self.api.get_migrations() if row["instance_uuid"] == server["id"])
            return {row["status"] for row in own} <= AT_REST

        what = f"server {server['id']} to be {status or 'settled'}"
        return wait_for(lambda: quiet() and migrations_ended() and quiet(), what)

    def delete(self, server):
        self.api.delete_server(server["id"])
        wait_for(lambda: not self._get_allocations_by_server_uuid(server["id"]), "the delete")

    def mdevs(self, driver):
        """What each domain's XML lists, read apart from the driver."""
        domains = driver._host.get_connection()._vms.values()
        return {
            domain.UUIDString(): [d["address_uuid"] for d in domain._def["devices"]["hostdevs"]]
            for domain in domains
        }

    def shared(self, driver, guests):
        mdevs = self.mdevs(driver)
        self.assertEqual([1] * guests, [len(own) for own in mdevs.values()])
        return [m for m, count in collections.Counter(own[0] for own in mdevs.values()).items() if count > 1]


def create_mdev(driver, dev_name, mdev_type, **_):
    connection = driver._host.get_connection()
    parent = connection.pci_info.devices[dev_name]
    if isinstance(parent, Vf):
        assert parent.room(mdev_type), "the card has no room"
        parent.card.made[dev_name] = mdev_type
    made = str(uuid.uuid4())
    name = libvirt_utils.mdev_uuid2name(made)
    connection.mdev_info.devices[name] = fake.FakeMdevDevice(name, mdev_type, dev_name)
    return made
