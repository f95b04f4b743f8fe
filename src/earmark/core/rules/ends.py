"""For the rules that hold each end of a native claim against what was asked of it."""

from collections.abc import Callable, Iterator

from earmark.core.model import Claim, Demand, Fleet, Holding, Host
from earmark.core.rules.contract import Write


def ends_of(claim: Claim) -> list[tuple[Holding, Demand]]:
    ends = [] if claim.demand is None else [(claim.holding, claim.demand)]
    return ends if claim.move is None else [*ends, (claim.move.holding, claim.move.demand)]


def new_ends(write: Write, concerns: Callable[[Demand], object]) -> Iterator[tuple[Host, Holding, Demand]]:
    """Those that a write adds, for the demands that concern a rule."""
    for claim in write.claims:
        for end, demand in ends_of(claim):
            if end.host is not None and concerns(demand):
                old = write.fleet.claims.get(claim.uuid)
                if old is None or (end, demand) not in ends_of(old):
                    yield write.fleet.host(end.host), end, demand


def ends_with_devices(fleet: Fleet, host: Host) -> Iterator[tuple[Claim, Holding, Demand]]:
    """Those that stand on a host."""
    for claim in fleet.claims_on(host.uuid) if host.uuid in fleet.devices else ():
        for end, demand in ends_of(claim):
            if end.host == host.uuid and end.devices:
                yield claim, end, demand
