"""Parking: a stopped VM gives back all but its disk, and keeps its claim, its host and its seat in groups."""

from earmark.core.actions.claims import describe, observe
from earmark.core.actions.lifecycle import check_at_rest, release, revised, vacate
from earmark.core.actions.turn import Turn
from earmark.core.explain import explain
from earmark.core.explain.over_quota import blaming_quota, over_quota
from earmark.core.model import Claim, Demand, Holding, Part
from earmark.core.model.claims import Parking
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import admit
from earmark.core.wire.parking import ResumeSpec
from earmark.errors import Conflict

# The only thing that a VM uses while it is stopped.
DISK = "DISK_GB"


def park(turn: Turn, claim: Claim, *, force: bool = False) -> Claim:
    if claim.parked is not None:
        return claim
    assert claim.demand is not None
    check_at_rest(claim)
    if claim.state != "active":
        detail = f"Claim {claim.label!r} is {claim.state}. Only a VM that has run can be parked."
        raise Conflict(detail, code="wrong_state")
    if not force:
        _check_stopped(turn, claim)
    held = claim.holding
    disks = {uuid: {DISK: amounts[DISK]} for uuid, amounts in held.allocations.items() if DISK in amounts}
    parked = revised(
        turn,
        claim,
        holding=Holding(held.host, disks),
        demand=_disk_alone(claim.demand),
        parked=Parking(claim.demand, turn.now),
    )
    turn.fleet.put(parked)
    vacate(turn, claim, held)
    turn.note(parked, "parked", f"from {describe(turn.fleet, held)}")
    return parked


def resume(turn: Turn, claim: Claim, spec: ResumeSpec) -> Claim:
    """Take again what was given back, or raise. The devices are new ones."""
    if claim.parked is None:
        return claim
    check_at_rest(claim)
    if spec.host is not None:
        root: str | None = turn.host(spec.host, field="host").uuid
    else:
        root = None if spec.anywhere else claim.holding.host
    demand = claim.parked.demand.as_asked()
    whole = revised(turn, claim, demand=demand, parked=None)
    request = ClaimRequest(whole, demand, root, waived=claim.override.groups if claim.override else ())
    # So that its own disk and seat are not in its way. A refusal undoes this.
    turn.fleet.remove(claim)
    admit(turn.fleet, request)
    observe(turn, [request])
    placer = turn.placer()
    with blaming_quota(turn.index, [request]):
        placed = placer.place([request])
    if placed is None:
        over = over_quota(turn.index, [request])
        raise over or explain(turn.index, [request], turn.new_uuid, placer.breaches)
    turn.note(placed[0], "resumed", describe(turn.fleet, placed[0].holding))
    return placed[0]


def given_back(claim: Claim) -> Demand:
    """What a parked claim must take again."""
    check_at_rest(claim)
    if claim.parked is None:
        raise Conflict(f"Claim {claim.label!r} is not parked.", code="wrong_state")
    demand = claim.parked.demand.as_asked()
    return demand.with_less(DISK, 0) if DISK in demand.resources else demand


def give_up(turn: Turn, claim: Claim) -> None:
    """For whoever stopped a VM because of a notice, which may have been taken back since."""
    if claim.eviction is None:
        raise Conflict(f"Claim {claim.label!r} is under no notice of eviction.", code="wrong_state")
    release(turn, claim, detail="after a notice of eviction")


def _disk_alone(demand: Demand) -> Demand:
    """What a drain must find for a parked VM: room for its disk, on a host of the kind that it needs."""
    disk = demand.resources.get(DISK)
    part = Part("", ((DISK, disk),) if disk else (), aggregates=demand.parts[0].aggregates)
    return Demand((part,), demand.traits, demand.labels)


def _check_stopped(turn: Turn, claim: Claim) -> None:
    host = turn.fleet.hosts_of(claim)[0]
    evidence = turn.fleet.evidence.get(host.name)
    if evidence is not None and any(d.running and d.claim == claim.uuid for d in evidence.domains):
        raise Conflict(
            f"The agent of {host.name} last saw the VM of {claim.label!r} running. "
            "Stop it, and allow the agent half a minute to see that.",
            code="still_running",
        )
