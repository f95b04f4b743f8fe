"""A definition is given its claim's size, pins, cells and pages, and keeps the rest."""

import xml.etree.ElementTree as ET

import pytest

from earmark import InvalidInput
from earmark.client.domain_xml import read_domain
from earmark.core.model.cpus import list_cpus
from tests.support.fleets import host
from tests.topology.boards import board, guest, pinned

BY_HAND = """<domain type='kvm'>
  <name>a</name>
  <maxMemory slots='2' unit='GiB'>4</maxMemory>
  <memory unit='GiB'>4</memory>
  <currentMemory unit='GiB'>2</currentMemory>
  <vcpu current='4' cpuset='20-27'>8</vcpu>
  <cputune>
    <shares>2048</shares>
    <vcpupin vcpu='0' cpuset='20'/>
    <vcpupin vcpu='7' cpuset='27'/>
    <vcpusched vcpus='0-7' scheduler='batch'/>
  </cputune>
  <cpu mode='host-passthrough'>
    <topology sockets='2' cores='2' threads='2'/>
    <numa>
      <cell id='0' cpus='0-3' memory='2' unit='GiB' memAccess='shared'/>
      <cell id='1' cpus='4-7' memory='2' unit='GiB' memAccess='shared'/>
    </numa>
  </cpu>
  <devices/>
</domain>
"""


def attributes(xml, path):
    return [node.attrib for node in ET.fromstring(xml).findall(path)]


def test_a_pinned_claim_on_two_nodes_is_written_cell_by_cell(fleet):
    fleet.put_host("h1", board())
    claim = fleet.claim("a", pinned(8, 6, gpus=2))
    xml = fleet.domain_xml(claim, BY_HAND)
    assert (read_domain(xml).pinning.vcpus, read_domain(xml).memory_mb) == (8, 6144)
    assert [pin["cpuset"] for pin in attributes(xml, "cputune/vcpupin")] == [
        "2",
        "52",
        "3",
        "53",
        "102",
        "152",
        "103",
        "153",
    ]
    assert attributes(xml, "cpu/topology") == [{"sockets": "2", "cores": "2", "threads": "2"}]
    cells = [(cell["cpus"], cell["memory"], cell["memAccess"]) for cell in attributes(xml, "cpu/numa/cell")]
    assert cells == [("0-3", "3072", "shared"), ("4-7", "3072", "shared")]
    assert attributes(xml, "numatune/*") == [
        {"mode": "strict", "nodeset": "0-1"},
        {"cellid": "0", "mode": "strict", "nodeset": "0"},
        {"cellid": "1", "mode": "strict", "nodeset": "1"},
    ]
    assert attributes(xml, "memoryBacking/hugepages/page") == [{"size": "1048576", "unit": "KiB"}]
    assert ("<shares>2048</shares>" in xml, "host-passthrough" in xml) == (True, True)
    again = fleet.domain_xml(claim, xml)
    assert fleet.domain_xml(claim, again) == again
    assert sorted(again.split()) == sorted(xml.split())
    assert '<vcpupin vcpu="7" cpuset="153"/>' in fleet.domain_xml(claim)


def test_a_plain_claim_sets_the_size_and_keeps_what_was_tuned_by_hand(fleet):
    fleet.put_host("h1", host())
    xml = fleet.domain_xml(fleet.claim("a", guest(6, 8)), BY_HAND)
    root = ET.fromstring(xml)
    assert [root.findtext(tag) for tag in ("vcpu", "memory", "currentMemory", "maxMemory")] == [
        "6",
        "8192",
        "8192",
        "9216",
    ]
    assert attributes(xml, "vcpu") == [{"cpuset": "20-27"}]
    assert attributes(xml, "cputune/vcpupin") == [{"vcpu": "0", "cpuset": "20"}]
    assert attributes(xml, "cputune/vcpusched")[0]["vcpus"] == "0-5"
    assert attributes(xml, "cpu/topology") == [{"sockets": "1", "cores": "3", "threads": "2"}]
    assert [(c["cpus"], c["memory"]) for c in attributes(xml, "cpu/numa/cell")] == [
        ("0-2", "4096"),
        ("3-5", "4096"),
    ]


def test_a_definition_of_the_right_size_is_left_as_it_is(fleet):
    fleet.put_host("h1", host())
    xml = fleet.domain_xml(fleet.claim("a", guest(4, 4)), BY_HAND)
    assert [ET.tostring(node) for node in ET.fromstring(xml)][:-2] == [
        ET.tostring(n) for n in ET.fromstring(BY_HAND)
    ][:-1]


def test_what_a_merge_wrote_goes_when_the_claim_no_longer_has_it(fleet):
    fleet.put_host("h1", board())
    fleet.put_host("h2", host())
    xml = fleet.domain_xml(fleet.claim("a", pinned(4, 2)), BY_HAND)
    moving = fleet.move("a", {"host": "h2", "pinned": False, "huge_pages": "none"})
    plain = fleet.domain_xml(moving, xml, moved=True)
    assert read_domain(plain).pinning == (4, 0, True, 0, False)
    assert attributes(plain, "cpu/numa") == attributes(plain, "numatune") == []


def test_a_move_changes_nothing_that_the_guest_sees_and_a_resize_does(fleet):
    fleet.put_host("h1", host())
    fleet.put_host("h2", board())
    running = fleet.domain_xml(fleet.claim("a", guest(4, 2, host="h1")), BY_HAND).replace(
        ">2048</mem", ">1024</mem"
    )
    moved = read_domain(fleet.domain_xml(fleet.move("a"), running, moved=True))
    assert (moved.memory_mb, list_cpus(moved.pinning.cpus)) == (1024, "1,51,101,151")
    fleet.revert_move("a")
    resizing = fleet.move("a", {"resources": {"VCPU": 4, "MEMORY_MB": 4096}})
    assert read_domain(fleet.domain_xml(resizing, running, moved=True)).memory_mb == 4096


def test_plain_memory_only_prefers_the_node_of_the_cores(fleet):
    fleet.put_host("h1", board())
    xml = fleet.domain_xml(fleet.claim("a", guest(3, 1, pinned=True)), "<domain><name>a</name></domain>")
    assert attributes(xml, "numatune/memory") == [{"mode": "preferred", "nodeset": "0"}]
    assert attributes(xml, "cpu/topology") == [{"sockets": "1", "cores": "3", "threads": "1"}]


def test_a_cpuset_that_cannot_be_read_is_named():
    with pytest.raises(InvalidInput, match="bad `cpuset` in <vcpu>"):
        read_domain("<domain><vcpu cpuset='0-x'>1</vcpu></domain>")


def test_a_cpuset_may_run_past_the_last_cpu_of_any_host():
    pinning = read_domain("<domain><vcpu cpuset='2-16383'>1</vcpu></domain>").pinning
    assert list_cpus(pinning.cpus) == "2-8191"


def test_memory_that_was_plugged_in_is_not_counted_twice(fleet):
    fleet.put_host("h1", board())
    module = "<memory model='dimm'><target><size unit='GiB'>2</size><node>0</node></target></memory>"
    plugged = BY_HAND.replace("<devices/>", f"<devices>{module}</devices>")
    xml = fleet.domain_xml(fleet.claim("a", guest(4, 8)), plugged)
    assert [cell["memory"] for cell in attributes(xml, "cpu/numa/cell")] == ["3072", "3072"]
    with pytest.raises(InvalidInput, match="Remove the <memory> devices"):
        fleet.domain_xml(fleet.claim("b", pinned(4, 8)), plugged)


def test_a_backing_that_libvirt_refuses_with_huge_pages_is_taken_out(fleet):
    fleet.put_host("h1", board())
    backing = (
        "<memoryBacking><source type='anonymous'/><allocation mode='ondemand'/><locked/></memoryBacking>"
    )
    xml = fleet.domain_xml(fleet.claim("a", pinned()), f"<domain>{backing}</domain>")
    assert [node.tag for node in ET.fromstring(xml).find("memoryBacking")] == ["locked", "hugepages"]
