"""Handlers for claims and their moves."""

from collections.abc import Iterable
from functools import partial

from earmark import limits
from earmark.api.service.access import confine_to_host, confined
from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.paging import page_of
from earmark.api.service.views import claim_view, event_view
from earmark.core.actions import Turn, groups
from earmark.core.actions.claims import grant, native_claim
from earmark.core.actions.lifecycle import advance, release, retag
from earmark.core.actions.moves import begin_move, check_still_held, end_move
from earmark.core.model import Claim, Fleet, Step
from earmark.core.wire import claims as wire
from earmark.core.wire.claims import (
    BatchSpec,
    ClaimList,
    ClaimPage,
    ClaimQuery,
    ClaimSpec,
    ClaimView,
    History,
    JoinSpec,
    MoveSpec,
    TagSpec,
)
from earmark.errors import NotFound
from earmark.ledger import Ledger


@handles(wire.PUT_CLAIM)
def put_claim(turn: Turn, call: Call[ClaimSpec]) -> Reply[ClaimView]:
    (claim,), created = grant(turn, [(call.name, call.body)], preview=call.dry_run)
    return Reply(201 if created else 200, claim_view(turn.fleet, claim))


@handles(wire.CLAIM_BATCH)
def claim_batch(turn: Turn, call: Call[BatchSpec]) -> Reply[ClaimList]:
    claims, created = grant(turn, [(spec.name, spec) for spec in call.body.claims], preview=call.dry_run)
    return Reply(
        201 if created else 200, ClaimList(claims=[claim_view(turn.fleet, claim) for claim in claims])
    )


@handles(wire.GET_CLAIM)
def get_claim(turn: Turn, call: Call) -> ClaimView:
    return claim_view(turn.fleet, confined(turn, turn.claim(call.name)))


@handles(wire.LIST_CLAIMS)
def list_claims(turn: Turn, call: Call[None, ClaimQuery]) -> ClaimPage:
    query = call.query
    confine_to_host(turn, query.host)
    wanted = partial(matches, query=query, group=query.group)
    size = partial(claim_size, turn.fleet)
    claims = _in_order(turn, query)
    page, following = page_of(wire.LIST_CLAIMS, call, claims, lambda claim: claim.label, wanted, size)
    return ClaimPage(claims=[claim_view(turn.fleet, claim) for claim in page], next=following)


def matches(claim: Claim, query: ClaimQuery, group: str | None) -> bool:
    """By all of the query but its host. `group` is the full name of its group."""
    return (
        query.state in (None, claim.state)
        and query.project in (None, claim.project)
        and query.user in (None, claim.user)
        and (group is None or group in claim.groups)
        and (query.tag is None or any(query.tag in (key, f"{key}={value}") for key, value in claim.tags))
    )


def claim_size(fleet: Fleet, claim: Claim) -> int:
    companions = len(fleet.moves.get(claim.move.id, ())) if claim.move else 0
    return len(claim.holding.allocations) + len(claim.holding.devices) + companions


def _in_order(turn: Turn, query: ClaimQuery) -> Iterable[Claim]:
    fleet = turn.fleet
    if query.host is not None:
        claims = fleet.claims_on(turn.host(query.host).uuid)
    elif query.group is not None and len(fleet.members.get(query.group, ())) <= limits.PAGE_WORK:
        claims = [fleet.claims[uuid] for uuid in fleet.members.get(turn.group(query.group).name, ())]
    elif query.project is not None and len(fleet.project_claims.get(query.project, ())) <= limits.PAGE_WORK:
        claims = [fleet.claims[uuid] for uuid in fleet.project_claims.get(query.project, ())]
    else:
        return (fleet.claims[uuid] for uuid in fleet.claim_names.after(query.after))
    return sorted(
        (claim for claim in claims if claim.label > (query.after or "")), key=lambda claim: claim.label
    )


def _own_claim(turn: Turn, call: Call[object, object]) -> Claim:
    return confined(turn, native_claim(turn, call.name))


def _advanced(turn: Turn, call: Call, step: Step) -> ClaimView:
    claim = advance(turn, _own_claim(turn, call), step)
    assert claim is not None
    return claim_view(turn.fleet, claim)


@handles(wire.START_CLAIM)
def start_claim(turn: Turn, call: Call) -> ClaimView:
    return _advanced(turn, call, "start")


@handles(wire.CONFIRM_CLAIM)
def confirm_claim(turn: Turn, call: Call) -> ClaimView:
    return _advanced(turn, call, "confirm")


@handles(wire.ABORT_CLAIM)
def abort_claim(turn: Turn, call: Call) -> None:
    advance(turn, _own_claim(turn, call), "abort")


@handles(wire.RELEASE_CLAIM)
def release_claim(turn: Turn, call: Call) -> None:
    release(turn, _own_claim(turn, call))


@handles(wire.TAG_CLAIM)
def tag_claim(turn: Turn, call: Call[TagSpec]) -> ClaimView:
    return claim_view(turn.fleet, retag(turn, _own_claim(turn, call), call.body.tags))


@handles(wire.MOVE_CLAIM)
def move_claim(turn: Turn, call: Call[MoveSpec]) -> ClaimView:
    return claim_view(turn.fleet, begin_move(turn, _own_claim(turn, call), call.body))


@handles(wire.CONFIRM_MOVE)
def confirm_move(turn: Turn, call: Call[None, wire.ConfirmQuery]) -> ClaimView:
    claim = _own_claim(turn, call)
    check_still_held(turn, claim, call.query.still_held)
    return claim_view(turn.fleet, end_move(turn, claim, confirm=True))


@handles(wire.REVERT_MOVE)
def revert_move(turn: Turn, call: Call) -> ClaimView:
    return claim_view(turn.fleet, end_move(turn, _own_claim(turn, call), confirm=False))


@handles(wire.JOIN_GROUP)
def join_group(turn: Turn, call: Call[JoinSpec]) -> ClaimView:
    return claim_view(
        turn.fleet, groups.join(turn, _own_claim(turn, call), turn.group(call.path["group"]), call.body)
    )


@handles(wire.LEAVE_GROUP)
def leave_group(turn: Turn, call: Call) -> ClaimView:
    return claim_view(turn.fleet, groups.leave(turn, _own_claim(turn, call), turn.group(call.path["group"])))


@handles(wire.CLAIM_HISTORY)
async def claim_history(ledger: Ledger, call: Call) -> History:
    exists = await ledger.submit(lambda turn: turn.fleet.claim_named(call.name) is not None, call.actor)
    events = await ledger.around.aside(lambda: ledger.store.archive.history(call.name))
    if not events and not exists:
        raise NotFound(f"No claim is known to have been called {call.name!r}.")
    return History(events=[event_view(event) for event in events])
