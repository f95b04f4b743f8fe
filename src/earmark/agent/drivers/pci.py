"""Plain SR-IOV functions and whole cards. They exist already, and libvirt binds them to VFIO itself."""

import re

from earmark.agent.drivers.base import Context, FoundCard, Present
from earmark.agent.sysfs import PCI, Sysfs
from earmark.core.model import Device, Mode

# Display controllers and processing accelerators.
_CLASSES = ("0x03", "0x12")
_NVIDIA = "10de:"
_VF_LINK = re.compile(r"virtfn[0-9]+")


def is_gpu(sysfs: Sysfs, address: str) -> bool:
    return (sysfs.get(f"{PCI}/{address}/class") or "").startswith(_CLASSES)


class Pci:
    """A GPU is found by itself if it has plain VFs or is bound to vfio-pci. Anything else needs a rule."""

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
                cards.append(FoundCard(address=address, attach="managed-pci", mode=mode))
            elif mode == "vf" and (vfs := self._vfs(address)):
                cards.append(FoundCard(address=address, attach="managed-pci", mode=mode, vfs=vfs))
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
        return "passthrough" if self._sysfs.link(f"{PCI}/{address}/driver") == "vfio-pci" else None

    def _vfs(self, address: str) -> tuple[str, ...]:
        links = filter(_VF_LINK.fullmatch, self._sysfs.entries(f"{PCI}/{address}"))
        vfs = (self._sysfs.link(f"{PCI}/{address}/{link}") for link in links)
        return tuple(sorted(vf for vf in vfs if vf and self._sysfs.exists(f"{PCI}/{vf}")))
