"""Starts, stops and migrations, with the server there, away, and changing its mind."""

import pytest

from earmark import NoFit, NotFound, Unavailable
from earmark.client.domain_xml import read_domain
from earmark.core.wire.claims import CONFIRM_CLAIM, START_CLAIM
from tests.agent.fake_sysfs import A100, L40S, T4
from tests.agent.rig import StartFailed, definition


def fail():
    raise StartFailed("QEMU failed")


def at(route, act):
    """Act just before a call of this route reaches the server."""
    return lambda request: request.route is route and act()


def test_the_claim_is_starting_before_its_device_exists_and_active_once_it_runs(with_card):
    host, seen = with_card(T4), []

    def look():
        seen.append((host.admin.get_claim("a").state, len(host.sysfs.devices())))

    host.claim("a", "T4-4Q", ttl=60)
    host.line.before = at(START_CLAIM, look)
    host.libvirt.start("a", qemu=look)
    look()
    assert seen == [("held", 0), ("starting", 1), ("active", 1)]


def test_an_expired_claim_cannot_start(with_card, memory):
    host = with_card(T4)
    host.claim("a", "T4-4Q", ttl=60)
    host.line.before = at(START_CLAIM, lambda: memory.wait(61))
    with pytest.raises(StartFailed, match="expired"):
        host.libvirt.start("a")
    assert host.sysfs.writes == []


def test_a_failed_restart_keeps_the_claim_and_the_device(with_card):
    host = with_card(T4)
    [device] = host.run("a", "T4-4Q").devices
    host.libvirt.stop("a")
    with pytest.raises(StartFailed):
        host.libvirt.start("a", qemu=fail)
    assert (host.admin.get_claim("a").state, list(host.sysfs.devices())) == ("active", [device.uuid])


@pytest.mark.parametrize("style", ["classic", "vendor"])
def test_a_copy_that_fails_while_the_original_starts_frees_nothing(with_card, style):
    host = with_card(A100, style)
    host.libvirt.define(host.admin.domain_xml(host.claim("a", "A100-20C"), definition("copy")))

    def start_the_copy():
        with pytest.raises(StartFailed, match="in use by the domain a"):
            host.libvirt.start("copy")
        assert len(host.sysfs.devices()) == 1

    host.libvirt.start("a", qemu=start_the_copy)
    assert host.admin.get_claim("a").state == "active"


def test_a_late_release_does_not_clear_the_next_tenants_vf(with_card):
    host = with_card(A100, "vendor", vfs=1)
    host.claim("a", "A100-20C")
    with pytest.raises(StartFailed):
        host.libvirt.start("a", qemu=fail)
    host.settle().run("b", "A100-20C")
    host.libvirt.stop("b")
    host.hook("release", host.libvirt.defined["a"])
    with pytest.raises(StartFailed, match="has no claim"):
        host.libvirt.start("a")
    assert list(host.sysfs.devices().values()) == ["A100-20C"]


def test_a_vf_that_another_tool_took_first_is_neither_used_nor_cleared(with_card):
    host = with_card(A100, "vendor")
    [device] = host.claim("a", "A100-20C").devices
    host.sysfs.make(host.gpu, "A100-20C", device.address)
    with pytest.raises(StartFailed, match="someone else made"):
        host.libvirt.start("a")
    assert (host.settle().remnants, host.sysfs.writes) == ([("foreign", "A100-20C")], [])


def test_when_the_second_device_fails_the_first_is_undone_and_the_vf_quarantined(with_card):
    host = with_card(A100, "sriov")
    _, second = host.claim("a", "A100-10C", count=2).devices
    host.sysfs.broken.add(second.address)
    with pytest.raises(StartFailed, match=r"Invalid argument\. The card now holds A100-10C"):
        host.libvirt.start("a")
    assert (host.sysfs.devices(), list(host.admin.claims())) == ({}, [])

    assert host.settle().remnants == [("quarantined", "A100-10C")]
    assert second.address not in {device.address for device in host.run("b", "A100-10C", count=3).devices}
    host.sysfs.broken.clear()
    assert (host.settle().remnants, len(host.sysfs.devices())) == ([], 3)


def test_a_write_that_reports_failure_but_worked_is_believed_by_its_effect(with_card, monkeypatch):
    host = with_card(T4)
    write = host.sysfs.write

    def write_then_complain(*arguments):
        write(*arguments)
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(host.sysfs, "write", write_then_complain)
    host.run("a", "T4-4Q")
    host.delete("a")
    assert (host.settle().remnants, host.sysfs.devices()) == ([], {})


def test_a_claim_released_during_its_start_stops_the_vm_before_the_device_is_offered(with_card):
    host = with_card(T4)
    host.claim("a", "T4-16Q")

    def release_meanwhile():
        host.admin.release("a")
        assert host.settle().remnants == [("cleaning", "T4-16Q")]
        assert len(host.sysfs.devices()) == 1

    with pytest.raises(StartFailed, match="was released while a started"):
        host.libvirt.start("a", qemu=release_meanwhile)
    assert (host.settle().remnants, host.sysfs.devices()) == ([], {})


def test_a_claim_that_is_given_other_devices_as_it_starts_does_not_start(with_card):
    host = with_card(L40S, "vendor", nvml=True, mode="mixed")
    host.claim("a", "L40S-4Q")

    def resize():
        host.admin.move("a", {"devices": [{"profile": "L40S-12Q"}]})
        host.admin.confirm_move("a")

    host.line.before = at(START_CLAIM, resize)
    with pytest.raises(StartFailed, match="given other devices"):
        host.libvirt.start("a")
    assert host.sysfs.writes == []


@pytest.mark.parametrize("allowed", [False, True])
def test_with_the_server_away_only_an_allowed_restart_works(with_card, allowed):
    host = with_card(T4, settings={"offline_restart": allowed})
    host.run("running", "T4-4Q")
    host.run("stopped", "T4-4Q")
    host.libvirt.stop("stopped")
    host.claim("new", "T4-4Q")
    before, host.line.cut = host.sysfs.devices(), True
    with pytest.raises(Unavailable):
        host.agent.step()
    with pytest.raises(StartFailed, match=r"Cannot reach Earmark.*cannot start until the server answers"):
        host.libvirt.start("new")
    assert host.sysfs.devices() == before

    host.reboot()
    if allowed:
        host.libvirt.start("stopped")
    else:
        with pytest.raises(StartFailed, match=r"may have been evacuated.*offline_restart"):
            host.libvirt.start("stopped")
    host.line.cut = False
    assert host.settle().admin.get_claim("new").state == "held"


@pytest.mark.parametrize("starts", [True, False])
def test_an_outcome_that_the_server_missed_is_delivered_later(with_card, starts):
    host = with_card(T4)
    host.claim("a", "T4-4Q")

    def lose_the_server():
        host.line.cut = True
        if not starts:
            fail()

    if starts:
        host.libvirt.start("a", qemu=lose_the_server)
    else:
        with pytest.raises(StartFailed):
            host.libvirt.start("a", qemu=lose_the_server)
    assert host.admin.get_claim("a").state == "starting"
    host.line.cut = False
    assert [claim.state for claim in host.settle().admin.claims()] == ["active"] * starts
    assert len(host.sysfs.devices()) == starts


def test_a_vm_that_ran_unconfirmed_survives_a_failed_restart(with_card):
    host = with_card(T4)
    host.claim("a", "T4-4Q")

    def unreachable():
        raise Unavailable("Cannot reach Earmark")

    host.line.before = at(CONFIRM_CLAIM, unreachable)
    host.libvirt.start("a")
    host.libvirt.stop("a")
    host.line.before = None
    with pytest.raises(StartFailed):
        host.libvirt.start("a", qemu=fail)
    assert host.admin.get_claim("a").state == "active"


def test_a_start_at_boot_waits_for_late_vfs_and_restores_mixed_mode(with_card):
    host = with_card(L40S, "vendor", nvml=True, mode="mixed")
    host.run("a", "L40S-4Q")
    host.run("b", "L40S-24Q")
    before = dict(host.gpu.vgpus)
    host.reboot()
    host.clock.on_sleep = lambda: host.clock.now == 130 and host.sysfs.enable(host.gpu)
    host.libvirt.start("b")
    assert (host.settle().gpu.mode, host.gpu.vgpus) == ("mixed", before)


@pytest.mark.parametrize("style", ["sriov", "vendor"])
def test_a_live_migration_gets_the_destinations_device(with_card, style):
    source, target = with_card(A100, style), with_card(A100, style, name="h2", bus="81")
    source.run("a", "A100-40C")
    [arriving] = source.admin.move("a").move.devices
    incoming = target.hook("migrate", source.libvirt.defined["a"])
    assert read_domain(incoming).sources == (arriving.address if style == "vendor" else arriving.uuid,)

    target.libvirt.define(incoming)
    with pytest.raises(StartFailed):
        target.libvirt.start("a", qemu=fail)
    assert (target.sysfs.devices(), source.admin.get_claim("a").move.host) == ({}, "h2")
    source.libvirt.stop("a")
    source.libvirt.start("a")

    target.libvirt.start("a")
    source.libvirt.stop("a")
    source.admin.confirm_move("a")
    assert (source.settle().sysfs.devices(), len(target.settle().sysfs.devices())) == ({}, 1)
    with pytest.raises(NotFound):
        source.hook("migrate", incoming)
    assert target.hook("migrate", definition("unclaimed")) == ""


def test_a_resize_on_one_host_starts_at_either_end_and_a_revert_cleans_the_other(with_card):
    host = with_card(L40S, "vendor", nvml=True, mode="mixed")
    host.run("a", "L40S-4Q")
    host.libvirt.stop("a")
    small = host.libvirt.defined["a"]
    claim = host.admin.move("a", {"devices": [{"profile": "L40S-24Q"}]})
    host.libvirt.start(host.libvirt.define(host.admin.domain_xml(claim, small, moved=True)))
    assert sorted(host.sysfs.devices().values()) == ["L40S-24Q", "L40S-4Q"]
    host.libvirt.stop("a")
    host.libvirt.start(host.libvirt.define(small))
    host.admin.revert_move("a")
    assert list(host.settle().sysfs.devices().values()) == ["L40S-4Q"]


def test_a_host_that_was_evacuated_starts_nothing_and_reopens_only_when_clear(with_card):
    old, new = with_card(T4), with_card(T4, name="h2")
    old.run("a", "T4-4Q")
    old.run("b", "T4-4Q")
    old.libvirt.stop("b")
    old.admin.update_host("h1", state="down")
    for name in "ab":
        new.admin.move(name)
    with pytest.raises(StartFailed, match="h1 is marked down"):
        old.libvirt.start("b")
    for name in "ab":
        new.admin.confirm_move(name)

    assert old.settle().view.state == "down"
    old.admin.update_host("h1", state="up")
    assert old.settle().view.agent.waiting.endswith("have left the host: a.")
    with pytest.raises(NoFit, match="reconcile"):
        old.claim("c", "T4-4Q")
    old.libvirt.stop("a")
    old.settle().run("c", "T4-16Q")
