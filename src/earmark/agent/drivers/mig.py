"""vGPUs backed by MIG: a GPU instance at the claimed start, then an mdev or a vendor VFIO type on it."""

from msgspec.structs import replace

from earmark.agent.drivers.base import Context, DeviceError, FoundCard, Instance, NvidiaName, Present
from earmark.agent.drivers.mdev import SriovMdev
from earmark.agent.drivers.nvidia import VgpuDriver
from earmark.agent.drivers.vendor_vfio import VendorVfio
from earmark.model import Device


class Mig:
    """Only NVML can make an instance, so without it no card is of this kind."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._gpus = context.gpus
        self._carriers: dict[str, VgpuDriver] = {"pci": VendorVfio(context), "mdev": SriovMdev(context)}

    def discover(self) -> list[FoundCard]:
        found = (card for carrier in self._carriers.values() for card in carrier.discover())
        return [self._by_instance(card) for card in found if card.mode == "mig"]

    def observe(self, card: FoundCard) -> list[Present]:
        instances = {instance.id: instance for instance in self._gpus.instances(card.address)}
        found = []
        for vgpu in self._carriers[card.attach].observe(card):
            backing = self._backing(card, vgpu.uuid, vgpu.address) if vgpu.whole else -1
            instance = instances.pop(backing, None)
            found.append(replace(vgpu, start=instance.start) if instance else vgpu)
        return found + [
            Present(kind="vf", card=card.address, profile=bare.profile, start=bare.start, whole=False)
            for bare in instances.values()
        ]

    def prepare(self, card: FoundCard, device: Device) -> None:
        if self._instance(card, device) is None:
            size = card.type_for(device).size or 0
            self._gpus.create_instance(card.address, device.profile, device.start or 0, size)
        instance = self._instance(card, device)
        if instance is None:
            raise DeviceError(f"no {device.profile} instance appeared at slot {device.start}")
        carrier = self._carriers[card.attach]
        carrier.prepare(card, device)
        # Among free instances of one profile, NVIDIA's driver picks for itself.
        if self._backing(card, device.uuid, device.address) != instance.id:
            controls = carrier.controls(card, device.uuid, device.address)
            self._context.sysfs.write(f"{controls}/gpu_instance_id", str(instance.id))

    def release(self, card: FoundCard, device: Device) -> None:
        carrier = self._carriers[card.attach]
        mine = (vgpu for vgpu in carrier.observe(card) if vgpu.stands_at(device))
        if any(vgpu.profile == device.profile or not vgpu.whole for vgpu in mine):
            carrier.release(card, device)
        if instance := self._instance(card, device):
            self._gpus.destroy_instance(card.address, instance.id)

    def _by_instance(self, card: FoundCard) -> FoundCard:
        """The card with its types under the names of their instance profiles, and with their geometry."""
        gpu = self._gpus.describe(card.address)
        shapes = gpu.shapes if gpu else {}
        types, board = {}, None
        for profile, known in card.types.items():
            name = NvidiaName.of(profile)
            if name is not None and name.mig in shapes:
                types[name.mig], board = replace(shapes[name.mig], id=known.id), name.board
        return replace(card, types=types, model=board, lock=None)

    def _instance(self, card: FoundCard, device: Device) -> Instance | None:
        instances = self._gpus.instances(card.address)
        return next((i for i in instances if (i.profile, i.start) == (device.profile, device.start)), None)

    def _backing(self, card: FoundCard, uuid: str | None, address: str | None) -> int:
        controls = self._carriers[card.attach].controls(card, uuid, address)
        return self._context.sysfs.number(f"{controls}/gpu_instance_id")
