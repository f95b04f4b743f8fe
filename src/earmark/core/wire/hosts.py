"""Hosts on the wire."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from earmark import limits
from earmark.core.model import HostState, Lock, Mode
from earmark.core.model.cards import Attach
from earmark.core.model.maintenance import RolloutStep
from earmark.core.wire.cards import CardStatusView, CordonView, OperatorState
from earmark.core.wire.catalogue import LayoutSpec
from earmark.core.wire.claims import DeviceView
from earmark.core.wire.fields import (
    Amount,
    Body,
    Count,
    Labels,
    Name,
    Owner,
    PageQuery,
    ResourceClass,
    Text,
    Trait,
    Uuid,
    View,
)
from earmark.core.wire.route import ADMIN, ADMIN_OR_HOST, READERS, READERS_OR_HOST, Route
from earmark.core.wire.topology import NodeView, TopologySpec


class InventorySpec(Body, kw_only=True):
    """Capacity is (total - reserved) x allocation_ratio. The unit limits bound one claim's amount."""

    total: Amount
    reserved: Amount = 0
    allocation_ratio: Annotated[float, Meta(gt=0, le=1_000_000)] = 1.0
    min_unit: Count = 1
    max_unit: Count = limits.AMOUNT
    step_size: Count = 1


Inventories = Annotated[dict[ResourceClass, Amount | InventorySpec], Meta(max_length=256)]
KeptFor = Annotated[list[Name], Meta(max_length=limits.PROJECTS_OF_HOST)]
IommuGroup = Annotated[list[Name], Meta(max_length=limits.FUNCTIONS_IN_IOMMU_GROUP)]


class ChildSpec(Body, kw_only=True):
    """A provider inside a host, such as a NUMA node or a NIC. Its name is unique within the host."""

    resources: Inventories = {}
    traits: list[Trait] = []
    aggregates: list[Uuid] = []
    children: "dict[Name, ChildSpec]" = {}


class CardSpec(Body, kw_only=True):
    """`passthrough` offers the whole card under its model's name, and `vf` each of `vfs` as MODEL-VF.

    `caps` limits profiles on this card, and `profiles` offers only those. `provider` names the child that
    the card hangs on. `layout` gives the geometry of a model that the catalogue lacks.
    An empty `vfs` is the same as none listed: a card that should offer nothing has an empty `profiles`.
    `attach` says how libvirt is given its devices. It defaults to `managed-pci` in the modes `passthrough`
    and `vf`, else to `mdev`.
    `state` and `reason` cordon the card or bring it back, and are read in the host's `out_of_service`.
    Without `state`, a card keeps the one that it has.
    """

    address: Name
    model: Name
    mode: Mode = "equal"
    vfs: Annotated[list[Name], Meta(max_length=limits.CARD_SLOTS)] | None = None
    caps: dict[Name, Amount] = {}
    profiles: list[Name] | None = None
    lock: Lock | None = None
    provider: Name | None = None
    layout: LayoutSpec | None = None
    attach: Attach | None = None
    state: OperatorState | None = None
    reason: Text | None = None


class CardView(CardSpec, kw_only=True):
    """A card as it is read back. The `mode` is always there.

    Released clients refuse a key here that they do not know, so the keys added since are never sent.
    """

    mode: Mode


LinkedCards = Annotated[list[Name], Meta(min_length=1, max_length=limits.CARDS_IN_SET)]


class FabricSpec(Body, kw_only=True):
    """`sets` lists the addresses of linked cards under ids. With no sets, the host has no fabric.

    With `strict`, as on an NVSwitch board, the whole cards of a VM are exactly one set. Without, as with
    bridges, sets are preferred, and required by `linked`.
    """

    strict: bool = False
    sets: Annotated[dict[Name, LinkedCards], Meta(max_length=limits.SETS_IN_FABRIC)]


class HostSpec(Body, kw_only=True):
    """Without `labels`, `state` or `projects` a host keeps those that it has.

    `resources` may be left out if the host's `children` hold them all.
    Each of `iommu_groups` lists PCI functions that can only go to a VM together. One of them is a whole
    card or a VF of `cards`, and a claim of that gets them all.
    `reason` says why it is cordoned or down.
    A host that has an agent keeps its `fabric` when it is written without one.
    A host with `projects` takes only claims of those, and of the projects below them.
    `topology` says where the cards are, and which cores and huge pages there are to claim.
    The fields from `name` on are ignored, so that what was read can be sent back.
    """

    resources: Inventories = UNSET  # type: ignore[assignment]
    labels: Labels | None = None
    traits: list[Trait] = []
    aggregates: list[Uuid] = []
    cards: Annotated[list[CardSpec], Meta(max_length=limits.CARDS_IN_HOST)] = []
    iommu_groups: Annotated[list[IommuGroup], Meta(max_length=limits.IOMMU_GROUPS_IN_HOST)] = []
    fabric: FabricSpec | None = None
    topology: TopologySpec | None = None
    children: dict[Name, ChildSpec] = {}
    state: HostState | None = None
    reason: Text | None = None
    projects: KeptFor | None = None
    name: Name | None = None
    uuid: Any = None
    owner: Any = None
    capacity: Any = None
    used: Any = None
    available: Any = None
    agent: Any = None
    out_of_service: Any = None
    free_on_nodes: Any = None
    cordon: Any = None
    rollouts: Any = None

    def __post_init__(self) -> None:
        if self.resources is UNSET:  # type: ignore[comparison-overlap]
            # A body with only labels, say, would strip a known host of its hardware.
            if not any(child.resources or child.children for child in self.children.values()):
                raise ValueError("A host needs `resources`, or `children` that have them")
            self.resources = {}


class HostPatch(Body, kw_only=True):
    """A label set to null is removed. Other labels stay. `reason` says why it is cordoned or down."""

    state: HostState | None = None
    reason: Text | None = None
    labels: Annotated[dict[Name, Text | None], Meta(max_length=256)] = {}
    projects: KeptFor | None = None


class RemnantView(DeviceView, kw_only=True):
    state: Literal["cleaning", "quarantined", "foreign"]
    claim: str | None
    reason: str


class AgentView(View, kw_only=True):
    """`waiting` is what holds up a host that is reconciling, as its agent sees it."""

    boot_id: str
    silent: bool
    reconciling: bool
    waiting: str
    remnants: list[RemnantView]


class RolloutEntryView(View, kw_only=True):
    """The step that a host has come to in a rollout, and when. `failure` is why it stopped there."""

    step: RolloutStep
    at: float
    failure: str


class HostView(View, kw_only=True):
    """`capacity` and `used` sum the whole tree. `available` is how many more of each profile fit now."""

    name: str
    uuid: str
    owner: Owner
    state: HostState
    resources: dict[str, int | InventorySpec]
    labels: dict[str, str]
    traits: list[str]
    aggregates: list[str]
    cards: list[CardView]
    children: dict[str, ChildSpec]
    capacity: dict[str, int]
    used: dict[str, int]
    available: dict[str, int]
    agent: AgentView | None
    iommu_groups: list[list[str]] = []
    fabric: FabricSpec | None = None
    out_of_service: list[CardStatusView] = []
    topology: TopologySpec | None = None
    free_on_nodes: list[NodeView] = []
    projects: list[str] = []
    cordon: CordonView | None = None
    rollouts: dict[str, RolloutEntryView] = {}


class HostQuery(PageQuery, kw_only=True):
    """`label` is KEY or KEY=VALUE, and `selector` several tests, such as `rack in (r1,r2),!retired`."""

    state: HostState | None = None
    label: Text | None = None
    selector: Text | None = None
    rollout: Name | None = None


class HostPage(View, kw_only=True):
    hosts: list[HostView]
    next: str | None


LIST_HOSTS = Route("GET", "/v1/hosts", "List hosts by name", READERS, HostPage, query=HostQuery)
GET_HOST = Route("GET", "/v1/hosts/{name}", "Show a host", READERS_OR_HOST, HostView)
PUT_HOST = Route(
    "PUT",
    "/v1/hosts/{name}",
    "Add a host, or replace its hardware",
    ADMIN_OR_HOST,
    HostView,
    body=HostSpec,
    statuses=(200, 201),
    previewable=True,
)
PATCH_HOST = Route(
    "PATCH",
    "/v1/hosts/{name}",
    "Change a host's state or labels",
    ADMIN,
    HostView,
    body=HostPatch,
    previewable=True,
)
DELETE_HOST = Route(
    "DELETE", "/v1/hosts/{name}", "Remove a host that no claim needs", ADMIN, type(None), statuses=(204,)
)
