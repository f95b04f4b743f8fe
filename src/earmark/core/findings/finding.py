"""One place where the ledger and the hosts disagree."""

from typing import Literal

from earmark.core.model import Value

Kind = Literal[
    "missing",
    "wrong_amount",
    "wrong_provider",
    "wrong_owner",
    "unbound_port",
    "orphaned",
    "leaked_by_migration",
    "leaked_by_evacuation",
    "not_attached",
    "not_claimed",
    "shared_device",
    "over_capacity",
    "broken_group",
]


class Finding(Value, frozen=True, omit_defaults=False):
    """`proof` is what was seen, and `repair` what to do. `claim` is a claim's name or a consumer's uuid."""

    kind: Kind
    detail: str
    host: str | None
    claim: str | None
    proof: str
    repair: str
