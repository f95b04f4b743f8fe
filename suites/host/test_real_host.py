"""Real mdevs, VFs and libvirt domains. One guest serves all the tests, so each uses names of its own."""

import json
import subprocess
import uuid

import pytest

from earmark import NoFit, NotFound
from suites.host.guest import ALONE, BESIDE_A_DISK, DISK, GROUP, NVME
from suites.host.machine import EARMARK, HOOK, NAME, bind_to_vfio, definition

pytestmark = pytest.mark.timeout(1800)
# libvirt accepts it, and QEMU then cannot start.
BAD_CONFIG = "<serial type='dev'><source path='/dev/no-such-port'/></serial>"


@pytest.fixture(scope="module")
def running(machine):
    """A domain that runs with a claimed mdev. It is paused, as its firmware would only burn CPU."""
    claim = machine.claim("first", "mtty-2")
    machine.define("first", machine.client.domain_xml(claim, definition("first")))
    machine.run("virsh start first --paused")
    return claim


def holders_of(machine, path):
    """The programs that hold open the IOMMU group of a device."""
    return machine.run(f"""
        group=$(basename $(readlink {path}/iommu_group))
        for held in $(find /proc/[0-9]*/fd -lname /dev/vfio/$group 2>/dev/null); do
            cat ${{held%/fd/*}}/comm
        done
    """)


def test_the_agent_registers_what_the_kernel_has(machine):
    host = machine.client.get_host(NAME)
    whole = [GROUP[0], GROUP[2], BESIDE_A_DISK, ALONE]
    without_vfs = dict.fromkeys([*whole, "mbochs", "mdpy", "mtty"])
    vfs = {card.address: card.vfs for card in host.cards}
    assert vfs == {NVME: ["0000:01:00.1", "0000:01:00.2"], **without_vfs}
    assert host.iommu_groups == [GROUP]
    assert host.capacity["VCPU"] == 32
    expected = {"mtty-1": 24, "mtty-2": 12, "mdpy-vga": 4, "mbochs-large": 4, "NVME-VF": 2, "PAIRED": 1}
    assert {profile: host.available[profile] for profile in expected} == expected


def test_systemd_runs_the_agent_in_its_sandbox(machine):
    shown = machine.run("""
        systemctl is-active earmark-agent
        agent=$(systemctl show --value -p MainPID earmark-agent)
        cat /proc/1/comm; grep NoNewPrivs /proc/$agent/status; grep -o ' /etc ro,' /proc/$agent/mountinfo
    """)
    assert shown.split() == ["active", "systemd", "NoNewPrivs:", "1", "/etc", "ro,"]


def test_racing_claims_get_distinct_real_mdevs(machine):
    ask = machine.curl("PUT", "/v1/claims/racer[1-16]")
    statuses = machine.run(
        f"""{ask} -Z --parallel-immediate -d '{{"devices": [{{"profile": "mdpy-vga"}}]}}' \\
            --no-progress-meter -o 'racer#1.json' -w '%{{http_code}}\\n'"""
    )
    assert sorted(statuses.split()) == ["201"] * 4 + ["409"] * 12
    claims = [claim for claim in machine.client.claims() if claim.name.startswith("racer")]
    for claim in claims:
        xml = definition(claim.name).replace("<memory", f"<uuid>{uuid.uuid4()}</uuid><memory")
        (machine.directory / f"{claim.name}.xml").write_text(machine.client.domain_xml(claim, xml))
    starts = "".join(f'{HOOK} {c.name} prepare begin - <{c.name}.xml & hooks="$hooks $!"\n' for c in claims)
    machine.run(f"{starts}for hook in $hooks; do wait $hook; done")
    made = {key for key, kind in machine.mdevs().items() if kind == "mdpy-vga"}
    assert made == {claim.devices[0].uuid for claim in claims}
    assert len(made) == 4


def test_a_domain_starts_with_its_claimed_device(machine, running):
    [device] = running.devices
    assert machine.mdevs()[device.uuid] == "mtty-2"
    assert holders_of(machine, f"/sys/bus/mdev/devices/{device.uuid}").startswith("qemu-system")
    assert machine.client.get_claim("first").state == "active"

    def seen():
        return next(
            (d for d in machine.client.evidence(NAME).domains if d.name == "first" and d.running), None
        )

    domain = machine.wait_for(seen)
    assert (domain.claim, [(d.uuid, d.card) for d in domain.devices]) == (
        running.uuid,
        [(device.uuid, "mtty")],
    )


def test_a_failed_start_frees_only_its_own(machine, running):
    before = machine.mdevs()
    claim = machine.claim("broken", "mtty-2")
    machine.define("broken", machine.client.domain_xml(claim, definition("broken", BAD_CONFIG)))
    assert "no-such-port" in machine.guest.attempt("virsh start broken").output
    with pytest.raises(NotFound):
        machine.client.get_claim("broken")

    # libvirt runs `release` for this one too, with the first domain's device on stdin.
    machine.define("copy", machine.client.domain_xml(running, definition("copy")))
    assert "in use by the domain first" in machine.guest.attempt("virsh start copy").output
    assert machine.mdevs() == before
    assert machine.client.get_claim("first").state == "active"
    machine.wait_for(lambda: machine.client.get_host(NAME).available["mtty-2"] == 11)


def test_reloading_the_driver_restores_the_devices(machine):
    claims = [machine.claim(f"kept{n}", "mbochs-large") for n in range(2)]
    wanted = {claim.devices[0].uuid: "mbochs-large" for claim in claims}.items()
    for claim in claims:
        machine.client.confirm(claim.name)
    machine.wait_for(lambda: wanted <= machine.mdevs().items())
    left = machine.run("rmmod mbochs; ls /sys/bus/mdev/devices; insmod /run/modules/mbochs.ko")
    assert not any(key in left for key, _ in wanted)
    machine.wait_for(lambda: wanted <= machine.mdevs().items())


@pytest.mark.full
def test_a_device_held_open_is_not_offered_until_it_is_really_gone(machine):
    """The kernel blocks the removal, and takes the UUID off the bus before the room is free."""
    claim = machine.claim("held", "mtty-2")
    [device] = claim.devices
    machine.client.confirm("held")
    machine.wait_for(lambda: device.uuid in machine.mdevs())
    room = machine.client.get_host(NAME).available["mtty-2"]
    machine.run(f"""
        qemu-system-x86_64 -S -m 16 -nodefaults -display none -daemonize -pidfile /run/holder.pid \\
            -device vfio-pci,sysfsdev=/sys/bus/mdev/devices/{device.uuid}
    """)
    machine.client.release("held")
    machine.wait_for(lambda: "holds it open" in machine.remnants()[device.uuid].reason)
    assert device.uuid not in machine.mdevs()
    assert machine.client.get_host(NAME).available["mtty-2"] == room
    machine.run("kill $(cat /run/holder.pid)")
    machine.wait_for(lambda: machine.client.get_host(NAME).available["mtty-2"] == room + 1)


@pytest.mark.full
def test_a_domain_starts_with_its_claimed_vf(machine):
    claims = [machine.claim(f"vf{n}", "NVME-VF") for n in range(2)]
    with pytest.raises(NoFit):
        machine.claim("vf2", "NVME-VF")
    machine.define("vf1", machine.client.domain_xml(claims[1], definition("vf1")))
    machine.run("virsh start vf1 --paused")
    assert holders_of(machine, f"/sys/bus/pci/devices/{claims[1].devices[0].address}").startswith(
        "qemu-system"
    )
    machine.client.release("vf1")
    machine.wait_for(lambda: "vf1 still uses it" in machine.remnants()[claims[1].devices[0].uuid].reason)
    machine.run("virsh destroy vf1")
    machine.wait_for(lambda: machine.client.get_host(NAME).available["NVME-VF"] == 1)


@pytest.mark.full
def test_an_existing_domain_is_adopted(machine):
    mdev = str(uuid.uuid4())
    source = f"<source><address uuid='{mdev}'/></source>"
    hostdev = f"<hostdev mode='subsystem' type='mdev' model='vfio-pci'>{source}</hostdev>"
    machine.run(f"echo {mdev} >/sys/class/mdev_bus/mtty/mdev_supported_types/mtty-2/create")
    machine.define("old", definition("old", hostdev))
    machine.run("virsh start old --paused")
    machine.wait_for(lambda: mdev in machine.remnants())

    [claim] = machine.json(f"{EARMARK} agent adopt old --token-file earmark.db.token --json")["claims"]
    assert (claim["state"], claim["devices"][0]["uuid"]) == ("active", mdev)
    [domain] = [d for d in machine.json(f"{EARMARK} agent evidence")["domains"] if d["name"] == "old"]
    assert (domain["claim"], domain["devices"][0]["type"]) == (claim["uuid"], "mtty-2")
    assert mdev not in machine.remnants()
    machine.run("virsh destroy old; virsh start old --paused")


@pytest.mark.full
def test_a_restart_of_libvirtd_spares_running_vms_even_with_the_hook_broken(machine, running):
    machine.run("""
        mv /etc/earmark /etc/earmark.away
        daemon=$(cat /run/libvirtd.pid)
        kill $daemon
        while [ -e /run/libvirtd.pid ]; do sleep 1; done
        libvirtd -d
    """)
    state = machine.run(
        "virsh dumpxml first >/dev/null; virsh dominfo first; mv /etc/earmark.away /etc/earmark"
    )
    assert "paused" in state
    assert holders_of(machine, f"/sys/bus/mdev/devices/{running.devices[0].uuid}").startswith("qemu-system")


def available(machine, profile):
    return machine.client.get_host(NAME).available.get(profile, 0)


@pytest.mark.full
def test_a_shared_iommu_group_goes_whole_to_one_vm(machine):
    claim = machine.claim("paired", "PAIRED")
    with pytest.raises(NoFit):
        machine.claim("second", "PAIRED")
    machine.define("paired", machine.client.domain_xml(claim, definition("paired")))
    machine.run("virsh start paired --paused")
    for address in GROUP:
        assert machine.run(f"readlink /sys/bus/pci/devices/{address}/driver").endswith("/vfio-pci")
        assert holders_of(machine, f"/sys/bus/pci/devices/{address}").startswith("qemu-system")

    machine.define("raw", with_qemu_device("raw", f"vfio-pci,host={GROUP[2][5:]}"))
    assert "belongs to the claim paired" in machine.guest.attempt("virsh start raw").output
    machine.run("virsh undefine raw; virsh destroy paired; virsh undefine paired")
    machine.client.release("paired")
    machine.wait_for(lambda: available(machine, "PAIRED") == 1)


def with_qemu_device(name, device):
    arguments = f"<qemu:arg value='-device'/><qemu:arg value='{device}'/>"
    declared = "xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'"
    return definition(name).replace(
        "</domain>", f"<qemu:commandline {declared}>{arguments}</qemu:commandline></domain>"
    )


@pytest.mark.full
def test_a_gpu_is_offered_once_the_kernel_would_give_it_and_no_process_has_it(machine):
    qemu = f"""qemu-system-x86_64 -S -m 16 -nodefaults -display none -daemonize -pidfile /run/holder.pid \\
        -device vfio-pci,host={BESIDE_A_DISK}"""
    assert "is not viable" in machine.guest.attempt(qemu).output
    assert available(machine, "CROWDED") == 0
    assert f"with {DISK}, which the host's driver nvme uses" in machine.log("agent")

    machine.run(f"echo {DISK} >/sys/bus/pci/drivers/nvme/unbind; {qemu}")
    machine.wait_for(lambda: any("has it open" in remnant.reason for remnant in machine.remnants().values()))
    assert available(machine, "CROWDED") == 0
    machine.run("kill $(cat /run/holder.pid)")
    machine.wait_for(lambda: available(machine, "CROWDED") == 1)


@pytest.mark.full
def test_the_doctor_finds_no_fault_in_the_setup_and_a_capture_replays_outside(machine):
    checks = json.loads(machine.guest.attempt(f"{EARMARK} agent doctor --json").output)["checks"]
    sound = {check["subject"] for check in checks if check["state"] == "ok"}
    assert sound >= {"IOMMU", "Drivers", "libvirt", "Hook", "Unit", "Server"}
    assert [check for check in checks if check["state"] == "problem" and DISK not in check["detail"]] == []

    machine.run(f"{EARMARK} agent capture guest.zip")
    replay = [*EARMARK.split(), "agent", "discover", "--json", "--capture", machine.directory / "guest.zip"]
    outside = json.loads(subprocess.run(replay, capture_output=True, check=True).stdout)
    assert outside == machine.json(f"{EARMARK} agent discover --json 2>/dev/null")


@pytest.mark.full
def test_systemd_stops_the_agent_cleanly_and_starts_it_again_after_a_crash(machine):
    def shown(key):
        return machine.run(f"systemctl show --value -p {key} earmark-agent")

    machine.run("systemctl stop earmark-agent")
    assert (shown("Result"), shown("ExecMainStatus")) == ("success", "0")
    machine.run("systemctl start earmark-agent; systemctl kill --signal KILL earmark-agent")
    claim = machine.claim("revived", "mtty-2")
    machine.client.confirm("revived")
    machine.wait_for(lambda: claim.devices[0].uuid in machine.mdevs())
    assert shown("NRestarts") == "1"
    machine.client.release("revived")
    machine.wait_for(lambda: claim.devices[0].uuid not in machine.mdevs())


@pytest.mark.full
def test_a_card_that_fails_is_out_until_an_operator_brings_it_back(machine):
    def card():
        return machine.client.get_card(NAME, ALONE)

    machine.claim("unlucky", "ALONE")
    machine.client.confirm("unlucky")
    machine.run(f"echo 1 >/sys/bus/pci/devices/{ALONE}/remove")
    machine.wait_for(lambda: card().state == "failed")
    assert ("bus" in card().reason, card().claims) == (True, ["unlucky"])

    machine.run(f"echo 1 >/sys/bus/pci/rescan; {bind_to_vfio(ALONE)}")
    machine.client.release("unlucky")
    machine.wait_for(lambda: ALONE not in {remnant.card for remnant in machine.remnants().values()})
    with pytest.raises(NoFit):
        machine.claim("too-soon", "ALONE")
    machine.client.update_card(NAME, ALONE, state="up")
    machine.wait_for(lambda: available(machine, "ALONE") == 1)

    # The first is a fault of an application, and the second one of the card.
    machine.run(f'for xid in 13 79; do echo "NVRM: Xid (PCI:{ALONE[:-2]}): $xid, test" >/dev/kmsg; done')
    machine.wait_for(lambda: card().state == "failed")
    assert ("Xid 79" in card().reason, "Xid 13" in card().reason) == (True, False)
