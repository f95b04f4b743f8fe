"""vGPUs backed by MIG: a GPU instance at the claimed start, then an mdev or a vendor VFIO type on it."""

from msgspec.structs import replace

from earmark.agent.drivers.base import Context, DeviceError, FoundCard, Instance, NvidiaName, Present
from earmark.agent.drivers.nvidia import VgpuDriver
from earmark.core.model import Device


class WithMig:
    """All the cards of `carrier`, which is left to serve by itself those that are not in the mode `mig`.

    Only NVML can make an instance, so without it no card is in that mode.
    """

    def __init__(self, context: Context, carrier: VgpuDriver) -> None:
        self._context = context
        self._gpus = context.gpus
        self._carrier = carrier

    def discover(self) -> list[FoundCard]:
        cards = []
        for card in self._carrier.discover():
            try:
                cards.append(self._by_instance(card) if card.mode == "mig" else card)
            except DeviceError as error:
                self._context.warn(f"Skipping card {card.address}: {error}.")
        return cards

    def observe(self, card: FoundCard) -> list[Present]:
        if card.mode != "mig":
            return self._carrier.observe(card)
        instances = {instance.id: instance for instance in self._gpus.instances(card.address)}
        found = []
        for vgpu in self._carrier.observe(card):
            backing = self._backing(card, vgpu.uuid, vgpu.address) if vgpu.whole else -1
            instance = instances.pop(backing, None)
            found.append(replace(vgpu, start=instance.start) if instance else vgpu)
        return found + [
            Present(kind="vf", card=card.address, profile=bare.profile, start=bare.start, whole=False)
            for bare in instances.values()
        ]

    def prepare(self, card: FoundCard, device: Device) -> None:
        if card.mode != "mig":
            self._carrier.prepare(card, device)
            return
        if self._instance(card, device) is None:
            size = card.type_for(device).size or 0
            self._gpus.create_instance(card.address, device.profile, device.start or 0, size)
        instance = self._instance(card, device)
        if instance is None:
            raise DeviceError(f"no {device.profile} instance appeared at slot {device.start}")
        self._carrier.prepare(card, device)
        # Among free instances of one profile, NVIDIA's driver picks for itself.
        if self._backing(card, device.uuid, device.address) != instance.id:
            controls = self._carrier.controls(card, device.uuid, device.address)
            self._context.sysfs.write(f"{controls}/gpu_instance_id", str(instance.id))

    def release(self, card: FoundCard, device: Device) -> None:
        if card.mode != "mig":
            self._carrier.release(card, device)
            return
        mine = (vgpu for vgpu in self._carrier.observe(card) if vgpu.stands_at(device))
        if any(vgpu.profile == device.profile or not vgpu.whole for vgpu in mine):
            self._carrier.release(card, device)
        if instance := self._instance(card, device):
            self._gpus.destroy_instance(card.address, instance.id)

    def _by_instance(self, card: FoundCard) -> FoundCard:
        """The card with its types under the names of their instance profiles, and with their geometry."""
        gpu = self._gpus.describe(card.address)
        shapes = gpu.shapes if gpu else {}
        types = {}
        board = None
        for profile, known in card.types.items():
            name = NvidiaName.of(profile)
            if name is not None and name.mig in shapes:
                types[name.mig] = replace(shapes[name.mig], id=known.id)
                board = name.board
        return replace(card, types=types, model=board, lock=None)

    def _instance(self, card: FoundCard, device: Device) -> Instance | None:
        instances = self._gpus.instances(card.address)
        return next((i for i in instances if (i.profile, i.start) == (device.profile, device.start)), None)

    def _backing(self, card: FoundCard, uuid: str | None, address: str | None) -> int:
        controls = self._carrier.controls(card, uuid, address)
        return self._context.sysfs.number(f"{controls}/gpu_instance_id")
