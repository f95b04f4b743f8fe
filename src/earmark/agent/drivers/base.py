"""The driver interface. An outside driver imports these names from `earmark.agent.drivers`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from earmark.agent.fabric_manager import FabricManager
from earmark.agent.settings import Settings
from earmark.agent.sysfs import PCI, Sysfs
from earmark.core.model import Device, Lock, Mode, Value
from earmark.core.model.cards import Attach


class DeviceError(Exception):
    """A device cannot be made or removed. The message is for an operator."""


class DeviceType(Value, frozen=True):
    """`id` is the driver's name for a profile. `most` is how many the whole card holds, where known.

    `size` and `starts` are in slots. Give a `size` only if every type of the card has one.
    A type that is backed by MIG names its GPU `instance` profile, and `shares` of it fit in one instance.
    One VM has at most `most_in_vm` of the type, and no other vGPU beside one that goes `alone`.
    """

    id: str
    most: int | None = None
    size: int | None = None
    starts: tuple[int, ...] | None = None
    instance: str | None = None
    shares: int = 1
    most_in_vm: int | None = None
    alone: bool = False


class FoundCard(Value, frozen=True, kw_only=True):
    """One physical card. `types` goes by profile.

    A busy card may hide types or understate `most`. Say so with `partial`, and what the card showed when it
    was idle is added. `creatable` lists the profiles that have room now, if the driver can tell.
    `unread` lists functions that are left out of `vfs` and may hold a device all the same.
    `unavailable` is why a card that is there cannot be used. The agent then leaves it alone.
    `mode_pending` says that a reset would change its mode. A driver need not fill in `pci_id`.
    """

    address: str
    attach: Attach
    mode: Mode = "equal"
    model: str | None = None
    vfs: tuple[str, ...] | None = None
    unread: tuple[str, ...] = ()
    types: dict[str, DeviceType] = {}
    partial: bool = False
    creatable: tuple[str, ...] | None = None
    lock: Lock | None = None
    pci_id: str | None = None
    unavailable: str | None = None
    mode_pending: bool = False

    def type_for(self, device: Device) -> DeviceType:
        if device.profile not in self.types:
            raise DeviceError(f"card {self.address} does not list the profile {device.profile}")
        return self.types[device.profile]

    def profile_of(self, type_id: str | None) -> str | None:
        return next((profile for profile, known in self.types.items() if known.id == type_id), None)


class Present(Value, frozen=True, kw_only=True):
    """Something that takes room on a card. It is not `whole` while half made or half removed."""

    kind: Literal["mdev", "vf", "card"]
    card: str
    uuid: str | None = None
    address: str | None = None
    start: int | None = None
    profile: str | None = None
    type: str | None = None
    whole: bool = True

    def stands_at(self, device: Device) -> bool:
        """Whether this has the device's place, whatever its profile."""
        if self.card != device.card:
            return False
        if self.uuid is None and self.address is None:
            return self.start == device.start
        return self.address == device.address and self.uuid in (None, device.uuid)

    def fulfils(self, device: Device) -> bool:
        placed = device.start is None or self.start in (None, device.start)
        return self.whole and self.profile == device.profile and placed and self.stands_at(device)


class Driver(Protocol):
    """One way of dividing cards. Calls come one at a time, and may raise OSError or DeviceError.

    The caller checks who owns a device, and that its card and address came from `discover`. It judges
    `prepare` and `release` by what `observe` shows afterwards, not by whether they raised.
    """

    def discover(self) -> list[FoundCard]:
        """The cards of this kind. It changes nothing, and skips an odd entry with a warning."""

    def observe(self, card: FoundCard) -> list[Present]:
        """All that is on the card now, whoever made it."""

    def prepare(self, card: FoundCard, device: Device) -> None:
        """Make exactly this device, or finish making it."""

    def release(self, card: FoundCard, device: Device) -> None:
        """Try once to remove the device, and whatever was made for it. It must not block for long."""


class Instance(Value, frozen=True):
    """A MIG GPU instance."""

    id: int
    profile: str
    start: int
    size: int = 1


class Gpu(Value, frozen=True):
    """What NVML says of a card. In the mode `mig`, a type has the size and starts of its instance."""

    mode: Mode
    types: dict[str, DeviceType]
    lock: Lock | None = None
    mode_pending: bool = False


class Wiring(Value, frozen=True):
    """A card's `module` id on its board, and the addresses of the cards that NVLink joins it to directly."""

    module: int | None = None
    peers: tuple[str, ...] = ()


class Gpus(Protocol):
    """NVIDIA's management library. Its calls raise DeviceError."""

    def describe(self, card: str) -> Gpu | None:
        """None where the library is absent, or does not know the card."""

    def faults(self, card: str) -> list[str]:
        """What is wrong with the card's hardware, in sentences."""

    def wiring(self, card: str) -> Wiring | None:
        """None where the library is absent, or does not know the card."""

    def set_mode(self, card: str, mode: Mode) -> None: ...

    def instances(self, card: str) -> list[Instance]: ...

    def create_instance(self, card: str, profile: str, start: int, size: int) -> None: ...

    def add_compute_instance(self, card: str, instance: int) -> None:
        """Give a GPU instance one compute instance of its full size, unless it has any."""

    def destroy_instance(self, card: str, instance: int) -> None: ...


@dataclass(frozen=True)
class Context:
    """What a driver is made from. `warn` says each thing once, however often it is called."""

    sysfs: Sysfs
    gpus: Gpus
    settings: Settings
    warn: Callable[[str], None]
    fabric_manager: FabricManager | None = None

    def pci_id(self, address: str) -> str | None:
        """Vendor and device, as 10de:20f1."""
        halves = [self.sysfs.get(f"{PCI}/{address}/{half}") or "" for half in ("vendor", "device")]
        found = re.fullmatch(r"0x([0-9a-f]{4}:)0x([0-9a-f]{4})", ":".join(halves))
        return "".join(found.groups()) if found else None
