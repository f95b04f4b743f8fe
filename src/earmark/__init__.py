"""Race-free placement for virtual machines and their GPUs.

The names here are the whole public Python surface. Every submodule is internal.
"""

from earmark.client import Client, connect
from earmark.core.wire.apply import Applied, ApplySpec, NamedGroupSpec, NamedHostSpec, NamedModelSpec
from earmark.core.wire.capacity import Capacity, CapacitySpec, Resilience, ResilienceSpec
from earmark.core.wire.cards import CardStatusView
from earmark.core.wire.catalogue import LayoutSpec, ModelSpec, ModelView, ProfileSpec
from earmark.core.wire.changes import ChangedView, CommitView
from earmark.core.wire.claims import (
    ClaimSpec,
    ClaimView,
    DeviceView,
    EventView,
    MoveSpec,
    MoveView,
    NamedClaimSpec,
    OverrideSpec,
    PartSpec,
)
from earmark.core.wire.fields import AlternativeSpec, DeviceSpec
from earmark.core.wire.findings import FindingView
from earmark.core.wire.groups import ExpectSpec, GroupSpec, GroupView, ViolationView
from earmark.core.wire.hosts import CardSpec, ChildSpec, FabricSpec, HostSpec, HostView, InventorySpec
from earmark.core.wire.plans import Plan, PlannedMove, PlanSpec, Stuck
from earmark.core.wire.projects import NamedProjectSpec, ProjectSpec, ProjectView
from earmark.core.wire.queue import EarliestView, MemberSpec, QueueView, RequestSpec, RequestView
from earmark.core.wire.rollouts import BlockedHost, StepSpec, Wave, Waves, WavesSpec
from earmark.core.wire.topology import GuestView, NicView, NodeSpec, NodeView, TopologySpec
from earmark.core.wire.usage import UsagePage, UsageRow
from earmark.errors import (
    Conflict,
    EarmarkError,
    Forbidden,
    InvalidInput,
    NoFit,
    NotFound,
    OverQuota,
    QuotaExcess,
    Reason,
    SearchLimit,
    TooLarge,
    Unauthorized,
    Unavailable,
)

__all__ = [
    "AlternativeSpec",
    "Applied",
    "ApplySpec",
    "BlockedHost",
    "Capacity",
    "CapacitySpec",
    "CardSpec",
    "CardStatusView",
    "ChangedView",
    "ChildSpec",
    "ClaimSpec",
    "ClaimView",
    "Client",
    "CommitView",
    "Conflict",
    "DeviceSpec",
    "DeviceView",
    "EarliestView",
    "EarmarkError",
    "EventView",
    "ExpectSpec",
    "FabricSpec",
    "FindingView",
    "Forbidden",
    "GroupSpec",
    "GroupView",
    "GuestView",
    "HostSpec",
    "HostView",
    "InvalidInput",
    "InventorySpec",
    "LayoutSpec",
    "MemberSpec",
    "ModelSpec",
    "ModelView",
    "MoveSpec",
    "MoveView",
    "NamedClaimSpec",
    "NamedGroupSpec",
    "NamedHostSpec",
    "NamedModelSpec",
    "NamedProjectSpec",
    "NicView",
    "NoFit",
    "NodeSpec",
    "NodeView",
    "NotFound",
    "OverQuota",
    "OverrideSpec",
    "PartSpec",
    "Plan",
    "PlanSpec",
    "PlannedMove",
    "ProfileSpec",
    "ProjectSpec",
    "ProjectView",
    "QueueView",
    "QuotaExcess",
    "Reason",
    "RequestSpec",
    "RequestView",
    "Resilience",
    "ResilienceSpec",
    "SearchLimit",
    "StepSpec",
    "Stuck",
    "TooLarge",
    "TopologySpec",
    "Unauthorized",
    "Unavailable",
    "UsagePage",
    "UsageRow",
    "ViolationView",
    "Wave",
    "Waves",
    "WavesSpec",
    "connect",
]
