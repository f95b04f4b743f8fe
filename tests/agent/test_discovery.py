"""What the agent makes of a host's sysfs, with and without NVML."""

import os
import random
import sys
import uuid

import msgspec
import pynvml
import pytest

from earmark.agent.discovery import discover
from earmark.agent.drivers.mdev import SriovMdev
from earmark.agent.drivers.vendor_vfio import VendorVfio
from earmark.agent.environment import real_hardware
from earmark.agent.settings import Settings
from earmark.agent.sysfs import Sysfs
from tests.agent.fake_sysfs import A100, L40S, P40, T4, Board, Type


def found(host):
    return discover(host.hardware, {})


def with_room(spec):
    return {profile: count for profile, count in spec.available.items() if count}


def test_what_is_discovered_can_be_put_and_gives_the_same_room(new_host, fleet):
    host = new_host()
    host.sysfs.add_node(0, "0-15,32-47", 128)
    host.sysfs.add_node(1, "16-31,48-63", 64)
    host.sysfs.add_gpu("3b", T4)
    host.sysfs.add_gpu("41", A100, "sriov", vfs=16, node=1)
    host.sysfs.add_gpu("81", L40S, "vendor", vfs=8, node=-1)
    host.sysfs.add_function("0000:00:02.0", "0x1a03", "0x2000", kind="0x030000", driver="ast")
    host.sysfs.add_function("0000:05:00.0", "0x8086", "0x1572", kind="0x020000", driver="i40e")
    host.sysfs.add_function("0000:05:02.0", "0x8086", "0x154c", card="0000:05:00.0")
    spec = found(host)
    assert spec.resources == {"VCPU": 64, "MEMORY_MB": 192 * 1024}
    assert [(card.model, len(card.vfs or ()), card.provider, card.attach) for card in spec.cards] == [
        ("8086-1572", 1, "numa0", "managed-pci"),
        ("T4", 0, "numa0", None),
        ("A100-40GB", 16, "numa1", None),
        ("L40S", 8, None, "pci"),
    ]
    assert (spec.available["A100-20C"], spec.available["L40S-4Q"], spec.available["T4-1Q"]) == (2, 8, 16)
    assert fleet.put_host("h1", msgspec.to_builtins(spec)).available == spec.available
    assert (host.warnings, host.sysfs.writes) == ([], [])


def test_numa_nodes_can_carry_the_cpus_and_memory(new_host):
    host = new_host(
        numa=True, reserved={"VCPU": 3}, allocation_ratios={"VCPU": 2}, resources={"DISK_GB": 900}
    )
    host.sysfs.add_node(0, "0-7", 32)
    host.sysfs.add_node(1, "8-15", 32)
    host.sysfs.add_node(2, "", 16)
    view = host.settle().view
    assert view.resources == {"DISK_GB": 900}
    assert view.capacity == {"DISK_GB": 900, "VCPU": 26, "MEMORY_MB": 64 * 1024}
    assert [view.children[node].resources["VCPU"].reserved for node in ("numa0", "numa1")] == [2, 1]


def test_rules_choose_cards_and_types(new_host):
    rules = [
        {"match": "10DE:1EB8", "profiles": ["*Q"], "caps": {"T4-1Q": 2}},
        {"match": "0000:3c:*", "ignore": True},
        {"match": "0000:3d:00.0", "mode": "passthrough", "profiles": ["*"]},
    ]
    host = new_host(cards=rules)
    for bus in ("3b", "3c", "3d"):
        host.sysfs.add_gpu(bus, T4)
    assert found(host).available == {"T4-1Q": 2, "T4-2Q": 8, "T4-4Q": 4, "T4-8Q": 2, "T4-16Q": 1, "T4": 1}


@pytest.mark.parametrize("style", ["classic", "sriov", "vendor"])
def test_a_card_that_the_catalogue_lacks_holds_one_type_at_a_time(with_card, style):
    host = with_card(Board("0x1b38", (*P40.types, Type(53, "GRID P40-24Q", 24, 1))), style, vfs=16)
    assert (host.view.cards[0].model, host.view.available) == (
        "P40",
        {"P40-2Q": 12, "P40-8Q": 3, "P40-24Q": 1},
    )
    host.run("a", "P40-8Q")
    host.restart_agent()
    assert host.settle().view.available == {"P40-2Q": 0, "P40-8Q": 2, "P40-24Q": 0}


def test_the_counts_of_an_unknown_cards_vfs_are_never_summed(new_host):
    host = new_host()
    host.sysfs.add_gpu("41", P40, "sriov", vfs=8)
    for description in host.sysfs.top.glob("devices/pci/*/mdev_supported_types/*/description"):
        description.unlink()
    assert found(host).available == {"P40-2Q": 1, "P40-8Q": 1}


def test_a_full_vendor_vfio_card_is_known_though_it_names_no_type(new_host):
    host = new_host()
    gpu = host.sysfs.add_gpu("41", L40S, "vendor")
    host.sysfs.make(gpu, "L40S-48Q", gpu.vfs[0])
    spec = found(host)
    assert (spec.cards[0].model, spec.available["L40S-48Q"], with_room(spec)) == ("L40S", 0, {})


@pytest.mark.parametrize("nvml", [False, True])
@pytest.mark.parametrize(("series_mix", "room"), [(True, {"T4-4Q": 3, "T4-4C": 3}), (False, {"T4-4Q": 3})])
def test_series_mix_only_where_the_driver_allows(with_card, nvml, series_mix, room):
    host = with_card(T4, nvml=nvml, series_mix=series_mix)
    host.run("a", "T4-4Q")
    assert with_room(host.settle().view) == room


def test_nvml_gives_the_placements_and_is_left_closed(with_card):
    small, large = Type(1, "NVIDIA RTX Pro-DC-24Q", 24, 4, (0, 72)), Type(2, "RTX Pro-DC-48Q", 48, 2, (24,))
    host = with_card(Board("0x2bb5", (small, large)), "vendor", nvml=True, mode="mixed")
    assert host.view.available == {"Pro-DC-24Q": 2, "Pro-DC-48Q": 1}
    assert host.run("a", "Pro-DC-48Q").devices[0].start == 24
    assert host.library.open == 0


def test_a_host_without_the_nvidia_library_uses_the_catalogue(with_card):
    host = with_card(T4, nvml=True)
    host.library.failure = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
    assert (found(host).cards[0].layout, found(host).available["T4-4Q"]) == (None, 4)


def test_mig_without_nvml_offers_nothing_and_says_why(with_card):
    host = with_card(A100, "sriov", mode="mig")
    assert host.view.available == {}
    assert "NVML is needed" in host.warnings[0]


SETUPS = {
    "classic": (T4, "classic", {}),
    "sriov": (A100, "sriov", {}),
    "vendor": (L40S, "vendor", {"vfs": 6}),
    "mixed vendor": (L40S, "vendor", {"vfs": 8, "mode": "mixed", "nvml": True}),
    "mixed mdev": (L40S, "sriov", {"vfs": 8, "mode": "mixed", "nvml": True}),
    "mixed by the operator's word": (
        L40S, "vendor", {"vfs": 8, "mode": "mixed", "settings": {"cards": [{"match": "*", "mode": "mixed"}]}},
    ),
    "mig vendor": (A100, "vendor", {"vfs": 8, "mode": "mig", "nvml": True}),
    "mig mdev": (A100, "sriov", {"vfs": 8, "mode": "mig", "nvml": True}),
}  # fmt: skip


def places(gpu):
    return {key: (v.type, v.parent, v.start, gpu.instances.get(v.instance)) for key, v in gpu.vgpus.items()}


@pytest.mark.parametrize("setup", SETUPS)
def test_whatever_is_offered_can_be_made_and_restored_and_nothing_is_left_behind(with_card, setup):
    board, style, traits = SETUPS[setup]
    host, chance, running = with_card(board, style, **traits), random.Random(setup), []
    idle = host.view.available
    for step in range(14):
        offered = sorted(with_room(host.view))
        if offered and (not running or chance.random() < 0.7):
            running.append(host.run(f"vm{step}", chance.choice(offered)))
        else:
            host.delete(running.pop(chance.randrange(len(running))).name)
        host.agent.step()
        claimed = [device for claim in running for device in claim.devices]
        assert len(host.gpu.vgpus) == len(claimed)
        assert host.remnants == []
        if host.gpu.mode == "mig":
            backing = {v.parent: host.gpu.instances[v.instance] for v in host.gpu.vgpus.values()}
            assert backing == {device.address: (device.profile, device.start) for device in claimed}
    before = places(host.gpu)
    host.reboot()
    host.gpu.mode = "mixed" if "word" in setup else host.gpu.mode
    host.sysfs.enable(host.gpu)
    assert places(host.settle().gpu) == before
    for claim in running:
        host.admin.release(claim.name)
    host.agent.step()
    assert host.view.available == idle
    assert (host.gpu.vgpus, host.gpu.instances, host.warnings) == ({}, {}, [])


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


def make_directory(path):
    path.unlink()
    path.mkdir()


ODDITIES = {
    "empty": lambda path: path.write_text(""),
    "words": lambda path: path.write_text("N/A\n"),
    "negative": lambda path: path.write_text("-1\n"),
    "bytes": lambda path: path.write_bytes(b"\xff\xfe\x00"),
    "missing": lambda path: path.unlink(),
    "pipe": make_pipe,
    "directory": make_directory,
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_odd_entry_skips_that_device_with_a_warning(new_host, oddity):
    host = new_host()
    classic, vendor = host.sysfs.add_gpu("3b", T4), host.sysfs.add_gpu("41", L40S, "vendor")
    pci = host.sysfs.top / "devices/pci"
    ODDITIES[oddity](pci / classic.address / "mdev_supported_types/nvidia-230/available_instances")
    ODDITIES[oddity](pci / vendor.vfs[0] / "nvidia/current_vgpu_type")
    ODDITIES[oddity](host.sysfs.top / "devices/system/node/node0/meminfo")
    spec = found(host)
    assert ("T4-1Q" in spec.available, spec.available["T4-2Q"], spec.available["L40S-4Q"]) == (False, 8, 3)
    for skipped in ("type nvidia-230", f"function {vendor.vfs[0]}", "NUMA node0"):
        assert any(skipped in warning for warning in host.warnings)


@pytest.mark.parametrize("setup", ["vendor", "mixed vendor", "mig vendor"])
def test_a_function_that_cannot_be_read_and_may_hold_a_vgpu_closes_its_card(with_card, setup):
    board, style, traits = SETUPS[setup]
    host, profile = with_card(board, style, **traits), "A100-3-20C" if "mig" in setup else "L40S-24Q"
    host.gpu.instances |= {1: ("3g.20gb", 0)} if "mig" in setup else {}
    host.gpu.computing.update(host.gpu.instances)
    host.sysfs.make(host.gpu, profile, host.gpu.vfs[0])
    room = with_room(host.settle().view)
    host.sysfs.put(f"devices/pci/{host.gpu.vfs[0]}/nvidia/current_vgpu_type", "?")
    assert with_room(found(host)) == with_room(host.settle().view) == {}
    assert ("foreign", "unknown") in host.remnants
    host.sysfs.show(host.gpu)
    assert with_room(host.settle().view) == room != {}


def test_a_claims_own_function_that_cannot_be_read_counts_once_and_is_not_freed(with_card):
    host = with_card(L40S, "vendor", settings={"restore_seconds": 0})
    [device] = host.run("a", "L40S-24Q").devices
    host.sysfs.put(f"devices/pci/{device.address}/nvidia/current_vgpu_type", "?")
    assert (with_room(host.settle().view), host.remnants) == ({"L40S-24Q": 1}, [])
    host.delete("a")
    assert (with_room(host.settle().view), host.remnants) == ({"L40S-24Q": 1}, [("cleaning", "L40S-24Q")])


@pytest.mark.parametrize(("style", "driver"), [("sriov", SriovMdev), ("vendor", VendorVfio)])
@pytest.mark.parametrize("mode", ["equal", "mig"])
def test_a_survey_discovers_each_card_once(with_card, monkeypatch, style, driver, mode):
    host, calls, real = with_card(A100, style, nvml=True, mode=mode), [], driver.discover
    monkeypatch.setattr(driver, "discover", lambda self: calls.append(self) or real(self))
    assert ([card.mode for card in found(host).cards], len(calls)) == ([mode], 1)


def test_a_name_that_the_server_would_refuse_skips_only_its_card(new_host):
    host = new_host()
    host.sysfs.add_gpu("3b", Board("0x0001", (Type(1, "GRID ../X-1Q", 1, 4),)))
    host.sysfs.add_gpu("3c", T4)
    assert [card.model for card in host.settle().view.cards] == ["T4"]
    assert "Skipping card 0000:3b:00.0" in host.warnings[0]


def test_an_mdev_of_an_unknown_type_closes_its_card(new_host):
    host = new_host()
    gpu = host.sysfs.add_gpu("3b", T4)
    (host.sysfs.top / "devices/pci" / gpu.address / str(uuid.uuid4())).mkdir()
    assert with_room(found(host)) == with_room(host.settle().view) == {}


def test_a_refused_write_raises_at_once_and_not_at_close():
    with pytest.raises(OSError, match="No space left"):
        Sysfs("/dev").write("full", "1")


OUTSIDE_DRIVER = """
from earmark.agent.drivers import DeviceType, FoundCard

class Fpga:
    def __init__(self, context): pass
    def discover(self):
        types = {"FPGA-half": DeviceType("h", 2, 1), "FPGA-whole": DeviceType("w", 1, 2)}
        return [FoundCard(address="fpga0", attach="mdev", model="FPGA", mode="mixed", types=types)]
    def observe(self, card): return []
"""


def test_an_outside_driver_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "fpga_driver.py").write_text(OUTSIDE_DRIVER)
    (tmp_path / "fpga-1.dist-info").mkdir()
    (tmp_path / "fpga-1.dist-info/METADATA").write_text("Name: fpga\nVersion: 1\n")
    (tmp_path / "fpga-1.dist-info/entry_points.txt").write_text(
        "[earmark.drivers]\nfpga = fpga_driver:Fpga\nbroken = fpga_driver:Missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    warnings = []
    spec = discover(real_hardware(Settings(sysfs=str(tmp_path)), warnings.append), {})
    del sys.modules["fpga_driver"]
    assert spec.available == {"FPGA-half": 2, "FPGA-whole": 1}
    assert ["Skipping the driver broken" in warning for warning in warnings] == [True]


def test_a_card_that_its_driver_finds_before_any_of_its_functions_offers_nothing(new_host, monkeypatch):
    host = new_host()
    host.sysfs.add_gpu("41", A100, "sriov")
    early = [msgspec.structs.replace(card, vfs=()) for card in host.hardware.survey({}).cards.values()]
    monkeypatch.setattr(SriovMdev, "discover", lambda _: early)
    assert found(host).available == {}
    assert host.warnings == ["Skipping card 0000:41:00.0: none of its virtual functions has appeared."]
