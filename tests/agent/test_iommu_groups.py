"""A claim owns all that must go with its device, and nothing that must go together is offered twice."""

import shutil
import uuid
import xml.etree.ElementTree as ET

import pytest

from earmark import InvalidInput, NoFit
from earmark.client.domain_xml import read_domain
from earmark.core.findings.fleet import SETTLING_SECONDS, reconcile_fleet
from tests.agent.fake_sysfs import A100
from tests.agent.rig import StartFailed, definition
from tests.agent.test_reports import adopted
from tests.support.fleets import host as host_spec
from tests.support.fleets import vm

GPU, AUDIO = "0000:21:00.0", "0000:21:00.1"
GPU2, AUDIO2 = "0000:22:00.0", "0000:22:00.1"
OTHER = "0000:23:00.0"


def add_card(host, bus, group, audio_group=None, driver="vfio-pci"):
    """An L4 with an audio function, which is on the host's driver until a VM starts."""
    host.sysfs.add_function(f"0000:{bus}:00.0", "0x10de", "0x27b8", driver=driver, group=group)
    host.sysfs.add_function(
        f"0000:{bus}:00.1", "0x10de", "0x10f0", "0x040300", "snd_hda_intel", group=audio_group or group
    )


@pytest.fixture
def two_cards(new_host):
    def make(name="h1", groups=(1, 2)):
        host = new_host(name)
        add_card(host, 21, groups[0])
        add_card(host, 22, groups[1])
        return host.settle()

    return make


def sources(xml):
    return sorted(read_domain(xml).sources)


@pytest.mark.parametrize("audio_group", [1, 2], ids=["one group", "split by ACS"])
def test_a_claim_gets_every_function_of_its_card_and_no_bridge(new_host, audio_group):
    host = new_host()
    add_card(host, 21, 1, audio_group)
    host.sysfs.add_function("0000:00:01.1", "0x1022", "0x1483", "0x060400", "pcieport", group=1)
    host.sysfs.add_function("0000:00:01.0", "0x1022", "0x1482", "0x060000", group=1)
    host.settle().run("a", "L4")
    assert sources(host.libvirt.defined["a"]) == [GPU, AUDIO]
    assert (host.view.iommu_groups, host.warnings) == ([[GPU, AUDIO]], [])


def test_an_integrated_gpu_leaves_the_hosts_own_functions_behind(new_host):
    host = new_host()
    add_card(host, 21, 1, 2)
    host.sysfs.add_function("0000:21:00.3", "0x1022", "0x1639", "0x0c0330", "xhci_hcd")
    assert host.settle().view.iommu_groups == [[GPU, AUDIO]]


def test_two_gpus_of_one_group_go_to_one_claim(two_cards):
    host = two_cards(groups=(1, 1))
    host.run("a", "L4")
    assert sources(host.libvirt.defined["a"]) == [GPU, AUDIO, GPU2, AUDIO2]
    with pytest.raises(NoFit):
        host.claim("b", "L4")
    assert f"{GPU2} is not offered: it cannot be parted from {GPU}" in host.warnings[0]
    assert host.settle().remnants == []


@pytest.mark.parametrize(
    ("kind", "driver", "offered"),
    [
        ("0x020000", "igb", False),
        ("0x010802", "nvme", False),
        ("0x030000", "nouveau", False),
        ("0x060100", "lpc_ich", False),
        ("0x020000", "vfio-pci", True),
        ("0x020000", "pci-stub", True),
        ("0x068000", None, True),
    ],
)
def test_a_card_is_offered_only_if_the_host_uses_nothing_in_its_group(new_host, kind, driver, offered):
    host = new_host()
    add_card(host, 21, 1)
    host.sysfs.add_function(OTHER, "0x8086", "0x1521", kind, driver, group=1)
    view = host.settle().view
    if offered:
        assert (view.available, view.iommu_groups) == ({"L4": 1}, [[GPU, AUDIO, OTHER]])
    else:
        assert view.available == {}
        assert f"with {OTHER}, which the host's driver {driver} uses" in host.warnings[0]


def test_a_vm_does_not_take_a_disk_that_the_host_began_to_use_after_the_claim(new_host):
    host = new_host()
    add_card(host, 21, 1)
    host.sysfs.add_function(OTHER, "0x8086", "0x0953", "0x010802", group=1)
    host.settle().claim("a", "L4")
    host.sysfs.add_function(OTHER, "0x8086", "0x0953", "0x010802", "nvme", group=1)
    with pytest.raises(StartFailed, match=r"cannot go to a VM now: .* the host's driver nvme"):
        host.libvirt.start("a")


def test_an_ignored_card_is_not_handed_out_with_its_neighbour(new_host):
    host = new_host(cards=[{"match": GPU2, "ignore": True}])
    add_card(host, 21, 1)
    add_card(host, 22, 1)
    assert host.settle().view.available == {}
    assert "which a rule says to ignore" in host.warnings[0]


def test_a_rule_for_every_function_offers_the_card_once(new_host):
    host = new_host(cards=[{"match": "0000:21:*", "mode": "passthrough"}])
    add_card(host, 21, 1, 2, driver="nouveau")
    assert host.settle().view.available == {"L4": 1}


@pytest.mark.parametrize("fault", ["no IOMMU group", "without an IOMMU"])
def test_without_an_iommu_nothing_is_passed_through(new_host, fault):
    host = new_host(cards=[{"match": GPU, "mode": "passthrough"}])
    add_card(host, 21, 1)
    if fault == "no IOMMU group":
        shutil.rmtree(host.sysfs.top / "kernel/iommu_groups/1")
        (host.sysfs.top / f"devices/pci/{GPU}/iommu_group").unlink()
    else:
        host.sysfs.put("kernel/iommu_groups/1/name", "vfio-noiommu")
    assert (host.settle().view.available, fault in host.warnings[0]) == ({}, True)


@pytest.mark.parametrize(("card_group", "room"), [(9, 2), (1, 1)])
def test_vfs_that_share_a_group_count_once_and_not_at_all_with_their_card(new_host, card_group, room):
    host = new_host()
    host.sysfs.add_function(GPU, "0x1002", "0x74a1", "0x120000", "gim", group=card_group)
    for number, group in enumerate((1, 1, 2), start=1):
        host.sysfs.add_function(f"0000:21:02.{number}", "0x1002", "0x74b5", "0x120000", card=GPU, group=group)
    assert host.settle().view.available == {"1002-74a1-VF": room}
    assert host.view.iommu_groups == ([["0000:21:02.1", "0000:21:02.2"]] if room == 2 else [])


def test_a_vgpu_function_needs_a_group_of_its_own(new_host):
    host = new_host()
    gpu = host.sysfs.add_gpu("41", A100, "vendor")
    (host.sysfs.top / f"devices/pci/{gpu.vfs[0]}/iommu_group/devices/{gpu.vfs[1]}").touch()
    assert host.settle().view.cards[0].vfs == gpu.vfs[2:]


@pytest.mark.parametrize(
    ("driver", "managed"), [("vfio-pci", "yes"), ("nvgrace_gpu_vfio_pci", "no"), ("some_vendor", "no")]
)
def test_a_card_on_a_variant_driver_is_found_and_left_on_it(new_host, driver, managed):
    host = new_host()
    host.sysfs.add_function(GPU, "0x10de", "0x27b8", driver=driver)
    if driver == "some_vendor":
        host.sysfs.put(f"devices/pci/{GPU}/vfio-dev/vfio0/dev", "511:0")
    host.settle().claim("a", "L4")
    assert ET.fromstring(host.libvirt.defined["a"]).find("devices/hostdev").get("managed") == managed


def in_guest_slots(xml):
    for function in range(2):
        xml = xml.replace("</source></hostdev>", f"</source><address function='{function}'/></hostdev>", 1)
    return xml


@pytest.mark.parametrize("way", ["merge", "migrate hook"])
@pytest.mark.parametrize("listed", [True, False], ids=["listed", "added by hand"])
def test_a_cards_functions_move_with_it_and_keep_their_places_in_the_guest(two_cards, way, listed):
    source, target = two_cards(), two_cards("h2")
    target.run("resident", "L4")
    source.run("a", "L4")
    xml = in_guest_slots(source.libvirt.defined["a"])
    if not listed:
        xml = xml.replace(f'<earmark:function source="{AUDIO}"/>', "")
    assert ("earmark:function" in xml) == listed
    claim = source.admin.move("a", {"host": "h2"})
    moved = source.admin.domain_xml(claim, xml, moved=True) if way == "merge" else target.hook("migrate", xml)
    assert read_domain(moved).sources == (GPU2, AUDIO2)
    assert [a.get("function") for a in ET.fromstring(moved).findall("devices/hostdev/address")] == ["0", "1"]
    target.libvirt.start(target.libvirt.define(moved))


def test_a_move_to_a_smaller_group_leaves_nothing_of_the_larger(two_cards):
    source, target = two_cards(groups=(1, 1)), two_cards("h2")
    source.run("a", "L4")
    claim = source.admin.move("a", {"host": "h2"})
    by_hand = definition("a", GPU, AUDIO, GPU2, AUDIO2)
    for xml in (source.libvirt.defined["a"], by_hand):
        assert sources(target.admin.domain_xml(claim, xml, moved=True)) == [GPU, AUDIO]


def test_no_other_domain_starts_with_a_part_of_a_claims_group(two_cards):
    host = two_cards()
    host.claim("a", "L4")
    host.settle().libvirt.define(definition("b", AUDIO))
    with pytest.raises(StartFailed, match=f"{AUDIO} goes with L4 {GPU} .* belongs to the claim a"):
        host.libvirt.start("b")


def test_a_domain_with_any_part_of_a_group_has_it_all(two_cards):
    host = two_cards(groups=(1, 1))
    host.libvirt.start(host.libvirt.define(definition("old", GPU2, AUDIO2)))
    [remnant] = host.settle().view.agent.remnants
    assert (remnant.address, remnant.reason) == (GPU, "the domain old runs with it")
    assert [device.address for device in adopted(host).claims[0].devices] == [GPU]
    host.libvirt.stop("old")
    host.libvirt.start("old")

    host.admin.release("old")
    assert "old still uses it" in host.settle().view.agent.remnants[0].reason
    host.libvirt.stop("old")
    assert host.settle().view.available == {"L4": 1}


def test_a_claim_from_before_groups_were_read_keeps_its_neighbour_from_being_offered(new_host):
    host = new_host()
    add_card(host, 21, 1)
    add_card(host, 22, 1)
    host.admin.put_host("h1", host_spec(cards=[{"address": GPU2, "model": "L4", "mode": "passthrough"}]))
    host.claim("early", "L4")
    host.admin.confirm("early")
    assert host.settle().view.available == {"L4": 0}
    assert "the claim early has part of its IOMMU group" in host.view.agent.remnants[0].reason
    host.libvirt.start("early")


def test_findings_know_what_goes_with_a_card(two_cards, memory):
    def findings():
        found = []
        memory.run(lambda turn: found.extend(reconcile_fleet(turn.fleet, turn.now + SETTLING_SECONDS)))
        return [finding.detail for finding in found]

    host = two_cards(groups=(1, 1))
    add_card(host, 23, 3)
    host.settle().run("a", "L4")
    host.settle(1)
    assert findings() == []
    host.libvirt.defined["b"] = definition("b", "0000:23:00.1")
    host.libvirt.running.add("b")
    host.settle(1)
    assert findings() == ["The domain b has the card 0000:23:00.1, and no claim."]


def whole(address):
    return {"address": address, "model": "L4", "mode": "passthrough"}


def test_a_host_written_by_hand_can_list_its_groups(fleet):
    fleet.put_host("h1", host_spec(cards=[whole(GPU)], iommu_groups=[["21:00.1", "00000000:21:00.0"]]))
    assert fleet.put_host("h1", fleet.get_host("h1")).iommu_groups == [[GPU, AUDIO]]
    assert sources(fleet.domain_xml(fleet.claim("a", vm(gpu="L4")), "<domain/>")) == [GPU, AUDIO]


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([[GPU, GPU2]], "can only go to one VM, and both are offered"),
        ([[GPU, AUDIO], [GPU2, "21:00.1"]], rf"iommu_groups\[1\]: The address {AUDIO} is given twice"),
        ([[GPU, OTHER]], "is divided among VMs"),
    ],
)
def test_groups_that_would_be_offered_twice_are_refused(fleet, groups, cause):
    cards = [whole(GPU), whole(GPU2), {"address": OTHER, "model": "T4"}]
    with pytest.raises(InvalidInput, match=cause):
        fleet.put_host("h1", host_spec(cards=cards, iommu_groups=groups))


def test_a_claim_never_has_one_function_of_a_group_while_another_is_on_offer(fleet):
    grouped = host_spec(cards=[whole(GPU), whole(GPU2) | {"profiles": []}], iommu_groups=[[GPU, GPU2]])
    fleet.put_host("h1", host_spec(cards=[whole(GPU2)]))
    fleet.claim("a", vm(gpu="L4"))
    with pytest.raises(InvalidInput, match=f"iommu_groups: A claim would have {GPU2} while {GPU}"):
        fleet.put_host("h1", grouped)
    fleet.put_host("h2", grouped)
    device = {"profile": "L4", "card": GPU2, "address": GPU2, "uuid": str(uuid.uuid4())}
    with pytest.raises(InvalidInput, match=f"devices: A claim would have {GPU2} while {GPU}"):
        fleet.adopt("h2", [{"name": "b", "domain": str(uuid.uuid4()), "resources": {}, "devices": [device]}])
