import xml.etree.ElementTree as ET

import pytest

from earmark import InvalidInput
from earmark.client.domain_xml import NAMESPACE, Hostdev, merge, read_domain
from tests.support.fleets import card, host, vm

CLAIM, MDEV, OTHER = (f"{n}{n}{n}{n}{n}{n}{n}{n}-0000-4000-8000-000000000000" for n in "abc")
DOMAIN = f"""<?xml version="1.0" encoding="UTF-8"?>
<!-- kept by hand -->
<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>wörk &amp; play</name>
  <metadata>
    <app:owner xmlns:app='urn:example'>ops</app:owner>
  </metadata>
  <memory unit='GiB'>4</memory>
  <vcpu placement='static'>8</vcpu>
  <devices>
    <hostdev mode='subsystem' type='mdev' model='vfio-pci'>
      <source><address uuid='{OTHER.upper()}'/></source>
    </hostdev>
    <hostdev mode='subsystem' type='usb'><source><address bus='1' device='2'/></source></hostdev>
    <interface type='hostdev'>
      <source><address type='pci' bus='5' slot='0x2' function='1'/></source>
    </interface>
  </devices>
  <qemu:commandline/>
</domain>
"""


def test_a_definition_is_read_as_libvirt_reads_it():
    assert read_domain(DOMAIN)[1:6] == ("wörk & play", None, (OTHER, "0000:05:02.1"), 8, 4096)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + DOMAIN.encode(),
        DOMAIN.replace("\n", "\r\n").encode(),
        DOMAIN.replace("UTF-8", "UTF-16").encode("utf-16"),
        DOMAIN.encode("utf-16"),
        DOMAIN.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        f"\n\n{DOMAIN}".encode(),
        f"\ufeff{DOMAIN}",
    ],
)
def test_a_definition_reads_the_same_however_it_was_saved(saved):
    assert merge(saved, CLAIM, "a", []) == merge(DOMAIN, CLAIM, "a", [])


def test_a_merge_keeps_all_else_and_is_harmless_to_repeat():
    hostdevs = [Hostdev(MDEV, "mdev", "T4-4Q"), Hostdev("0000:41:00.4", "pci", "A100-20C")]
    merged = merge(DOMAIN, CLAIM, "a", hostdevs)
    assert read_domain(merged)[2:4] == (CLAIM, (OTHER, MDEV, "0000:41:00.4", "0000:05:02.1"))
    for kept in ("<!-- kept by hand -->", "<qemu:commandline/>", ">ops</app:owner>", 'type="usb"'):
        assert kept in merged
    assert merge(merged, CLAIM, "a", hostdevs) == merged
    assert read_domain(merge(merged, CLAIM, "a", [])).sources == read_domain(DOMAIN).sources


def test_a_moved_device_keeps_its_place_in_the_guest():
    small, large = Hostdev("0000:41:00.4", "pci", "A100-10C"), Hostdev(MDEV, "mdev", "T4-4Q")
    running = merge("<domain/>", CLAIM, "a", [small, large])
    for slot in (5, 6):
        running = running.replace("</source></hostdev>", f"</source><address slot='{slot}'/></hostdev>", 1)
    moved = ET.fromstring(merge(running, CLAIM, "a", [Hostdev("0000:81:01.0", "pci", "T4-4Q"), small]))
    assert [
        (hostdev.attrib, hostdev.find("source/address").get("bus"), hostdev.find("address").get("slot"))
        for hostdev in moved.iter("hostdev")
    ] == [
        ({"mode": "subsystem", "type": "pci", "managed": "no"}, *place)
        for place in (("0x41", "5"), ("0x81", "6"))
    ]


def test_names_stay_text(fleet):
    name = "a\"><hostdev> & '$(reboot)' ]]> \uffff"
    fleet.put_host("h1", host(cards=[card()]))
    claim = fleet.claim(name, vm(gpu="A100-20C"))
    for xml in (fleet.domain_xml(claim, "<domain/>"), f"<domain>{fleet.domain_xml(claim)}</domain>"):
        root = ET.fromstring(xml)
        assert root.find(f"metadata/{{{NAMESPACE}}}claim").get("name") == name.replace("\uffff", "\ufffd")
        assert [h.find("source/address").get("uuid") for h in root.iter("hostdev")] == [claim.devices[0].uuid]


def test_what_libvirt_could_not_use_is_refused(fleet):
    fleet.put_host("h1", host(cards=[{"address": "gpu0", "model": "X", "mode": "passthrough"}]))
    claim = fleet.claim("a", vm(gpu="X"))
    with pytest.raises(InvalidInput, match="needs a PCI address"):
        fleet.domain_xml(claim)
    with pytest.raises(InvalidInput, match="is not moving"):
        fleet.domain_xml(claim, moved=True)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("", "not well-formed"),
        ("<domain><name>a</domain>", "line 1"),
        ("<network/>", "<domain> at the top"),
        ('<!DOCTYPE domain [<!ENTITY a "b">]><domain>&a;</domain>', "DOCTYPE"),
        ("<domain><vcpu>many</vcpu></domain>", "'many' where a number belongs"),
    ],
)
def test_a_bad_definition_is_refused_with_the_cause(xml, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_domain(xml)


def test_a_function_that_was_adopted_as_an_interface_moves_as_one():
    here, there = (Hostdev(source, "managed-pci", "NIC-VF") for source in ("0000:05:02.1", "0000:06:02.3"))
    moved = merge(merge(DOMAIN, CLAIM, "a", [here]), CLAIM, "a", [there])
    interface = ET.fromstring(moved).find("devices/interface")
    assert interface.attrib == {"type": "hostdev"}
    assert interface.find("source/address").get("type") == "pci"
    assert read_domain(moved).sources == (OTHER, there.source)


@pytest.mark.parametrize("first", [Hostdev(MDEV, "mdev", "L4-4Q"), Hostdev("0000:41:00.4", "pci", "L4-4Q")])
def test_a_console_survives_a_move_to_a_function(first):
    xml = merge("<domain/>", CLAIM, "a", [first]).replace(' display="off"', "")
    xml = xml.replace("<hostdev ", "<hostdev display='on' ramfb='on' ")
    moved = ET.fromstring(merge(xml, CLAIM, "a", [Hostdev("0000:81:00.4", "pci", "L4-4Q")]))
    assert moved.find("devices/hostdev").attrib == {
        "display": "on",
        "ramfb": "on",
        "mode": "subsystem",
        "type": "pci",
        "managed": "no",
    }


def test_a_merge_keeps_the_settings_of_a_source():
    hostdevs = [Hostdev("0000:41:00.0", "managed-pci", "L4")]
    xml = merge("<domain/>", CLAIM, "a", hostdevs).replace("<source>", '<source writeFiltering="no">')
    assert merge(xml, CLAIM, "a", hostdevs) == xml
