"""What Earmark knows of a host beyond its providers."""

from collections.abc import Container
from typing import Literal

from msgspec.structs import replace

from earmark.core.model.cards import Card, Device
from earmark.core.model.maintenance import Cordon, RolloutEntry
from earmark.core.model.record import Record, Value
from earmark.core.model.topology import PageCount, Topology

HostState = Literal["up", "cordoned", "down"]


class Fabric(Value, frozen=True):
    """`sets` gives the addresses of the linked cards under each id. Sets may nest or overlap.

    With `strict`, as on an NVSwitch board, the whole cards of a VM are exactly one set.
    """

    sets: tuple[tuple[str, tuple[str, ...]], ...]
    strict: bool = False


class HostRecord(Record, frozen=True):
    """Labels, state and cards of the root provider `uuid`.

    A root with no such record, or with one that is not `native`, belongs to the Placement API.
    Each of `iommu_groups` lists PCI functions that go to a VM together, of which at most one is offered.
    A host with `projects` is kept for them, and for those below them.
    """

    kind = "host"
    keyed_by = "uuid"

    uuid: str
    native: bool = False
    state: HostState = "up"
    labels: dict[str, str] = {}
    cards: tuple[Card, ...] = ()
    iommu_groups: tuple[tuple[str, ...], ...] = ()
    fabric: Fabric | None = None
    topology: Topology | None = None
    projects: tuple[str, ...] = ()
    cordon: Cordon | None = None
    rollouts: dict[str, RolloutEntry] = {}

    def with_cordoned(self, addresses: Container[str]) -> "HostRecord":
        """For a search that must leave these cards out."""
        cards = (card.cordoned() if card.address in addresses else card for card in self.cards)
        return replace(self, cards=tuple(cards))


class Remnant(Value, frozen=True):
    """A device that takes room on its card though no claim holds it.

    `cleaning`: released, and the agent has yet to remove it. `quarantined`: it would not go.
    `foreign`: someone else made it.
    """

    device: Device
    state: Literal["cleaning", "quarantined", "foreign"]
    claim: str | None = None
    reason: str = ""


class Agent(Record, frozen=True):
    """Exists once the native host `host` has had an agent. A silent or reconciling host takes nothing new.

    `sequence` is that of the last report that changed anything. `waiting` is what holds up reconciling.
    `busy_cpus` lists dedicated CPUs on which a domain may be running though its claim does not hold them.
    `busy_pages` are huge pages that may be in use in that way.
    """

    kind = "agent"
    keyed_by = "host"

    host: str
    boot_id: str = ""
    silent: bool = False
    reconciling: bool = False
    remnants: tuple[Remnant, ...] = ()
    sequence: int = 0
    waiting: str = ""
    busy_cpus: str = ""
    busy_pages: tuple[PageCount, ...] = ()
