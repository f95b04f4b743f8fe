"""Plain SR-IOV functions and whole cards. They exist already, and libvirt binds them to VFIO itself."""

import re
from collections.abc import Sequence

from earmark.agent.drivers.base import Context, FoundCard, Present
from earmark.agent.sysfs import PCI, Sysfs
from earmark.core.model import Device, Mode
from earmark.core.model.cards import Attach

# Display controllers and processing accelerators.
_CLASSES = ("0x03", "0x12")
_NVIDIA = "10de:"
_VF_LINK = re.compile(r"virtfn[0-9]+")


def is_gpu(sysfs: Sysfs, address: str) -> bool:
    return (sysfs.get(f"{PCI}/{address}/class") or "").startswith(_CLASSES)


def driver_of(sysfs: Sysfs, address: str) -> str | None:
    return sysfs.link(f"{PCI}/{address}/driver")


def is_on_vfio(sysfs: Sysfs, address: str) -> bool:
    """On vfio-pci, or on a variant such as nvgrace_gpu_vfio_pci. From Linux 6.1, each shows `vfio-dev`."""
    driver = (driver_of(sysfs, address) or "").replace("_", "-")
    return driver.endswith("vfio-pci") or sysfs.exists(f"{PCI}/{address}/vfio-dev")


class Pci:
    """A GPU is found by itself if it has plain VFs or is on a VFIO driver. Anything else needs a rule."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sysfs = context.sysfs

    def discover(self) -> list[FoundCard]:
        cards = []
        for address in self._sysfs.entries(PCI):
            if self._sysfs.link(f"{PCI}/{address}/physfn"):
                continue
            mode = self._mode(address)
            if mode == "passthrough":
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
