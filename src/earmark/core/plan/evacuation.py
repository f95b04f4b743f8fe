"""Getting claims off hosts, when no other claim moves."""

from contextlib import suppress

from msgspec.structs import replace

from earmark.core.index.hosts import Mask
from earmark.core.model.request import DEFAULT_RANKING, JointMove
from earmark.core.plan import sizes
from earmark.core.plan.sandbox import Sandbox
from earmark.errors import SearchLimit

_REORDERINGS = 3
_JOINT_CLAIMS = 64


def evacuate(
    box: Sandbox, roots: list[str], within: Mask, ranking: str = DEFAULT_RANKING, *, thorough: bool = True
) -> list[str]:
    """Move all that can be moved from these hosts to others `within`. Returns the claims that are left.

    The largest go first. If that strands some, a `thorough` search tries other orders, then all at once.
    """
    within = within & ~box.rows_of(roots)
    start = box.mark()
    order = sorted(residents_of(box, roots), key=lambda uuid: (not _has_devices(box, uuid), -box.size(uuid)))
    left = stranded = _attempt(box, roots, order, within, ranking, {})
    if not thorough or all(box.pinned_by(uuid) for uuid in left):
        return left
    best = box.script_since(start)
    box.undo(start)
    try:
        hopeless = {uuid for uuid in left if not box.can_move(uuid, within)}
        for turn in range(_REORDERINGS + 1):
            if len(left) <= len(hopeless):
                break
            order = list(dict.fromkeys([*stranded, *order]))
            targets = _joint_targets(box, order, hopeless, within) if turn == _REORDERINGS else {}
            with box.trial():
                stranded = _attempt(box, roots, order, within, "spread" if turn % 2 else ranking, targets)
                if len(stranded) < len(left):
                    best = box.script_since(start)
                    left = stranded
    finally:
        box.replay(best)
    return left


def _attempt(
    box: Sandbox, roots: list[str], order: list[str], within: Mask, ranking: str, targets: dict[str, str]
) -> list[str]:
    leaving = set(roots)
    for uuid in order:
        if box.home(uuid).uuid not in leaving or box.pinned_by(uuid):
            continue
        if not (uuid in targets and box.move_to(uuid, targets[uuid], within)):
            _move_with_family(box, uuid, within, ranking)
    return residents_of(box, roots)


def _move_with_family(box: Sandbox, uuid: str, within: Mask, ranking: str) -> bool:
    """Those that soft affinity ties to the claim follow it, to a host that holds them all if any does."""
    family = [member for member in box.tied_to(uuid, soft=True) if not box.pinned_by(member)]
    if len(family) <= len(box.tied_to(uuid)):
        return box.move(uuid, within, ranking)
    roomy = within & sizes.holding(box.index, [box.request(member).claim for member in family])
    if not box.move(uuid, roomy, ranking):
        return box.move(uuid, within, ranking)
    for member in family:
        if box.home(member) is not box.home(uuid):
            box.move_to(member, box.home(uuid).uuid, within)
    return True


def residents_of(box: Sandbox, roots: list[str]) -> list[str]:
    return list(dict.fromkeys(uuid for root in roots for uuid in box.residents(root)))


def _has_devices(box: Sandbox, uuid: str) -> bool:
    return bool(box.fleet.claims[uuid].holding.devices)


def _joint_targets(box: Sandbox, order: list[str], hopeless: set[str], within: Mask) -> dict[str, str]:
    """A host for each claim such that all fit together, or none."""
    uuids = [uuid for uuid in order if uuid not in hopeless and not box.pinned_by(uuid)]
    if not 1 < len(uuids) <= _JOINT_CLAIMS:
        return {}
    with box.trial(), suppress(SearchLimit):
        tied = JointMove(uuids, "joint")
        requests = [replace(box.request(uuid), joint=tied) for uuid in uuids]
        for _ in range(20 * len(uuids)):
            box.spend()
        claims = box.turn.placer().place(requests, within=dict.fromkeys(uuids, within))
        return {c.uuid: c.move.holding.host for c in claims or () if c.move and c.move.holding.host}
    return {}
