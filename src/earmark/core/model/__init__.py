"""The records, and the fleet that holds them. No rule is decided here."""

from earmark.core.model.access import Principal, Role, Token
from earmark.core.model.cards import (
    Binding,
    BoundCard,
    BoundCards,
    Card,
    CardModel,
    Device,
    Layout,
    Lock,
    Mode,
    Profile,
)
from earmark.core.model.census import Census, domain_of
from earmark.core.model.claims import (
    LIFECYCLE,
    NATIVE_TYPE,
    NOWHERE,
    Allocations,
    Claim,
    Event,
    Holding,
    Move,
    Override,
    State,
    Step,
)
from earmark.core.model.demand import ANYTHING, Amounts, Demand, Filter, Part
from earmark.core.model.device_requests import DeviceRequest
from earmark.core.model.evidence import Evidence, SeenDevice, SeenDomain
from earmark.core.model.fleet import Fleet
from earmark.core.model.groups import HOST_SCOPE, Expectation, Group, Policy
from earmark.core.model.host import Host
from earmark.core.model.host_records import Agent, Fabric, HostRecord, HostState, Remnant
from earmark.core.model.kinds import KINDS
from earmark.core.model.memberships import Membership, Suggestion
from earmark.core.model.projects import Project
from earmark.core.model.providers import SHARING_TRAIT, Inventory, Provider, Term
from earmark.core.model.record import Record, Value
from earmark.core.model.tables import Change

__all__ = [
    "ANYTHING",
    "HOST_SCOPE",
    "KINDS",
    "LIFECYCLE",
    "NATIVE_TYPE",
    "NOWHERE",
    "SHARING_TRAIT",
    "Agent",
    "Allocations",
    "Amounts",
    "Binding",
    "BoundCard",
    "BoundCards",
    "Card",
    "CardModel",
    "Census",
    "Change",
    "Claim",
    "Demand",
    "Device",
    "DeviceRequest",
    "Event",
    "Evidence",
    "Expectation",
    "Fabric",
    "Filter",
    "Fleet",
    "Group",
    "Holding",
    "Host",
    "HostRecord",
    "HostState",
    "Inventory",
    "Layout",
    "Lock",
    "Membership",
    "Mode",
    "Move",
    "Override",
    "Part",
    "Policy",
    "Principal",
    "Profile",
    "Project",
    "Provider",
    "Record",
    "Remnant",
    "Role",
    "SeenDevice",
    "SeenDomain",
    "State",
    "Step",
    "Suggestion",
    "Term",
    "Token",
    "Value",
    "domain_of",
]
