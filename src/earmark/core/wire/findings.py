"""Audit findings on the wire."""

from earmark.core.wire.fields import View
from earmark.core.wire.route import READERS, Route


class FindingView(View, kw_only=True):
    """A place where the ledger and the hosts disagree. `host` and `claim` are names.

    `proof` is what was seen, and `repair` is what to do about it. Both are sentences for people.
    """

    kind: str
    detail: str
    host: str | None
    claim: str | None
    proof: str
    repair: str


class FindingList(View, kw_only=True):
    """`unchecked` says, in sentences, what there was no evidence for. No finding is made about that."""

    findings: list[FindingView]
    unchecked: list[str] = []


LIST_FINDINGS = Route(
    "GET", "/v1/findings", "Compare the claims with what the agents report", READERS, FindingList
)
