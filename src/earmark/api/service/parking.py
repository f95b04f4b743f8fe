"""Handlers for the claims of stopped VMs."""

from msgspec.structs import replace

from earmark import limits
from earmark.api.service.access import confined
from earmark.api.service.asked import asked_for
from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.queue import decided
from earmark.api.service.views import claim_view
from earmark.core.actions import Turn
from earmark.core.actions.claims import native_claim
from earmark.core.actions.parking import give_up, given_back, park, resume
from earmark.core.queue import submit
from earmark.core.wire import parking as wire
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.decoding import convert
from earmark.core.wire.parking import ParkSpec, ResumeSpec
from earmark.core.wire.queue import MemberSpec, RequestSpec, RequestView
from earmark.errors import Conflict

_SUFFIX = ".resume"


@handles(wire.PARK_CLAIM)
def park_claim(turn: Turn, call: Call[ParkSpec]) -> ClaimView:
    return claim_view(turn.fleet, park(turn, native_claim(turn, call.name), force=call.body.force))


@handles(wire.RESUME_CLAIM)
def resume_claim(turn: Turn, call: Call[ResumeSpec]) -> ClaimView:
    return claim_view(turn.fleet, resume(turn, native_claim(turn, call.name), call.body))


@handles(wire.QUEUE_RESUME)
def queue_resume(turn: Turn, call: Call) -> Reply[RequestView]:
    claim = native_claim(turn, call.name)
    stand_in = asked_for(given_back(claim)) | {"host": turn.fleet.hosts_of(claim)[0].name}
    spec = RequestSpec(
        claims=[convert(stand_in, MemberSpec)],
        project=claim.project,
        user=claim.user,
        priority=claim.priority,
        preemptible=claim.preemptible,
    )
    has_room = len(claim.label + _SUFFIX) <= limits.NAME_LENGTH
    request, created = submit(turn, (claim.label if has_room else claim.uuid) + _SUFFIX, spec)
    if created:
        turn.fleet.put(replace(request, resumes=claim.uuid))
    elif request.resumes != claim.uuid:
        raise Conflict(f"A different request named {request.name!r} exists.", code="request_exists")
    return Reply(201 if created else 200, decided(turn, request.name))


@handles(wire.GIVE_UP_CLAIM)
def give_up_claim(turn: Turn, call: Call) -> None:
    give_up(turn, confined(turn, native_claim(turn, call.name)))
