"""Handlers for the claims of stopped VMs."""

from earmark.api.service.access import confined
from earmark.api.service.dispatch import Call, handles
from earmark.api.service.views import claim_view
from earmark.core.actions import Turn
from earmark.core.actions.claims import native_claim
from earmark.core.actions.parking import give_up, park, resume
from earmark.core.wire import parking as wire
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.parking import ParkSpec, ResumeSpec


@handles(wire.PARK_CLAIM)
def park_claim(turn: Turn, call: Call[ParkSpec]) -> ClaimView:
    return claim_view(turn.fleet, park(turn, native_claim(turn, call.name), force=call.body.force))


@handles(wire.RESUME_CLAIM)
def resume_claim(turn: Turn, call: Call[ResumeSpec]) -> ClaimView:
    return claim_view(turn.fleet, resume(turn, native_claim(turn, call.name), call.body))


@handles(wire.GIVE_UP_CLAIM)
def give_up_claim(turn: Turn, call: Call) -> None:
    give_up(turn, confined(turn, native_claim(turn, call.name)))
