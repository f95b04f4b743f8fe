"""What a host was seen to hold: which domain has which device, on which card."""

from typing import Literal

from earmark.core.model.cards import Card
from earmark.core.model.record import Record, Value


class SeenDevice(Value, frozen=True, omit_defaults=False):
    """An mdev, a virtual function or a whole card.

    `uuid` is an mdev's. `address` is the VF's (an mdev's parent, if that is one), or a whole card's own.
    `type` is the driver's name for `profile`, such as nvidia-472. A domain can name a device that the
    host does not have, as after a reboot: then `card` is None.
    """

    kind: Literal["mdev", "vf", "card"]
    uuid: str | None = None
    card: str | None = None
    address: str | None = None
    profile: str | None = None
    type: str | None = None


class SeenDomain(Value, frozen=True, omit_defaults=False):
    """A libvirt domain. `claim` is the uuid of the Earmark claim that its metadata names.

    A paused domain is `running`: it holds its devices. Its size is 0 where that is not known.
    """

    uuid: str
    name: str
    running: bool
    claim: str | None = None
    devices: tuple[SeenDevice, ...] = ()
    vcpus: int = 0
    memory_mb: int = 0


class Evidence(Record, frozen=True, omit_defaults=False):
    """Every domain of a host. `idle` lists the devices that exist there and that no domain names.

    `cards` are the host's cards with their VFs, where no native host's record has them.

    `sequence` grows within one `boot_id`. A report that shows nothing new is not stored, so a stored
    `taken_at` is when the host first looked this way, and the record holds until the host goes silent.
    """

    kind = "evidence"
    keyed_by = "host"

    host: str
    boot_id: str
    sequence: int
    taken_at: float
    domains: tuple[SeenDomain, ...] = ()
    idle: tuple[SeenDevice, ...] = ()
    cards: tuple[Card, ...] = ()
