"""Claims and moves on the wire."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from earmark import limits
from earmark.core.model import State
from earmark.core.wire.fields import (
    Body,
    DeviceSpec,
    LabelKeys,
    Labels,
    Name,
    Owner,
    PageQuery,
    PageSizeOrNone,
    Resources,
    TagKey,
    TagValue,
    Text,
    TraitTests,
    UuidTest,
    View,
)
from earmark.core.wire.route import ADMIN, ADMIN_OR_HOST, READERS, READERS_OR_HOST, Route
from earmark.core.wire.topology import GuestView, NearNic, NicView

Ranking = Literal["pack", "spread", "best-fit"]
Devices = Annotated[list[DeviceSpec], Meta(max_length=limits.DEVICES_IN_CLAIM)]
GroupNames = Annotated[list[Name], Meta(max_length=limits.GROUPS_IN_CLAIM)]
Priority = Annotated[int, Meta(ge=-limits.PRIORITY, le=limits.PRIORITY)]
Duration = Annotated[float, Meta(gt=0, le=limits.DURATION_SECONDS)]
Aggregates = Annotated[list[UuidTest], Meta(max_length=256)]


class PartSpec(Body, kw_only=True):
    """Things that must come from one provider of the host, such as one NUMA node."""

    resources: Resources = {}
    devices: Devices = []
    traits: TraitTests = []
    aggregates: Aggregates = []


Parts = Annotated[dict[Name, PartSpec], Meta(max_length=limits.PARTS)]
Subtrees = Annotated[
    list[Annotated[list[Name], Meta(max_length=limits.PARTS)]], Meta(max_length=limits.PARTS)
]


class OverrideSpec(Body, kw_only=True):
    """Treat these hard groups as soft for this one request. The reason goes into the claim's history."""

    groups: Annotated[list[Name], Meta(min_length=1, max_length=limits.GROUPS_IN_CLAIM)]
    reason: Annotated[Text, Meta(min_length=1)]


class ShapeSpec(Body, kw_only=True):
    """What a VM needs. `traits` (TRAIT, !TRAIT or ONE|OTHER) and `labels` test the host.

    `partitions` names the VM's set in each partition group of `groups`.
    `pinned` gives it whole cores of its own, and `huge_pages` its memory in pages of that size, both on the
    NUMA nodes of its GPUs. `near_nic` gives each GPU a NIC that near, of `nic_profile` if that is given.
    """

    resources: Resources = {}
    devices: Devices = []
    groups: GroupNames = []
    partitions: dict[Name, Name] = {}
    traits: TraitTests = []
    labels: Labels = {}
    aggregates: Aggregates = []
    parts: Parts = {}
    isolate: bool = False
    same_subtree: Subtrees = []
    pinned: bool = False
    huge_pages: PageSizeOrNone | None = None
    near_nic: NearNic | None = None
    nic_profile: Name | None = None


class ClaimSpec(ShapeSpec, kw_only=True):
    """`host` pins the claim to one host. With `ttl`, it expires after that many seconds unless started.

    After `duration` seconds it is given notice. It has `grace` seconds to leave after any notice.
    """

    host: Name | None = None
    ttl: Annotated[float, Meta(gt=0, le=limits.TTL_SECONDS)] | None = None
    policy: Ranking | None = None
    override: OverrideSpec | None = None
    project: Name | None = None
    user: Name | None = None
    tags: Annotated[dict[TagKey, TagValue], Meta(max_length=limits.TAGS)] = {}
    preemptible: bool = False
    priority: Priority = 0
    duration: Duration | None = None
    grace: Annotated[float, Meta(ge=0, le=limits.LONGEST_GRACE_SECONDS)] | None = None


class NamedClaimSpec(ClaimSpec, kw_only=True):
    name: Name


class BatchSpec(Body, kw_only=True):
    claims: Annotated[list[NamedClaimSpec], Meta(min_length=1, max_length=limits.BATCH_CLAIMS)]


class MoveSpec(Body, kw_only=True):
    """Each field that is given replaces the claim's own, and makes the move a resize.

    A resize with no `host` stays where it is if it can. Any other move with no `host` leaves.
    The labels with the keys `relax_labels` do not bind this one move. The claim goes on asking for them.
    """

    host: Name | None = None
    resources: Resources | None = None
    devices: Devices | None = None
    traits: TraitTests | None = None
    labels: Labels | None = None
    parts: Parts | None = None
    isolate: bool | None = None
    same_subtree: Subtrees | None = None
    pinned: bool | None = None
    huge_pages: PageSizeOrNone | None = None
    near_nic: NearNic | None = None
    nic_profile: Name | None = None
    policy: Ranking | None = None
    override: OverrideSpec | None = None
    relax_labels: LabelKeys = []


class ConfirmQuery(Body, kw_only=True):
    """The move is confirmed only if at least `still_held` of its claims are held, and so have no VM yet."""

    still_held: Annotated[int, Meta(ge=0)] = 0


class TagSpec(Body, kw_only=True):
    """Tags are labels of the owner's choosing, which bind nothing. Null removes one, and others are kept."""

    tags: Annotated[dict[TagKey, TagValue | None], Meta(max_length=2 * limits.TAGS)]


class JoinSpec(Body, kw_only=True):
    """A claim that would break a hard group where it stands joins only with `force`."""

    partition: Name | None = None
    force: bool = False


class DeviceView(View, kw_only=True):
    """`card` is the card's address and `address` the VF's. `start` is the first slot."""

    profile: str
    card: str
    uuid: str
    address: str | None
    start: int | None


class MoveView(View, kw_only=True):
    """`companions` are the other claims that confirm and revert with this one."""

    id: str
    host: str
    resources: dict[str, int]
    devices: list[DeviceView]
    allocations: dict[str, dict[str, int]]
    companions: list[str]
    asked: dict[str, Any] | None = None
    parts: dict[str, str] = {}
    fabric_set: str | None = None
    guest: GuestView | None = None
    nics: list[NicView] = []


class EvictionView(View, kw_only=True):
    """A notice to leave by `deadline`. `cause` is `priority`, `guarantee`, `booking` or `duration`.

    `by` is the request that needs the room, and `project` is that request's.
    """

    by: str | None
    project: str | None
    cause: str
    why: str
    at: float
    deadline: float
    overdue: bool


class ClaimView(View, kw_only=True):
    """`allocations` gives the amounts by provider name. Times are seconds since 1970.

    `asked` is what it needs of a host, as a claim's body says it. `parts` names the provider that each named
    part is on, and `fabric_set` the set of the host's fabric that its cards are, or lie within.
    """

    name: str
    uuid: str
    owner: Owner
    state: State
    host: str | None
    resources: dict[str, int]
    groups: list[str]
    partitions: dict[str, str]
    devices: list[DeviceView]
    allocations: dict[str, dict[str, int]]
    move: MoveView | None
    override: OverrideSpec | None
    project: str | None
    created_at: float
    expires_at: float | None
    asked: dict[str, Any] | None = None
    parts: dict[str, str] = {}
    fabric_set: str | None = None
    guest: GuestView | None = None
    nics: list[NicView] = []
    user: str | None = None
    tags: dict[str, str] = {}
    parked_at: float | None = None
    preemptible: bool = False
    priority: int = 0
    ends_at: float | None = None
    request: str | None = None
    eviction: EvictionView | None = None


class ClaimList(View, kw_only=True):
    claims: list[ClaimView]


class ClaimPage(ClaimList, kw_only=True):
    next: str | None


class ClaimQuery(PageQuery, kw_only=True):
    """`host` matches either end of a move. `tag` is KEY=VALUE, or KEY for any value."""

    host: Name | None = None
    group: Name | None = None
    state: State | None = None
    project: Name | None = None
    user: Name | None = None
    tag: Text | None = None


class EventView(View, kw_only=True):
    """`claim` is the uuid, which tells apart claims that had one name in turn."""

    claim: str
    name: str
    at: float
    actor: str
    action: str
    detail: str


class History(View, kw_only=True):
    events: list[EventView]


# In a path, {name} is a claim's name or its uuid, except where the claim is being made.
_CLAIM = "/v1/claims/{name}"
LIST_CLAIMS = Route("GET", "/v1/claims", "List claims by name", READERS_OR_HOST, ClaimPage, query=ClaimQuery)
CLAIM_BATCH = Route(
    "POST",
    "/v1/claims",
    "Place several claims together, all or none",
    ADMIN,
    ClaimList,
    body=BatchSpec,
    most_values=limits.LISTED_VALUES,
    statuses=(201, 200),
    previewable=True,
)
PUT_CLAIM = Route(
    "PUT", _CLAIM, "Place a claim", ADMIN, ClaimView, body=ClaimSpec, statuses=(201, 200), previewable=True
)
GET_CLAIM = Route("GET", _CLAIM, "Show a claim", READERS_OR_HOST, ClaimView)
TAG_CLAIM = Route("PATCH", _CLAIM, "Change a claim's tags", ADMIN, ClaimView, body=TagSpec)
RELEASE_CLAIM = Route(
    "DELETE",
    _CLAIM,
    "Release a claim, both ends of a move included",
    ADMIN_OR_HOST,
    type(None),
    statuses=(204,),
)
START_CLAIM = Route("POST", f"{_CLAIM}/start", "Say that the VM is about to start", ADMIN_OR_HOST, ClaimView)
CONFIRM_CLAIM = Route("POST", f"{_CLAIM}/confirm", "Make a claim active", ADMIN_OR_HOST, ClaimView)
ABORT_CLAIM = Route(
    "POST",
    f"{_CLAIM}/abort",
    "Say that a start failed: releases a claim that was never active",
    ADMIN_OR_HOST,
    type(None),
    statuses=(204,),
)
MOVE_CLAIM = Route(
    "POST",
    f"{_CLAIM}/move",
    "Hold a destination for a move, resize or evacuation",
    ADMIN,
    ClaimView,
    body=MoveSpec,
    previewable=True,
)
CONFIRM_MOVE = Route(
    "POST", f"{_CLAIM}/move/confirm", "Free a move's source", ADMIN_OR_HOST, ClaimView, query=ConfirmQuery
)
REVERT_MOVE = Route("POST", f"{_CLAIM}/move/revert", "Free a move's destination", ADMIN_OR_HOST, ClaimView)
JOIN_GROUP = Route(
    "PUT",
    f"{_CLAIM}/groups/{{group}}",
    "Add a claim to a group",
    ADMIN,
    ClaimView,
    body=JoinSpec,
    previewable=True,
)
LEAVE_GROUP = Route("DELETE", f"{_CLAIM}/groups/{{group}}", "Take a claim out of a group", ADMIN, ClaimView)
CLAIM_HISTORY = Route("GET", f"{_CLAIM}/history", "Who did what to a claim, and when", READERS, History)
