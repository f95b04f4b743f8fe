"""A claim in libvirt's domain XML: a `<hostdev>` for each device, and `<metadata>` that names the claim.

The metadata also lists the devices, so that a later merge knows which `<hostdev>`s are the claim's.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.dom import minidom
from xml.dom.minidom import Document, Element

from earmark.client import qemu_arguments
from earmark.client import xml_nodes as nodes
from earmark.client.domain_pinning import Pinning, read_pinning
from earmark.client.xml_nodes import children
from earmark.core.model import Device
from earmark.core.model.cards import Attach
from earmark.core.model.iommu import IommuGroups, attached_with
from earmark.core.wire.claims import DeviceView
from earmark.core.wire.hosts import CardSpec
from earmark.errors import InvalidInput

NAMESPACE = "urn:earmark:claim:1"
PREFIX = "earmark"
_QEMU = "http://libvirt.org/schemas/domain/qemu/1.0"

_PCI = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")
_PCI_FIELDS = ("domain", "bus", "slot", "function")


class Hostdev(NamedTuple):
    """`source` is an mdev's UUID or a PCI address. `functions` are the rest of its IOMMU group."""

    source: str
    attach: Attach
    profile: str
    functions: tuple[str, ...] = ()
    whole_card: bool = False

    def with_functions(self) -> "list[Hostdev]":
        return [self, *(Hostdev(function, "managed-pci", self.profile) for function in self.functions)]


class Domain(NamedTuple):
    """What Earmark reads in a definition. `sources` has the UUID or PCI address of each host device.

    `unclear` has the QEMU arguments that may add a host device without saying which.
    `networks` are libvirt's networks that it is on, each of which may be a pool of VFs.
    `added_functions` are those that a merge added because they go with one of the claim's devices.
    `interfaces` are the host's network interfaces that it is attached to directly, through macvtap.
    """

    uuid: str
    name: str
    claim: str | None
    sources: tuple[str, ...]
    vcpus: int = 0
    memory_mb: int = 0
    unclear: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    added_functions: tuple[str, ...] = ()
    pinning: Pinning = Pinning()
    interfaces: tuple[str, ...] = ()


def hostdevs_for(
    devices: Iterable[Device | DeviceView], cards: Iterable[CardSpec], iommu_groups: IommuGroups = ()
) -> list[Hostdev]:
    ways = {card.address: _attach(card) for card in cards}
    hostdevs = []
    for device in devices:
        attach = ways.get(device.card)
        if attach is None:
            raise InvalidInput(f"The claim has a device on card {device.card}, which its host no longer has.")
        if attach == "mdev":
            hostdevs.append(Hostdev(device.uuid, attach, device.profile))
            continue
        source = (device.address or device.card).lower()
        functions = attached_with(iommu_groups, source)
        for address in (source, *functions):
            if not _PCI.fullmatch(address):
                detail = f"libvirt needs a PCI address such as 0000:41:00.4, and {address!r} is none."
                raise InvalidInput(detail)
        hostdevs.append(Hostdev(source, attach, device.profile, functions, device.address == device.card))
    return hostdevs


def read_domain(xml: str | bytes) -> Domain:
    root = nodes.parse(xml)[1]
    claim = next(_claims(root), None)
    uuid = nodes.text(root, "uuid")
    attached = list(children(root, "devices", "interface", "source"))
    return Domain(
        _plain_uuid(uuid),
        nodes.text(root, "name"),
        _plain_uuid(claim.getAttribute("uuid")) if claim is not None else None,
        _sources(root),
        nodes.number(nodes.text(root, "vcpu") or "1"),
        nodes.mebibytes(root, "memory"),
        tuple(qemu_arguments.hiding_devices(_as_argument(node) for node in _qemu_values(root))),
        _values(attached, "network"),
        tuple(
            function for each in _claims(root) for device in _listed(each) for function in device.functions
        ),
        read_pinning(root),
        _values(attached, "dev"),
    )


def _values(elements: Iterable[Element], attribute: str) -> tuple[str, ...]:
    return tuple(sorted({element.getAttribute(attribute) for element in elements} - {""}))


def read_pool(xml: str) -> tuple[str, ...]:
    """Of a network that hands out VFs: their addresses or interfaces, or the interface that has them."""
    members = []
    for forward in children(minidom.parseString(xml), "network", "forward"):
        if forward.getAttribute("mode") in ("hostdev", "passthrough"):
            members += [_pci_source(address) for address in children(forward, "address")]
            members += [card.getAttribute("dev") for card in children(forward, "pf")]
            members += _values(children(forward, "interface"), "dev")
    return tuple(members)


def claim_element(claim: str, name: str, hostdevs: list[Hostdev]) -> str:
    """The metadata in the form that libvirt's `setMetadata` takes, which adds the namespace itself."""
    return _claim(Document(), claim, name, hostdevs, prefix="").toxml()


def elements(claim: str, name: str, hostdevs: list[Hostdev]) -> str:
    """`<metadata>`, for under `<domain>`, then each `<hostdev>`, for under `<devices>`."""
    document = Document()
    metadata = document.createElement("metadata")
    metadata.appendChild(_claim(document, claim, name, hostdevs))
    functions = (each for hostdev in hostdevs for each in hostdev.with_functions())
    made = [metadata, *(_point(document, document.createElement("hostdev"), each) for each in functions)]
    return "".join(node.toprettyxml(indent="  ") for node in made)


def merge(xml: str | bytes, claim: str, name: str, hostdevs: list[Hostdev]) -> str:
    """The definition with this claim in place of any earlier one. Everything else is kept.

    A replaced device keeps its alias and its address in the guest, as live migration demands.
    """
    document, root = nodes.parse(xml)
    earlier: list[Hostdev] = []
    for old in list(_claims(root)):
        earlier += _listed(old)
        nodes.remove(old)
    nodes.append(document, nodes.section(document, root, "metadata"), _claim(document, claim, name, hostdevs))

    there = _sources(root)
    wanted = {each.source: each for hostdev in hostdevs for each in hostdev.with_functions()}
    changes = _changes(earlier, hostdevs, there, wanted)
    for source, node in list(_host_devices(root)):
        if source not in changes:
            continue
        if (hostdev := changes[source]) is None:
            nodes.remove(node)
        else:
            _point(document, node, hostdev)
    _change_qemu_arguments(root, changes)
    named = _sources(root)
    for source in [source for source in wanted if source not in named]:
        node = _point(document, document.createElement("hostdev"), wanted[source])
        nodes.append(document, nodes.section(document, root, "devices"), node)
    return nodes.written(document)


def _listed(claim: Element) -> Iterator[Hostdev]:
    for device in claim.getElementsByTagNameNS(NAMESPACE, "device"):
        functions = device.getElementsByTagNameNS(NAMESPACE, "function")
        sources = tuple(function.getAttribute("source") for function in functions)
        yield Hostdev(device.getAttribute("source"), "pci", device.getAttribute("profile"), sources)


def _changes(
    earlier: list[Hostdev], hostdevs: list[Hostdev], there: tuple[str, ...], wanted: dict[str, Hostdev]
) -> dict[str, Hostdev | None]:
    """What becomes of each of the definition's devices that the merge touches. None removes it."""
    changes: dict[str, Hostdev | None] = {
        each.source: None for old in earlier for each in old.with_functions()
    }
    changes |= wanted
    spare = [old for old in earlier if old.source in there and old.source not in wanted]
    placed = set(there) & wanted.keys()
    for hostdev in (hostdev for hostdev in hostdevs if hostdev.source not in there):
        old = next((old for old in spare if old.profile == hostdev.profile), None)
        if old is None:
            continue
        spare.remove(old)
        changes[old.source] = hostdev
        listed = [function for function in old.functions if function in there]
        # The card's other functions may have been added by hand. They must not stay behind either.
        by_hand = [
            s for s in there if hostdev.whole_card and _slot(s) == _slot(old.source) and s not in changes
        ]
        successors = [each for each in hostdev.with_functions()[1:] if each.source not in placed]
        for function in (function for function in sorted(listed + by_hand) if function not in wanted):
            beside = Hostdev(f"{_slot(hostdev.source)}.{function[-1]}", "managed-pci", hostdev.profile)
            if successors:
                changes[function] = successors.pop(0)
            else:
                changes[function] = beside if function in by_hand and beside.source not in wanted else None
    return changes


def _slot(address: str) -> str:
    return address.partition(".")[0]


def _change_qemu_arguments(root: Element, changes: dict[str, Hostdev | None]) -> None:
    replacements = {source: hostdev.source for source, hostdev in changes.items() if hostdev is not None}
    values = _qemu_values(root)
    for at, node in enumerate(values):
        argument = _as_argument(node)
        if any(changes.get(source, source) is None for source in qemu_arguments.sources_in(argument)):
            nodes.remove(node)
            if at and node.localName == "arg" and values[at - 1].getAttribute("value").startswith("-"):
                nodes.remove(values[at - 1])
            continue
        changed = qemu_arguments.with_sources(argument, lambda source: replacements.get(source, source))
        if changed != argument and node.localName == "property":
            key, _, changed = changed.partition("=")
            node.setAttribute("name", key)
            node.setAttribute("value", changed)
        elif changed != argument:
            node.setAttribute("value", changed)


def _attach(card: CardSpec) -> Attach:
    return card.attach or ("managed-pci" if card.mode in ("passthrough", "vf") else "mdev")


def _claims(root: Element) -> Iterator[Element]:
    for metadata in children(root, "metadata"):
        yield from metadata.getElementsByTagNameNS(NAMESPACE, "claim")


def _sources(root: Element) -> tuple[str, ...]:
    raw = (source for node in _qemu_values(root) for source in qemu_arguments.sources_in(_as_argument(node)))
    return tuple(dict.fromkeys([*(source for source, _ in _host_devices(root)), *raw]))


def _host_devices(root: Element) -> Iterator[tuple[str, Element]]:
    """An interface on a pool of VFs has its own under `<actual>`. A disk may be a whole NVMe controller."""
    for path in (("hostdev",), ("interface",), ("interface", "actual"), ("disk",)):
        for node in children(root, "devices", *path):
            for address in children(node, "source", "address"):
                if node.getAttribute("type") == "mdev":
                    yield _plain_uuid(address.getAttribute("uuid")), node
                elif node.getAttribute("type") in ("pci", "nvme") or address.getAttribute("type") == "pci":
                    yield _pci_source(address), node


def _pci_source(address: Element) -> str:
    numbers = [_pci_number(address.getAttribute(field) or "0") for field in _PCI_FIELDS]
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)


def _qemu_values(root: Element) -> list[Element]:
    """Each `<qemu:arg>`, and each `<qemu:property>` that overrides one of a device."""
    return [*root.getElementsByTagNameNS(_QEMU, "arg"), *root.getElementsByTagNameNS(_QEMU, "property")]


def _as_argument(node: Element) -> str:
    value = node.getAttribute("value")
    return value if node.localName == "arg" else f"{node.getAttribute('name')}={value}"


def _plain_uuid(text: str) -> str:
    """libvirt also accepts capitals, and no dashes."""
    digits = text.strip().lower().replace("-", "")
    parts = re.fullmatch(r"(.{8})(.{4})(.{4})(.{4})(.{12})", digits)
    return "-".join(parts.groups()) if parts else text.strip()


def _pci_number(text: str) -> int:
    """libvirt reads these as C does, so bus='010' is bus 8."""
    return int(text, 8) if re.fullmatch(r"0[0-7]+", text) else nodes.number(text)


def _claim(
    document: Document, claim: str, name: str, hostdevs: list[Hostdev], prefix: str = f"{PREFIX}:"
) -> Element:
    declared = {f"xmlns:{PREFIX}": NAMESPACE} if prefix else {}
    node = nodes.element(document, f"{prefix}claim", **declared, uuid=claim, name=name)
    for hostdev in hostdevs:
        device = nodes.element(document, f"{prefix}device", profile=hostdev.profile, source=hostdev.source)
        for function in hostdev.functions:
            device.appendChild(nodes.element(document, f"{prefix}function", source=function))
        node.appendChild(device)
    return node


def _point(document: Document, node: Element, hostdev: Hostdev) -> Element:
    """Make a `<hostdev>` name this device, or an `<interface>` or a `<disk>` that was adopted with it."""
    if node.tagName != "hostdev":
        kind = {} if node.tagName == "disk" else {"type": "pci"}
        return _with_address(document, node, kind | _pci_address(hostdev.source))
    mdev = hostdev.attach == "mdev"
    if not mdev and node.getAttribute("type") == "mdev":
        # libvirt before 10.3 takes these on an mdev alone. A display that is on is kept, and needs 10.3.
        for key in ("display", "ramfb"):
            if node.getAttribute(key) == "off":
                node.removeAttribute(key)
    if mdev and node.getAttribute("type") == "pci":
        for only_for_pci in [*children(node, "driver"), *children(node, "rom"), *children(node, "source")]:
            nodes.remove(only_for_pci)
    node.setAttribute("mode", "subsystem")
    node.setAttribute("type", "mdev" if mdev else "pci")
    node.setAttribute("managed", "yes" if hostdev.attach == "managed-pci" else "no")
    if mdev:
        node.setAttribute("model", "vfio-pci")
        node.setAttribute("display", node.getAttribute("display") or "off")
        return _with_address(document, node, {"uuid": hostdev.source})
    if node.hasAttribute("model"):
        node.removeAttribute("model")
    return _with_address(document, node, _pci_address(hostdev.source))


def _pci_address(source: str) -> dict[str, str]:
    numbers = re.split(r"[:.]", source)
    return {field: f"0x{number}" for field, number in zip(_PCI_FIELDS, numbers, strict=True)}


def _with_address(document: Document, node: Element, address: dict[str, str]) -> Element:
    """The rest of `<source>`, such as `writeFiltering`, is kept."""
    source = next(children(node, "source"), None) or node.appendChild(document.createElement("source"))
    new = nodes.element(document, "address", **address)
    old = next(children(source, "address"), None)
    if old is None:
        source.appendChild(new)
    else:
        source.replaceChild(new, old)
    return node
