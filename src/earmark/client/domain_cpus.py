"""A claim's size, cores and huge pages in libvirt's domain XML.

A `<tuning>` element in the metadata lists what a merge wrote. The next merge takes that out, and leaves alone
what was written by hand unless the claim says otherwise.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod
from xml.dom.minidom import Document, Element

from earmark.client import xml_nodes as nodes
from earmark.client.domain_pinning import PINS, cpus_in, most_vcpus, vcpus_at_start
from earmark.client.xml_nodes import children
from earmark.core.cards.cells import divided
from earmark.core.model.cpus import cpu_bits, list_cpus
from earmark.core.model.locality import GuestSize
from earmark.core.model.topology import Cell
from earmark.core.wire.topology import GuestView
from earmark.errors import InvalidInput

NAMESPACE = "urn:earmark:tuning:1"
_LEVELS = ("sockets", "dies", "clusters", "cores", "threads")
_PAGE_SIZES_MB = (1024, 2, 1)
_LEAST_HOTPLUG_MB = 1024


def merge_guest(xml: str | bytes, guest: GuestView, *, live: bool = False) -> str:
    """The definition with the claim's size, pins, cells and pages.

    With `live`, only what the guest cannot see is changed, as live migration demands.
    """
    document, root = nodes.parse(xml)
    _Merge(document, root, guest).run(live=live)
    return nodes.written(document)


def seen_by_guest(guest: GuestView) -> object:
    """Equal for two ends of a move that a running guest could not tell apart."""
    cells = [(cell.vcpus, cell.memory_mb, cell.threads, cell.page_mb) for cell in guest.cells]
    return guest.vcpus, guest.memory_mb, cells


def guest_elements(guest: GuestView) -> str:
    """For under `<domain>`. There are none for a claim that may run on any CPU."""
    if not (guest.cells or guest.cpus):
        return ""
    root = nodes.parse(merge_guest("<domain/>", guest))[1]
    found = (child for child in root.childNodes if isinstance(child, Element) and child.tagName != "metadata")
    return "".join(child.toxml().replace("\n  ", "\n") + "\n" for child in found)


class _Merge:
    def __init__(self, document: Document, root: Element, guest: GuestView) -> None:
        self._document = document
        self._root = root
        self._guest = guest
        self._cells = guest.cells

    def run(self, *, live: bool) -> None:
        guest = self._guest
        earlier = self._take_marks()
        marks = earlier & {"cells", "pages"} if live else set()
        if not live:
            if "pages" in earlier:
                self._drop("memoryBacking", "hugepages")
            if "cells" in earlier and not self._cells:
                self._drop("cpu", "numa")
            self._resize()
            marks |= {"cells"} if self._cells else set()
            marks |= {"pages"} if self._cells and self._cells[0].page_mb else set()
        if self._cells or earlier & {"nodes", "cells"}:
            self._drop("numatune")
        if guest.cpus or guest.emulator_cpus or "pins" in earlier:
            self._unpin()
        if guest.cpus or guest.emulator_cpus:
            self._pin()
            marks.add("pins")
        if self._cells:
            self._bind_memory()
            marks.add("nodes")
        if marks:
            self._add(self._section("metadata"), "tuning", xmlns=NAMESPACE, wrote=" ".join(sorted(marks)))

    def _take_marks(self) -> set[str]:
        marks = set()
        for metadata in children(self._root, "metadata"):
            for tuning in list(metadata.getElementsByTagNameNS(NAMESPACE, "tuning")):
                marks.update(tuning.getAttribute("wrote").split())
                nodes.remove(tuning)
        return marks

    # What the guest sees.

    def _resize(self) -> None:
        guest = self._guest
        most = nodes.number(nodes.text(self._root, "vcpu") or "0")
        counts = {most, vcpus_at_start(self._root)}
        # A guest with cells has no vCPU in reserve, as each would need a core.
        has_other_vcpus = counts != {guest.vcpus} if self._cells else guest.vcpus not in (0, *counts)
        has_other_memory = guest.memory_mb not in (0, nodes.mebibytes(self._root, "memory"))
        if has_other_memory:
            self._set_memory()
        if has_other_vcpus:
            self._set_vcpus()
        if self._cells:
            self._set_cells([GuestSize(cell.vcpus, cell.memory_mb, cell.threads) for cell in self._cells])
            self._set_pages(self._cells[0].page_mb)
        elif has_other_vcpus or has_other_memory:
            self._resize_own_cells()

    def _set_memory(self) -> None:
        size = self._guest.memory_mb
        most = nodes.mebibytes(self._root, "maxMemory")
        sizes = {"memory": size, "currentMemory": size}
        # QEMU does not start with slots for more memory and no room for any.
        if most <= size:
            sizes["maxMemory"] = size + max(most - nodes.mebibytes(self._root, "memory"), _LEAST_HOTPLUG_MB)
        self._section("memory")
        for tag, mebibytes in sizes.items():
            for node in children(self._root, tag):
                node.setAttribute("unit", "MiB")
                nodes.set_text(self._document, node, str(mebibytes))

    def _set_vcpus(self) -> None:
        count = self._guest.vcpus
        vcpu = self._section("vcpu")
        nodes.set_text(self._document, vcpu, str(count))
        nodes.drop_attributes(vcpu, "current")
        self._drop("vcpus")
        for pin in list(children(self._root, "cputune", "vcpupin")):
            if nodes.number(pin.getAttribute("vcpu") or "0") >= count:
                nodes.remove(pin)
        for tuned in [each for tag in ("vcpusched", "cachetune", "memorytune") for each in self._tunes(tag)]:
            if left := cpus_in(tuned, "vcpus") & ((1 << min(count, 1 << 16)) - 1):
                tuned.setAttribute("vcpus", list_cpus(left))
            else:
                nodes.remove(tuned)
        for topology in children(self._root, "cpu", "topology"):
            _scale_topology(topology, count)

    def _resize_own_cells(self) -> None:
        """Cells that were written by hand share the new size evenly, as libvirt goes by their sum."""
        count = len(list(children(self._root, "cpu", "numa", "cell")))
        size = GuestSize(most_vcpus(self._root), nodes.mebibytes(self._root, "memory") - self._plugged_mb())
        if count and count > min(size.vcpus, size.memory_mb):
            raise InvalidInput(f"The domain has {count} NUMA cells, and the claim is too small to fill them.")
        if count:
            step = next(
                mb for mb in _PAGE_SIZES_MB if size.memory_mb % mb == 0 and size.memory_mb >= mb * count
            )
            self._write_cells(divided(size, [1] * count, 1, step))

    def _plugged_mb(self) -> int:
        """libvirt adds this to the sum of the cells."""
        return sum(
            nodes.mebibytes(target, "size") for target in children(self._root, "devices", "memory", "target")
        )

    def _set_cells(self, sizes: Sequence[GuestSize]) -> None:
        if self._plugged_mb():
            raise InvalidInput(
                "The claim's NUMA cells have all its memory. Remove the <memory> devices from the domain."
            )
        self._drop("cpu", "topology")
        threads = sizes[0].threads
        sockets = len(sizes) if len({size.vcpus for size in sizes}) == 1 else 1
        cores = self._guest.vcpus // sockets // threads
        cpu = self._section("cpu")
        self._add(cpu, "topology", sockets=str(sockets), cores=str(cores), threads=str(threads))
        old = list(children(cpu, "numa", "cell"))
        if len(old) != len(sizes):
            # A file system that is shared with the host needs `memAccess` on every cell.
            access = {"memAccess": old[0].getAttribute("memAccess")} if old else {}
            self._drop("cpu", "numa")
            numa = self._add(cpu, "numa")
            for _ in sizes:
                self._add(numa, "cell", **{key: value for key, value in access.items() if value})
        else:
            numa = next(children(cpu, "numa"))
            nodes.remove(numa)
            nodes.append(self._document, cpu, numa)
        self._write_cells(sizes)

    def _write_cells(self, sizes: Sequence[GuestSize]) -> None:
        ends = accumulate(size.vcpus for size in sizes)
        cells = children(self._root, "cpu", "numa", "cell")
        for number, (cell, size, end) in enumerate(zip(cells, sizes, ends, strict=True)):
            cell.setAttribute("id", str(number))
            cell.setAttribute("cpus", list_cpus(cpu_bits(range(end - size.vcpus, end))))
            cell.setAttribute("memory", str(size.memory_mb))
            cell.setAttribute("unit", "MiB")

    def _set_pages(self, page_mb: int) -> None:
        if page_mb:
            self._drop("memoryBacking", "hugepages")
            # libvirt refuses these together with huge pages.
            for tag, key, value in (("allocation", "mode", "ondemand"), ("source", "type", "anonymous")):
                for node in list(children(self._root, "memoryBacking", tag)):
                    if node.getAttribute(key) == value:
                        nodes.remove(node)
            pages = self._add(self._section("memoryBacking"), "hugepages")
            self._add(pages, "page", size=str(page_mb * 1024), unit="KiB")

    # What only the host sees.

    def _unpin(self) -> None:
        for vcpu in children(self._root, "vcpu"):
            nodes.drop_attributes(vcpu, "cpuset")
        for tag in PINS:
            for pin in self._tunes(tag):
                nodes.remove(pin)

    def _pin(self) -> None:
        pins = list(_pins(self._cells))
        vcpu = self._section("vcpu")
        count = most_vcpus(self._root)
        nodes.set_text(self._document, vcpu, str(count))
        vcpu.setAttribute("placement", "static")
        # libvirt runs here whatever has no pin of its own.
        vcpu.setAttribute("cpuset", self._guest.cpus or list_cpus(cpu_bits(pins)))
        for memory in children(self._root, "numatune", "memory"):
            if memory.getAttribute("placement") == "auto":
                nodes.remove(memory)
        if not pins:
            return
        cputune = self._section("cputune")
        for number, cpu in enumerate(pins[:count]):
            self._add(cputune, "vcpupin", vcpu=str(number), cpuset=str(cpu))
        self._add(cputune, "emulatorpin", cpuset=self._guest.emulator_cpus)

    def _bind_memory(self) -> None:
        """Plain memory is not claimed by node, so a guest that was held to one could run out."""
        mode = "strict" if self._cells[0].page_mb else "preferred"
        on_nodes = cpu_bits(cell.node for cell in self._cells)
        numatune = self._section("numatune")
        if mode == "strict" or on_nodes.bit_count() == 1:
            self._add(numatune, "memory", mode=mode, nodeset=list_cpus(on_nodes))
        if len(list(children(self._root, "cpu", "numa", "cell"))) == len(self._cells):
            for number, cell in enumerate(self._cells):
                self._add(numatune, "memnode", cellid=str(number), mode=mode, nodeset=str(cell.node))

    def _tunes(self, tag: str) -> list[Element]:
        return list(children(self._root, "cputune", tag))

    def _section(self, tag: str) -> Element:
        return nodes.section(self._document, self._root, tag)

    def _add(self, parent: Element, tag: str, **attributes: str) -> Element:
        node = nodes.element(self._document, tag, **attributes)
        nodes.append(self._document, parent, node)
        return node

    def _drop(self, *path: str) -> None:
        for node in list(children(self._root, *path)):
            nodes.remove(node)


def _pins(cells: Sequence[Cell]) -> Iterator[int]:
    """The host's CPU for each vCPU."""
    for cell in cells:
        yield from cell.cpus[: cell.vcpus]


def _scale_topology(topology: Element, vcpus: int) -> None:
    """Keep the sockets and the threads that divide the new count, and change the cores."""
    levels = {level: nodes.number(topology.getAttribute(level) or "1") for level in _LEVELS}
    levels["cores"] = 1
    for level in ("clusters", "dies", "sockets", "threads"):
        if not prod(levels.values()) or vcpus % prod(levels.values()):
            levels[level] = 1
    levels["cores"] = vcpus // prod(levels.values())
    for level, count in levels.items():
        if topology.hasAttribute(level):
            topology.setAttribute(level, str(count))
