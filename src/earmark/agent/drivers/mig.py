"""vGPUs backed by MIG: a GPU instance at the claimed start, then an mdev or a vendor VFIO type on it."""

from collections.abc import Iterable

from msgspec.structs import replace

from earmark.agent.drivers.base import Context, DeviceError, FoundCard, Instance, Present
from earmark.agent.drivers.nvidia import VgpuDriver
from earmark.core.cards.names import NvidiaName
from earmark.core.model import Device


class WithMig:
    """All the cards of `carrier`, which is left to serve by itself those that are not in the mode `mig`.

    Only NVML can make an instance, so without it no card is in that mode. An instance with no vGPU on it is
    free room, whoever made it: it is used if it suits a claim, and removed if it is in a claim's way.
    """

    def __init__(self, context: Context, carrier: VgpuDriver) -> None:
        self._context = context
        self._gpus = context.gpus
        self._carrier = carrier

    def discover(self) -> list[FoundCard]:
        return [_by_instance(card) if card.mode == "mig" else card for card in self._carrier.discover()]

    def observe(self, card: FoundCard) -> list[Present]:
        vgpus = self._carrier.observe(card)
        if card.mode != "mig":
            return vgpus
        starts = {instance.id: instance.start for instance in self._gpus.instances(card.address)}
        return [
            replace(vgpu, start=starts.get(self._backing(card, vgpu.uuid, vgpu.address)))
            if vgpu.whole
            else vgpu
            for vgpu in vgpus
        ]

    def prepare(self, card: FoundCard, device: Device) -> None:
        if card.mode != "mig":
            self._carrier.prepare(card, device)
            return
        instance = self._instance(card, device) or self._cut(card, device)
        self._gpus.add_compute_instance(card.address, instance.id)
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
        instance = self._instance(card, device)
        self._destroy(card, [each for each in self._empty_instances(card) if each == instance])

    def _cut(self, card: FoundCard, device: Device) -> Instance:
        wanted = card.type_for(device)
        profile = wanted.instance or device.profile
        start = device.start or 0
        size = wanted.size or 1
        empty = self._empty_instances(card)
        in_the_way = [each for each in empty if each.start < start + size and start < each.start + each.size]
        self._destroy(card, in_the_way)
        try:
            self._gpus.create_instance(card.address, profile, start, size)
        except DeviceError:
            # An instance elsewhere may hold an engine that this one needs, as one with +me does.
            self._destroy(card, [each for each in empty if each not in in_the_way])
            self._gpus.create_instance(card.address, profile, start, size)
        instance = self._instance(card, device)
        if instance is None:
            raise DeviceError(f"no {profile} instance appeared at slot {start}")
        return instance

    def _destroy(self, card: FoundCard, instances: Iterable[Instance]) -> None:
        for instance in instances:
            self._gpus.destroy_instance(card.address, instance.id)

    def _empty_instances(self, card: FoundCard) -> list[Instance]:
        vgpus = self._carrier.observe(card)
        # One that is half removed, or cannot be read, could be on any of them.
        if not all(vgpu.whole for vgpu in vgpus):
            return []
        used = {self._backing(card, vgpu.uuid, vgpu.address) for vgpu in vgpus}
        return [instance for instance in self._gpus.instances(card.address) if instance.id not in used]

    def _instance(self, card: FoundCard, device: Device) -> Instance | None:
        place = (card.type_for(device).instance, device.start)
        instances = self._gpus.instances(card.address)
        return next((each for each in instances if (each.profile, each.start) == place), None)

    def _backing(self, card: FoundCard, uuid: str | None, address: str | None) -> int:
        controls = self._carrier.controls(card, uuid, address)
        return self._context.sysfs.number(f"{controls}/gpu_instance_id")


def _by_instance(card: FoundCard) -> FoundCard:
    """A type that fills its instance goes by the instance's name, such as 3g.20gb. The rest keep their own.

    Where several series fill one, that name goes to Q if the instance has graphics, and else to C.
    """
    types = {}
    board = None
    for profile, known in card.types.items():
        name = NvidiaName.of(profile)
        if name is None or known.instance is None:
            continue
        plain = known.instance.removesuffix("+gfx")
        stands_for_instance = known.shares == 1 and name.series == ("C" if plain == known.instance else "Q")
        types[plain if stands_for_instance and plain not in types else profile] = known
        board = name.board
    return replace(card, types=types, model=board, lock=None)
