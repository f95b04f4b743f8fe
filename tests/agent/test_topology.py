"""The agent finds where everything is, and the hook keeps each domain to its claim's cores."""

import xml.etree.ElementTree as ET

import pytest
from msgspec.structs import replace

from earmark import InvalidInput, NoFit
from earmark.agent.settings import Settings
from earmark.client.domain_xml import read_domain
from earmark.core.wire.agents import REPORT
from earmark.core.wire.claims import START_CLAIM
from earmark.core.wire.decoding import convert
from tests.agent.rig import StartFailed, definition

GPUS = ("0000:13:00.0", "0000:93:00.0")
NICS = ("0000:14:00.0", "0000:94:00.0")
PINNED = {"resources": {"VCPU": 4, "MEMORY_MB": 2048}, "pinned": True, "huge_pages": "1G"}


def add_below_a_switch(sysfs, address, root_port, *identity, **fields):
    """As the kernel links it: a root port, a switch's two ports, then the function."""
    sysfs.add_function(address, *identity, **fields)
    above = f"devices/pci{root_port[:7]}/{root_port}/{address[:6]}1:00.0/{address[:6]}2:0{address[6]}.0"
    (sysfs.top / above).mkdir(parents=True, exist_ok=True)
    (sysfs.top / above / address).symlink_to(sysfs.top / f"devices/pci/{address}")
    (sysfs.top / f"bus/pci/devices/{address}").unlink()
    (sysfs.top / f"bus/pci/devices/{address}").symlink_to(f"../../../{above}/{address}")


@pytest.fixture
def server_with(new_host):
    """Makes a host of two nodes. Each has four cores, four pages, a GPU and a NIC with two VFs."""

    def make(name="h1", **settings):
        host = new_host(name, **{"dedicated_cpus": "2-3,6-7,10-11,14-15", "reserved_cpus": "0,8", **settings})
        sysfs = host.sysfs
        sysfs.put("devices/system/cpu/online", "0-15")
        for cpu in range(16):
            sysfs.put(f"devices/system/cpu/cpu{cpu}/topology/core_cpus_list", f"{cpu % 8},{cpu % 8 + 8}")
        for node, (cpus, port) in enumerate((("0-3,8-11", "0000:10:01.0"), ("4-7,12-15", "0000:90:01.0"))):
            sysfs.add_node(node, cpus, 16)
            sysfs.put(f"devices/system/node/node{node}/hugepages/hugepages-1048576kB/nr_hugepages", "4")
            add_below_a_switch(sysfs, GPUS[node], port, "0x10de", "0x2330", driver="vfio-pci", node=node)
            add_below_a_switch(
                sysfs, NICS[node], port, "0x15b3", "0x1021", "0x020700", "mlx5_core", node=node
            )
            for vf in (1, 2):
                address = f"{NICS[node][:-1]}{vf}"
                sysfs.add_function(address, "0x15b3", "0x101e", "0x020700", card=NICS[node], node=node)
        return host

    return make


def define(host, name, spec, xml=None):
    claim = host.admin.claim(name, spec | {"host": host.name})
    host.libvirt.define(host.admin.domain_xml(claim, xml or definition(name)))
    return claim


def pinned_by_hand(name, cpus):
    return definition(name).replace("<vcpu>", f"<vcpu cpuset='{cpus}'>")


def test_nodes_switches_and_nics_are_discovered(server_with):
    view = server_with(reserved_huge_pages={"1G": 1}).settle().view
    node = view.topology.nodes[0]
    assert (node.cores, node.shared_cpus, node.reserved_cpus) == ([[2, 10], [3, 11]], "1,9", "0,8")
    assert [node.cards for node in view.topology.nodes] == [
        list(pair) for pair in zip(GPUS, NICS, strict=True)
    ]
    assert view.topology.switches == {"0000:10:01.0": [GPUS[0], NICS[0]], "0000:90:01.0": [GPUS[1], NICS[1]]}
    assert (view.topology.nics, view.available["15b3-1021-VF"]) == (list(NICS), 4)
    assert view.capacity == {"VCPU": 6, "PCPU": 8, "MEMORY_MB": 24 * 1024, "HUGE_PAGES_1G": 6}


def test_half_a_core_is_neither_dedicated_nor_shared(server_with):
    host = server_with(dedicated_cpus="2-3,10").settle()
    assert (host.view.capacity["PCPU"], host.view.topology.nodes[0].shared_cpus) == (2, "1,9,11")
    assert "The CPUs 3 of dedicated_cpus are not used" in host.warnings[0]
    assert "Their siblings are 11." in host.warnings[0]


def test_the_isolated_cpus_can_be_the_dedicated_ones(server_with):
    host = server_with(dedicated_cpus="isolated")
    host.sysfs.put("devices/system/cpu/isolated", "3,11")
    assert (host.settle().view.topology.nodes[0].cores, host.warnings) == ([[3, 11]], [])


def test_a_vf_that_the_host_uses_is_not_offered_and_nics_can_be_left_alone(server_with):
    host = server_with()
    host.sysfs.put("devices/pci/0000:14:00.1/net/ib0/operstate", "up")
    assert host.settle().view.available["15b3-1021-VF"] == 3
    assert server_with("h2", nics=False).settle().view.topology.nics == []


def test_pages_that_are_the_hosts_memory_are_not_offered_twice(server_with):
    host = server_with(huge_pages=True).settle()
    assert host.view.capacity["MEMORY_MB"] == 8192
    with pytest.raises(NoFit):
        host.admin.claim("a", PINNED)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dedicated_cpus": "2-"}, "dedicated_cpus: Expected CPUs"),
        ({"dedicated_cpus": "0-3", "reserved_cpus": "0"}, "too"),
    ],
)
def test_bad_cpu_settings_are_refused(settings, words):
    with pytest.raises(InvalidInput, match=words):
        convert(settings, Settings)


def test_a_vm_starts_with_its_gpu_its_vf_its_cores_and_its_pages(server_with):
    host = server_with().settle()
    host.admin.claim("other", {"devices": [{"min_memory_mb": 1}]})
    define(host, "a", PINNED | {"devices": [{"min_memory_mb": 1}], "near_nic": "switch"})
    host.libvirt.start("a")
    domain = read_domain(host.libvirt.defined["a"])
    assert (domain.sources, domain.vcpus, domain.memory_mb) == ((GPUS[1], "0000:94:00.1"), 4, 2048)
    pins = ET.fromstring(host.libvirt.defined["a"]).findall("cputune/*")
    assert [pin.get("cpuset") for pin in pins] == ["6", "14", "7", "15", "4-5,12-13"]
    assert (host.settle().warnings, host.remnants) == ([], [])


def test_the_hook_refuses_a_domain_on_cores_that_are_not_its_own(server_with):
    host = server_with().settle()
    define(host, "a", PINNED)
    define(host, "b", PINNED)
    host.libvirt.defined["b"] = host.libvirt.defined["b"].replace('cpuset="6"', 'cpuset="2"')
    with pytest.raises(StartFailed, match="uses the CPUs 2, which belong to the claim a"):
        host.libvirt.start("b")
    host.settle().admin.release("b")
    host.settle()
    for cpus, words in (("0-3,^2", "CPUs 3, which belong to the claim a"), ("7", "kept for pinned claims")):
        with pytest.raises(StartFailed, match=words):
            host.libvirt.start(host.libvirt.define(pinned_by_hand("stranger", cpus)))
    host.libvirt.start(host.libvirt.define(pinned_by_hand("stranger", "1,9")))


def test_the_hook_refuses_a_claimed_domain_that_could_drift_onto_dedicated_cores(server_with):
    host = server_with().settle()
    define(host, "a", {"resources": {"VCPU": 2}})
    host.libvirt.start("a")
    host.libvirt.stop("a")
    host.libvirt.defined["a"] = host.libvirt.defined["a"].replace(' cpuset="1,4-5,9,12-13"', "")
    with pytest.raises(StartFailed, match="may run on any CPU"):
        host.libvirt.start("a")
    host.sysfs.put("devices/system/cpu/isolated", "2-3,6-7,10-11,14-15")
    host.libvirt.start("a")


def test_the_hook_refuses_a_domain_that_would_take_the_pages_of_another_node(server_with):
    host = server_with().settle()
    define(host, "a", PINNED)
    host.libvirt.defined["a"] = host.libvirt.defined["a"].replace('nodeset="0"', 'nodeset="1"')
    with pytest.raises(StartFailed, match="from node 1, and the claim a has its pages on node 0"):
        host.libvirt.start("a")


def test_cores_are_not_offered_while_a_domain_runs_on_them_with_no_claim(server_with):
    host = server_with()
    host.libvirt.start(host.libvirt.define(pinned_by_hand("older", "6")))
    host.agent.step()
    define(host, "a", PINNED)
    host.libvirt.start("a")
    host.admin.release("a")
    for _ in range(2):
        assert [node.busy_cpus for node in host.view.free_on_nodes] == ["2-3,10-11", "6"]
        with pytest.raises(NoFit, match="while a domain may run on cores that it has no claim to"):
            host.admin.claim("b", PINNED)
        host.settle()
    host.libvirt.stop("a")
    assert [node.free_cpus for node in host.settle().view.free_on_nodes] == ["2-3,10-11", "7,15"]


def test_a_domain_that_is_larger_than_its_claim_starts_and_is_reported(new_host, memory):
    host = new_host().settle()
    define(host, "a", {"resources": {"VCPU": 2, "MEMORY_MB": 1024}})
    host.libvirt.defined["a"] = host.libvirt.defined["a"].replace(">2</vcpu>", ">8</vcpu>")
    host.libvirt.start("a")
    assert host.warnings == ["The domain a is larger than the claim a: 8 vCPUs where 2 are claimed."]
    host.settle()
    memory.wait(600)
    (finding,) = host.admin.findings()
    assert (finding.kind, "8 vCPUs where 2 are claimed" in finding.detail) == ("wrong_amount", True)


def test_a_migration_is_given_the_cores_and_the_node_that_it_holds_there(server_with):
    source, target = (server_with(name).settle() for name in ("h1", "h2"))
    define(target, "there", PINNED | {"resources": {"VCPU": 2, "MEMORY_MB": 4096}})
    define(source, "a", PINNED)
    source.libvirt.start("a")
    source.admin.move("a")
    sent = source.libvirt.defined["a"]
    with pytest.raises(StartFailed, match="belong to the claim there"):
        target.libvirt.start(target.libvirt.define(sent))
    target.libvirt.start(target.libvirt.define(target.hook("migrate", sent)))
    before, after = ET.fromstring(sent), ET.fromstring(target.libvirt.defined["a"])
    assert [pin.get("cpuset") for pin in after.findall("cputune/vcpupin")] == ["6", "14", "7", "15"]
    assert [binding.get("nodeset") for binding in after.find("numatune")] == ["1", "1"]
    for seen_by_the_guest in ("cpu", "memory", "memoryBacking"):
        assert (
            ET.tostring(after.find(seen_by_the_guest)).strip()
            == ET.tostring(before.find(seen_by_the_guest)).strip()
        )


def set_free_pages(host, node, count):
    host.sysfs.put(f"devices/system/node/node{node}/hugepages/hugepages-1048576kB/free_hugepages", count)


def pages_left(host):
    return [(node.free_huge_pages["1G"], node.busy_huge_pages) for node in host.view.free_on_nodes]


def test_pages_are_not_offered_while_they_are_in_use_with_no_claim(server_with):
    host = server_with()
    set_free_pages(host, 1, 1)
    paged = {"resources": {"VCPU": 1, "MEMORY_MB": 3072}, "huge_pages": "1G"}
    define(host.settle(), "a", paged)
    host.libvirt.start("a", qemu=lambda: (set_free_pages(host, 0, 1), host.settle()))
    assert pages_left(host.settle()) == [(1, {}), (1, {"1G": 3})]
    host.admin.release("a")
    for _ in range(2):
        assert pages_left(host) == [(1, {"1G": 3})] * 2
        with pytest.raises(NoFit, match="while pages may be in use with no claim to them"):
            host.admin.claim("b", paged)
        host.settle()
    host.libvirt.stop("a")
    set_free_pages(host, 0, 4)
    assert pages_left(host.settle()) == [(4, {}), (1, {"1G": 3})]


def test_pages_that_are_released_after_the_agent_looked_stay_busy(server_with):
    host = server_with().settle()
    for name in "ab":
        define(host, name, {"resources": {"VCPU": 1, "MEMORY_MB": 2048}, "huge_pages": "1G"})
        host.libvirt.start(name)
    host.delete("a")
    set_free_pages(host, 0, 2)

    def release_meanwhile(request):
        if request.route is REPORT:
            host.line.before = None
            host.admin.release("b")

    host.line.before = release_meanwhile
    host.agent.step()
    assert pages_left(host)[0] == (2, {"1G": 2})


def test_a_resize_leaves_busy_only_the_pages_that_it_gave_up(server_with):
    host = server_with().settle()
    define(host, "a", PINNED | {"resources": {"VCPU": 2, "MEMORY_MB": 3072}})
    host.libvirt.start("a")
    host.admin.move("a", {"resources": {"VCPU": 2, "MEMORY_MB": 2048}})
    host.admin.confirm_move("a")
    assert (pages_left(host)[0], host.view.free_on_nodes[0].busy_cpus) == ((1, {"1G": 1}), "")


@pytest.mark.parametrize(
    ("file", "text", "offered"),
    [("flags", "0x1002", 4), ("flags", "0x1003", 3), ("upper_bond0", "", 3), (None, "", 3)],
)
def test_a_vf_is_the_hosts_with_no_link_in_a_bond_or_in_a_container(server_with, file, text, offered):
    host = server_with()
    (host.sysfs.top / "devices/pci/0000:14:00.1/net").mkdir()
    if file:
        host.sysfs.put(f"devices/pci/0000:14:00.1/net/eth5/{file}", text)
    assert host.settle().view.available["15b3-1021-VF"] == offered


def test_vms_that_were_given_vfs_and_pins_by_hand_go_on_as_before(server_with, memory):
    host = server_with(dedicated_cpus="", reserved_cpus="")
    (host.sysfs.top / "class/net/eth5").mkdir(parents=True)
    (host.sysfs.top / "class/net/eth5/device").symlink_to("../../../devices/pci/0000:94:00.1")
    direct = "<devices><interface type='direct'><source dev='eth5' mode='passthrough'/></interface>"
    host.libvirt.define(pinned_by_hand("macvtap", "0-16383").replace("<devices>", direct))
    host.libvirt.define(definition("unclaimed", "0000:14:00.1"))
    define(host.settle(), "claimed", {"resources": {"VCPU": 2}}, definition("claimed", "0000:14:00.2"))
    assert host.settle().view.available["15b3-1021-VF"] == 1
    for name in ("macvtap", "unclaimed", "claimed"):
        host.libvirt.start(name)
    host.settle()
    memory.wait(600)
    assert (host.admin.findings(), host.warnings) == ([], [])


def test_a_host_whose_gpus_are_ignored_offers_no_nic_and_keeps_its_ratio(server_with):
    host = server_with(cards=[{"match": "10de:2330", "ignore": True}], allocation_ratios={"MEMORY_MB": 2})
    assert (host.settle().view.cards, host.view.capacity["MEMORY_MB"]) == ([], 48 * 1024)


def test_pages_that_the_settings_count_by_hand_stay_a_plain_amount(server_with):
    host = server_with(resources={"HUGE_PAGES_1G": 5}).settle()
    assert host.admin.claim("a", {"resources": {"HUGE_PAGES_1G": 5}}).host == "h1"


def test_a_start_whose_claim_has_just_expired_does_not_keep_the_next_off_its_cores(server_with, memory):
    host = server_with().settle()
    late = define(host, "late", PINNED | {"ttl": 5})

    def expire_meanwhile(request):
        if request.route is START_CLAIM:
            host.line.before = None
            memory.wait(6)
            assert define(host, "next", PINNED).guest == late.guest
            host.libvirt.start("next")

    host.line.before = expire_meanwhile
    with pytest.raises(StartFailed):
        host.libvirt.start("late")
    assert host.libvirt.running == {"next"}


def test_the_hook_keeps_a_domain_off_cores_that_the_books_wrongly_call_free(server_with, memory):
    host = server_with().settle()
    define(host, "a", PINNED)
    host.libvirt.start("a")
    host.admin.release("a")
    memory.run(
        lambda turn: [turn.fleet.put(replace(a, busy_cpus="")) for a in list(turn.fleet.agents.values())]
    )
    define(host, "b", PINNED)
    with pytest.raises(StartFailed, match="The domain a still runs on the CPUs 2-3,10-11"):
        host.libvirt.start("b")
