"""From a goal to its plan."""

from earmark.core.index import OutOfTime
from earmark.core.index.hosts import Mask
from earmark.core.plan.balance import balance
from earmark.core.plan.bookings import notes_on_drain
from earmark.core.plan.card_drain import drain_cards
from earmark.core.plan.consolidate import consolidate
from earmark.core.plan.consumers import NOVA_NOT_ASKED
from earmark.core.plan.displacing import clear_for
from earmark.core.plan.evacuation import evacuate, residents_of
from earmark.core.plan.naming import kept_claims, moves_of, roots_of
from earmark.core.plan.need_for_room import NeedForRoom
from earmark.core.plan.repair import Repair
from earmark.core.plan.room import make_room
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.stuck import stuck_as, why_stuck
from earmark.core.wire.plans import Plan, PlanSpec, Stuck
from earmark.errors import invalid_field

_TRIES_TO_DISPLACE = 4000
_LIMITS = ("search_limit", "move_limit")


def check(spec: PlanSpec) -> None:
    if spec.goal == "drain" and not spec.hosts and spec.selector is None:
        raise invalid_field("hosts", "Name the hosts to drain.")
    if spec.cards and (spec.goal != "drain" or len(spec.hosts) != 1):
        raise invalid_field("cards", "This goes with the goal drain, and with one host.")
    if spec.relax_labels and (spec.goal != "drain" or spec.cards):
        raise invalid_field("relax_labels", "This goes with a drain of hosts.")
    if spec.goal == "make-room" and spec.claim is None:
        raise invalid_field("claim", "Give the request to make room for, as a claim's body.")
    if spec.goal != "make-room" and (spec.claim is not None or spec.count != 1):
        field = "count" if spec.claim is None else "claim"
        raise invalid_field(field, f"This means nothing with the goal {spec.goal}.")


def plan(box: Sandbox, spec: PlanSpec) -> Plan:
    check(spec)
    roots = roots_of(box, spec.hosts, spec.selector)
    box.kept.update(kept_claims(box, spec.keep))
    scope = box.rows_of(roots) if roots else box.every_row()
    result = Plan(moves=[], stuck=[], complete=True)
    try:
        _pursue(box, spec, roots, scope, result)
    except OutOfTime:
        result.complete = False
    # Any start of a valid plan is valid.
    for number, step in enumerate(box.steps, 1):
        if len(result.moves) + len(step) > spec.max_moves:
            result.complete = False
            late = {hop.claim.uuid: hop for later in reversed(box.steps[number - 1 :]) for hop in later}
            for hop in reversed(late.values()):
                result.stuck.append(stuck_as(box, hop.claim.uuid, "move_limit"))
                result.stuck[-1].host = box.fleet.providers[hop.source].name
            break
        result.moves += moves_of(box, step, number)
    result.complete &= not any(entry.code in _LIMITS for entry in result.stuck)
    stuck = (box.fleet.claim_named(entry.claim) for entry in result.stuck if entry.claim)
    if any(move.owner == "placement" for move in result.moves) or any(c and not c.native for c in stuck):
        result.notes.append(NOVA_NOT_ASKED)
    return result


def _pursue(box: Sandbox, spec: PlanSpec, roots: list[str], scope: Mask, result: Plan) -> None:
    if spec.cards:
        result.stuck = drain_cards(box, roots[0], spec.cards)
    elif spec.goal == "drain":
        result.stuck = _drain(box, roots, ~scope, spec.relax_labels)
        result.notes += notes_on_drain(box, roots)
    elif spec.goal == "repair":
        result.stuck = why_stuck(box, Repair(box, scope).run(), box.every_row())
    elif spec.goal == "consolidate":
        result.complete = consolidate(box, scope, spec.max_moves)
    elif spec.goal == "balance":
        result.complete = balance(box, scope, spec.max_moves)
    else:
        assert spec.claim is not None
        outcome = make_room(box, spec.claim, spec.count, scope, spec.max_moves)
        if isinstance(outcome, Stuck):
            result.stuck = [outcome]
        else:
            result.room_on = outcome


def _drain(box: Sandbox, roots: list[str], others: Mask, relax_labels: list[str]) -> list[Stuck]:
    """Where a claim fits nowhere, others are moved to make room for it. Its labels give way last."""
    try:
        stranded = evacuate(box, roots, others)
    except OutOfTime:
        return [
            stuck_as(box, uuid, box.pinned_by(uuid) or "search_limit") for uuid in residents_of(box, roots)
        ]
    hopeless = set[object]()
    tries = box.tries_left
    for uuid in stranded:
        allowed = _TRIES_TO_DISPLACE - (tries - box.tries_left)
        if box.pinned_by(uuid) or box.home(uuid).uuid not in roots or allowed <= 0:
            continue
        need = NeedForRoom(box, box.request(uuid), others)
        if (kind := (need.request.demand, need.request.claim.groups)) not in hopeless:
            with box.at_most(allowed):
                if not (need.meet() or (clear_for(need, others, chains=False) and need.meet())):
                    hopeless.add(kind)
    with box.relaxing(relax_labels):
        if relax_labels:
            with box.at_most(box.tries_left):
                evacuate(box, roots, others)
        return why_stuck(box, residents_of(box, roots), others)
