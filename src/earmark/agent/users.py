"""Who uses a whole card or a plain VF. Nothing is made for one, so only its user shows that it is taken."""

import re
from collections.abc import Collection, Iterable, Iterator

from earmark.agent.drivers import Context
from earmark.agent.drivers.pci import is_on_vfio
from earmark.agent.hardware import Survey
from earmark.agent.hypervisor import Guest
from earmark.agent.sysfs import PCI, PROCESSES, Sysfs
from earmark.client.domain_xml import Domain
from earmark.core.model.iommu import with_their_groups
from earmark.core.wire.agents import Orders

HIDDEN_PROCESS = "a process may have it open: the agent may not read the open files of every process"


def unclaimed_users(context: Context, survey: Survey, orders: Orders, guests: list[Guest]) -> dict[str, str]:
    """Why each function that no claim has cannot be offered, by its address."""
    groups = survey.isolation.groups
    ordered = {device.address for claim in orders.claims for device in claim.devices}
    ordered |= {remnant.device.address for remnant in orders.remnants if remnant.state != "foreign"}
    free = [address for address in survey.plain_functions() if address not in ordered]
    free = [address for address in free if address not in survey.isolation.withheld]
    reasons: dict[str, str] = {}
    for sources, reason in _uses(context.sysfs, survey, orders, guests, free):
        for address in with_their_groups(groups, sources).intersection(free):
            reasons.setdefault(address, reason)
    unexplained = [address for address in free if address not in reasons]
    return open_in_processes(context.sysfs, survey, unexplained) | reasons


def _uses(
    sysfs: Sysfs, survey: Survey, orders: Orders, guests: list[Guest], free: list[str]
) -> Iterator[tuple[Iterable[str | None], str]]:
    """The most certain first."""
    for claim in orders.claims:
        yield (
            (device.address for device in claim.devices),
            f"the claim {claim.name} has part of its IOMMU group",
        )
    running = [guest.domain for guest in guests if guest.running]
    startable = [guest.next_start for guest in guests if _can_start(guest.next_start, survey, orders)]
    for domain in running:
        yield domain.sources, f"the domain {domain.name} runs with it"
    for domain in startable:
        yield domain.sources, f"the definition of the domain {domain.name} names it"
    for domain in (*running, *startable):
        functions = [sysfs.link(f"class/net/{name}/device") for name in domain.interfaces]
        yield functions, f"the domain {domain.name} is attached to its interface"
    for guest in guests:
        for network, members in guest.pools:
            yield (
                _pooled(sysfs, members),
                f"libvirt may give it to {guest.domain.name}, from the network {network}",
            )
    for domain in (domain for domain in (*running, *startable) if domain.unclear):
        yield free, f"the domain {domain.name} may use it: {why_unclear(domain)}"


def why_unclear(domain: Domain) -> str:
    return f"the QEMU argument {domain.unclear[0][:200]!r} can add a host device without naming it"


def _can_start(domain: Domain, survey: Survey, orders: Orders) -> bool:
    """The hook refuses a definition whose claim has gone, or has other devices now."""
    if domain.claim is None:
        return True
    named = with_their_groups(survey.isolation.groups, domain.sources)
    ends = [claim.home for claim in orders.claims if claim.uuid == domain.claim and claim.home is not None]
    return any(all(device.uuid in named or device.address in named for device in end) for end in ends)


def _pooled(sysfs: Sysfs, members: tuple[str, ...]) -> Iterator[str | None]:
    """A pool lists VFs by address or by interface, or all those of a NIC by its interface."""
    for member in members:
        yield member
        card = f"class/net/{member}/device"
        yield sysfs.link(card)
        yield from (
            sysfs.link(f"{card}/{entry}") for entry in sysfs.entries(card) if entry.startswith("virtfn")
        )


def open_in_processes(sysfs: Sysfs, survey: Survey, addresses: Collection[str]) -> dict[str, str]:
    """Those of the functions that any process has open through VFIO, whether or not libvirt started it."""
    files = {
        file: address
        for address in addresses
        for member in with_their_groups(survey.isolation.groups, [address])
        for file in _vfio_files(sysfs, member)
    }
    reasons: dict[str, str] = {}
    hidden = False
    for process in filter(re.compile("[0-9]+").fullmatch, sysfs.entries(PROCESSES) if files else ()):
        try:
            held = [files[file] for file in _open_files(sysfs, process) if file in files]
        except PermissionError:
            hidden = True
            continue
        for address in held:
            name = sysfs.get(f"{PROCESSES}/{process}/comm")
            reasons.setdefault(address, f"process {process} ({name}) has it open")
    if hidden:
        return dict.fromkeys(files.values(), HIDDEN_PROCESS) | reasons
    return reasons


def _vfio_files(sysfs: Sysfs, address: str) -> list[str]:
    """A process opens either the group, or with iommufd the device itself."""
    group = sysfs.link(f"{PCI}/{address}/iommu_group")
    if group is None or not is_on_vfio(sysfs, address):
        return []
    devices = [f"/dev/vfio/devices/{name}" for name in sysfs.entries(f"{PCI}/{address}/vfio-dev")]
    return [f"/dev/vfio/{group}", *devices]


def _open_files(sysfs: Sysfs, process: str) -> Iterator[str]:
    directory = f"{PROCESSES}/{process}/fd"
    for descriptor in sysfs.entries(directory):
        try:
            yield sysfs.target(f"{directory}/{descriptor}").removesuffix(" (deleted)")
        except PermissionError:
            raise
        except OSError:
            # It was closed meanwhile, or its path is too long to be VFIO's.
            continue
