"""Plain SR-IOV functions and whole cards. They exist already, and libvirt binds them to VFIO itself."""

import re
from collections.abc import Sequence

from earmark.agent.drivers.base import Context, FoundCard, Present
from earmark.agent.sysfs import PCI, PCI_ADDRESS, Sysfs
from earmark.core.model import Device, Mode
from earmark.core.model.cards import Attach

# Display controllers and processing accelerators.
_CLASSES = ("0x03", "0x12")
# Network controllers, and InfiniBand adapters that call themselves a serial bus.
_NIC_CLASSES = ("0x02", "0x0c06")
_NVIDIA = "10de:"
_VF_LINK = re.compile(r"virtfn[0-9]+")


def is_gpu(sysfs: Sysfs, address: str) -> bool:
    return (sysfs.get(f"{PCI}/{address}/class") or "").startswith(_CLASSES)


def is_nic(sysfs: Sysfs, address: str) -> bool:
    return (sysfs.get(f"{PCI}/{address}/class") or "").startswith(_NIC_CLASSES)


def switch_of(sysfs: Sysfs, address: str) -> str | None:
    """The root port above the PCIe switches that a function is below, if it is below any.

    Traffic below one root port crosses no host bridge, through one switch or several, so they count as one.
    """
    try:
        path = sysfs.target(f"{PCI}/{address}")
    except OSError:
        return None
    steps = list(filter(PCI_ADDRESS.fullmatch, path.split("/")))
    return steps[0] if len(steps) > 2 else None


def driver_of(sysfs: Sysfs, address: str) -> str | None:
    return sysfs.link(f"{PCI}/{address}/driver")


def is_on_vfio(sysfs: Sysfs, address: str) -> bool:
    """On vfio-pci, or on a variant such as nvgrace_gpu_vfio_pci. From Linux 6.1, each shows `vfio-dev`."""
    driver = (driver_of(sysfs, address) or "").replace("_", "-")
    return driver.endswith("vfio-pci") or sysfs.exists(f"{PCI}/{address}/vfio-dev")


def _is_in_use(sysfs: Sysfs, interface: str) -> bool:
    """`flags` is in hexadecimal, and its lowest bit is IFF_UP. A bond, a bridge or a VLAN is an `upper_`."""
    is_switched_on = (sysfs.get(f"{interface}/flags") or "").endswith(tuple("13579bdf"))
    is_up = is_switched_on or sysfs.get(f"{interface}/operstate") == "up"
    return is_up or any(entry.startswith("upper_") for entry in sysfs.entries(interface))


class Pci:
    """A GPU is found by itself if it has plain VFs or is on a VFIO driver.

    On a host with GPUs, so is a NIC that has VFs, or that is on VFIO below a GPU's switch. Anything else
    needs a rule.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sysfs = context.sysfs

    def discover(self) -> list[FoundCard]:
        cards = []
        addresses = [a for a in self._sysfs.entries(PCI) if not self._sysfs.link(f"{PCI}/{a}/physfn")]
        gpus = [address for address in addresses if self._is_accelerator(address)]
        for address in addresses:
            mode = self._mode(address)
            if mode is None and gpus and (nic := self._nic(address, gpus)):
                cards.append(nic)
            elif mode == "passthrough":
                cards.append(FoundCard(address=address, attach=self._attach(address, [address]), mode=mode))
            elif mode == "vf" and (vfs := self._vfs(address)):
                cards.append(
                    FoundCard(address=address, attach=self._attach(address, vfs), mode=mode, vfs=vfs)
                )
        return cards

    def observe(self, card: FoundCard) -> list[Present]:
        """Nothing is cut from such a card. Only a domain's definition shows that a function is taken."""
        return []

    def prepare(self, card: FoundCard, device: Device) -> None:
        pass

    def release(self, card: FoundCard, device: Device) -> None:
        pass

    def _mode(self, address: str) -> Mode | None:
        pci_id = self._context.pci_id(address)
        if chosen := self._context.settings.rule_for(address, pci_id).mode:
            return chosen
        if not is_gpu(self._sysfs, address):
            return None
        if self._vfs(address):
            # NVIDIA's functions are never plain: their vGPU entries have yet to appear.
            return None if (pci_id or "").startswith(_NVIDIA) else "vf"
        return "passthrough" if is_on_vfio(self._sysfs, address) else None

    def _is_accelerator(self, address: str) -> bool:
        """Every server has a display controller in its BMC, which is on no driver that a VM could use."""
        if not is_gpu(self._sysfs, address):
            return False
        if self._context.settings.rule_for(address, self._context.pci_id(address)).ignore:
            return False
        is_divided = self._sysfs.exists(f"{PCI}/{address}/mdev_supported_types") or bool(self._vfs(address))
        return is_divided or is_on_vfio(self._sysfs, address) or self._mode(address) is not None

    def _nic(self, address: str, gpus: Sequence[str]) -> FoundCard | None:
        """A whole NIC on VFIO that is beside no GPU is more likely the host's own, under DPDK."""
        settings = self._context.settings
        if not settings.nics or settings.evidence_only or not is_nic(self._sysfs, address):
            return None
        if vfs := self._vfs(address):
            free = tuple(vf for vf in vfs if not self._is_the_hosts(vf))
            return FoundCard(address=address, attach="managed-pci", mode="vf", vfs=free) if free else None
        switch = switch_of(self._sysfs, address) if is_on_vfio(self._sysfs, address) else None
        if switch is not None and any(switch_of(self._sysfs, gpu) == switch for gpu in gpus):
            return FoundCard(address=address, attach=self._attach(address, [address]), mode="passthrough")
        return None

    def _is_the_hosts(self, address: str) -> bool:
        """Whether the host has brought up an interface on it, even with no link, or has built on that."""
        directory = f"{PCI}/{address}/net"
        names = self._sysfs.entries(directory)
        # Sysfs hides an interface that was moved to a container's namespace, and keeps the directory.
        if not names:
            return self._sysfs.exists(directory)
        return any(_is_in_use(self._sysfs, f"{directory}/{name}") for name in names)

    def _attach(self, card: str, functions: Sequence[str]) -> Attach:
        """Before 10.0, libvirt would take a managed function off its variant driver, and put it on vfio-pci.

        A card that needs a rule is on VFIO only while a VM runs, so libvirt must go on managing it.
        """
        if self._context.settings.rule_for(card, self._context.pci_id(card)).mode:
            return "managed-pci"
        on_variants = (
            is_on_vfio(self._sysfs, each) and driver_of(self._sysfs, each) != "vfio-pci" for each in functions
        )
        return "pci" if all(on_variants) else "managed-pci"

    def _vfs(self, address: str) -> tuple[str, ...]:
        links = filter(_VF_LINK.fullmatch, self._sysfs.entries(f"{PCI}/{address}"))
        vfs = (self._sysfs.link(f"{PCI}/{address}/{link}") for link in links)
        return tuple(sorted(vf for vf in vfs if vf and self._sysfs.exists(f"{PCI}/{vf}")))
