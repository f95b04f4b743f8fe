"""Mediated devices: on the card itself, or one on each of its SR-IOV functions."""

import re

from earmark.agent.drivers import nvidia
from earmark.agent.drivers.base import Context, DeviceError, DeviceType, FoundCard, Present
from earmark.agent.sysfs import MDEV_PARENTS, PCI, REMOVE_SECONDS
from earmark.core.model import Device
from earmark.core.wire.fields import UUID_PATTERN

_TYPES = "mdev_supported_types"
_NVIDIA = "nvidia-"
_UUID = re.compile(UUID_PATTERN)


class Mdev:
    """Classic mdev, as on a T4, a V100 or Intel's GVT-g."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sysfs = context.sysfs

    def discover(self) -> list[FoundCard]:
        cards = []
        for address, vfs in self._cards().items():
            try:
                cards.append(self._card(address, vfs))
            except (OSError, DeviceError) as error:
                self._context.warn(f"Skipping card {address}: {error}.")
        return cards

    def observe(self, card: FoundCard) -> list[Present]:
        found = []
        for address in card.vfs or (None,):
            for uuid in self._devices(address or card.address):
                # While its removal is blocked, an mdev has lost its type but is still under its parent.
                type_id = self._sysfs.link(f"{self._path(address or card.address)}/{uuid}/mdev_type")
                controls = self.controls(card, uuid, address)
                start = nvidia.placement_of(self._sysfs, card, controls) if type_id else None
                found.append(
                    Present(
                        kind="mdev",
                        card=card.address,
                        uuid=uuid,
                        address=address,
                        start=start,
                        profile=card.profile_of(type_id),
                        type=type_id,
                        whole=type_id is not None,
                    )
                )
        return found

    def prepare(self, card: FoundCard, device: Device) -> None:
        parent = device.address or card.address
        if device.uuid not in self._devices(parent):
            self._sysfs.write(f"{self._path(parent)}/{_TYPES}/{card.type_for(device).id}/create", device.uuid)
        nvidia.place(self._sysfs, card, device, self.controls(card, device.uuid, device.address))

    def release(self, card: FoundCard, device: Device) -> None:
        path = f"{self._path(device.address or card.address)}/{device.uuid}"
        if self._sysfs.link(f"{path}/mdev_type"):
            self._sysfs.write(f"{path}/remove", "1", REMOVE_SECONDS)
        elif self._sysfs.exists(path):
            raise DeviceError("its removal waits for a process that holds it open")

    def controls(self, card: FoundCard, uuid: str | None, address: str | None) -> str:
        return f"{self._path(address or card.address)}/{uuid}/nvidia"

    def _cards(self) -> dict[str, list[str] | None]:
        on_pci = (name for name in self._sysfs.entries(PCI) if self._sysfs.exists(f"{PCI}/{name}/{_TYPES}"))
        parents = sorted({*self._sysfs.entries(MDEV_PARENTS), *on_pci})
        return {name: None for name in parents if not self._sysfs.link(f"{self._path(name)}/physfn")}

    def _path(self, parent: str) -> str:
        """A parent need not be a PCI device."""
        return f"{PCI}/{parent}" if self._sysfs.exists(f"{PCI}/{parent}") else f"{MDEV_PARENTS}/{parent}"

    def _devices(self, parent: str) -> list[str]:
        return [name for name in self._sysfs.entries(self._path(parent)) if _UUID.match(name)]

    def _card(self, address: str, vfs: list[str] | None) -> FoundCard:
        parents = vfs or [address]
        busy = {parent for parent in parents if self._devices(parent)}
        # The functions of a card all describe the same card, so one is enough. A busy one shows no room.
        for parent in sorted(parents, key=busy.__contains__):
            types, creatable = self._types(parent, shared=vfs is not None)
            if types:
                break
        else:
            raise DeviceError("it has no readable mdev type")
        card = FoundCard(
            address=address,
            attach="mdev",
            vfs=tuple(vfs) if vfs else None,
            types=types,
            partial=bool(busy),
            creatable=tuple(creatable),
        )
        is_nvidia = any(known.id.startswith(_NVIDIA) for known in types.values())
        return nvidia.with_nvml(self._context, card, _NVIDIA) if is_nvidia else card

    def _types(self, parent: str, *, shared: bool) -> tuple[dict[str, DeviceType], list[str]]:
        types = {}
        creatable = []
        for type_id in self._sysfs.entries(f"{self._path(parent)}/{_TYPES}"):
            path = f"{self._path(parent)}/{_TYPES}/{type_id}"
            try:
                made = len(self._sysfs.entries(f"{path}/devices"))
                room = self._sysfs.number(f"{path}/available_instances")
                words = self._sysfs.read(f"{path}/name").split() if type_id.startswith(_NVIDIA) else []
            except OSError as error:
                self._context.warn(f"Skipping the type {type_id} of {parent}: {error}.")
                continue
            if self._sysfs.get(f"{path}/device_api") not in (None, "vfio-pci"):
                self._context.warn(f"Skipping the type {type_id} of {parent}: it is not a PCI device.")
                continue
            stated = re.search(r"max_instance=([0-9]{1,4})\b", self._sysfs.get(f"{path}/description") or "")
            # Each function shows the room of the whole card, so their counts prove one instance and no more.
            seen = min(room + made, 1) if shared else room + made
            profile = words[-1] if words else type_id
            types[profile] = DeviceType(type_id, int(stated[1]) if stated else seen)
            if room:
                creatable.append(profile)
        return types, creatable


class SriovMdev(Mdev):
    """One mdev on each virtual function, as on an A100 or an A40. Capacity belongs to their card."""

    def _cards(self) -> dict[str, list[str] | None]:
        return dict(self._sysfs.functions_with(_TYPES))
