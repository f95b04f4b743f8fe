"""Every way in which something other than a claim can hold a device."""

import uuid
from types import SimpleNamespace
from xml.sax.saxutils import quoteattr

import pytest

from earmark import InvalidInput
from earmark.agent.hypervisor import Libvirt
from earmark.cli.app import run
from earmark.client.domain_xml import Hostdev, merge, read_domain
from tests.agent.fake_sysfs import T4
from tests.agent.rig import StartFailed, definition
from tests.agent.test_reports import adopted
from tests.support.fleets import host as host_spec

GPU, SPARE = "0000:0a:00.0", "0000:0b:00.0"
MDEV = "aaaaaaaa-0000-4000-8000-000000000000"
CLAIM = "cccccccc-0000-4000-8000-000000000000"
ADDRESS = "domain='0' bus='0x0a' slot='0' function='0'"


def with_qemu(inner, name="old"):
    declared = definition(name).replace("'kvm'", "'kvm' xmlns:q='http://libvirt.org/schemas/domain/qemu/1.0'")
    return declared.replace("</domain>", f"{inner}</domain>")


def with_arguments(*arguments):
    listed = "".join(f"<q:arg value={quoteattr(argument)}/>" for argument in arguments)
    return with_qemu(f"<q:commandline>{listed}</q:commandline>")


def with_override(key, value):
    frontend = f"<q:frontend><q:property name='{key}' type='string' value='{value}'/></q:frontend>"
    return with_qemu(f"<q:override><q:device alias='ua-gpu'>{frontend}</q:device></q:override>")


def with_device(element):
    return definition("old").replace("<devices>", f"<devices>{element}")


WAYS_TO_NAME_THE_GPU = [
    with_arguments("-device", "vfio-pci,host=0a:00.0,x-vga=on"),
    with_arguments("--device", "driver=vfio-pci-nohotplug,id=g,host=0000:0A:00.0"),
    with_arguments("-device", "pci-assign,host=a:0.0"),
    with_arguments("-device", "vfio-pci,host=0x0a:0x00.0x0"),
    with_arguments("-device", f"vfio-pci,sysfsdev=/sys/bus/pci/devices/{GPU}/,rombar=0"),
    with_arguments("-device", f"vfio-pci,sysfsdev=/sys/devices/pci0000:00/0000:00:01.0/{GPU}"),
    with_arguments("-device", f'{{"driver": "vfio-pci", "host" : "{GPU}"}}'),
    with_arguments("-device", rf'{{"sysfsdev":"\/sys\/bus\/pci\/devices\/{GPU}","driver":"vfio-pci"}}'),
    with_arguments("-device", "vfio-pci,id=g", "-set", "device.g.host=0a:00.0"),
    with_arguments("-device", "vfio-pci", "-global", "vfio-pci.host=0a:00.0"),
    with_arguments("-device", "vfio-pci", "-global", "driver=vfio-pci,property=host,value=0a:00.0"),
    with_arguments("-drive", f"file=nvme://{GPU}/1,if=virtio"),
    with_arguments("-blockdev", f"driver=nvme,device={GPU},namespace=1,node-name=n"),
    with_override("host", GPU),
    with_override("sysfsdev", f"/sys/bus/pci/devices/{GPU}"),
    with_device("<hostdev type='pci'><source><address bus='012' slot='0' function='0'/></source></hostdev>"),
    with_device(f"<interface type='hostdev'><source><address type='pci' {ADDRESS}/></source></interface>"),
    with_device(
        "<interface type='network'><source network='pool'/>"
        f"<actual type='hostdev'><source><address type='pci' {ADDRESS}/></source></actual></interface>"
    ),
    with_device(f"<disk type='nvme'><source type='pci' namespace='1'><address {ADDRESS}/></source></disk>"),
]


@pytest.mark.parametrize("xml", WAYS_TO_NAME_THE_GPU, ids=range(len(WAYS_TO_NAME_THE_GPU)))
def test_a_device_is_found_and_moved_however_a_definition_names_it(xml):
    assert (read_domain(xml).sources, read_domain(xml).unclear) == ((GPU,), ())
    adopted_xml = merge(xml, CLAIM, "old", [Hostdev(GPU, "managed-pci", "L4")])
    moved = merge(adopted_xml, CLAIM, "old", [Hostdev(SPARE, "managed-pci", "L4")])
    assert (read_domain(moved).sources, moved.count("<hostdev")) == ((SPARE,), xml.count("<hostdev"))


def test_an_mdev_in_a_qemu_argument_is_found_moved_and_removed():
    xml = with_arguments("-snapshot", "-device", f"vfio-pci,sysfsdev=/sys/bus/mdev/devices/{MDEV.upper()}")
    assert read_domain(xml).sources == (MDEV,)
    moved = merge(
        merge(xml, CLAIM, "a", [Hostdev(MDEV, "mdev", "T4-4Q")]), CLAIM, "a", [Hostdev(GPU, "pci", "T4-4Q")]
    )
    assert f"vfio-pci,sysfsdev=/sys/bus/pci/devices/{GPU}" in moved
    bare = merge(moved, CLAIM, "a", [])
    assert (read_domain(bare).sources, "-device" in bare, "-snapshot" in bare) == ((), False, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("-netdev", "user,id=n,host=10.0.2.2,hostfwd=tcp::2222-:22"),
        ("-cpu", "host,hv_vendor_id=x", "-device", "usb-host,hostbus=1,hostaddr=2"),
        ("-set", "device.hostdev0.x-vga=on", "-global", "vfio-pci.x-no-mmap=on"),
        ("-global", "driver=vfio-pci,property=x-no-mmap,value=on"),
    ],
)
def test_other_arguments_name_no_device(arguments):
    domain = read_domain(with_arguments(*arguments))
    assert (domain.sources, domain.unclear) == ((), ())


@pytest.fixture
def host(new_host):
    host = new_host()
    host.sysfs.add_function(GPU, "0x10de", "0x27b8", driver="vfio-pci", group=7)
    host.sysfs.add_function(SPARE, "0x10de", "0x27b8", driver="vfio-pci")
    return host.settle()


def reasons(host):
    return {remnant.address: remnant.reason for remnant in host.settle().view.agent.remnants}


def test_a_gpu_in_a_qemu_argument_is_not_offered_and_is_adopted(host):
    host.libvirt.start(host.libvirt.define(WAYS_TO_NAME_THE_GPU[0]))
    assert reasons(host) == {GPU: "the domain old runs with it"}
    assert [device.address for device in adopted(host).claims[0].devices] == [GPU]
    assert (reasons(host), host.view.available) == ({}, {"L4": 1})
    with pytest.raises(StartFailed, match="belongs to the claim old"):
        host.libvirt.start(host.libvirt.define(WAYS_TO_NAME_THE_GPU[4].replace(">old<", ">copy<")))


@pytest.mark.parametrize(
    "arguments",
    [("-device", "vfio-pci,fd=23"), ("-device", "vfio-pci,sysfsdev=/etc/my-gpu"), ("-readconfig", "/vm.cfg")],
)
def test_where_an_argument_hides_its_device_no_card_is_offered(host, arguments):
    host.libvirt.define(with_arguments(*arguments))
    assert reasons(host).keys() == {GPU, SPARE}
    assert "the domain old may use it: the QEMU argument" in reasons(host)[SPARE]
    assert "Its devices are not known" in adopted(host).skipped["old"]


def test_a_claimed_vm_that_is_stopped_keeps_the_extra_card_in_its_definition(host):
    host.run("a", "L4")
    host.libvirt.stop("a")
    extra = definition("a", SPARE).partition("<devices>")[2].partition("</devices>")[0]
    host.libvirt.defined["a"] = host.libvirt.defined["a"].replace("</devices>", f"{extra}</devices>")
    assert reasons(host) == {SPARE: "the definition of the domain a names it"}


def serve(host, live, stored, network=""):
    """Has the agent's own reader ask a stand-in for libvirt's bindings, with one running domain."""
    domain = SimpleNamespace(
        XMLDesc=lambda flags=0: stored if flags == 2 else live, isActive=lambda: 1, isPersistent=lambda: 1
    )
    pool = SimpleNamespace(name=lambda: "pool", XMLDesc=lambda: network)
    connection = SimpleNamespace(
        listAllDomains=lambda: [domain], listAllNetworks=lambda: [pool], close=lambda: None
    )
    library = SimpleNamespace(registerErrorHandler=lambda *_: None, openReadOnly=lambda _: connection)
    host.libvirt.guests = Libvirt(library, host.hardware.context.settings).guests
    host.libvirt.defined["old"] = live


def test_a_card_that_a_running_vm_gets_at_its_next_start_is_its_own(host):
    serve(host, definition("old", GPU), definition("old", GPU, SPARE))
    assert reasons(host)[SPARE] == "the definition of the domain old names it"
    assert [device.address for device in adopted(host).claims[0].devices] == [GPU, SPARE]


@pytest.mark.parametrize(
    ("members", "left"),
    [("<pf dev='eth0'/>", 0), ("<address type='pci' bus='5' slot='2' function='0'/>", 1)],
)
def test_the_vfs_of_a_network_that_a_domain_is_on_are_not_offered(new_host, members, left):
    nic = "0000:05:00.0"
    host = new_host(cards=[{"match": nic, "mode": "vf", "model": "NIC"}])
    host.sysfs.add_function(nic, "0x8086", "0x1572", "0x020000", "i40e")
    for number in range(2):
        host.sysfs.add_function(f"0000:05:02.{number}", "0x8086", "0x154c", "0x020000", card=nic)
    (host.sysfs.top / "class/net/eth0").mkdir(parents=True)
    (host.sysfs.top / "class/net/eth0/device").symlink_to(f"../../../devices/pci/{nic}")
    xml = with_device("<interface type='network'><source network='pool'/></interface>")
    serve(host, xml, xml, f"<network><forward mode='hostdev'>{members}</forward></network>")
    assert reasons(host)["0000:05:02.0"] == "libvirt may give it to old, from the network pool"
    assert host.view.available == {"NIC-VF": left}


def open_in_a_process(host, file):
    host.sysfs.put("../proc/4321/comm", "dpdk-app")
    descriptor = host.sysfs.top.parent / "proc/4321/fd/9"
    descriptor.parent.mkdir()
    descriptor.symlink_to(file)
    return descriptor


@pytest.mark.parametrize("file", ["/dev/vfio/7", "/dev/vfio/devices/vfio3"])
def test_a_card_that_any_process_has_open_is_not_offered(host, file):
    host.sysfs.put(f"devices/pci/{GPU}/vfio-dev/vfio3/dev", "511:3")
    descriptor = open_in_a_process(host, file)
    assert reasons(host) == {GPU: "process 4321 (dpdk-app) has it open"}
    descriptor.unlink()
    assert reasons(host) == {}


def test_a_released_card_waits_for_a_process_that_libvirt_has_lost(host):
    host.run("a", "L4")
    open_in_a_process(host, "/dev/vfio/7")
    host.delete("a")
    assert "process 4321" in reasons(host)[GPU]
    assert host.remnants == [("cleaning", "L4")]


def test_where_processes_cannot_be_read_no_card_on_vfio_is_offered(host, monkeypatch):
    open_in_a_process(host, "/dev/null")
    target = host.sysfs.target

    def refuse_processes(path):
        if "proc" in path:
            raise PermissionError(13, "Permission denied")
        return target(path)

    monkeypatch.setattr(host.sysfs, "target", refuse_processes)
    assert ["may not read the open files" in reason for reason in reasons(host).values()] == [True, True]


def test_one_mdev_uuid_can_be_adopted_on_two_hosts(embedded, tmp_path):
    device = {"profile": "T4-4Q", "card": GPU, "uuid": MDEV}
    for name in ("h1", "h2"):
        embedded.put_host(name, host_spec(cards=[{"address": GPU, "model": "T4"}]))
        embedded.adopt(name, [{"name": name, "domain": CLAIM, "resources": {}, "devices": [device]}])
    with pytest.raises(SystemExit) as ended:
        run(["check", "--db", str(tmp_path / "earmark.db")])
    assert not ended.value.code


def test_adopted_vgpus_with_no_start_are_a_violation_only_past_the_cards_room(with_card):
    host = with_card(T4)
    for name in ("a", "b"):
        mdev = str(uuid.uuid4())
        host.sysfs.make(host.gpu, "T4-8Q", uuid=mdev)
        host.libvirt.define(definition(name, mdev))
    assert [claim.devices[0].start for claim in adopted(host.settle()).claims] == [None, None]
    assert (host.admin.violations(), host.view.available["T4-8Q"]) == ([], 0)
    third = {"profile": "T4-8Q", "card": host.gpu.address, "uuid": MDEV}
    host.admin.adopt("h1", [{"name": "c", "domain": CLAIM, "resources": {}, "devices": [third]}])
    assert [violation.kind for violation in host.admin.violations()] == ["card"]


def test_a_refused_adoption_leaves_a_foreign_device_counted(host):
    host.libvirt.define(definition("old", GPU))
    devices = [{"profile": "L4", "card": a, "address": a, "uuid": str(uuid.uuid4())} for a in (GPU, "gone")]
    with pytest.raises(InvalidInput, match="has no card gone"):
        host.settle().admin.adopt("h1", [{"name": "a", "domain": CLAIM, "resources": {}, "devices": devices}])
    assert host.remnants == [("foreign", "L4")]
