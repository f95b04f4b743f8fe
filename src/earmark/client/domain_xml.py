"""A claim in libvirt's domain XML: a `<hostdev>` for each device, and `<metadata>` that names the claim.

The metadata also lists the devices, so that a later merge knows which `<hostdev>`s are the claim's.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.dom import minidom
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from earmark.core.model import Device
from earmark.core.model.cards import Attach
from earmark.core.wire.claims import DeviceView
from earmark.core.wire.hosts import CardSpec
from earmark.errors import InvalidInput

NAMESPACE = "urn:earmark:claim:1"
PREFIX = "earmark"

_PCI = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")
_PCI_FIELDS = ("domain", "bus", "slot", "function")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_BYTES = {"b": 1, "bytes": 1} | {
    f"{letter}{suffix}": base**power
    for power, letter in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


class Hostdev(NamedTuple):
    """`source` is an mdev's UUID or a PCI address."""

    source: str
    attach: Attach
    profile: str


class Domain(NamedTuple):
    """What Earmark reads in a definition. `sources` has the UUID or PCI address of each host device."""

    uuid: str
    name: str
    claim: str | None
    sources: tuple[str, ...]
    vcpus: int = 0
    memory_mb: int = 0


def hostdevs_for(devices: Iterable[Device | DeviceView], cards: Iterable[CardSpec]) -> list[Hostdev]:
    ways = {card.address: _attach(card) for card in cards}
    hostdevs = []
    for device in devices:
        attach = ways.get(device.card)
        if attach is None:
            raise InvalidInput(f"The claim has a device on card {device.card}, which its host no longer has.")
        source = device.uuid if attach == "mdev" else (device.address or device.card).lower()
        if attach != "mdev" and not _PCI.fullmatch(source):
            raise InvalidInput(f"libvirt needs a PCI address such as 0000:41:00.4, and {source!r} is none.")
        hostdevs.append(Hostdev(source, attach, device.profile))
    return hostdevs


def read_domain(xml: str | bytes) -> Domain:
    root = _parse(xml)[1]
    claim = next(_claims(root), None)
    uuid = _text(root, "uuid")
    return Domain(
        _plain_uuid(uuid),
        _text(root, "name"),
        _plain_uuid(claim.getAttribute("uuid")) if claim is not None else None,
        tuple(source for source, _ in _host_devices(root)),
        _number(_text(root, "vcpu") or "1"),
        _memory_mb(root),
    )


def claim_element(claim: str, name: str, hostdevs: list[Hostdev]) -> str:
    """The metadata in the form that libvirt's `setMetadata` takes, which adds the namespace itself."""
    return _claim(Document(), claim, name, hostdevs, prefix="").toxml()


def elements(claim: str, name: str, hostdevs: list[Hostdev]) -> str:
    """`<metadata>`, for under `<domain>`, then each `<hostdev>`, for under `<devices>`."""
    document = Document()
    metadata = document.createElement("metadata")
    metadata.appendChild(_claim(document, claim, name, hostdevs))
    nodes = [metadata, *(_point(document, document.createElement("hostdev"), each) for each in hostdevs)]
    return "".join(node.toprettyxml(indent="  ") for node in nodes)


def merge(xml: str | bytes, claim: str, name: str, hostdevs: list[Hostdev]) -> str:
    """The definition with this claim in place of any earlier one. Everything else is kept.

    A replaced device keeps its alias and its address in the guest, as live migration demands.
    """
    document, root = _parse(xml)
    earlier: dict[str, str] = {}
    for old in list(_claims(root)):
        listed = old.getElementsByTagNameNS(NAMESPACE, "device")
        earlier |= {device.getAttribute("source"): device.getAttribute("profile") for device in listed}
        _remove(old)
    _append(document, _section(document, root, "metadata"), _claim(document, claim, name, hostdevs), 2)

    there = dict(_host_devices(root))
    wanted = {hostdev.source for hostdev in hostdevs}
    spare = [source for source in earlier if source in there and source not in wanted]
    for hostdev in hostdevs:
        if hostdev.source in there:
            if there[hostdev.source].tagName == "hostdev":
                _point(document, there[hostdev.source], hostdev)
        elif old_source := next((source for source in spare if earlier[source] == hostdev.profile), None):
            spare.remove(old_source)
            _point(document, there[old_source], hostdev)
        else:
            node = _point(document, document.createElement("hostdev"), hostdev)
            _append(document, _section(document, root, "devices"), node, 2)
    for source in spare:
        _remove(there[source])
    return "".join(f"{node.toxml()}\n" for node in document.childNodes)


def _attach(card: CardSpec) -> Attach:
    return card.attach or ("managed-pci" if card.mode in ("passthrough", "vf") else "mdev")


def _parse(xml: str | bytes) -> tuple[Document, Element]:
    try:
        # PowerShell saves UTF-16, whatever the declaration says.
        if isinstance(xml, bytes) and xml.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            xml = xml.decode("utf-16")
        document = minidom.parseString(xml.lstrip())
    except (ExpatError, ValueError, LookupError) as error:
        raise InvalidInput(f"The domain definition is not well-formed XML: {error}.") from None
    root = document.documentElement
    if document.doctype is not None:
        raise InvalidInput("The domain definition has a DOCTYPE, which libvirt's never have.")
    if root is None or root.tagName != "domain":
        raise InvalidInput("Expected a libvirt definition, with <domain> at the top.")
    return document, root


def _children(node: Element, *path: str) -> Iterator[Element]:
    for child in node.childNodes:
        if isinstance(child, Element) and child.tagName == path[0]:
            yield from _children(child, *path[1:]) if path[1:] else (child,)


def _text(root: Element, tag: str) -> str:
    nodes = (node for child in _children(root, tag) for node in child.childNodes)
    return "".join(node.data for node in nodes if isinstance(node, minidom.Text)).strip()


def _claims(root: Element) -> Iterator[Element]:
    for metadata in _children(root, "metadata"):
        yield from metadata.getElementsByTagNameNS(NAMESPACE, "claim")


def _host_devices(root: Element) -> Iterator[tuple[str, Element]]:
    for node in (*_children(root, "devices", "hostdev"), *_children(root, "devices", "interface")):
        for address in _children(node, "source", "address"):
            if node.getAttribute("type") == "mdev":
                yield _plain_uuid(address.getAttribute("uuid")), node
            elif "pci" in (node.getAttribute("type"), address.getAttribute("type")):
                numbers = [_number(address.getAttribute(field) or "0") for field in _PCI_FIELDS]
                yield "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers), node


def _plain_uuid(text: str) -> str:
    """libvirt also accepts capitals, and no dashes."""
    digits = text.strip().lower().replace("-", "")
    parts = re.fullmatch(r"(.{8})(.{4})(.{4})(.{4})(.{12})", digits)
    return "-".join(parts.groups()) if parts else text.strip()


def _number(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise InvalidInput(f"The domain definition has {text[:40]!r} where a number belongs.") from None


def _memory_mb(root: Element) -> int:
    for memory in _children(root, "memory"):
        unit = _BYTES.get(memory.getAttribute("unit").lower(), 1024)
        return -(-_number(_text(root, "memory")) * unit // 2**20)
    return 0


def _element(document: Document, tag: str, **attributes: str) -> Element:
    node = document.createElement(tag)
    for key, value in attributes.items():
        node.setAttribute(key, _NOT_XML.sub("\ufffd", value))
    return node


def _claim(
    document: Document, claim: str, name: str, hostdevs: list[Hostdev], prefix: str = f"{PREFIX}:"
) -> Element:
    declared = {f"xmlns:{PREFIX}": NAMESPACE} if prefix else {}
    node = _element(document, f"{prefix}claim", **declared, uuid=claim, name=name)
    for hostdev in hostdevs:
        node.appendChild(
            _element(document, f"{prefix}device", profile=hostdev.profile, source=hostdev.source)
        )
    return node


def _point(document: Document, node: Element, hostdev: Hostdev) -> Element:
    """Make a `<hostdev>` name this device, or an `<interface>` that was adopted with its function."""
    if node.tagName == "interface":
        return _with_source(document, node, {"type": "pci", **_pci_address(hostdev.source)})
    mdev = hostdev.attach == "mdev"
    node.setAttribute("mode", "subsystem")
    node.setAttribute("type", "mdev" if mdev else "pci")
    node.setAttribute("managed", "yes" if hostdev.attach == "managed-pci" else "no")
    if mdev:
        node.setAttribute("model", "vfio-pci")
        node.setAttribute("display", node.getAttribute("display") or "off")
        address = {"uuid": hostdev.source}
    else:
        for key in filter(node.hasAttribute, ("model", "display", "ramfb")):
            node.removeAttribute(key)
        address = _pci_address(hostdev.source)
    return _with_source(document, node, address)


def _pci_address(source: str) -> dict[str, str]:
    numbers = re.split(r"[:.]", source)
    return {field: f"0x{number}" for field, number in zip(_PCI_FIELDS, numbers, strict=True)}


def _with_source(document: Document, node: Element, address: dict[str, str]) -> Element:
    source = document.createElement("source")
    source.appendChild(_element(document, "address", **address))
    old = next(_children(node, "source"), None)
    if old is None:
        node.appendChild(source)
    else:
        node.replaceChild(source, old)
    return node


def _section(document: Document, root: Element, tag: str) -> Element:
    section = next(_children(root, tag), None)
    if section is None:
        section = document.createElement(tag)
        _append(document, root, section, 1)
    return section


def _append(document: Document, parent: Element, node: Element, depth: int) -> None:
    """Add a last child, on a line of its own."""
    last = parent.lastChild
    if not (isinstance(last, minidom.Text) and last.data.isspace()):
        last = parent.appendChild(document.createTextNode("\n" + "  " * (depth - 1)))
    parent.insertBefore(document.createTextNode("\n" + "  " * depth), last)
    parent.insertBefore(node, last)


def _remove(node: Element) -> None:
    parent = node.parentNode
    before = node.previousSibling
    assert isinstance(parent, Element)
    if isinstance(before, minidom.Text) and before.data.isspace():
        parent.removeChild(before)
    parent.removeChild(node)
