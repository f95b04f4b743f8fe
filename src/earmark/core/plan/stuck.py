"""Why a claim stays where it is."""

import numpy as np
from msgspec.structs import replace

from earmark.core.explain import explain
from earmark.core.index.hosts import Mask
from earmark.core.model.request import JointMove
from earmark.core.plan.sandbox import Sandbox
from earmark.core.rules.groups import groups_of
from earmark.core.wire.plans import Stuck

# A refusal costs as much as a hundred moves, so only this many kinds of claim get a full one.
_EXPLAINED_KINDS = 50
_TRIES_TO_EXPLAIN = 100
_WORDS = {
    "move_in_progress": "is being moved already. Confirm or revert that first.",
    "kept": "is to be kept where it is.",
    "host_silent": "may still be running on its host, which is silent. Once that is fenced, set it down.",
    "search_limit": "found no host before the search ran out of steps. Plan again after these moves.",
    "move_limit": "was not reached within the limit of moves. Plan again after these moves.",
    "no_fit": "fits on no other host.",
}


def stuck_as(box: Sandbox, uuid: str, code: str) -> Stuck:
    label = box.fleet.claims[uuid].label
    return Stuck(claim=label, host=box.home(uuid).name, code=code, detail=f"{label!r} {_WORDS[code]}")


def why_stuck(box: Sandbox, uuids: list[str], within: Mask) -> list[Stuck]:
    """For claims that were tried and found no host `within`."""
    barred = frozenset(filter(None, (box.index.roots[row] for row in np.flatnonzero(~within).tolist())))
    explained: dict[object, Stuck] = {}
    stuck = []
    for uuid in uuids:
        entry = stuck_as(
            box, uuid, box.pinned_by(uuid) or ("search_limit" if uuid in box.unsure else "no_fit")
        )
        if entry.code == "no_fit":
            request = box.request(uuid)
            kind = request.demand, request.claim.groups, request.claim.partitions, request.avoid
            if kind not in explained and len(explained) < _EXPLAINED_KINDS:
                box.tries_left += _TRIES_TO_EXPLAIN
                with box.at_most(_TRIES_TO_EXPLAIN), box.trial():
                    entry = _explained(box, uuid, within, barred)
                explained[kind] = entry
            elif kind in explained:
                first = explained[kind]
                entry.code = first.code
                entry.reasons = first.reasons
                entry.hint = first.hint
                entry.detail = f"As for {first.claim!r}: {first.detail}"
        stuck.append(entry)
    return stuck


def _explained(box: Sandbox, uuid: str, within: Mask, barred: frozenset[str]) -> Stuck:
    entry = stuck_as(box, uuid, "no_fit")
    members = box.tied_to(uuid)
    for member in members:
        if code := box.pinned_by(member):
            entry.code = code
            entry.detail = f"{entry.claim!r} must stay with its group. {stuck_as(box, member, code).detail}"
            return entry
    # What keeps a claim that could move from doing so is a soft rule, so those are explained as hard ones.
    if box.can_move(uuid, within):
        for group in groups_of(box.fleet, box.fleet.claims[uuid].groups):
            box.fleet.put(replace(group, hard=True))
        if box.can_move(uuid, within):
            entry.detail = f"{entry.claim!r} could move, but no move was found that would help."
            return entry
    requests = [box.request(member, joint=JointMove(members, "probe")) for member in members]
    refusal = explain(box.index, [replace(w, avoid=w.avoid | barred) for w in requests], box.turn.new_uuid)
    entry.detail = refusal.detail
    entry.reasons = refusal.reasons
    entry.hint = refusal.hint
    return entry
