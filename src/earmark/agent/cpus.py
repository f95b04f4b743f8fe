"""Which of the host's CPUs are dedicated, which shared and which reserved."""

from typing import NamedTuple

from earmark.agent.drivers import Context
from earmark.agent.sysfs import Sysfs
from earmark.core.model.cpus import cpu_bits, each_cpu, list_cpus, read_cpus

CPUS = "devices/system/cpu"
# libvirt puts every VM in this cgroup.
_GUEST_CPUS = "fs/cgroup/machine.slice/cpuset.cpus.effective"


class CpuUses(NamedTuple):
    """`shared` and `reserved` have a bit for each CPU."""

    cores: list[list[int]]
    shared: int
    reserved: int


def cpus_at(sysfs: Sysfs, path: str) -> int | None:
    """None if the list cannot be read."""
    listing = sysfs.get(path)
    try:
        return None if listing is None else read_cpus(listing)
    except ValueError:
        return None


def isolated_cpus(sysfs: Sysfs) -> int:
    return cpus_at(sysfs, f"{CPUS}/isolated") or 0


def uses_of(context: Context, cpus: int) -> CpuUses:
    """The scheduler puts nothing on an isolated CPU, so it serves only a guest that is pinned to it."""
    settings = context.settings
    cpus &= cpus_at(context.sysfs, f"{CPUS}/online") or cpus
    reserved = cpus & read_cpus(settings.reserved_cpus)
    usable = cpus & (cpus_at(context.sysfs, _GUEST_CPUS) or cpus) & ~reserved
    isolated = isolated_cpus(context.sysfs)
    dedicated = isolated if settings.dedicated_cpus == "isolated" else read_cpus(settings.dedicated_cpus)
    if (unused := isolated & ~dedicated) and not settings.isolated_cpus and "VCPU" not in settings.resources:
        context.warn(
            f"The isolated CPUs {list_cpus(unused)} are not counted. To give them to pinned claims, set "
            'dedicated_cpus = "isolated". If VMs are pinned to them by hand, set isolated_cpus.'
        )
    shared = usable & ~dedicated & (isolated if settings.isolated_cpus else ~isolated)
    return CpuUses(_whole_cores(context, usable & dedicated), shared, reserved)


def _whole_cores(context: Context, dedicated: int) -> list[list[int]]:
    cores = []
    left = dedicated
    for cpu in each_cpu(dedicated):
        if left >> cpu & 1:
            threads = _siblings(context.sysfs, cpu)
            if threads >> cpu & 1 and threads & left == threads:
                cores.append(each_cpu(threads))
                left &= ~threads
    if left:
        siblings = list_cpus(_missing_siblings(context.sysfs, left)) or "unknown"
        context.warn(
            f"The CPUs {list_cpus(left)} of dedicated_cpus are not used, as a claim gets whole cores. "
            f"Their siblings are {siblings}."
        )
    return cores


def _siblings(sysfs: Sysfs, cpu: int) -> int:
    """The second name is that of kernels before 5.3."""
    topology = f"{CPUS}/cpu{cpu}/topology"
    return (
        cpus_at(sysfs, f"{topology}/core_cpus_list")
        or cpus_at(sysfs, f"{topology}/thread_siblings_list")
        or 0
    )


def _missing_siblings(sysfs: Sysfs, cpus: int) -> int:
    return cpu_bits(sibling for cpu in each_cpu(cpus) for sibling in each_cpu(_siblings(sysfs, cpu))) & ~cpus
