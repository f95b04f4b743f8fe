"""What the rules on NICs and on cores have in common: they look only at claims that care where things are."""

from collections.abc import Sequence

from earmark.core.model import Claim, Demand, Holding, Host
from earmark.core.rules.contract import Write


def located_ends(claim: Claim) -> Sequence[tuple[Holding, Demand]]:
    """Each such end, with what was asked of it."""
    ends = [(claim.holding, claim.demand)] if claim.demand is not None and claim.demand.locality else []
    if claim.move is not None and claim.move.demand.locality:
        ends.append((claim.move.holding, claim.move.demand))
    return ends


def new_located_ends(write: Write) -> Sequence[tuple[Host, Holding, Demand]]:
    """Those that a write adds."""
    new = []
    for claim in write.claims:
        if claim.move is None and not (claim.demand and claim.demand.locality):
            continue
        for end, demand in located_ends(claim):
            old = write.fleet.claims.get(claim.uuid)
            if end.host is not None and (old is None or (end, demand) not in located_ends(old)):
                new.append((write.fleet.host(end.host), end, demand))
    return new
