"""Every kind of stored record. A kind's name and fields are part of the storage format."""

from earmark.model.access import Token
from earmark.model.cards import BoundCards, CardModel
from earmark.model.claims import Claim
from earmark.model.evidence import Evidence
from earmark.model.groups import Group
from earmark.model.hosts import Agent, Host
from earmark.model.memberships import Membership, Suggestion
from earmark.model.providers import Provider, Term
from earmark.model.record import Record

_RECORDS: tuple[type[Record], ...] = (
    Agent,
    BoundCards,
    CardModel,
    Claim,
    Evidence,
    Group,
    Host,
    Membership,
    Provider,
    Suggestion,
    Term,
    Token,
)
KINDS: dict[str, type[Record]] = {record.kind: record for record in _RECORDS}
