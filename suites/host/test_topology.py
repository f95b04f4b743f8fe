"""Pinned cores and huge pages under real libvirt. Of the guest's two CPUs, one is dedicated."""

import subprocess

import pytest

from suites.host.machine import NAME, definition
from tests.support.memory import MemoryLedger
from tests.topology.boards import board, guest, pinned
from tests.topology.test_domain import BY_HAND

pytestmark = pytest.mark.timeout(1800)
SETTINGS = "/etc/earmark/agent.toml"
POOL = "/sys/devices/system/node/node0/hugepages/hugepages-2048kB"


@pytest.fixture
def dedicated(machine):
    machine.run(f"""
        echo 24 >{POOL}/nr_hugepages
        sed -i '1i dedicated_cpus = "1"' {SETTINGS}
        systemctl restart earmark-agent
    """)
    machine.wait_for(lambda: "PCPU" in machine.client.get_host(NAME).capacity)
    yield machine
    machine.run(f"sed -i 1d {SETTINGS}; echo 0 >{POOL}/nr_hugepages; systemctl restart earmark-agent")
    machine.wait_for(lambda: "PCPU" not in machine.client.get_host(NAME).capacity)


def test_a_vm_starts_on_its_own_core_and_pages_and_no_other_may(dedicated):
    machine = dedicated
    spec = {"resources": {"VCPU": 1, "MEMORY_MB": 32}, "pinned": True, "huge_pages": "2M"}
    claim = machine.client.claim("pinned", spec)
    (machine.directory / "pinned.xml").write_text(machine.client.domain_xml(claim, definition("pinned")))
    machine.run("virsh define --validate pinned.xml; virsh start pinned --paused")
    shown = machine.run(f"""
        qemu=/proc/$(cat /run/libvirt/qemu/pinned.pid)
        vcpu=$(dirname $(grep -l '^CPU\\|^ALL CPUs' $qemu/task/*/comm))
        grep -h Cpus_allowed_list $vcpu/status $qemu/status | cut -f2
        cat {POOL}/free_hugepages
        grep huge $qemu/numa_maps | grep -o 'bind:0\\|N0=[0-9]*'
    """)
    assert shown.split() == ["1", "0", "8", "bind:0", "N0=16"]
    assert machine.client.get_claim("pinned").state == "active"

    machine.define("intruder", definition("intruder").replace("<os>", "<vcpu cpuset='0-1'>1</vcpu><os>"))
    status, said = machine.guest.attempt("virsh start intruder --paused")
    assert (status, "uses the CPUs 1, which belong to the claim pinned" in said) == (1, True)
    machine.run("virsh destroy pinned; virsh undefine pinned; virsh undefine intruder")
    machine.client.release("pinned")


@pytest.mark.parametrize(
    "spec",
    [
        pinned(8, 6, gpus=2, near_nic="switch"),
        pinned(3, 2),
        guest(8, 2, gpus=2, pinned=True),
        guest(2, 2, huge_pages="1G"),
        guest(6, 8),
    ],
)
def test_libvirts_schema_and_parser_accept_what_is_merged(tmp_path, spec):
    client = MemoryLedger().client
    client.put_host("h1", board())
    by_hand = BY_HAND.replace("<devices/>", "<os><type>hvm</type></os><devices/>").replace("'kvm'", "'test'")
    (tmp_path / "a.xml").write_text(client.domain_xml(client.claim("a", spec), by_hand))
    command = ["virsh", "-c", "test:///default", "define", "--validate", tmp_path / "a.xml"]
    defined = subprocess.run(command, capture_output=True, text=True)
    assert defined.returncode == 0, defined.stderr
