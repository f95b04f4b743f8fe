"""The records, and the fleet that holds them. No rule is decided here."""

from earmark.model.access import Principal, Role, Token
from earmark.model.cards import (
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
from earmark.model.census import Census, domain_of
from earmark.model.claims import (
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
from earmark.model.demand import ANYTHING, Amounts, Demand, Filter, Part
from earmark.model.evidence import Evidence, SeenDevice, SeenDomain
from earmark.model.fleet import Fleet
from earmark.model.groups import HOST_SCOPE, Expectation, Group, Policy
from earmark.model.hosts import Agent, Host, HostState, Remnant
from earmark.model.kinds import KINDS
from earmark.model.memberships import Membership, Suggestion
from earmark.model.providers import SHARING_TRAIT, Inventory, Provider, Term
from earmark.model.record import Record, Value
from earmark.model.site import Site
from earmark.model.tables import Change

__all__ = [
    "ANYTHING", "HOST_SCOPE", "KINDS", "LIFECYCLE", "NATIVE_TYPE", "NOWHERE", "SHARING_TRAIT", "Agent",
    "Allocations", "Amounts", "Binding", "BoundCard", "BoundCards", "Card", "CardModel", "Census", "Change",
    "Claim", "Demand", "Device", "Event", "Evidence", "Expectation", "Filter", "Fleet", "Group", "Holding",
    "Host", "HostState", "Inventory", "Layout", "Lock", "Membership", "Mode", "Move", "Override", "Part",
    "Policy", "Principal", "Profile", "Provider", "Record", "Remnant", "Role", "SeenDevice", "SeenDomain",
    "Site", "State", "Step", "Suggestion", "Term", "Token", "Value", "domain_of",
]  # fmt: skip
