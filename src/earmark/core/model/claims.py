"""Claims, and the one table of their lifecycle."""

import math
from typing import Literal

from earmark.core.model.cards import Device
from earmark.core.model.demand import Demand
from earmark.core.model.record import Record, Value
from earmark.core.model.topology import Cell

NATIVE_TYPE = "EARMARK"

# provider uuid -> resource class -> amount
Allocations = dict[str, dict[str, int]]

State = Literal["held", "starting", "active"]
Step = Literal["start", "confirm", "abort", "expire"]

# (state, step) -> the next state, or None where the claim is released. A missing pair is refused.
# An active claim stays active through a restart, so that a restart which fails frees nothing.
LIFECYCLE: dict[tuple[State, Step], State | None] = {
    ("held", "start"): "starting",
    ("held", "confirm"): "active",
    ("held", "abort"): None,
    ("held", "expire"): None,
    ("starting", "start"): "starting",
    ("starting", "confirm"): "active",
    ("starting", "abort"): None,
    ("active", "start"): "active",
    ("active", "confirm"): "active",
    ("active", "abort"): "active",
}


class Holding(Value, frozen=True):
    """What a claim has at one place. `host` is a root's uuid; a Placement consumer names none.

    `parts` gives the provider that each named part is on.
    """

    host: str | None
    allocations: Allocations
    devices: tuple[Device, ...] = ()
    parts: tuple[tuple[str, str], ...] = ()
    cells: tuple[Cell, ...] = ()


NOWHERE = Holding(None, {})


class Override(Value, frozen=True):
    """Hard groups that one request treats as soft, and why."""

    groups: tuple[str, ...]
    reason: str


class Move(Value, frozen=True):
    """The other end of a claim. Claims whose moves have one `id` confirm and revert together.

    `override` becomes the claim's own if the move is confirmed.
    """

    id: str
    holding: Holding
    demand: Demand
    override: Override | None = None


class Parking(Value, frozen=True):
    """Since `at`, a claim holds only its disk. `demand` is all that it needs to run again."""

    demand: Demand
    at: float


EvictionCause = Literal["priority", "guarantee", "booking", "duration"]
_WHY: dict[EvictionCause, str] = {
    "priority": "A request of a higher priority needs its room.",
    "guarantee": "It borrows room that another project is guaranteed, and now needs.",
    "booking": "It borrows room that is booked.",
    "duration": "Its duration has ended.",
}


class Eviction(Value, frozen=True):
    """A notice to leave by `deadline`, for the sake of a `request` of a `project`. It frees nothing.

    Claims that go as a whole share a `gang`: the uuid of one of them, and how many they were.
    """

    cause: EvictionCause
    at: float
    deadline: float
    request: str | None = None
    project: str | None = None
    overdue: bool = False
    gang: tuple[str, int] | None = None

    @property
    def why(self) -> str:
        return _WHY[self.cause]


class Claim(Record, frozen=True):
    """A Placement consumer with devices, groups and a state. Only a native claim has a name and a demand.

    `partitions` gives its set in each partition group. `fingerprint` identifies the request that made it.
    `stands_for` is the claim that groups take it for: Nova holds a migration's source under another uuid.
    `left` lists roots where it still has allocations but no longer lives, as after Nova's evacuation.
    A `preemptible` claim may borrow what is guaranteed to other projects. All others are firm.
    Its duration `ends_at` some time, if it has one. `grace` is the notice that it wants, in seconds.
    `request` names the request that made it. One that is only `supposed` is never stored. It stands for a
    claim at a `later` time, which today's quotas do not bind, or for whoever is `first` in line.
    """

    kind = "claim"
    keyed_by = "uuid"

    uuid: str
    holding: Holding
    name: str | None = None
    state: State = "active"
    demand: Demand | None = None
    move: Move | None = None
    groups: tuple[str, ...] = ()
    partitions: tuple[tuple[str, str], ...] = ()
    override: Override | None = None
    project: str | None = None
    user: str | None = None
    consumer_type: str | None = NATIVE_TYPE
    generation: int = 1
    created_at: float = 0.0
    updated_at: float = 0.0
    expires_at: float | None = None
    fingerprint: str = ""
    stands_for: str | None = None
    left: tuple[str, ...] = ()
    tags: tuple[tuple[str, str], ...] = ()
    parked: Parking | None = None
    preemptible: bool = False
    priority: int = 0
    ends_at: float | None = None
    grace: float | None = None
    request: str | None = None
    eviction: Eviction | None = None
    supposed: Literal["later", "first"] | None = None

    @property
    def native(self) -> bool:
        return self.name is not None

    @property
    def label(self) -> str:
        """What people and the native API call it."""
        return self.name or self.uuid

    @property
    def member(self) -> str:
        """Its identity within groups."""
        return self.stands_for or self.uuid

    @property
    def leaves_at(self) -> float:
        """When it should be gone. That is not known of one that has overstayed."""
        ends_at = math.inf if self.ends_at is None else self.ends_at
        if self.eviction is None:
            return ends_at
        return math.inf if self.eviction.overdue else min(ends_at, self.eviction.deadline)

    @property
    def ends(self) -> tuple[Holding, ...]:
        return (self.holding,) if self.move is None else (self.holding, self.move.holding)

    @property
    def hosts(self) -> tuple[str, ...]:
        """The roots that its ends name, each once."""
        here = self.holding.host
        there = here if self.move is None else self.move.holding.host
        if here == there:
            return () if here is None else (here,)
        return tuple(host for host in (here, there) if host is not None)

    @property
    def charges(self) -> Allocations:
        """All that it takes. Where both ends of a move use one provider, the larger amount counts."""
        if self.move is None:
            return self.holding.allocations
        charges = {provider: dict(amounts) for provider, amounts in self.holding.allocations.items()}
        for provider, amounts in self.move.holding.allocations.items():
            held = charges.setdefault(provider, {})
            for resource, amount in amounts.items():
                held[resource] = max(amount, held.get(resource, 0))
        return charges

    def devices_on(self, host: str) -> tuple[Device, ...]:
        """Its devices on one host. One that a resize keeps is listed once."""
        if self.move is None:
            return self.holding.devices if self.holding.host == host else ()
        return tuple(dict.fromkeys(d for end in self.ends if end.host == host for d in end.devices))

    def partition_in(self, group: str) -> str:
        return dict(self.partitions).get(group, "")


class Event(Value, frozen=True):
    """One line of a claim's history."""

    claim: str
    name: str
    at: float
    actor: str
    action: str
    detail: str = ""
    project: str | None = None
