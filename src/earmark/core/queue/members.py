"""From a request's record to the claims that it asks for."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from earmark.core.actions.claims import requests_of
from earmark.core.actions.demands import demand_of
from earmark.core.actions.turn import Turn
from earmark.core.model import Demand
from earmark.core.model.queue import QueuedRequest
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.resuming import parked_on
from earmark.core.wire.claims import ClaimSpec
from earmark.errors import Conflict

_SPECS = msgspec.json.Decoder(ClaimSpec)
# It learns nothing from what it is asked, and is the quickest.
_RANKING_FOR_TRIALS = "best-fit"


@lru_cache(maxsize=4096)
def spec_in(text: str) -> ClaimSpec:
    return _SPECS.decode(text)


def demands_of(request: QueuedRequest) -> list[Demand]:
    return [_demand_in(member.spec) for member in request.members]


@lru_cache(maxsize=4096)
def _demand_in(text: str) -> Demand:
    return demand_of(spec_in(text))


def claim_requests(turn: Turn, request: QueuedRequest) -> list[ClaimRequest]:
    """Its claims, as if they were granted now. It raises if a host or a group that they name is gone."""
    made = requests_of(turn, [(member.name, spec_in(member.spec)) for member in request.members])
    if request.resumes is not None:
        parked_on(turn.fleet, request.resumes, made[0].host)
    ends_at = end_of(request, turn.now)
    requests = []
    for member, each in zip(request.members, made, strict=True):
        if each.claim.uuid in turn.fleet.claims:
            raise Conflict(f"A claim named {member.name!r} exists.", code="claim_exists")
        claim = replace(each.claim, uuid=member.uuid, request=request.name, ends_at=ends_at)
        requests.append(replace(each, claim=claim))
    return requests


def end_of(request: QueuedRequest, start: float) -> float | None:
    """A booking ends on time however late it began."""
    if request.duration is None:
        return None
    if request.start is None:
        return start + request.duration
    # Rounding keeps the end of one booking equal to the start that was written for the next.
    return round(request.start + request.duration, 3)


def supposed(requests: Sequence[ClaimRequest], start: float, end: float | None) -> list[ClaimRequest]:
    """The same claims at another time, to look for their room. No quota binds them, and none borrows."""
    return [
        replace(
            request,
            ranking=_RANKING_FOR_TRIALS,
            claim=replace(
                request.claim,
                supposed="later",
                preemptible=False,
                request=None,
                expires_at=None,
                created_at=start,
                ends_at=end,
            ),
        )
        for request in requests
    ]
