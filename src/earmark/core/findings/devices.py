"""The devices that a host's evidence shows, in words, and those that two domains share."""

from collections.abc import Iterator

from earmark.core.findings.finding import Finding
from earmark.core.model import Evidence, SeenDevice, SeenDomain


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
