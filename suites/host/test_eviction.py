"""An urgent request takes a device from a running VM, through the real agent and libvirt."""

import pytest

from earmark import NotFound
from suites.host.machine import NAME, definition
from suites.host.test_real_host import holders_of

pytestmark = pytest.mark.timeout(1800)
PROFILE = "mtty-2"


def start(machine, claim):
    machine.define(claim.name, machine.client.domain_xml(claim, definition(claim.name)))
    machine.run(f"virsh start {claim.name} --paused")


def test_an_urgent_request_evicts_a_running_vm_and_starts_on_its_device(machine):
    """The guest has no system to hear a shutdown, so the agent powers it off when its notice is due."""
    client = machine.client
    spec = {"devices": [{"profile": PROFILE}]}
    room = client.get_host(NAME).available[PROFILE]
    others = [client.claim(f"firm{number}", spec) for number in range(room - 1)]
    victim = client.claim("borrower", spec | {"preemptible": True, "grace": 1})
    start(machine, victim)

    client.request("urgent", {"claims": [spec], "priority": 10})
    machine.wait_for(lambda: client.get_request("urgent").state == "granted")
    assert machine.run("virsh domstate borrower").endswith("shut off")
    with pytest.raises(NotFound):
        client.get_claim("borrower")
    actors = {event.action: event.actor for event in client.history("borrower")}
    assert "evicting" in actors and actors["released"] == NAME

    claim = client.get_claim("urgent")
    start(machine, claim)
    [device] = claim.devices
    assert device.card == victim.devices[0].card
    assert victim.devices[0].uuid not in machine.mdevs()
    assert holders_of(machine, f"/sys/bus/mdev/devices/{device.uuid}").startswith("qemu-system")
    machine.run("virsh destroy urgent")
    for each in (claim, *others):
        client.release(each.name)
    machine.wait_for(lambda: client.get_host(NAME).available[PROFILE] == room)
