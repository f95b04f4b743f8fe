"""Discovery counts only what a guest can really have."""

import pytest

from earmark import NoFit
from tests.agent.fake_sysfs import T4

NODE = "devices/system/node/node0"


@pytest.fixture
def small(new_host):
    """Makes a host of 8 CPUs and 16 GiB."""

    def make(**settings):
        host = new_host(**settings)
        host.sysfs.put("devices/system/cpu/online", "0-7")
        host.sysfs.add_node(0, "0-7", 16)
        return host

    return make


@pytest.mark.parametrize(
    ("resource", "widest", "settings"),
    [
        ("VCPU", 8, {}),
        ("VCPU", 6, {"reserved": {"VCPU": 2}}),
        ("VCPU", 8, {"numa": True}),
        ("VCPU", 4, {"resources": {"VCPU": {"total": 4, "allocation_ratio": 4}}}),
        ("MEMORY_MB", 16384, {}),
        ("DISK_GB", 100, {"resources": {"DISK_GB": 100}}),
    ],
)
def test_a_ratio_lets_vms_share_and_makes_none_wider_than_the_host(small, resource, widest, settings):
    admin = small(allocation_ratios={resource: 4}, **settings).settle().admin
    with pytest.raises(NoFit):
        admin.claim("wide", {"resources": {resource: widest + 1}})
    assert [admin.claim(f"vm{n}", {"resources": {resource: widest}}).host for n in range(4)] == ["h1"] * 4


def test_memory_is_not_overcommitted_where_devices_pin_it(small):
    host = small(allocation_ratios={"MEMORY_MB": 2, "VCPU": 2})
    host.sysfs.add_gpu("41", T4)
    assert host.settle().view.capacity == {"VCPU": 16, "MEMORY_MB": 16384}
    assert "has all its memory pinned" in host.warnings[0]


@pytest.mark.parametrize("numa", [False, True])
def test_the_memory_of_a_node_with_no_cpu_is_not_counted(small, numa):
    host = small(numa=numa)
    host.sysfs.add_node(1, "", 96)
    host.sysfs.add_node(2, "", 0)
    view = host.settle().view
    assert (view.capacity["MEMORY_MB"], list(view.children)) == (16384, ["numa0"] if numa else [])
    assert {warning[:40] for warning in host.warnings} == {"The 98304 MiB of NUMA node1 are not coun"}


@pytest.mark.parametrize("numa", [False, True])
@pytest.mark.parametrize(("huge_pages", "gib"), [(False, 5), (True, 11)])
def test_guests_have_either_the_huge_pages_or_the_rest(small, numa, huge_pages, gib):
    host = small(numa=numa, huge_pages=huge_pages)
    host.sysfs.put(f"{NODE}/hugepages/hugepages-1048576kB/nr_hugepages", "10")
    host.sysfs.put(f"{NODE}/hugepages/hugepages-2048kB/nr_hugepages", "512")
    assert host.settle().view.capacity["MEMORY_MB"] == gib * 1024


@pytest.mark.parametrize("numa", [False, True])
@pytest.mark.parametrize(
    ("path", "cpus", "isolated_cpus", "usable"),
    [
        ("devices/system/cpu/online", "0-3,6", False, 5),
        ("devices/system/cpu/isolated", "2-7", False, 2),
        ("devices/system/cpu/isolated", "2-7", True, 6),
        ("fs/cgroup/machine.slice/cpuset.cpus.effective", "1-7", False, 7),
    ],
)
def test_only_the_cpus_that_a_guest_can_run_on_count(small, numa, path, cpus, isolated_cpus, usable):
    host = small(numa=numa, isolated_cpus=isolated_cpus)
    host.sysfs.put(path, cpus)
    assert host.settle().view.capacity["VCPU"] == usable
