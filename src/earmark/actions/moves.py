"""Moves, resizes and evacuations. A claim holds both ends until the move is confirmed or reverted."""

from collections.abc import Callable, Iterator

from earmark.actions.claims import describe, describe_override, override_of, owned_by_placement
from earmark.actions.demands import resized
from earmark.actions.lifecycle import revised, vacate
from earmark.actions.turn import Turn
from earmark.errors import Conflict, NoFit
from earmark.model import HOST_SCOPE, Claim, Demand, Fleet, Group, Override, Site
from earmark.rules.groups import Unit
from earmark.search import Placer, Want, explain
from earmark.search.want import DEFAULT_RANKING
from earmark.wire.claims import MoveSpec

# It learns nothing, so a move to a named host takes the very slots and companions' hosts that a plan foresaw.
PINNED_RANKING = "best-fit"


def begin_move(turn: Turn, claim: Claim, spec: MoveSpec) -> Claim:
    """Hold a destination for a native claim, and for the companions that must go with it."""
    assert claim.demand is not None
    demand, source = resized(claim.demand, spec), _source(turn.fleet, claim)
    target = None if spec.host is None else turn.site(spec.host, field="host")
    if claim.move is not None:
        if target is not None and (target.uuid, demand) == (claim.move.holding.host, claim.move.demand):
            return claim
        raise Conflict(
            f"Claim {claim.label!r} is being moved. Confirm or revert that first.", code="move_in_progress"
        )
    _check_ends(claim, source, target, resizes=demand != claim.demand)
    override = override_of(spec.override, claim.groups)
    leaves = target is not source if target else demand == claim.demand
    ranking = spec.policy or (PINNED_RANKING if target else DEFAULT_RANKING)
    leader = Want(
        claim, demand, target.uuid if target else None, frozenset({source.uuid} if leaves else ()),
        override.groups if override else (), ranking=ranking,
    )  # fmt: skip
    if not try_move(turn, leader, override):
        raise _refusal(turn, leader)
    return turn.fleet.claims[claim.uuid]


def _refusal(turn: Turn, leader: Want) -> NoFit:
    fleet, attempts = turn.fleet, list(_attempts(turn, leader))
    refusal = explain(turn.index, attempts[min(1, len(attempts) - 1) if leader.avoid else 0], turn.new_uuid)
    if any(reason.cause == "group" for reason in refusal.reasons):
        groups = (fleet.groups[name] for name in leader.claim.groups if name not in leader.waived)
        tied = (uuid for g in groups if g.policy == "affinity" and g.hard for uuid in fleet.members[g.name])
        if busy := next((fleet.claims[uuid] for uuid in tied if fleet.claims[uuid].move), None):
            refusal.hint = (
                f"Confirm or revert the move of {busy.label!r}, so that it can follow. Or: {refusal.hint}"
            )
    return refusal


def try_move(turn: Turn, leader: Want, override: Override | None = None) -> list[Claim]:
    """Begin the smallest move that takes `leader` where it wants to go. Returns the claims that move."""
    fleet = turn.fleet
    for wants in _attempts(turn, leader):
        claims = Placer(turn.index, turn.new_uuid).place(wants)
        if claims is None:
            continue
        moving = []
        for want, claim in zip(wants, claims, strict=True):
            assert claim.move is not None
            if want is not wants[0] and claim.move.holding.host == claim.holding.host:
                fleet.put(want.claim)
                continue
            claim = revised(turn, claim, override=override or claim.override)
            fleet.put(claim)
            moving.append(claim)
            assert claim.move is not None
            turn.note(
                claim, "moving", f"to {describe(fleet, claim.move.holding)}{describe_override(override)}"
            )
        return moving
    return []


def end_move(turn: Turn, claim: Claim, *, confirm: bool) -> Claim:
    """Confirm or revert a move, for every claim in it. Neither can be refused, as both ends are held."""
    fleet = turn.fleet
    if claim.move is None:
        raise Conflict(f"Claim {claim.label!r} is not being moved.", code="no_move")
    for mover in [fleet.claims[uuid] for uuid in fleet.moves[claim.move.id]]:
        assert mover.move is not None
        kept, left = (mover.move.holding, mover.holding) if confirm else (mover.holding, mover.move.holding)
        fleet.put(
            revised(
                turn, mover, holding=kept, demand=mover.move.demand if confirm else mover.demand, move=None
            )
        )
        vacate(turn, mover, left, kept.devices if kept.host == left.host else ())
        turn.note(mover, "moved" if confirm else "reverted", describe(fleet, kept))
    return fleet.claims[claim.uuid]


def _source(fleet: Fleet, claim: Claim) -> Site:
    assert claim.holding.host is not None
    return fleet.site(claim.holding.host)


def is_unreachable(site: Site) -> bool:
    """A VM on a silent host may still be running, until an operator says that the host is down."""
    return site.agent is not None and site.agent.silent and site.host.state != "down"


def _check_ends(claim: Claim, source: Site, target: Site | None, *, resizes: bool) -> None:
    if is_unreachable(source):
        raise Conflict(
            f"{source.name} is silent, so {claim.label!r} may still be running there. "
            "Once the host is fenced, set it down and move the claim.",
            code="host_silent",
        )
    if target is not None and not target.host.native:
        raise owned_by_placement(f"Host {target.name!r}")
    if target is source and not resizes:
        raise Conflict(f"Claim {claim.label!r} is on {source.name} already.", code="already_there")


def _attempts(turn: Turn, leader: Want) -> Iterator[list[Want]]:
    """Ever larger units: with the companions that are stranded, that share its host, and then with all."""
    fleet, move_id = turn.fleet, turn.new_uuid()

    def stranded(group: Group, companion: Claim) -> bool:
        return _source(fleet, companion).host.state == "down"

    def close_by(group: Group, companion: Claim) -> bool:
        return group.scope == HOST_SCOPE or stranded(group, companion)

    tied = _companions(fleet, leader, lambda group, _: group.scope == HOST_SCOPE)
    size = -1
    for follows in (stranded, close_by, lambda *_: True):
        companions = _companions(fleet, leader, follows)
        if len(companions) > size:
            size, unit = len(companions), Unit({leader.claim.uuid, *companions}, move_id)
            others = (
                _companion(fleet, leader, claim, unit, claim.uuid in tied) for claim in companions.values()
            )
            yield [_in_unit(leader, leader.claim, leader.demand, leader.host, leader.avoid, unit), *others]


def _companion(fleet: Fleet, leader: Want, claim: Claim, unit: Unit, tied: bool) -> Want:
    assert claim.demand is not None
    source = _source(fleet, claim)
    must_leave = source.host.state == "down" or (tied and source.uuid in leader.avoid)
    host = source.uuid if is_unreachable(source) else None
    return _in_unit(
        leader, claim, claim.demand, host, leader.avoid | {source.uuid} if must_leave else frozenset(), unit
    )


def _in_unit(
    leader: Want, claim: Claim, demand: Demand, host: str | None, avoid: frozenset[str], unit: Unit
) -> Want:
    return Want(claim, demand, host, avoid, leader.waived, unit, leader.ranking, leader.native)


def _companions(fleet: Fleet, leader: Want, follows: Callable[[Group, Claim], bool]) -> dict[str, Claim]:
    """The native claims that hard affinity ties to the leader, directly or through each other."""
    found, queue = {leader.claim.uuid: leader.claim}, [leader.claim]
    visited = set(leader.waived)
    while queue:
        for group in map(fleet.groups.get, queue.pop().groups):
            if group is None or group.name in visited or group.policy != "affinity" or not group.hard:
                continue
            visited.add(group.name)
            for claim in (fleet.claims[uuid] for uuid in fleet.members[group.name] if uuid not in found):
                if claim.demand is not None and claim.move is None and follows(group, claim):
                    found[claim.uuid] = claim
                    queue.append(claim)
    del found[leader.claim.uuid]
    return dict(sorted(found.items(), key=lambda pair: pair[1].label))
