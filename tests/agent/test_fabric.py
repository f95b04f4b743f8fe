"""Partitions from Fabric Manager and bridges from NVML, and the hook that activates a partition."""

import sys

import pynvml
import pytest

from earmark import NoFit
from earmark.agent.capture import read_capture, replayed, write_capture
from earmark.agent.discovery import discover
from earmark.agent.fabric_manager import FabricError, FabricManager
from earmark.client.domain_xml import read_domain
from tests.agent.fake_fmpm import NO_CONNECTION, NOT_CONFIGURED, NVLINK_ERROR, Fmpm
from tests.agent.fake_sysfs import A100, Gpu
from tests.agent.rig import StartFailed, hardware_of
from tests.need.boards import BUSES, H100, PARTITIONS, address, modules

WHOLE = [{"match": "10de:*", "mode": "passthrough"}]


class Crash(BaseException):
    """The hook was killed."""


def bind(host, driver):
    """NVML knows a card only while it is on NVIDIA's driver."""
    for module in BUSES:
        (host.sysfs.top / f"devices/pci/{address(module)}/driver").unlink(missing_ok=True)
        (host.sysfs.top / f"devices/pci/{address(module)}/driver").symlink_to(
            f"../../../bus/pci/drivers/{driver}"
        )
    host.sysfs.gpus = {address(m): Gpu(address(m), A100, "classic", []) for m in BUSES if driver == "nvidia"}


@pytest.fixture
def new_board(new_host):
    def make(driver="nvidia", fmpm=True, cards=WHOLE):
        host = new_host(nvml=True)
        host.fmpm = Fmpm()
        manager = FabricManager(host.fmpm) if fmpm else None
        host.hardware = hardware_of(host.sysfs, host.warnings, pynvml, manager, host=host.name, cards=cards)
        host.reboot()
        for module in BUSES:
            host.sysfs.add_function(address(module), "0x10de", "0x2330")
            host.library.modules[address(module)] = module
            host.library.links[address(module)] = ["switch"] * 18
        bind(host, driver)
        return host

    return make


@pytest.fixture
def host(new_board):
    host = new_board().settle()
    bind(host, "vfio-pci")
    return host.settle()


def closed(host):
    return {card.address: card.reason for card in host.view.out_of_service}


def reboot(host):
    host.fmpm.active.clear()
    host.reboot()


def test_the_module_ids_outlast_the_nvidia_driver_and_a_reboot(host):
    reboot(host)
    fabric = host.settle().view.fabric
    assert fabric.strict
    assert fabric.sets == {str(at): sorted(map(address, some)) for at, some in enumerate(PARTITIONS)}


def test_cards_whose_modules_were_never_seen_are_not_offered(new_board):
    host = new_board("vfio-pci").settle()
    assert "module id is not known" in closed(host)[address(1)]
    with pytest.raises(NoFit):
        host.claim("a", H100)
    host.fmpm.tells_buses = True
    assert (closed(host.settle()), len(host.view.fabric.sets)) == ({}, 15)


def test_an_operator_can_give_the_module_ids(new_board):
    host = new_board("vfio-pci", cards=[{"match": address(module), "module": module} for module in BUSES])
    assert host.settle().view.fabric.sets["3"] == [address(1), address(3)]


def test_a_partition_is_active_while_its_vm_runs(host):
    claim = host.claim("a", H100, 4)
    seen = []
    host.libvirt.start("a", qemu=lambda: seen.extend(host.fmpm.active))
    host.settle()
    assert [tuple(modules(claim))] == [PARTITIONS[number] for number in seen]
    assert host.fmpm.active == {int(claim.fabric_set)}
    host.libvirt.stop("a")
    assert host.fmpm.active == set()


def test_a_failed_activation_fails_the_start(host):
    host.claim("a", H100, 2)
    host.fmpm.failures["-a"] = NVLINK_ERROR
    with pytest.raises(StartFailed, match="an NVLink has failed"):
        host.libvirt.start("a")
    assert host.state_store.peek().activated == {}


@pytest.mark.parametrize("cure", ["agent", "start"])
def test_what_a_killed_hook_leaves_active_is_taken_down(host, cure):
    def crash(option):
        if option == "-a":
            raise Crash

    claim = host.claim("a", H100, 2)
    host.fmpm.after = crash
    with pytest.raises(Crash):
        host.libvirt.start("a")
    host.fmpm.after = lambda option: None
    if cure == "agent":
        assert host.settle().fmpm.active
        host.settle(601)
    else:
        host.libvirt.start("a")
    steps = ["-a", "-d"] if cure == "agent" else ["-a", "-d", "-a"]
    assert host.fmpm.calls == [f"{step} {claim.fabric_set}" for step in steps]


def test_a_vm_gets_its_partition_again_after_a_reboot_once_fabric_manager_is_up(host):
    claim = host.run("a", H100, count=8)
    reboot(host)
    host.fmpm.failures["-l"] = NO_CONNECTION
    host.clock.on_sleep = host.fmpm.failures.clear
    host.libvirt.start("a")
    assert host.settle().fmpm.active == {int(claim.fabric_set)}


def test_cards_whose_partition_will_not_go_down_are_not_offered(host):
    claim = host.run("a", H100, count=2)
    host.fmpm.failures["-d"] = NVLINK_ERROR
    host.delete("a")
    assert set(closed(host.settle())) == {device.card for device in claim.devices}
    host.fmpm.failures.clear()
    assert (closed(host.settle()), host.fmpm.active) == ({}, set())


def test_a_partition_that_someone_else_uses_is_left_alone(host):
    mine = host.claim("a", H100).devices[0].card
    other = next(address(module) for module in BUSES if address(module) != mine)
    host.fmpm.active.add(0)
    group = host.sysfs.link(f"bus/pci/devices/{other}/iommu_group")
    host.sysfs.put("../proc/77/comm", "qemu")
    (host.sysfs.top.parent / "proc/77/fd").mkdir()
    (host.sysfs.top.parent / "proc/77/fd/9").symlink_to(f"/dev/vfio/{group}")
    with pytest.raises(StartFailed, match=r"0 is active and process 77 \(qemu\) has it open"):
        host.libvirt.start("a")
    assert host.settle().fmpm.calls == []


def test_a_copy_of_a_running_domain_does_not_take_its_partition_down(host):
    host.run("a", H100, count=2)
    original = host.libvirt.defined["a"]
    copy = original.replace("<name>a<", "<name>copy<").replace(read_domain(original).uuid, "0" * 32)
    with pytest.raises(StartFailed):
        host.libvirt.start(host.libvirt.define(copy))
    assert len(host.fmpm.calls) == 1


def test_while_fabric_manager_is_away_the_board_takes_nothing_new(host):
    host.fmpm.failures["-l"] = NO_CONNECTION
    assert len(closed(host.settle())) == 8
    assert len(host.view.fabric.sets) == 15


@pytest.mark.parametrize("running", [False, True])
def test_a_restarted_fabric_manager_is_told_only_an_empty_list(host, running):
    if running:
        host.run("a", H100)
    host.fmpm.failures["-l"] = NOT_CONFIGURED
    host.settle()
    assert ("--set-activated-list" in host.fmpm.calls) != running
    assert any("--set-activated-list" in warning for warning in host.warnings) == running


def test_fmpm_on_a_host_with_no_switches_changes_nothing(new_board):
    host = new_board("vfio-pci")
    host.fmpm.failures["-l"] = NO_CONNECTION
    host.settle().run("a", H100, count=3)
    assert (host.view.fabric, closed(host)) == (None, {})


def test_bridges_are_read_from_nvml_and_remembered(new_board):
    host = new_board(fmpm=False)
    a, b, c, d = map(address, (5, 7, 6, 8))
    host.library.links = {a: [b] * 12, b: [a] * 12, c: [None, d], d: [None, c]}
    host.settle()
    bind(host, "vfio-pci")
    fabric = host.settle().view.fabric
    assert (fabric.strict, fabric.sets) == (False, {f"bridge-{a}": [a, b], f"bridge-{c}": [c, d]})
    host.library.links = {}
    bind(host, "nvidia")
    assert host.settle().view.fabric is None


def test_bridges_that_an_operator_declared_outlast_the_agents_reports(new_board):
    host = new_board("vfio-pci", fmpm=False).settle()
    declared = host.view
    declared.fabric = {"sets": {"pair": [address(5), address(7)]}}
    host.admin.put_host(host.name, declared)
    assert list(host.settle(400).view.fabric.sets) == ["pair"]


def test_a_capture_has_the_board(host, tmp_path):
    write_capture(host.hardware, {}, tmp_path / "a.zip", host.state_store.peek().links)
    capture = read_capture(tmp_path / "a.zip")
    assert discover(replayed(capture, None, print), {}, capture.links).fabric == host.view.fabric


@pytest.mark.parametrize(
    ("program", "words"),
    [("raise SystemExit(-9)", "does not answer"), ("print('Usage')", "did not print a list of partitions")],
)
def test_a_real_process_that_fails_is_reported(program, words):
    with pytest.raises(FabricError, match=words):
        FabricManager.behind([sys.executable, "-I", "-S", "-c", program]).partitions()
