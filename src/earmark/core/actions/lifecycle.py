"""A claim from its grant to its release."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.turn import Turn
from earmark.core.model import LIFECYCLE, Agent, Claim, Device, Fleet, Holding, Remnant, Step
from earmark.core.model.cpus import list_cpus, read_cpus
from earmark.core.model.node_use import counted_pages, listed_pages, use_by, use_of
from earmark.errors import Conflict, invalid_field

_PAST = {"start": "starting", "confirm": "confirmed", "abort": "aborted", "expire": "expired"}
_EXPIRIES_IN_A_TURN = 1000


def advance(turn: Turn, claim: Claim, step: Step) -> Claim | None:
    """Take one step of the lifecycle. None if it released the claim."""
    if (claim.state, step) not in LIFECYCLE:
        raise Conflict(f"Claim {claim.label!r} is {claim.state}, and cannot {step}.", code="wrong_state")
    if step == "start":
        check_not_parked(claim)
    state = LIFECYCLE[claim.state, step]
    if state is None:
        release(turn, claim, _PAST[step])
        return None
    if state != claim.state:
        claim = revised(turn, claim, state=state, expires_at=None)
        turn.fleet.put(claim)
        turn.note(claim, _PAST[step])
    return claim


def check_not_parked(claim: Claim) -> None:
    if claim.parked is not None:
        raise Conflict(f"Claim {claim.label!r} is parked. Resume it first.", code="parked")


def check_at_rest(claim: Claim) -> None:
    if claim.move is not None:
        detail = f"Claim {claim.label!r} is being moved. Confirm or revert that first."
        raise Conflict(detail, code="move_in_progress")


def revised(turn: Turn, claim: Claim, **fields: Any) -> Claim:
    return replace(claim, generation=claim.generation + 1, updated_at=turn.now, **fields)


def retag(turn: Turn, claim: Claim, changes: Mapping[str, str | None]) -> Claim:
    """A tag whose value is None is removed."""
    merged = {**dict(claim.tags), **changes}
    tags = tuple(sorted((key, value) for key, value in merged.items() if value is not None))
    if len(tags) > limits.TAGS:
        raise invalid_field("tags", f"A claim has at most {limits.TAGS} tags.")
    if tags != claim.tags:
        claim = revised(turn, claim, tags=tags)
        turn.fleet.put(claim)
    return claim


def release(turn: Turn, claim: Claim, action: str = "released", detail: str = "") -> None:
    turn.fleet.remove(claim)
    for end in claim.ends:
        vacate(turn, claim, end)
    turn.note(claim, action, detail)


def vacate(turn: Turn, claim: Claim, holding: Holding, kept: Iterable[Device] = ()) -> None:
    """The devices, cores and pages that were given up are free only once the host's agent has said so."""
    agent = turn.fleet.agents.get(holding.host or "")
    if agent is None or claim.state == "held":
        return
    known = {*kept, *(remnant.device for remnant in agent.remnants)}
    left = (Remnant(device, "cleaning", claim.uuid) for device in holding.devices if device not in known)
    agent = replace(agent, remnants=(*agent.remnants, *left))
    turn.fleet.put(_with_busy_cells(turn.fleet, agent, claim, holding) if holding.cells else agent)


def _with_busy_cells(fleet: Fleet, agent: Agent, claim: Claim, holding: Holding) -> Agent:
    """After a resize, the claim may still hold some of them."""
    given_up = use_of(holding.cells)
    kept = use_by(filter(None, [fleet.claims.get(claim.uuid)]), agent.host)
    cpus = read_cpus(agent.busy_cpus) | given_up.cpus & ~kept.cpus
    pages = counted_pages(agent.busy_pages) + (Counter(given_up.pages) - Counter(kept.pages))
    return replace(agent, busy_cpus=list_cpus(cpus), busy_pages=listed_pages(pages))


def expiry_is_due(fleet: Fleet, now: float) -> bool:
    """It drops the entries of claims that were started or released. Undoing either puts the entry back."""
    while fleet.expiries and fleet.expiries[0][0] <= now:
        due, uuid = fleet.expiries[0]
        if uuid in fleet.claims and fleet.claims[uuid].expires_at == due:
            return True
        heapq.heappop(fleet.expiries)
    return False


def expire_due(turn: Turn) -> None:
    """Undoing an expiry writes the claim again, which puts it back on the heap."""
    fleet = turn.fleet
    while expiry_is_due(fleet, turn.now) and len(turn.events) < _EXPIRIES_IN_A_TURN:
        _, uuid = heapq.heappop(fleet.expiries)
        advance(turn, fleet.claims[uuid], "expire")


def doubt_hosts(turn: Turn) -> None:
    """After commits were lost: devices that they granted may exist, so each agent must say what is there."""
    for agent in list(turn.fleet.agents.values()):
        turn.fleet.put(replace(agent, reconciling=True))
