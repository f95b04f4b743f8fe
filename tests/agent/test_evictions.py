import sys
from concurrent.futures import Future

import pytest
from msgspec.structs import replace

from earmark import Conflict, InvalidInput, Unavailable
from earmark.agent.evictions import REPEAT_SECONDS, in_a_thread
from earmark.agent.loop import Agent
from earmark.agent.settings import Settings
from earmark.core.model.claims import Eviction
from earmark.core.wire.decoding import convert
from tests.agent.fake_sysfs import T4
from tests.agent.rig import StartFailed

PROFILE = "T4-16Q"
GRACE = 60


def at_once(work):
    future = Future()
    error = in_a_thread(work).exception()
    future.set_exception(error) if error else future.set_result(None)
    return future


@pytest.fixture
def host_with(with_card):
    """A host that runs the VM `low`. `asked` is what libvirt was told. The guest ignores a shutdown."""

    def make(**settings):
        host = with_card(T4, settings=settings)
        host.asked = []

        def stop(guest, how):
            host.asked.append(how)
            if how != "shutdown":
                host.libvirt.stop(guest.domain.name)

        host.libvirt.stop_guest = stop
        host.agent = Agent(host.environment, Hypervisor(host.libvirt), at_once)
        host.run("low", PROFILE, preemptible=True)
        return host.settle(1)

    return make


class Hypervisor:
    def __init__(self, libvirt):
        self.guests = libvirt.guests
        self._libvirt = libvirt

    def stop(self, guest, how):
        self._libvirt.stop_guest(guest, how)


def give_notice(memory, host, name="low", *, withdrawn=False):
    now = host.clock.wall()
    notice = None if withdrawn else Eviction("duration", now, now + GRACE)
    memory.run(lambda turn: turn.fleet.put(replace(turn.claim(name), eviction=notice)))


def names(host):
    return [claim.name for claim in host.admin.claims()]


def test_by_default_a_notice_is_only_reported(memory, host_with):
    host = host_with()
    give_notice(memory, host)
    host.settle(10 * GRACE)
    host.libvirt.stop("low")
    host.settle()
    assert (host.asked, names(host)) == ([], ["low"])
    assert any("low is to be given up" in warning for warning in host.warnings)


def test_a_guest_is_asked_until_it_stops_and_only_then_is_its_claim_released(memory, host_with):
    host = host_with(on_eviction="shutdown")
    give_notice(memory, host)
    assert host.settle().asked == ["shutdown"]
    assert host.settle(REPEAT_SECONDS + GRACE).asked == ["shutdown", "shutdown"]
    assert names(host) == ["low"]
    host.libvirt.stop("low")
    with pytest.raises(StartFailed, match="being evicted"):
        host.libvirt.start("low")
    assert names(host.settle()) == []
    assert host.settle().view.available[PROFILE] == 1


def test_a_guest_is_powered_off_only_when_it_is_due(memory, host_with):
    host = host_with(on_eviction="shutdown", power_off_when_due=True)
    give_notice(memory, host)
    assert "power-off" not in host.settle(GRACE - 1).asked
    assert "power-off" in host.settle(1).asked
    assert names(host) == []


def test_a_save_that_fails_frees_nothing_and_is_tried_again(memory, host_with):
    host = host_with(on_eviction="save")
    working = host.libvirt.stop_guest

    def refuse(guest, how):
        raise Unavailable("The device cannot be migrated.")

    host.libvirt.stop_guest = refuse
    give_notice(memory, host)
    assert names(host.settle()) == ["low"]
    assert any("cannot be migrated" in warning for warning in host.warnings)
    host.libvirt.stop_guest = working
    assert (names(host.settle(REPEAT_SECONDS)), host.asked) == ([], ["save"])


def test_nothing_is_released_while_libvirt_is_silent_or_no_domain_is_known(memory, host_with):
    host = host_with(on_eviction="shutdown")
    host.admin.claim("elsewhere", {"resources": {"VCPU": 1}})
    host.admin.confirm("elsewhere")
    host.libvirt.stop("low")
    host.libvirt.answers = False
    for name in names(host):
        give_notice(memory, host, name)
    assert names(host.settle()) == ["elsewhere", "low"]
    host.libvirt.answers = True
    assert names(host.settle()) == ["elsewhere"]


def test_a_transient_domain_is_remembered_through_a_restart_of_the_agent(memory, host_with):
    host = host_with(on_eviction="shutdown")
    give_notice(memory, host)
    host.settle().libvirt.stop("low")
    del host.libvirt.defined["low"]
    host.restart_agent()
    assert names(host.settle()) == []


def test_a_notice_that_is_taken_back_at_the_last_moment_keeps_the_claim(memory, host_with):
    host = host_with(on_eviction="shutdown")
    give_notice(memory, host)
    host.libvirt.stop("low")

    def withdraw(request):
        if request.route.path.endswith("/give-up"):
            give_notice(memory, host, withdrawn=True)

    host.line.before = withdraw
    assert names(host.settle()) == ["low"]
    host.libvirt.start("low")
    with pytest.raises(Conflict, match="under no notice"):
        host.admin.give_up("low")


def test_the_operators_command_gets_names_as_text_and_runs_once(memory, host_with, tmp_path):
    said = tmp_path / "said"
    script = "import os, sys; print(os.environ['EARMARK_CLAIM'], file=open(sys.argv[1], 'a'))"
    host = host_with(on_eviction="command", eviction_command=[sys.executable, "-Sc", script, str(said)])
    name = "$(echo x); `y`"
    host.admin.claim(name, {"resources": {"VCPU": 1}})
    host.admin.confirm(name)
    for each in (name, "low"):
        give_notice(memory, host, each)
    assert names(host.settle().settle(REPEAT_SECONDS)) == ["low"]
    assert sorted(said.read_text().splitlines()) == [name, "low"]


def test_a_parked_vm_does_not_start_until_it_is_resumed(host_with):
    host = host_with()
    with pytest.raises(Conflict, match="last saw the VM"):
        host.admin.park("low")
    host.libvirt.stop("low")
    host.settle().admin.park("low")
    assert host.settle().view.available[PROFILE] == 1
    with pytest.raises(StartFailed, match="is parked"):
        host.libvirt.start("low")
    claim = host.admin.resume("low")
    host.libvirt.define(host.admin.domain_xml(claim, host.libvirt.defined["low"]))
    host.libvirt.start("low")
    assert claim.devices[0].uuid in host.sysfs.devices()


@pytest.mark.parametrize(
    "settings",
    [
        {"on_eviction": "command"},
        {"eviction_command": ["true"]},
        {"power_off_when_due": True},
        {"on_eviction": "save", "libvirt": ""},
    ],
)
def test_settings_that_could_stop_nothing_are_refused(settings):
    with pytest.raises(InvalidInput, match="on_eviction"):
        convert(settings, Settings)
