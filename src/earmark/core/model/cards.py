"""Cards, their geometry, and the devices that claims cut from them."""

from typing import Literal

from msgspec.structs import replace

from earmark.core.model.maintenance import Cordon
from earmark.core.model.record import Record, Value

Mode = Literal["equal", "mixed", "mig", "passthrough", "vf"]
Lock = Literal["none", "size", "profile"]
# How libvirt is given a device: by mdev UUID, as a PCI function left on its driver, or as one to rebind.
Attach = Literal["mdev", "pci", "managed-pci"]
ServiceState = Literal["up", "cordoned", "failed", "unavailable", "changing"]


class Profile(Value, frozen=True):
    """A kind of device: `size` adjacent slots from one of `starts`, at most `max` on a card.

    Up to `shares` devices of the profile can have the same slots, as vGPUs do on one MIG instance.
    One VM has at most `most_in_vm` of them, and no vGPU of another profile beside one that goes `alone`.
    """

    name: str
    size: int
    starts: tuple[int, ...] = ()
    max: int | None = None
    shares: int = 1
    most_in_vm: int | None = None
    alone: bool = False


class Layout(Value, frozen=True):
    """A row of slots and the profiles that can be cut from it.

    With a `lock`, the first device fixes the size or the profile until the card is empty. A `pooled`
    card has no positions: only the sum of sizes counts, and its devices have no start.
    """

    slots: int
    profiles: tuple[Profile, ...]
    lock: Lock = "none"
    pooled: bool = False


class CardModel(Record, frozen=True):
    """A catalogue entry. Built-in ones are stored once used, so that every replica agrees on them."""

    kind = "model"
    keyed_by = "name"

    name: str
    layouts: dict[str, Layout]
    built_in: bool = False


class CardStatus(Value, frozen=True):
    """What stays with a card's address when its host's hardware is written anew.

    `cordoned` is an operator's reason, `failed` a fault that only an operator can dismiss, and `unavailable`
    why the agent cannot use the card at present. `ordered` is the mode that an operator asked for, and the
    card is `changing` until the agent confirms it. `faults` are those that the agent has told of already.
    `profiles` and `caps` are the limits that an operator wrote for a card that an agent describes.
    `cordon` says who cordoned it, and when.
    """

    cordoned: str | None = None
    failed: str | None = None
    unavailable: str | None = None
    ordered: Mode | None = None
    changing: bool = False
    faults: tuple[str, ...] = ()
    profiles: tuple[str, ...] | None = None
    caps: tuple[tuple[str, int], ...] = ()
    cordon: Cordon | None = None

    @property
    def state(self) -> ServiceState:
        if self.failed is not None:
            return "failed"
        if self.unavailable is not None:
            return "unavailable"
        if self.changing:
            return "changing"
        return "up" if self.cordoned is None else "cordoned"

    @property
    def reason(self) -> str:
        change = f"Its mode is changing to {self.ordered}." if self.changing else None
        return " ".join(filter(None, (self.failed, self.unavailable, change, self.cordoned)))


NO_STATUS = CardStatus()


class Card(Value, frozen=True):
    """One physical GPU, or another device that can be divided.

    With `vfs`, each device also takes one of those addresses. `profiles` narrows what the model offers.
    `provider` is the node of the host's tree that the card hangs on; the root if there is none.
    `layout` stands in for a model that the catalogue lacks.
    """

    address: str
    model: str
    mode: Mode = "equal"
    vfs: tuple[str, ...] | None = None
    caps: tuple[tuple[str, int], ...] = ()
    profiles: tuple[str, ...] | None = None
    lock: Lock | None = None
    provider: str | None = None
    layout: Layout | None = None
    attach: Attach | None = None
    status: CardStatus = NO_STATUS

    @property
    def closed(self) -> ServiceState | None:
        """The word for why the card takes nothing new, if it does not."""
        state = self.status.state
        return None if state == "up" else state

    def cordoned(self) -> "Card":
        return self if self.closed else replace(self, status=replace(self.status, cordoned=""))


class Device(Value, frozen=True):
    """A slice of a card. `address` is its VF's, or the card's own when the card is passed through."""

    profile: str
    card: str
    uuid: str
    address: str | None = None
    start: int | None = None


class Binding(Value, frozen=True):
    """Each unit of `resource` on the provider with this name is one device of `profile`.

    `made` is how many such devices exist on the host, in use or not: Nova never removes an mdev.
    """

    provider: str
    resource: str
    profile: str
    made: int = 0


class BoundCard(Value, frozen=True):
    card: Card
    bindings: tuple[Binding, ...]


class BoundCards(Record, frozen=True):
    """The cards behind a Placement-owned host, by name, because Nova recreates VFs under new uuids."""

    kind = "bound"
    keyed_by = "host"

    host: str
    cards: tuple[BoundCard, ...]
