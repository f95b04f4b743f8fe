"""The devices that a server's domain has, against those that Placement gives it."""

from collections.abc import Iterator

from earmark.core.findings.addresses import address_of
from earmark.core.findings.devices import describe, present, shown
from earmark.core.findings.finding import Finding
from earmark.core.model import Allocations, SeenDevice, SeenDomain
from earmark.openstack.reconcile.amounts import Line, summed
from earmark.openstack.reconcile.cloud import Server
from earmark.openstack.reconcile.cloud_index import CloudIndex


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
