"""What NVIDIA's vGPUs share, whether they are mdevs or vendor VFIO functions."""

from typing import Protocol

from msgspec.structs import replace

from earmark.agent.drivers.base import Context, DeviceError, Driver, FoundCard
from earmark.agent.sysfs import Sysfs
from earmark.core.model import Device


class VgpuDriver(Driver, Protocol):
    def controls(self, card: FoundCard, uuid: str | None, address: str | None) -> str:
        """The directory that holds a vGPU's `placement_id` and `gpu_instance_id`."""


def with_nvml(context: Context, card: FoundCard, id_prefix: str = "") -> FoundCard:
    """The card with NVML's catalogue, placements and mode, where the library is present."""
    try:
        gpu = context.gpus.describe(card.address)
    except DeviceError as error:
        # Sysfs does not show the card's mode, so what it lists is no safe stand-in.
        return replace(card, unavailable=str(error))
    if gpu is not None and gpu.mode != "equal" and not gpu.types:
        mode = "MIG" if gpu.mode == "mig" else "mixed-size mode"
        return replace(card, unavailable=f"{mode} is on, and the driver has no vGPU type for it")
    if gpu is None or not gpu.types:
        return card
    types = {profile: replace(known, id=id_prefix + known.id) for profile, known in gpu.types.items()}
    card = replace(card, mode=gpu.mode, mode_pending=gpu.mode_pending)
    return replace(card, types=types, lock=gpu.lock, partial=False, creatable=None)


def placement_of(sysfs: Sysfs, card: FoundCard, controls: str) -> int | None:
    """Only in mixed-size mode does it matter where a vGPU sits."""
    if card.mode != "mixed":
        return None
    return sysfs.number(f"{controls}/placement_id")


def place(sysfs: Sysfs, card: FoundCard, device: Device, controls: str) -> None:
    """A new vGPU takes the lowest free start, and is then moved to the one that was claimed."""
    if device.start is not None and placement_of(sysfs, card, controls) not in (None, device.start):
        sysfs.write(f"{controls}/placement_id", str(device.start))
