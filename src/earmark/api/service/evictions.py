"""A notice of eviction, as callers see it."""

from earmark.core.model import Claim
from earmark.core.wire.claims import EvictionView


def eviction_view(claim: Claim) -> EvictionView | None:
    eviction = claim.eviction
    if eviction is None:
        return None
    return EvictionView(
        by=eviction.request,
        project=eviction.project,
        cause=eviction.cause,
        why=eviction.why,
        at=eviction.at,
        deadline=eviction.deadline,
        overdue=eviction.overdue,
    )
