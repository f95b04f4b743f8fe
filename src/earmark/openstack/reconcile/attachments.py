"""The devices that a server's domain has, against those that the books give it."""

from collections.abc import Iterator

from earmark.core.model import Allocations, Evidence, SeenDevice, SeenDomain
from earmark.openstack.reconcile.amounts import Line, summed
from earmark.openstack.reconcile.cloud import Server
from earmark.openstack.reconcile.cloud_index import CloudIndex, address_of
from earmark.openstack.reconcile.findings import Finding


def describe(device: SeenDevice) -> str:
    name = f"{device.kind} {device.uuid if device.kind == 'mdev' else device.address or device.card}"
    return name if device.card is None or device.kind == "card" else f"{name} on card {device.card}"


def present(domain: SeenDomain) -> list[SeenDevice]:
    """Its devices, less those that it names and that the host does not have."""
    return [device for device in domain.devices if device.card is not None]


def shown(host: str, domain: SeenDomain) -> str:
    devices = ", ".join(map(describe, present(domain))) or "no device"
    return f"{host} shows the domain {domain.name} with {devices}."


def shared_devices(report: Evidence, *, stopped_too: bool) -> Iterator[Finding]:
    """Under Nova a stopped domain keeps its devices, so `stopped_too` counts it."""
    users: dict[str | None, list[tuple[SeenDomain, SeenDevice]]] = {}
    for domain in report.domains:
        if domain.running or stopped_too:
            own = {d.uuid if d.kind == "mdev" else d.address or d.card: d for d in domain.devices}
            for identity, device in own.items():
                users.setdefault(identity, []).append((domain, device))
    for identity, sharing in users.items():
        if identity is not None and len(sharing) > 1:
            domains = " and ".join(f"{domain.name} ({domain.uuid})" for domain, _ in sharing)
            yield Finding(
                "shared_device",
                f"{len(sharing)} VMs have the {describe(sharing[0][1])}.",
                report.host,
                None,
                f"{report.host} shows it in the domains {domains}.",
                "Move all but one of them, or give them other devices.",
            )


def seen_allocations(
    index: CloudIndex, root: str, domain: SeenDomain | None, asked: dict[str, int]
) -> Allocations:
    """One unit for each attached device whose provider has exactly one of the classes asked for."""
    found: list[Line] = []
    for device in present(domain) if domain else ():
        provider = index.provider_of(root, device)
        if provider is not None and len(classes := provider.inventories.keys() & asked.keys()) == 1:
            found.append((provider.uuid, classes.pop(), 1))
    return summed(found)


def uncounted_mdevs(
    index: CloudIndex, root: str, domain: SeenDomain | None, asked: dict[str, int]
) -> list[SeenDevice]:
    """The mdevs whose parent has no provider, or one with none of the classes asked for."""
    mdevs = [device for device in present(domain) if device.kind == "mdev"] if domain else []
    parents = ((device, index.provider_of(root, device)) for device in mdevs)
    return [device for device, parent in parents if not parent or asked.keys().isdisjoint(parent.inventories)]


def attachment_findings(
    index: CloudIndex, server: Server, root: str, domain: SeenDomain, allocations: Allocations
) -> Iterator[Finding]:
    """No repair is made from these: a card that a server has lost is still its own."""
    host = index.name(root)
    devices = present(domain)
    proof = shown(host, domain)
    counted = [(device, index.provider_of(root, device)) for device in devices]
    for device, provider in counted:
        if provider.uuid not in allocations if provider else device.kind == "mdev":
            detail = f"It has the {describe(device)}, and no allocation for it."
            repair = "Detach the device, or add it to the allocation by hand."
            yield Finding("not_claimed", detail, host, server.uuid, proof, repair)
    if domain.running:
        in_use = {provider.uuid for _, provider in counted if provider}
        for name in _lost(index, server, devices, allocations, in_use):
            repair = "Hard-reboot the server to attach it again. The allocation is kept."
            detail = f"It runs without the device of {name} that it holds."
            yield Finding("not_attached", detail, host, server.uuid, proof, repair)


def _lost(
    index: CloudIndex, server: Server, devices: list[SeenDevice], held: Allocations, in_use: set[str]
) -> list[str]:
    requests = (index.cloud.accelerators or {}).get(server.uuid, [])
    addresses = {(device.address or device.card or "").lower() for device in devices}
    by_request = {request.provider for request in requests if request.address}
    # A port's device is an interface of the domain, which evidence need not show.
    profile = dict(server.flavor.specs).get("accel:device_profile") if server.flavor else None
    lost = {r.provider for r in requests if r.profile == profile and r.address and r.address not in addresses}
    for uuid, amounts in held.items():
        provider = index.cloud.providers[uuid]
        # Evidence is about GPUs: it need not show a NIC or a disk that the domain has.
        is_gpu = "_pci_" in provider.name or not amounts.keys().isdisjoint({"VGPU", "PGPU"})
        if is_gpu and address_of(provider) and uuid not in in_use | by_request:
            lost.add(uuid)
    return sorted(map(index.name, lost))
