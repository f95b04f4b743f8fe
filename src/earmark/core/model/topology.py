"""Where things are inside a host, what a claim asks about that, and the cores and pages that it gets."""

import re
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta

from earmark import limits
from earmark.core.model.record import Value

SHARED_CPU = "VCPU"
DEDICATED_CPU = "PCPU"
MEMORY = "MEMORY_MB"
_PAGES = re.compile(r"HUGE_PAGES_([1-9][0-9]{0,3}[MG])")
_MB_IN_GB = 1024

Distance = Literal["switch", "node"]
_Count = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]


class Node(Value, frozen=True):
    """A NUMA node. Each of `cores` lists the threads of one core that a claim can have to itself.

    `shared_cpus` run the VMs that are not pinned, and `reserved_cpus` the host. Both are lists such as 0-3,8.
    `huge_pages` gives, for each page size in MiB, how many there are. `cards` are addresses.
    """

    id: int
    cores: tuple[tuple[int, ...], ...] = ()
    shared_cpus: str = ""
    reserved_cpus: str = ""
    huge_pages: tuple[tuple[int, int], ...] = ()
    cards: tuple[str, ...] = ()

    @property
    def child_name(self) -> str:
        """What a provider that stands for it is called within its host."""
        return f"numa{self.id}"


class Topology(Value, frozen=True, cache_hash=True):
    """`switches` gives the cards below each PCIe switch. `nics` are the cards that are no GPUs but NICs."""

    nodes: tuple[Node, ...] = ()
    switches: tuple[tuple[str, tuple[str, ...]], ...] = ()
    nics: tuple[str, ...] = ()

    def totals(self) -> dict[str, int]:
        """The dedicated threads and the pages of all nodes, by class. The host's root counts these."""
        totals = {DEDICATED_CPU: sum(len(core) for node in self.nodes for core in node.cores)}
        for page_mb, count in (pool for node in self.nodes for pool in node.huge_pages):
            totals[page_class(page_mb)] = totals.get(page_class(page_mb), 0) + count
        return {resource: total for resource, total in totals.items() if total}


class Locality(Value, frozen=True):
    """What a demand asks about where things are.

    If `pinned`, the demand's vCPUs are of the class PCPU. With `page_mb`, its memory is a number of pages of
    that size. With `near_nic`, each GPU gets a NIC within that distance, of `nic_profile` if that is given.
    """

    pinned: bool = False
    page_mb: int = 0
    near_nic: Distance | None = None
    nic_profile: str | None = None

    @property
    def has_cells(self) -> bool:
        return self.pinned or self.page_mb > 0

    @property
    def cpu_class(self) -> str:
        return DEDICATED_CPU if self.pinned else SHARED_CPU

    @property
    def memory_class(self) -> str:
        return page_class(self.page_mb) if self.page_mb else MEMORY

    def counts_by_node(self, resource: str) -> bool:
        return resource in (self.cpu_class, self.memory_class) and resource not in (SHARED_CPU, MEMORY)


class Cell(Value, frozen=True):
    """One NUMA node of a guest, on the host's node `node`. With `page_mb`, its memory is in such pages.

    `cpus` are all the threads of its dedicated cores, core by core. Its vCPUs run on the first ones.
    `threads` is how many vCPUs the guest sees in a core.
    """

    node: int
    vcpus: int
    memory_mb: int
    cpus: tuple[int, ...] = ()
    threads: int = 1
    page_mb: int = 0

    @property
    def pages(self) -> int:
        return self.memory_mb // self.page_mb if self.page_mb else 0


class PageCount(Value, frozen=True):
    """Some huge pages of one size on one node."""

    node: _Count
    page_mb: _Count
    pages: _Count


def page_size(page_mb: int) -> str:
    """Such as 2M or 1G."""
    return f"{page_mb}M" if page_mb % _MB_IN_GB else f"{page_mb // _MB_IN_GB}G"


def page_mb_of(size: str) -> int:
    return int(size[:-1]) * (_MB_IN_GB if size.endswith("G") else 1)


def page_class(page_mb: int) -> str:
    return f"HUGE_PAGES_{page_size(page_mb)}"


@lru_cache(maxsize=1024)
def also_counts_as(resource: str) -> tuple[str, int] | None:
    """For dedicated threads and huge pages: the class that they stand in for, and how much of it one is."""
    if resource == DEDICATED_CPU:
        return SHARED_CPU, 1
    pages = _PAGES.fullmatch(resource)
    return (MEMORY, page_mb_of(pages[1])) if pages else None


@lru_cache(maxsize=1024)
def shared_topology(topology: Topology) -> Topology:
    """One copy of each, as a fleet has a few kinds of host."""
    return topology
