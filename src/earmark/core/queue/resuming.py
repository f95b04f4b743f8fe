"""A parked claim that waits to resume.

Its request asks for a stand-in on the claim's host, of all that was given back. So it waits, holds room
and evicts like any other. In the commit that grants the stand-in, the parked claim takes it over.
"""

from msgspec.structs import replace

from earmark.core.actions.claims import describe
from earmark.core.actions.lifecycle import release, revised
from earmark.core.actions.parking import DISK
from earmark.core.actions.turn import Turn
from earmark.core.model import Claim, Demand, Fleet
from earmark.core.model.demand import shared, summed
from earmark.errors import Conflict


def parked_on(fleet: Fleet, uuid: str, root: str | None) -> Claim:
    """Raises if there is no longer anything to wait for on that host."""
    claim = fleet.claims.get(uuid)
    if claim is None or claim.parked is None or claim.hosts != (root,):
        raise Conflict("The parked claim has been resumed, moved or released.", code="wrong_state")
    return claim


def take_over(turn: Turn, uuid: str, stand_in: Claim) -> None:
    """The two hold together just what the one holds afterwards, so there is nothing for a rule to judge."""
    claim = parked_on(turn.fleet, uuid, stand_in.holding.host)
    assert claim.parked is not None and stand_in.demand is not None
    both = (claim.holding.allocations, stand_in.holding.allocations)
    providers = dict.fromkeys(provider for each in both for provider in each)
    allocations = {provider: summed(each.get(provider, {}) for each in both) for provider in providers}
    holding = replace(stand_in.holding, allocations=allocations)
    demand = _with_disks(stand_in.demand, claim.parked.demand)
    release(turn, stand_in, detail=f"to {claim.label!r}")
    resumed = revised(turn, claim, holding=holding, demand=demand, parked=None)
    turn.fleet.put(resumed)
    turn.note(resumed, "resumed", describe(turn.fleet, holding))


def _with_disks(demand: Demand, before: Demand) -> Demand:
    disks = {part.name: [pair for pair in part.resources if pair[0] == DISK] for part in before.parts}
    parts = (
        replace(part, resources=tuple(sorted([*part.resources, *disks[part.name]]))) for part in demand.parts
    )
    return shared(replace(demand, parts=tuple(parts)))
