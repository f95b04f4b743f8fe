"""A card's life on a host with an agent: cordons, faults and changes of mode."""

import pynvml
import pytest

from earmark import NoFit
from earmark.agent.adopt import adopt
from earmark.agent.discovery import discover
from tests.agent.fake_sysfs import A100, L40S, T4
from tests.agent.rig import definition

CARD = "0000:41:00.0"


def seen(host):
    return host.admin.get_card(host.name, CARD)


def order(host, **patch):
    return host.admin.update_card(host.name, CARD, **patch)


def room(host):
    return {profile: count for profile, count in host.view.available.items() if count}


def xid(host, number, seconds=5, slot="0000:41:00"):
    host.sysfs.log(seconds, f"NVRM: Xid (PCI:{slot}): {number}, pid=77, name=vgpu, Ch 00000008")


def aer(host, kind, count, path=f"devices/pci/{CARD}"):
    host.sysfs.put(f"{path}/aer_dev_{kind}", f"Undefined 0\nDLP {count}\nTOTAL_ERR_{kind.upper()} {count}")


def unplug(host):
    for link in (f"bus/pci/devices/{CARD}", f"class/mdev_bus/{CARD}"):
        (host.sysfs.top / link).rename(host.sysfs.top / link.replace("/", "-"))


def plug_in(host):
    for link in (f"bus/pci/devices/{CARD}", f"class/mdev_bus/{CARD}"):
        (host.sysfs.top / link.replace("/", "-")).rename(host.sysfs.top / link)


FAULTS = {
    "Uncorrectable ECC errors: 2.": lambda host: setattr(host.library, "ecc_errors", 2),
    "A bad row of its memory could not be remapped.": lambda host: setattr(
        host.library, "remap_failed", True
    ),
    "Its driver asks for a reset.": lambda host: setattr(host.library, "recovery", 1),
    "Xid 48, 5.000 s after boot.": lambda host: xid(host, 48),
    "Xid 95, 5.000 s after boot.": lambda host: xid(host, 95, slot="0000:41:00 GPU-I:05"),
    "Fatal PCIe errors: 1.": lambda host: aer(host, "fatal", 1),
    "Fatal PCIe errors at the port above it: 3.": lambda host: aer(host, "fatal", 3, "devices/pci"),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_takes_the_card_out_until_an_operator_dismisses_it(with_card, reason):
    host = with_card(T4, nvml=True)
    host.run("a", "T4-4Q")
    FAULTS[reason](host)
    host.settle()
    assert (seen(host).state, seen(host).reason, seen(host).claims) == ("failed", reason, ["a"])
    assert room(host) == {}
    [violation] = host.admin.violations()
    assert (violation.claims, reason in violation.detail) == (["a"], True)
    order(host, state="up")
    host.restart_agent()
    assert (seen(host.settle()).state, room(host)["T4-4Q"], host.admin.violations()) == ("up", 3, [])


def test_what_applications_cause_and_what_harms_no_work_is_no_fault(with_card):
    host = with_card(T4, nvml=True)
    for number in (13, 31, 43, 45, 68, 109):
        xid(host, number)
    xid(host, 79, slot="0000:42:00")
    host.sysfs.log(6, "audit: comm=NVRM: Xid (PCI:0000:41:00): 79")
    aer(host, "nonfatal", 9)
    aer(host, "fatal", 0)
    host.library.remap_pending = True
    assert seen(host.settle()).state == "up"


def test_a_fault_that_passes_leaves_the_card_out_and_a_new_one_takes_it_out_again(with_card):
    host = with_card(T4)
    aer(host, "fatal", 1)
    host.settle()
    aer(host, "fatal", 0)
    host.reboot()
    assert seen(host.settle()).state == "failed"
    order(host, state="up")
    for count in (1, 2):
        assert seen(host.settle()).state == "up"
        aer(host, "fatal", count)
        assert seen(host.settle()).state == "failed"
        order(host, state="up")


@pytest.mark.parametrize("way", ["config", "nvml", "directory"])
def test_a_card_off_the_bus_closes_only_itself_and_is_not_offered_on_an_operators_word(new_host, way):
    host = new_host(nvml=True)
    host.sysfs.add_gpu("41", T4)
    host.sysfs.add_gpu("42", T4)
    host.settle().run("a", "T4-4Q")
    if way == "config":
        (host.sysfs.top / f"devices/pci/{CARD}/config").write_bytes(b"\xff" * 64)
    elif way == "nvml":
        host.library.lost.add(CARD)
    else:
        unplug(host)
    host.settle()
    assert (seen(host).state, seen(host).claims) == ("failed", ["a"])
    assert seen(host).reason.startswith("It has fallen off the bus.")
    assert room(host)["T4-4Q"] == 4
    assert order(host, state="up").state == "unavailable"
    assert room(host.settle())["T4-4Q"] == 4


def test_a_card_that_nvml_will_not_read_before_a_reset_has_failed(with_card):
    host = with_card(T4, nvml=True)
    host.library.failure = pynvml.NVML_ERROR_RESET_REQUIRED
    assert seen(host.settle()).reason.startswith("Its driver asks for a reset.")
    host.library.failure = pynvml.NVML_SUCCESS
    assert seen(host.settle()).state == "failed"


def test_a_vm_on_a_failed_card_restarts_on_the_card_beside_it(new_host):
    host = new_host()
    host.sysfs.add_gpu("41", L40S, "vendor")
    spare = host.sysfs.add_gpu("42", L40S, "vendor")
    host.settle().run("a", "L40S-24Q")
    xid(host, 79)
    [move] = host.settle().admin.plan({"goal": "repair"}).moves
    moving = host.admin.move("a", {"host": move.to})
    host.libvirt.stop("a")
    host.libvirt.define(host.admin.domain_xml(moving, host.libvirt.defined["a"], moved=True))
    host.libvirt.start("a")
    host.admin.confirm_move("a")
    host.settle()
    assert (host.sysfs.devices(), host.remnants) == ({spare.vfs[0]: "L40S-24Q"}, [])
    assert (seen(host).state, seen(host).claims, host.admin.violations()) == ("failed", [], [])


def test_a_card_that_was_taken_out_for_good_is_forgotten_once_its_failure_is_dismissed(with_card):
    host = with_card(T4)
    unplug(host)
    assert seen(host.settle()).state == "failed"
    order(host, state="up")
    assert host.settle().view.cards == []


def test_no_report_undoes_a_cordon_not_even_one_that_lacks_the_card(with_card):
    host = with_card(L40S, "vendor")
    order(host, state="cordoned", reason="On loan.")
    host.settle().reboot()
    assert seen(host.settle()).state == "unavailable"
    host.sysfs.enable(host.gpu)
    assert (seen(host.settle()).state, seen(host).reason, room(host)) == ("cordoned", "On loan.", {})


def test_a_library_of_another_version_makes_the_card_unavailable_until_it_is_mended(with_card):
    host = with_card(L40S, "vendor", nvml=True, mode="mixed")
    host.run("a", "L40S-24Q")
    before = host.settle().view
    host.library.failure = pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
    assert (host.settle().view.cards, room(host), host.admin.violations()) == (before.cards, {}, [])
    assert seen(host).state == "unavailable"
    assert "does not match the NVIDIA driver" in seen(host).reason
    found = discover(host.hardware, {})
    assert ([card.model for card in found.cards], found.available) == (["L40S"], {})
    host.library.failure = pynvml.NVML_SUCCESS
    assert host.settle().view == before


def test_each_change_of_mode_is_carried_out_and_nothing_is_granted_in_between(with_card):
    host = with_card(A100, "vendor", nvml=True)
    for mode, profile in (("mig", "3g.20gb"), ("equal", "A100-20C")):
        assert order(host, mode=mode).state == "changing"
        for either in ("3g.20gb", "A100-20C"):
            with pytest.raises(NoFit):
                host.claim("early", either)
        host.agent.step()
        assert (host.gpu.mode, seen(host).mode, seen(host).state) == (mode, mode, "up")
        host.run("a", profile)
        # The order for the next mode comes while this device is still to be cleaned.
        host.delete("a")


def test_an_ordered_mode_comes_back_after_a_reboot(with_card):
    host = with_card(L40S, "vendor", nvml=True)
    order(host, mode="mixed")
    host.settle().reboot()
    host.sysfs.enable(host.gpu)
    assert (host.gpu.mode, seen(host.settle()).state, host.gpu.mode) == ("equal", "up", "mixed")


def test_a_change_that_fails_says_why_and_can_be_taken_back(with_card):
    host = with_card(A100, "vendor", nvml=True)
    host.library.mig_activation = pynvml.NVML_ERROR_IN_USE
    order(host, mode="mig")
    assert (seen(host.settle()).state, room(host)) == ("unavailable", {})
    assert "pending until the card is reset" in seen(host).reason
    order(host, mode="equal")
    assert (seen(host.settle()).state, room(host)["A100-20C"]) == ("up", 2)
    assert host.library.mig_pending is None, "The next reboot would switch MIG on under the card's VMs."


def test_an_order_taken_back_while_the_agent_carries_it_out_opens_the_card_in_neither_mode(with_card):
    host = with_card(A100, "vendor", nvml=True)
    order(host, mode="mig")
    host.line.before = lambda request: request.route.writes and order(host, mode="equal")
    host.agent.step()
    host.line.before = None
    assert (host.gpu.mode, seen(host).state, room(host)) == ("mig", "changing", {})
    assert (seen(host.settle()).state, host.gpu.mode) == ("up", "equal")


@pytest.mark.parametrize(
    ("error", "words"),
    [(pynvml.NVML_ERROR_INSUFFICIENT_POWER, "power cables"), (pynvml.NVML_ERROR_IRQ_ISSUE, "interrupts")],
)
def test_a_card_that_nvml_refuses_for_its_hardware_does_not_come_back_by_itself(with_card, error, words):
    host = with_card(T4, nvml=True)
    host.library.handle_failure = error
    host.settle().library.handle_failure = pynvml.NVML_SUCCESS
    assert (seen(host.settle()).state, words in seen(host).reason) == ("failed", True)


def test_a_question_that_nvml_fails_hides_no_other_fault(with_card):
    host = with_card(T4, nvml=True)
    host.library.remapping_failure = pynvml.NVML_ERROR_UNKNOWN
    assert (seen(host.settle()).state, "cannot be read" in host.warnings[0]) == ("up", True)
    host.library.ecc_errors = 1
    host.library.recovery = 1
    assert seen(host.settle()).reason == "Uncorrectable ECC errors: 1. Its driver asks for a reset."


def test_a_failed_card_shows_its_later_faults_too_and_each_once(with_card):
    host = with_card(T4)
    xid(host, 63)
    host.settle()
    aer(host, "fatal", 1)
    host.settle().reboot()
    assert seen(host.settle()).reason == "Xid 63, 5.000 s after boot. Fatal PCIe errors: 1."


def without_functions(host):
    """As after a reboot, before anything has switched the card's VFs on."""
    host.reboot()
    return host.settle()


def test_a_card_whose_mode_was_once_ordered_can_be_forgotten(with_card):
    host = with_card(L40S, "vendor", nvml=True)
    order(host, mode="mixed")
    assert seen(without_functions(host.settle())).state == "unavailable"
    order(host, state="up")
    assert host.settle().view.cards == []


def test_an_order_ends_when_its_card_goes_over_to_passthrough(with_card):
    host = with_card(L40S, "vendor", nvml=True)
    order(host, mode="mixed")
    without_functions(host.settle())
    driver = host.sysfs.top / f"devices/pci/{CARD}/driver"
    driver.unlink()
    driver.symlink_to("../../../bus/pci/drivers/vfio-pci")
    del host.sysfs.gpus[CARD]
    assert (seen(host.settle()).state, seen(host).ordered_mode, room(host)) == ("up", None, {"L40S": 1})


def test_the_mode_does_not_change_under_a_vm_that_was_adopted_after_the_order(with_card):
    host = with_card(A100, "vendor", nvml=True)
    host.sysfs.make(host.gpu, "A100-20C", host.gpu.vfs[0])
    host.libvirt.define(definition("old", host.gpu.vfs[0]))
    order(host, mode="mig")
    assert len(adopt(host.settle().admin, host.hardware, {}, host.libvirt, names=[]).claims) == 1
    host.reboot()
    host.sysfs.enable(host.gpu)
    assert (host.settle().gpu.mode, seen(host).state) == ("equal", "changing")
    assert list(host.sysfs.devices().values()) == ["A100-20C"]
