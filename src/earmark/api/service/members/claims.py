"""A member's claims, and their moves."""

from msgspec.structs import replace

from earmark.api.service.dispatch import Call
from earmark.api.service.members import specs
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import CallT, naming, open_to_members, operators_only
from earmark.core.wire import claims as wire
from earmark.core.wire.claims import (
    BatchSpec,
    ClaimList,
    ClaimSpec,
    ClaimView,
    EvictionView,
    JoinSpec,
    MoveSpec,
    OverrideSpec,
)
from earmark.core.wire.parking import GIVE_UP_CLAIM, PARK_CLAIM, RESUME_CLAIM, ParkSpec
from earmark.errors import Forbidden


def claim_shown(member: Member, view: ClaimView) -> ClaimView:
    """An operator may have put the claim into groups that are not the member's. Those are left out."""
    fleet = member.fleet
    names = {group: name for group in view.groups if (name := member.group_name(group)) is not None}
    override = None
    if view.override and (waived := [names[group] for group in view.override.groups if group in names]):
        override = OverrideSpec(groups=waived, reason="By an operator.")
    move = view.move
    if move is not None:
        companions = (fleet.claim_named(name) for name in move.companions)
        own = [member.claim_name(claim) for claim in companions if claim and member.owns(claim.project)]
        move = replace(move, companions=own)
    claim = fleet.claims.get(view.uuid)
    return replace(
        view,
        name=member.claim_name(claim) if claim else member.short(view.name),
        groups=list(names.values()),
        partitions={names[group]: part for group, part in view.partitions.items() if group in names},
        override=override,
        move=move,
        request=member.request_name(view.request),
        eviction=view.eviction and _eviction_shown(member, view.eviction),
    )


def _eviction_shown(member: Member, eviction: EvictionView) -> EvictionView:
    """It learns why and by when, and for whom only if that is its own."""
    if member.owns(eviction.project):
        return replace(eviction, by=member.request_name(eviction.by))
    return replace(eviction, by=None, project=None)


def claims_shown(member: Member, view: ClaimList) -> ClaimList:
    return replace(view, claims=[claim_shown(member, claim) for claim in view.claims])


def own_claim(member: Member, call: CallT) -> CallT:
    return naming(call, name=member.claim(call.name).uuid)


def _new_claim(member: Member, call: Call[ClaimSpec]) -> Call[ClaimSpec]:
    name, spec = specs.claim_to_make(member, call.name, call.body)
    specs.check_room(member, [(name, spec)])
    return naming(call, name=name)._replace(body=spec)


def _new_claims(member: Member, call: Call[BatchSpec]) -> Call[BatchSpec]:
    return call._replace(body=replace(call.body, claims=specs.claims_to_make(member, call.body.claims)))


def _check_moves_only_its_own(member: Member, name: str) -> None:
    fleet = member.fleet
    move = member.claim(name).move
    movers = (fleet.claims[uuid] for uuid in fleet.moves[move.id]) if move else ()
    if not all(member.owns(claim.project) for claim in movers):
        raise Forbidden("A group ties this claim to another project's, so only an operator may move it.")


def _new_move(member: Member, call: Call[MoveSpec]) -> Call[MoveSpec]:
    specs.check_size(call.body, "a move")
    specs.check_no_override(call.body)
    return own_claim(member, call)


def _move_shown(member: Member, view: ClaimView) -> ClaimView:
    """Only the search knows which claims must follow. A refusal here undoes the move."""
    _check_moves_only_its_own(member, view.uuid)
    return claim_shown(member, view)


def _own_move(member: Member, call: CallT) -> CallT:
    _check_moves_only_its_own(member, call.name)
    return own_claim(member, call)


def _own_claim_and_group(member: Member, call: CallT) -> CallT:
    return naming(own_claim(member, call), group=member.group(call.path["group"]).name)


def _joining(member: Member, call: Call[JoinSpec]) -> Call[JoinSpec]:
    if call.body.force:
        raise operators_only("force a claim into a group", "force")
    return _own_claim_and_group(member, call)


def _parking(member: Member, call: Call[ParkSpec]) -> Call[ParkSpec]:
    if call.body.force:
        raise operators_only("park a VM that its host saw running", "force")
    return own_claim(member, call)


open_to_members(wire.PUT_CLAIM, _new_claim, claim_shown)
open_to_members(wire.CLAIM_BATCH, _new_claims, claims_shown)
open_to_members(wire.GET_CLAIM, own_claim, claim_shown)
open_to_members(wire.TAG_CLAIM, own_claim, claim_shown)
open_to_members(wire.START_CLAIM, own_claim, claim_shown)
open_to_members(wire.CONFIRM_CLAIM, own_claim, claim_shown)
open_to_members(wire.ABORT_CLAIM, own_claim, None)
open_to_members(wire.RELEASE_CLAIM, own_claim, None)
open_to_members(wire.MOVE_CLAIM, _new_move, _move_shown)
open_to_members(wire.CONFIRM_MOVE, _own_move, claim_shown)
open_to_members(wire.REVERT_MOVE, _own_move, claim_shown)
open_to_members(wire.JOIN_GROUP, _joining, claim_shown)
open_to_members(wire.LEAVE_GROUP, _own_claim_and_group, claim_shown)
open_to_members(PARK_CLAIM, _parking, claim_shown)
open_to_members(RESUME_CLAIM, own_claim, claim_shown)
open_to_members(GIVE_UP_CLAIM, own_claim, None)
