"""Notices of eviction: giving them, taking them back, and what follows when their time comes."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.lifecycle import release, revised
from earmark.core.actions.turn import Turn
from earmark.core.model import Claim, Fleet
from earmark.core.model.claims import Eviction, EvictionCause
from earmark.core.model.queue import QueuedRequest


def grace_of(claim: Claim) -> float:
    return limits.GRACE_SECONDS if claim.grace is None else claim.grace


def give_notice(
    turn: Turn,
    claim: Claim,
    cause: EvictionCause,
    by: QueuedRequest | None = None,
    gang: tuple[str, int] | None = None,
) -> None:
    """The claim stays charged until it is released. One that is only held has no VM, and goes at once."""
    eviction = Eviction(cause, turn.now, turn.now + grace_of(claim), gang=gang)
    detail = eviction.why
    if by is not None:
        deadline = max(eviction.deadline, by.start or 0)
        eviction = replace(eviction, deadline=deadline, request=by.name, project=by.project)
        detail = f"For {by.name!r}. {detail}"
        _mark_request(turn.fleet, claim, noticed=True)
    if claim.state == "held":
        release(turn, claim, "ended" if by is None else "evicted", detail)
    else:
        turn.fleet.put(revised(turn, claim, eviction=eviction))
        turn.note(claim, "evicting", detail)


def victims_of(fleet: Fleet, name: str) -> list[Claim]:
    return [fleet.claims[uuid] for uuid in fleet.line.victims.get(name, ())]


def is_overdue(claim: Claim) -> bool:
    return claim.eviction is not None and claim.eviction.overdue


def take_back(turn: Turn, claims: Iterable[Claim]) -> None:
    for claim in claims:
        turn.fleet.put(revised(turn, claim, eviction=None))
        turn.note(claim, "reprieved", "Its room is no longer needed.")
        _mark_request(turn.fleet, claim, noticed=False)


def spare_victims(turn: Turn, name: str) -> None:
    """Take back a request's notices.

    One that has been defied stands, and so does its violation. So do those of a gang that has begun to leave.
    """
    if name not in turn.fleet.line.victims:
        return
    victims = [(claim, claim.eviction.gang) for claim in victims_of(turn.fleet, name) if claim.eviction]
    left = Counter(gang for _, gang in victims)
    whole = (claim for claim, gang in victims if gang is None or left[gang] == gang[1])
    take_back(turn, [claim for claim in whole if not is_overdue(claim)])


def time_is_up(turn: Turn, claim: Claim) -> None:
    """At the end of its duration, or at the deadline of its notice."""
    if claim.eviction is None:
        give_notice(turn, claim, "duration")
    else:
        turn.fleet.put(revised(turn, claim, eviction=replace(claim.eviction, overdue=True)))
        turn.note(claim, "overstayed", claim.eviction.why)


def _mark_request(fleet: Fleet, claim: Claim, *, noticed: bool) -> None:
    """So that the request that made a claim knows, when the claim is gone, whether it was evicted."""
    request = fleet.requests.get(claim.request or "")
    if request is None or request.state != "granted":
        return
    # A gang that has lost a member was evicted, even if the rest are reprieved.
    if noticed or len(fleet.line.granted[request.name]) == len(request.members):
        fleet.put(replace(request, noticed=noticed))
