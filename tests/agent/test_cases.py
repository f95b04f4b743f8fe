"""The public bug reports that concern the host, each with its right outcome."""

import threading
import uuid
from functools import partial

import pytest

from earmark import NoFit
from tests.agent.fake_sysfs import A100, L40S, T4
from tests.agent.rig import StartFailed, definition
from tests.support.fleets import race, vm


def bad_config():
    raise StartFailed("QEMU refused the configuration")


def source_of(claim):
    [device] = claim.devices
    return device.address or device.uuid


def test_two_vms_never_share_a_vgpu_f1(with_card):
    host = with_card(T4)
    claims, refusals = race([partial(host.claim, f"vm{n}", "T4-4Q") for n in range(16)])
    assert (len(claims), len(refusals)) == (4, 12)

    # All four are between their claim and their running at once, and the first then fails.
    all_prepared, failed = threading.Barrier(4), claims[0]

    def start(claim):
        def qemu():
            all_prepared.wait()
            assert len(host.sysfs.devices()) == 4
            all_prepared.wait()
            if claim is failed:
                bad_config()

        try:
            host.libvirt.start(claim.name, qemu)
        except StartFailed:
            return claim

    assert [claim for claim in race([partial(start, claim) for claim in claims])[0] if claim] == [failed]
    assert set(host.sysfs.devices()) == {source_of(claim) for claim in claims[1:]}
    assert {claim.state for claim in host.admin.claims()} == {"active"}
    late = host.settle().run("late", "T4-4Q")
    assert set(host.sysfs.devices()) == {source_of(claim) for claim in (*claims[1:], late)}


@pytest.mark.parametrize("style", ["sriov", "vendor"])
def test_vfs_offer_only_what_their_card_has_f4(new_host, style):
    host = new_host()
    for bus in ("41", "81"):
        host.sysfs.add_gpu(bus, A100, style, vfs=16)
    counts = [host.settle().view.available["A100-20C"]]
    claims = []
    for n in range(4):
        claims.append(host.run(f"vm{n}", "A100-20C"))
        counts.append(host.settle().view.available["A100-20C"])
    assert counts == [4, 3, 2, 1, 0]
    with pytest.raises(NoFit):
        host.claim("fifth", "A100-20C")
    host.delete("vm1")
    assert host.settle().view.available["A100-20C"] == 1
    assert host.run("fifth", "A100-20C").devices[0].card == claims[1].devices[0].card


def test_a_type_is_capped_with_no_address_listed_f4(with_card):
    host = with_card(A100, "sriov", settings={"cards": [{"match": "*", "caps": {"A100-10C": 3, "T4-4Q": 1}}]})
    assert host.view.available["A100-10C"] == 3


def test_racing_claims_get_distinct_devices_and_the_host_checks_again_c1(with_card, fleet):
    hosts = {f"h{n}": with_card(T4, name=f"h{n}") for n in range(10)}
    admin = hosts["h0"].admin
    claims, refusals = race([partial(admin.claim, f"vm{n}", vm(gpu="T4-2Q")) for n in range(100)])
    assert (len({source_of(claim) for claim in claims}), len(refusals)) == (80, 20)

    host = hosts["h0"]
    here = [claim for claim in claims if claim.host == "h0"]
    for claim in here:
        host.libvirt.start(host.libvirt.define(admin.domain_xml(claim, definition(claim.name))))
    host.libvirt.stop(here[0].name)
    greedy = admin.domain_xml(here[0], definition("greedy", source_of(here[1])))
    with pytest.raises(StartFailed, match=f"belongs to the claim {here[1].name}"):
        host.libvirt.start(host.libvirt.define(greedy))
    astray = next(claim for claim in claims if claim.host == "h1")
    with pytest.raises(StartFailed, match="h0 has no claim"):
        host.libvirt.start(host.libvirt.define(admin.domain_xml(astray, definition("astray"))))
    assert set(host.sysfs.devices()) == {source_of(claim) for claim in here}
    assert fleet.get_claim(astray.name).state == "held"


def test_each_start_gets_its_own_slice_whatever_the_order_c2(with_card):
    host = with_card(L40S, "vendor", nvml=True, mode="mixed")
    claims = [host.claim("a", "L40S-4Q"), host.claim("b", "L40S-12Q"), host.claim("c", "L40S-24Q")]
    host.libvirt.start("c", qemu=lambda: host.libvirt.start("b", qemu=lambda: host.libvirt.start("a")))
    assert {vf: (v.type.name, v.start) for vf, v in host.gpu.vgpus.items()} == {
        d.address: (f"NVIDIA {d.profile}", d.start) for claim in claims for d in claim.devices
    }


@pytest.mark.parametrize("style", ["classic", "vendor"])
def test_a_device_is_not_offered_until_it_is_clean_c5(with_card, style):
    host = with_card(A100, style)
    [device] = host.run("a", "A100-40C").devices
    host.delete("a")
    key = device.address or device.uuid
    host.sysfs.held.add(key)
    for _ in range(6):
        with pytest.raises(NoFit, match="clean"):
            host.claim("b", "A100-40C")
        host.settle(10)
    host.sysfs.close(key)
    host.settle().run("b", "A100-40C")


def test_a_preview_reserves_nothing_and_a_failed_start_releases_all_c19(new_host):
    host = new_host()
    host.sysfs.add_function("0000:c1:00.0", "0x1002", "0x74a1", kind="0x120000", driver="gim")
    host.sysfs.add_function("0000:c1:02.0", "0x1002", "0x74b5", card="0000:c1:00.0")
    preview = host.settle().admin.claim("a", vm(gpu="1002-74a1-VF"), dry_run=True)
    assert 'managed="yes"' in host.admin.domain_xml(preview)
    assert host.view.available == {"1002-74a1-VF": 1}

    host.claim("a", "1002-74a1-VF", resources={"VCPU": 4})
    with pytest.raises(StartFailed, match="QEMU"):
        host.libvirt.start("a", qemu=bad_config)
    assert (list(host.admin.claims()), host.view.used["VCPU"]) == ([], 0)
    assert source_of(host.settle().run("b", "1002-74a1-VF")) == "0000:c1:02.0"


@pytest.mark.parametrize("style", ["sriov", "vendor"])
def test_devices_come_back_before_the_host_takes_work_c20(with_card, style):
    host = with_card(A100, style)
    host.run("a", "A100-10C")
    host.run("b", "A100-10C")
    before = dict(host.gpu.vgpus)

    host.reboot()
    for _ in range(3):
        host.settle(10)
        assert "is not there" in host.view.agent.waiting
        with pytest.raises(NoFit, match="reconcile"):
            host.claim("c", "A100-10C")
    assert host.admin.violations() == []
    host.sysfs.enable(host.gpu)
    host.line.before = lambda request: request.body and opened.append(dict(host.gpu.vgpus))
    opened = []
    host.settle()
    assert opened[0] == before
    host.libvirt.start("a")
    host.run("c", "A100-10C")


def test_a_lost_card_fails_the_start_visibly_and_stays_claimed_c21(new_host):
    host = new_host()
    host.sysfs.add_function("0000:41:00.0", "0x10de", "0x20f1", driver="vfio-pci")
    claim = host.settle().run("a", "A100-40GB")
    host.reboot()
    host.libvirt.start("a")
    assert host.settle().admin.evidence("h1").domains[0].devices[0].card == "0000:41:00.0"

    host.reboot()
    host.libvirt.define(host.libvirt.defined["a"].replace("hostdev", "lost"))
    with pytest.raises(StartFailed, match="does not have the devices of the claim a"):
        host.libvirt.start("a")
    host.libvirt.define(host.admin.domain_xml(claim, definition("a")))
    (host.sysfs.top / "bus/pci/devices/0000:41:00.0").unlink()
    with pytest.raises(StartFailed, match=r"card 0000:41:00\.0 is not there"):
        host.libvirt.start("a")
    host.settle().settle(301)
    assert host.admin.get_claim("a").devices == claim.devices
    assert not host.view.agent.reconciling
    assert [violation.claims for violation in host.admin.violations()] == [["a"]]


def test_a_suspended_or_rescued_vm_keeps_its_vgpu_c22(with_card):
    host = with_card(T4)
    claim = host.run("a", "T4-16Q")
    host.libvirt.stop("a")
    host.settle(3600)
    with pytest.raises(NoFit):
        host.claim("b", "T4-16Q")
    with pytest.raises(StartFailed, match="belongs to the claim a"):
        host.libvirt.start(host.libvirt.define(definition("b", source_of(claim))))
    host.libvirt.start("a")
    assert host.sysfs.devices() == {source_of(claim): "T4-16Q"}


@pytest.mark.parametrize("style", ["classic", "sriov", "vendor"])
def test_devices_that_another_tool_made_count_and_are_left_alone_c23(new_host, style):
    host = new_host()
    gpu = host.sysfs.add_gpu("41", A100, style)
    for vf in gpu.vfs[:2] or (None, None):
        host.sysfs.make(gpu, "A100-10C", vf, None if style == "vendor" else str(uuid.uuid4()))
    theirs = host.sysfs.devices()
    assert host.settle().remnants == [("foreign", "A100-10C")] * 2
    assert {profile: n for profile, n in host.view.available.items() if n} == {"A100-10C": 2}
    host.run("a", "A100-10C", count=2)
    host.delete("a")
    assert host.settle(3600).sysfs.devices() == theirs

    host.sysfs.unmake(gpu, next(iter(theirs)))
    assert host.settle().view.available["A100-10C"] == 3


@pytest.mark.parametrize("style", ["classic", "vendor"])
def test_an_idle_card_changes_type_and_a_busy_one_never_does_c24(new_host, style):
    def offering(*profiles):
        host.hardware.context.settings.cards[0].profiles = list(profiles)
        return host.settle().view.available

    host = new_host(cards=[{"match": "*"}])
    for bus in ("41", "81"):
        host.sysfs.add_gpu(bus, A100, style)
    assert offering("A100-20C") == {"A100-20C": 4}
    for n in range(3):
        host.run(f"x{n}", "A100-20C")
    assert offering("A100-20C", "A100-40C") == {"A100-20C": 1, "A100-40C": 0}
    host.delete("x2")
    host.settle().run("y", "A100-40C")
    assert sorted(host.sysfs.devices().values()) == ["A100-20C", "A100-20C", "A100-40C"]


def test_one_request_works_on_mdev_and_on_vendor_vfio_c25(with_card):
    old, new = with_card(A100, "sriov"), with_card(A100, "vendor", name="h2")
    [mdev], [vf] = old.run("a", "A100-20C").devices, new.run("b", "A100-20C").devices
    assert (old.sysfs.devices(), new.sysfs.devices()) == ({mdev.uuid: "A100-20C"}, {vf.address: "A100-20C"})
    assert 'type="pci" managed="no"' in new.libvirt.defined["b"]

    new.delete("b")
    new.sysfs.held.add(vf.address)
    assert new.settle().remnants == [("cleaning", "A100-20C")]
    new.sysfs.close(vf.address)
    assert new.settle().remnants == []
    control = f"bus/pci/devices/{vf.address}/nvidia/current_vgpu_type"
    assert new.sysfs.writes == [(control, "472"), *[(control, "0")] * 3]
