"""A host's topology, and a claim's cores, pages and NICs, on the wire."""

from typing import Annotated, Literal

from msgspec import Meta

from earmark import limits
from earmark.core.model.topology import Cell, Distance
from earmark.core.wire.fields import Amount, Body, Name, PageSize, View

NearNic = Literal["switch", "node", "none"]
Cpu = Annotated[int, Meta(ge=0, lt=limits.CPUS_IN_HOST)]
Core = Annotated[list[Cpu], Meta(min_length=1, max_length=limits.THREADS_IN_CORE)]
CpuList = Annotated[str, Meta(max_length=4096)]
Addresses = Annotated[list[Name], Meta(max_length=limits.CARDS_IN_HOST)]


class NodeSpec(Body, kw_only=True):
    """A NUMA node, under the kernel's number for it. `cards` are the addresses of its GPUs and NICs.

    Each of `cores` lists the threads of one core that a pinned claim can have to itself. `shared_cpus` run
    the VMs that are not pinned, and `reserved_cpus` run no VM. Both are lists such as 0-3,8.
    `huge_pages` gives the number of pages of each size.
    """

    id: Annotated[int, Meta(ge=0, le=1023)]
    cards: Addresses = []
    cores: Annotated[list[Core], Meta(max_length=limits.CPUS_IN_HOST)] = []
    shared_cpus: CpuList = ""
    reserved_cpus: CpuList = ""
    huge_pages: Annotated[dict[PageSize, Amount], Meta(max_length=8)] = {}


class TopologySpec(Body, kw_only=True):
    """`switches` gives the cards below each PCIe switch. `nics` says which cards are NICs."""

    nodes: Annotated[list[NodeSpec], Meta(max_length=limits.NODES_IN_HOST)] = []
    switches: Annotated[dict[Name, Addresses], Meta(max_length=limits.CARDS_IN_HOST)] = {}
    nics: Addresses = []


class NodeView(View, kw_only=True):
    """What pinned claims and claims for huge pages can still have of a NUMA node.

    `busy_cpus` are not offered, as a domain may be running on them with no claim to them. Nor are
    `busy_huge_pages`, which may be in use in that way.
    """

    id: int
    free_cpus: str
    busy_cpus: str
    free_huge_pages: dict[str, int]
    busy_huge_pages: dict[str, int]


class NicView(View, kw_only=True):
    """A GPU of a claim and its NIC, each by its address. `distance` is null if they are not near any more."""

    gpu: str
    nic: str
    distance: Distance | None


class GuestView(View, kw_only=True):
    """What a claim's domain is to have on one host, beside its devices. A size that was not claimed is 0.

    `cpus` are the host's CPUs for vCPUs that are not pinned, and `emulator_cpus` those for QEMU itself.
    Each is a list such as 0-3,8, and is empty where any CPU will do.
    """

    vcpus: int = 0
    memory_mb: int = 0
    cells: list[Cell] = []
    cpus: str = ""
    emulator_cpus: str = ""
