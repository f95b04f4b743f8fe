"""Writes of allocations through the Placement API."""

from collections.abc import Sequence

from msgspec.structs import replace

from earmark.core.actions.claims import describe
from earmark.core.actions.turn import Turn
from earmark.core.cards.bound import count_as_made
from earmark.core.model import Claim
from earmark.core.rules import Breach, take
from earmark.errors import Conflict
from earmark.openstack.actions.consumer_groups import with_groups

# The fingerprint of a consumer that an import brought, until Earmark itself writes it.
IMPORTED = "imported"


def write_consumers(turn: Turn, claims: Sequence[Claim], *, relabel: bool = False) -> Breach | None:
    """Write these consumers together, removing those with no allocations, or say why not.

    After a breach the caller must raise, so that the turn is undone.
    """
    fleet = turn.fleet
    for claim in claims:
        if (existing := fleet.claim_named(claim.uuid)) is not None and existing.native:
            detail = f"Consumer {claim.uuid} is a native Earmark claim, and changes only through that API."
            raise Conflict(detail, code="owned_by_earmark")
    claims, swaps = with_groups(turn, claims)
    kept = [_as_granted(claim) for claim in claims if claim.holding.allocations]
    released = [fleet.claims[c.uuid] for c in claims if not c.holding.allocations and c.uuid in fleet.claims]
    if (breach := take(fleet, kept, released, kind="relabel" if relabel or swaps else "grant")) is not None:
        turn.refusals.append(breach.cause)
        return breach
    for claim in released:
        turn.note(claim, "released")
    for claim in kept:
        turn.note(claim, "allocated", describe(fleet, claim.holding))
        for host in fleet.hosts_of(claim) if fleet.bound else ():
            count_as_made(fleet, host)
    return None


def _as_granted(claim: Claim) -> Claim:
    return replace(claim, fingerprint="") if claim.fingerprint == IMPORTED else claim
