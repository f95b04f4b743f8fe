"""Every kind of stored record. A kind's name and fields are part of the storage format."""

from earmark.core.model.access import Token
from earmark.core.model.cards import BoundCards, CardModel
from earmark.core.model.claims import Claim
from earmark.core.model.evidence import Evidence
from earmark.core.model.groups import Group
from earmark.core.model.host_records import Agent, HostRecord
from earmark.core.model.memberships import Membership, Suggestion
from earmark.core.model.projects import Project
from earmark.core.model.providers import Provider, Term
from earmark.core.model.queue import Hold, QueuedRequest, RunTimes
from earmark.core.model.record import Record

_RECORDS: tuple[type[Record], ...] = (
    Agent,
    BoundCards,
    CardModel,
    Claim,
    Evidence,
    Group,
    Hold,
    HostRecord,
    Membership,
    Project,
    Provider,
    QueuedRequest,
    RunTimes,
    Suggestion,
    Term,
    Token,
)
KINDS: dict[str, type[Record]] = {record.kind: record for record in _RECORDS}
