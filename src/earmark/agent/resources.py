"""The CPUs and the memory that a guest can really have, on the whole host and on each NUMA node."""

import os
import re

from earmark.agent.drivers import Context
from earmark.agent.sysfs import PROCESSES, Sysfs

_NODES = "devices/system/node"
_CPUS = "devices/system/cpu"
# libvirt puts every VM in this cgroup.
_GUEST_CPUS = "fs/cgroup/machine.slice/cpuset.cpus.effective"
_TOTAL = re.compile(r"MemTotal:\s*([0-9]{1,12}) kB")
Totals = dict[str, int]


def usable_resources(context: Context) -> tuple[Totals, dict[str, Totals]]:
    """The host's totals, and each node's by name. A kernel that was built without NUMA lists no node."""
    sysfs = context.sysfs
    nodes = {}
    listed = set[int]()
    for entry in filter(re.compile(r"node[0-9]+").fullmatch, sysfs.entries(_NODES)):
        cpus = _cpu_set(sysfs.get(f"{_NODES}/{entry}/cpulist"))
        found = _TOTAL.search(sysfs.get(f"{_NODES}/{entry}/meminfo") or "")
        if cpus is None or found is None:
            context.warn(f"Skipping NUMA {entry}: its cpulist or meminfo cannot be read.")
        elif cpus:
            listed |= cpus
            memory = _memory_mb(context, int(found[1]), f"{_NODES}/{entry}", f"NUMA {entry}")
            nodes[entry.replace("node", "numa")] = {"VCPU": _vcpus(context, cpus), "MEMORY_MB": memory}
        elif memory := int(found[1]) // 1024:
            context.warn(
                f"The {memory} MiB of NUMA {entry} are not counted. It has no CPU, so they are a device's, "
                "such as a GPU's. To count them, give MEMORY_MB under [resources]."
            )
    online = _cpu_set(sysfs.get(f"{_CPUS}/online")) or listed or set(range(os.cpu_count() or 1))
    if nodes:
        memory = sum(node["MEMORY_MB"] for node in nodes.values())
    else:
        found = _TOTAL.search(sysfs.get(f"{PROCESSES}/meminfo") or "")
        total_kib = (
            int(found[1]) if found else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 1024
        )
        memory = _memory_mb(context, total_kib, "kernel/mm", "the host")
    return {"VCPU": _vcpus(context, online), "MEMORY_MB": memory}, nodes


def _vcpus(context: Context, cpus: set[int]) -> int:
    """The scheduler puts nothing on an isolated CPU, so it serves only a guest that is pinned to it."""
    for limit in (f"{_CPUS}/online", _GUEST_CPUS):
        cpus = cpus & (_cpu_set(context.sysfs.get(limit)) or cpus)
    listing = context.sysfs.get(f"{_CPUS}/isolated")
    isolated = _cpu_set(listing) or set()
    if context.settings.isolated_cpus:
        return len(cpus & isolated)
    if isolated and "VCPU" not in context.settings.resources:
        context.warn(
            f"The isolated CPUs {listing} are not counted. If VMs are pinned to them, set isolated_cpus."
        )
    return len(cpus - isolated)


def _memory_mb(context: Context, total_kib: int, directory: str, place: str) -> int:
    """A guest's memory is either all in huge pages or in none, and the kernel's total counts both."""
    huge_kib = _huge_pages_kib(context.sysfs, f"{directory}/hugepages")
    if context.settings.huge_pages:
        return huge_kib // 1024
    if huge_kib and "MEMORY_MB" not in context.settings.resources:
        context.warn(
            f"The {huge_kib // 1024} MiB of huge pages on {place} are not counted. "
            "If VMs use them, set huge_pages."
        )
    return max(total_kib - huge_kib, 0) // 1024


def _huge_pages_kib(sysfs: Sysfs, directory: str) -> int:
    total = 0
    for entry in sysfs.entries(directory):
        size = re.fullmatch(r"hugepages-([0-9]{1,9})kB", entry)
        count = re.fullmatch(r"[0-9]{1,9}", sysfs.get(f"{directory}/{entry}/nr_hugepages") or "")
        if size and count:
            total += int(size[1]) * int(count[0])
    return total


def _cpu_set(listing: str | None) -> set[int] | None:
    """The CPUs of a list such as 0-3,8. None if it cannot be read."""
    if listing is None:
        return None
    cpus = set[int]()
    for part in filter(None, listing.split(",")):
        span = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", part)
        if span is None:
            return None
        cpus.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return cpus
