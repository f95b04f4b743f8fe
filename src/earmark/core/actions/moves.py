"""Moves, resizes and evacuations. A claim holds both ends until the move is confirmed or reverted."""

from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from earmark.core.actions.card_moves import card_move_refusal, try_card_move, unfit_cards
from earmark.core.actions.claims import describe, describe_override, override_of, owned_by_placement
from earmark.core.actions.demands import resized
from earmark.core.actions.lifecycle import check_at_rest, check_not_parked, revised, vacate
from earmark.core.actions.turn import Turn
from earmark.core.explain import explain
from earmark.core.explain.over_quota import blaming_quota, over_quota
from earmark.core.index import Mask
from earmark.core.model import HOST_SCOPE, Claim, Fleet, Group, Host, Move, Override
from earmark.core.model.request import DEFAULT_RANKING, ClaimRequest, JointMove
from earmark.core.rules.groups import ties_of
from earmark.core.wire.claims import MoveSpec
from earmark.errors import Conflict, invalid_field

# It learns nothing, so a move to a named host takes the very slots and companions' hosts that a plan foresaw.
PINNED_RANKING = "best-fit"


def begin_move(turn: Turn, claim: Claim, spec: MoveSpec) -> Claim:
    """Hold a destination for a native claim, and for the companions that must go with it."""
    assert claim.demand is not None
    if spec.relax_labels and spec.labels is not None:
        raise invalid_field("relax_labels", "Give this or `labels`, and not both.")
    demand = claim.demand
    if replace(spec, host=None, policy=None, override=None, relax_labels=[]) != MoveSpec():
        check_not_parked(claim)
        demand = resized(demand, spec)
    source = _source(turn.fleet, claim)
    target = None if spec.host is None else turn.host(spec.host, field="host")
    if claim.move is not None:
        begun = claim.move.holding.host, claim.move.demand.as_asked()
        if target is not None and (target.uuid, demand.as_asked()) == begun:
            return claim
    check_at_rest(claim)
    _check_ends(claim, source, target)
    if target is source and demand == claim.demand:
        return _to_other_cards(turn, claim, source)
    override = override_of(spec.override, claim.groups)
    leaves = target is not source if target else demand == claim.demand
    ranking = spec.policy or (PINNED_RANKING if target else DEFAULT_RANKING)
    leader = ClaimRequest(
        claim,
        demand,
        target.uuid if target else None,
        frozenset({source.uuid} if leaves else ()),
        override.groups if override else (),
        ranking=ranking,
    )
    # A running VM cannot change its profile. One that is resized can, if there is no room for the same.
    for each in dict.fromkeys([demand, demand if demand == claim.demand else demand.as_asked()]):
        leader = replace(leader, demand=each)
        with blaming_quota(turn.index, [leader]):
            if try_move(turn, leader, override, relaxed=spec.relax_labels):
                return turn.fleet.claims[claim.uuid]
    raise _refusal(turn, leader, spec.relax_labels)


def _to_other_cards(turn: Turn, claim: Claim, host: Host) -> Claim:
    if moving := try_card_move(turn, claim, PINNED_RANKING):
        return moving
    if unfit := unfit_cards(turn.fleet, host, claim):
        raise card_move_refusal(turn, claim, unfit, PINNED_RANKING)
    raise Conflict(f"Claim {claim.label!r} is on {host.name} already.", code="already_there")


def _refusal(turn: Turn, leader: ClaimRequest, relaxed: Collection[str]) -> Conflict:
    fleet = turn.fleet
    attempts = [_without_labels(each, relaxed) for each in _attempts(turn, leader)]
    if over := over_quota(turn.index, attempts[0]):
        return over
    refusal = explain(turn.index, attempts[min(1, len(attempts) - 1) if leader.avoid else 0], turn.new_uuid)
    if any(reason.cause == "group" for reason in refusal.reasons):
        ties = ties_of(fleet, (name for name in leader.claim.groups if name not in leader.waived))
        tied = (uuid for group in ties for uuid in fleet.members[group.name])
        if busy := next((fleet.claims[uuid] for uuid in tied if fleet.claims[uuid].move), None):
            refusal.hint = (
                f"Confirm or revert the move of {busy.label!r}, so that it can follow. Or: {refusal.hint}"
            )
    return refusal


def try_move(
    turn: Turn,
    leader: ClaimRequest,
    override: Override | None = None,
    within: Mask | None = None,
    relaxed: Collection[str] = (),
) -> list[Claim]:
    """Begin the smallest move that takes `leader` where it wants to go. Returns the claims that move.

    Each of them lands on a row `within`, if that is given.
    The labels with the keys `relaxed` do not bind this move, but the claims go on asking for them.
    """
    fleet = turn.fleet
    attempts = [_without_labels(each, relaxed) for each in _attempts(turn, leader)]
    for requests in attempts:
        is_last = requests is attempts[-1]
        # An earlier turn has found that fewer will not do.
        if turn.progress is not None and len(requests) < len(turn.progress.batch) and not is_last:
            continue
        masks = None if within is None else dict.fromkeys(requests[0].joint.claims, within)
        claims = turn.placer().place(requests, within=masks)
        if claims is None:
            continue
        moving = []
        for request, claim in zip(requests, claims, strict=True):
            assert claim.move is not None
            if request is not requests[0] and claim.move.holding.host == claim.holding.host:
                fleet.put(request.claim)
                continue
            move = replace(claim.move, override=override)
            if relaxed:
                move = _asking_again(move, request.claim, relaxed)
            claim = revised(turn, claim, move=move)
            fleet.put(claim)
            moving.append(claim)
            remarks = describe_override(override) + (_describe_relaxed(fleet, move) if relaxed else "")
            turn.note(claim, "moving", f"to {describe(fleet, move.holding)}{remarks}")
        return moving
    return []


def _without_labels(requests: list[ClaimRequest], keys: Collection[str]) -> list[ClaimRequest]:
    return [replace(each, demand=each.demand.without_labels(keys)) for each in requests] if keys else requests


def _asking_again(move: Move, claim: Claim, keys: Collection[str]) -> Move:
    assert claim.demand is not None
    labels = dict(move.demand.labels) | {key: value for key, value in claim.demand.labels if key in keys}
    return replace(move, demand=replace(move.demand, labels=tuple(sorted(labels.items()))))


def _describe_relaxed(fleet: Fleet, move: Move) -> str:
    lacking = move.demand.labels_lacking_from(fleet.host(move.holding.host or "").labels)
    return f", relaxing the label {', '.join(lacking)}" if lacking else ""


def check_still_held(turn: Turn, claim: Claim, expected: int) -> None:
    """No claim ever becomes held again, so a count shows whether any has been started."""
    uuids = turn.fleet.moves[claim.move.id] if claim.move else ()
    if uuids and sum(turn.fleet.claims[uuid].state == "held" for uuid in uuids) < expected:
        raise Conflict(f"A claim in the move of {claim.label!r} has been started.", code="wrong_state")


def end_move(turn: Turn, claim: Claim, *, confirm: bool) -> Claim:
    """Confirm or revert a move, for every claim in it. Neither can be refused, as both ends are held."""
    fleet = turn.fleet
    if claim.move is None:
        raise Conflict(f"Claim {claim.label!r} is not being moved.", code="no_move")
    for mover in [fleet.claims[uuid] for uuid in fleet.moves[claim.move.id]]:
        assert mover.move is not None
        move = mover.move
        kept = move.holding if confirm else mover.holding
        left = mover.holding if confirm else move.holding
        ended = revised(turn, mover, move=None)
        if confirm:
            ended = replace(ended, holding=kept, demand=move.demand, override=move.override or mover.override)
        fleet.put(ended)
        vacate(turn, mover, left, kept.devices if kept.host == left.host else ())
        turn.note(mover, "moved" if confirm else "reverted", describe(fleet, kept))
    return fleet.claims[claim.uuid]


def _source(fleet: Fleet, claim: Claim) -> Host:
    assert claim.holding.host is not None
    return fleet.host(claim.holding.host)


def is_unreachable(host: Host) -> bool:
    """A VM on a silent host may still be running, until an operator says that the host is down."""
    return host.agent is not None and host.agent.silent and host.record.state != "down"


def _check_ends(claim: Claim, source: Host, target: Host | None) -> None:
    if is_unreachable(source):
        raise Conflict(
            f"{source.name} is silent, so {claim.label!r} may still be running there. "
            "Once the host is fenced, set it down and move the claim.",
            code="host_silent",
        )
    if target is not None and not target.record.native:
        raise owned_by_placement(f"Host {target.name!r}")


def _attempts(turn: Turn, leader: ClaimRequest) -> Iterator[list[ClaimRequest]]:
    """Ever larger moves: with the companions that are stranded, that share its host, and then with all."""
    fleet = turn.fleet
    move_id = turn.new_uuid()

    def stranded(group: Group, companion: Claim) -> bool:
        return _source(fleet, companion).record.state == "down"

    def close_by(group: Group, companion: Claim) -> bool:
        return group.scope == HOST_SCOPE or stranded(group, companion)

    tied = _companions(fleet, leader, lambda group, _: group.scope == HOST_SCOPE)
    size = -1
    for follows in (stranded, close_by, lambda *_: True):
        companions = _companions(fleet, leader, follows)
        if len(companions) > size:
            size = len(companions)
            joint = JointMove({leader.claim.uuid, *companions}, move_id)
            others = (
                _companion(fleet, leader, claim, joint, claim.uuid in tied) for claim in companions.values()
            )
            yield [replace(leader, joint=joint), *others]


def _companion(
    fleet: Fleet, leader: ClaimRequest, claim: Claim, joint: JointMove, tied: bool
) -> ClaimRequest:
    assert claim.demand is not None
    source = _source(fleet, claim)
    must_leave = source.record.state == "down" or (tied and source.uuid in leader.avoid)
    host = source.uuid if is_unreachable(source) else None
    avoid = leader.avoid | {source.uuid} if must_leave else frozenset()
    return replace(leader, claim=claim, demand=claim.demand, host=host, avoid=avoid, joint=joint)


def _companions(
    fleet: Fleet, leader: ClaimRequest, follows: Callable[[Group, Claim], bool]
) -> dict[str, Claim]:
    """The native claims that hard affinity ties to the leader, directly or through each other."""
    found = {leader.claim.uuid: leader.claim}
    queue = [leader.claim]
    visited = set(leader.waived)
    while queue:
        for group in ties_of(fleet, queue.pop().groups):
            if group.name in visited:
                continue
            visited.add(group.name)
            for claim in (fleet.claims[uuid] for uuid in fleet.members[group.name] if uuid not in found):
                if claim.demand is not None and claim.move is None and follows(group, claim):
                    found[claim.uuid] = claim
                    queue.append(claim)
    del found[leader.claim.uuid]
    return dict(sorted(found.items(), key=lambda pair: pair[1].label))
