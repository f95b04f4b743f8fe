"""The goal `make-room`."""

import numpy as np
from msgspec.structs import replace

from earmark.core.actions.claims import requests_of
from earmark.core.explain import explain
from earmark.core.index import NO_DEADLINE
from earmark.core.index.hosts import Mask
from earmark.core.plan.child_traits import with_child_traits
from earmark.core.plan.displacing import clear_for
from earmark.core.plan.need_for_room import NeedForRoom
from earmark.core.plan.sandbox import Sandbox, Script
from earmark.core.plan.shortest import Shortest
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.plans import Stuck

# The exhaustive search gets less where it could only shorten a plan than where there is none yet.
_TRIES_TO_SHORTEN = 3000
_TRIES_TO_FIND = 12_000
_OPENINGS = {
    "no_fit": "No moves can make room.",
    "move_limit": "No way to make room was found within the limit of moves.",
    "search_limit": "The search ran out of steps, so it is not known whether moves can make room.",
}


def make_room(box: Sandbox, spec: ClaimSpec, count: int, within: Mask, most: int) -> list[str] | Stuck:
    """The hosts on which there is now room, one for each of `count`. If not for all, nothing is moved."""
    start = box.mark()
    name = box.unused_name("the request")
    (request,) = requests_of(box.turn, [(name, spec)], preview=True)
    # Making room is how an operator helps the first in line. The moves still respect what it holds.
    request = replace(request, claim=replace(request.claim, supposed="first"))
    if not request.native:
        demand = with_child_traits(box.fleet, request.demand)
        request = replace(request, demand=demand, claim=replace(request.claim, demand=demand))
    need = NeedForRoom(box, request, within)
    hosts = []
    for number in range(count):
        code = None if need.would_fit() else _free_up(need, most - box.moves_since(start))
        if code is not None:
            with box.index.until(NO_DEADLINE):
                refusal = explain(box.index, [need.request], box.turn.new_uuid)
            box.undo(start)
            opening = f"Room was found for only {number} of the {count}." if number else _OPENINGS[code]
            detail = f"{opening} {refusal.detail}"
            return Stuck(
                claim=None, host=None, code=code, detail=detail, reasons=refusal.reasons, hint=refusal.hint
            )
        box.tries_left += 1
        need.meet()
        box.kept.add(need.request.claim.uuid)
        hosts.append(box.home(need.request.claim.uuid).name)
        need = need.another()
    return hosts


def _free_up(need: NeedForRoom, most: int) -> str | None:
    """Make the fewest moves after which the need can be met, or say why not."""
    box = need.box
    start = box.mark()
    outlets = box.every_row()
    if need.evictions().min(initial=np.inf) == np.inf or need.exceeds_the_fleet():
        return "no_fit"
    best: Script | None = None
    with box.at_most(_TRIES_TO_FIND), box.trial():
        if clear_for(need, outlets) and box.moves_since(start) <= most:
            best = box.script_since(start)
            most = box.moves_since(start) - 1
    search = Shortest(need, outlets, most)
    code = "search_limit"
    with box.at_most(_TRIES_TO_SHORTEN if best else _TRIES_TO_FIND):
        search.search()
        code = code if box.unsure else "move_limit" if search.was_cut_short else "no_fit"
    best = search.script or best
    if best is None:
        return code
    box.replay(best)
    return None
