"""The CPUs and the memory that a guest can really have, on the whole host and on each NUMA node."""

import os
import re

from earmark.agent.cpus import CPUS, cpus_at, uses_of
from earmark.agent.drivers import Context
from earmark.agent.sysfs import PROCESSES, Sysfs
from earmark.core.model.cpus import cpu_bits

NODES = "devices/system/node"
_TOTAL = re.compile(r"MemTotal:\s*([0-9]{1,12}) kB")
Totals = dict[str, int]


def usable_resources(context: Context) -> tuple[Totals, dict[str, Totals]]:
    """The host's totals, and each node's by name. A kernel that was built without NUMA lists no node."""
    sysfs = context.sysfs
    nodes = {}
    listed = 0
    for entry in filter(re.compile(r"node[0-9]+").fullmatch, sysfs.entries(NODES)):
        cpus = cpus_at(sysfs, f"{NODES}/{entry}/cpulist")
        found = _TOTAL.search(sysfs.get(f"{NODES}/{entry}/meminfo") or "")
        if cpus is None or found is None:
            context.warn(f"Skipping NUMA {entry}: its cpulist or meminfo cannot be read.")
        elif cpus:
            listed |= cpus
            memory = _memory_mb(context, int(found[1]), f"{NODES}/{entry}")
            nodes[entry.replace("node", "numa")] = {"VCPU": _vcpus(context, cpus), "MEMORY_MB": memory}
        elif memory := int(found[1]) // 1024:
            context.warn(
                f"The {memory} MiB of NUMA {entry} are not counted. It has no CPU, so they are a device's, "
                "such as a GPU's. To count them, give MEMORY_MB under [resources]."
            )
    online = cpus_at(sysfs, f"{CPUS}/online") or listed or cpu_bits(range(os.cpu_count() or 1))
    if nodes:
        memory = sum(node["MEMORY_MB"] for node in nodes.values())
    else:
        found = _TOTAL.search(sysfs.get(f"{PROCESSES}/meminfo") or "")
        total_kib = (
            int(found[1]) if found else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 1024
        )
        memory = _memory_mb(context, total_kib, "kernel/mm")
    return {"VCPU": _vcpus(context, online), "MEMORY_MB": memory}, nodes


def _vcpus(context: Context, cpus: int) -> int:
    return uses_of(context, cpus).shared.bit_count()


def _memory_mb(context: Context, total_kib: int, directory: str) -> int:
    """A guest's memory is either all in huge pages or in none, and the kernel's total counts both."""
    huge_kib = sum(kib * count for kib, count in huge_pages(context.sysfs, f"{directory}/hugepages").items())
    if context.settings.huge_pages:
        return huge_kib // 1024
    return max(total_kib - huge_kib, 0) // 1024


def huge_pages(sysfs: Sysfs, directory: str) -> dict[int, int]:
    """The pages of each size in KiB. `free_hugepages` would know nothing of claims that have not started."""
    pools = {}
    for entry in sysfs.entries(directory):
        size = re.fullmatch(r"hugepages-([0-9]{1,9})kB", entry)
        count = re.fullmatch(r"[0-9]{1,9}", sysfs.get(f"{directory}/{entry}/nr_hugepages") or "")
        if size and count:
            pools[int(size[1])] = int(count[0])
    return pools
