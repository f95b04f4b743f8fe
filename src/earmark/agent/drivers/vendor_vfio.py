"""NVIDIA's vendor VFIO: a virtual function becomes a vGPU when a type is written to it."""

import re

from earmark.agent.drivers import nvidia
from earmark.agent.drivers.base import Context, DeviceError, DeviceType, FoundCard, Present
from earmark.agent.sysfs import PCI, REMOVE_SECONDS
from earmark.core.model import Device

_ROW = re.compile(r"^\s*([0-9]+)\s*:.*?(\S+)\s*$", re.MULTILINE)


class VendorVfio:
    """The function stays bound to NVIDIA's driver throughout: unbinding it would break it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sysfs = context.sysfs

    def discover(self) -> list[FoundCard]:
        cards = []
        for address, vfs in self._sysfs.functions_with("nvidia").items():
            try:
                cards.append(self._card(address, vfs))
            except DeviceError as error:
                self._context.warn(f"Skipping card {address}: {error}.")
        return cards

    def observe(self, card: FoundCard) -> list[Present]:
        known = [
            Present(
                kind="vf",
                card=card.address,
                address=vf,
                profile=card.profile_of(str(type_id)),
                type=str(type_id),
                start=nvidia.placement_of(self._sysfs, card, _controls(vf)),
            )
            for vf in card.vfs or ()
            if (type_id := self._current(vf))
        ]
        return known + [Present(kind="vf", card=card.address, address=vf, whole=False) for vf in card.unread]

    def prepare(self, card: FoundCard, device: Device) -> None:
        # `creatable_vgpu_types` is not asked first: in mixed-size mode it leaves out types that still fit.
        if not self._current(device.address):
            self._sysfs.write(f"{_controls(device.address)}/current_vgpu_type", card.type_for(device).id)
        nvidia.place(self._sysfs, card, device, _controls(device.address))

    def release(self, card: FoundCard, device: Device) -> None:
        self._sysfs.write(f"{_controls(device.address)}/current_vgpu_type", "0", REMOVE_SECONDS)

    def controls(self, card: FoundCard, uuid: str | None, address: str | None) -> str:
        return _controls(address)

    def _current(self, vf: str | None) -> int:
        return self._sysfs.number(f"{_controls(vf)}/current_vgpu_type")

    def _creatable(self, vf: str) -> list[tuple[str, str]]:
        """Ids and profiles. Only a free function lists types, and only those that fit now."""
        return _ROW.findall(self._sysfs.get(f"{_controls(vf)}/creatable_vgpu_types") or "")

    def _card(self, address: str, vfs: list[str]) -> FoundCard:
        current = {}
        unread = []
        for vf in vfs:
            try:
                current[vf] = self._current(vf)
            except OSError as error:
                if self._creatable(vf):
                    self._context.warn(f"Skipping function {vf}: {error}.")
                else:
                    self._context.warn(f"Skipping function {vf}, which may hold a vGPU: {error}.")
                    unread.append(vf)
        if not current:
            raise DeviceError("none of its functions is readable")
        rows = next(filter(None, (self._creatable(vf) for vf in current if not current[vf])), [])
        types = {profile: DeviceType(type_id) for type_id, profile in rows}
        card = FoundCard(
            address=address,
            attach="pci",
            vfs=tuple(current),
            unread=tuple(unread),
            types=types,
            partial=bool(unread) or any(current.values()),
            creatable=tuple(types),
        )
        return nvidia.with_nvml(self._context, card)


def _controls(vf: str | None) -> str:
    return f"{PCI}/{vf}/nvidia"
