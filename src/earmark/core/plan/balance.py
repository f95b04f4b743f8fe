"""The goal `balance`: relieve whatever is busiest on any host, again and again, by the best move for it."""

from collections.abc import Iterator, Mapping

import numpy as np

from earmark.core.index import EVERY_ROW, Floats, Mask
from earmark.core.plan import sizes
from earmark.core.plan.breakage import GroupBaseline
from earmark.core.plan.sandbox import Sandbox
from earmark.core.rules import conditions_of

# A load that is at least this share of another is as good as level with it.
_LEVEL = 0.9
_HOSTS_FOR_A_CLAIM = 4
_ROUNDING = 1e-9


def balance(box: Sandbox, scope: Mask, most: int) -> bool:
    """No claim moves twice, and no soft rule is broken. False if the limit of moves stopped it.

    Each dimension of a host counts by itself, so a card that must stay full does not hide its host's memory.
    """
    start = box.mark()
    hosts = scope & box.open_hosts()
    found = {name for row in np.flatnonzero(hosts).tolist() for name in sizes.dimensions(box.index.host(row))}
    dimensions = sorted(found)
    unsettled = np.tile(hosts, (len(dimensions), 1))
    while unsettled.any():
        box.index.deadline.check()
        loads = np.array([_loads(box, dimension) for dimension in dimensions])
        at, row = divmod(int(np.where(unsettled, loads, -1).argmax()), len(hosts))
        lighter = hosts & (loads[at] < _LEVEL * loads[at, row])
        mark = box.mark()
        if not lighter.any():
            unsettled[at] = False
        elif not _relieve(box, row, dimensions[at], lighter):
            unsettled[at, row] = False
        elif box.moves_since(start) > most:
            box.undo(mark)
            return False
        else:
            box.kept.update(hop.claim.uuid for hop in box.steps[-1])
    return True


def _loads(box: Sandbox, dimension: str) -> Floats:
    return box.index.column(sizes.load_of, dimension)


def _relieve(box: Sandbox, row: int, dimension: str, lighter: Mask) -> bool:
    """Make a move that lowers this load, and after which every load that it raised is below where it was."""
    peak = _loads(box, dimension)[row] - _ROUNDING
    for predicted, uuid, target in sorted(_options(box, row, dimension, lighter)):
        if predicted >= peak:
            break
        baseline = GroupBaseline(box.fleet, [uuid])
        mark = box.mark()
        if box.move_to(uuid, box.index.host(target).uuid, lighter):
            arrivals = [
                (box.fleet.claims[hop.claim.uuid], box.fleet.host(hop.target)) for hop in box.steps[-1]
            ]
            raised = (
                sizes.load_of(box.index, host, name)
                for claim, host in arrivals
                for name in sizes.amounts(box.index, [claim], host)
            )
            if max(raised, default=0) < peak and baseline.holds():
                return True
            box.undo(mark)
    return False


def _options(box: Sandbox, row: int, dimension: str, lighter: Mask) -> Iterator[tuple[float, str, int]]:
    """(the larger of the two loads afterwards, claim, target) for the best targets of each kind of claim."""
    index = box.index
    host = index.host(row)
    requests = [box.request(uuid) for uuid in box.residents(host.uuid) if not box.pinned_by(uuid)]
    for request in {(r.demand, r.claim.groups, r.claim.partitions): r for r in requests}.values():
        box.spend()
        moved = sizes.amounts(index, map(box.fleet.claims.__getitem__, box.tied_to(request.claim.uuid)), host)
        if dimension not in moved:
            continue
        source = (sizes.used(index, host, dimension) - moved[dimension]) / max(
            sizes.total(index, host, dimension), 1
        )
        usable = lighter & box.open_hosts(request.native)
        for condition in conditions_of(box.fleet, request):
            usable &= condition.allows(index, EVERY_ROW)
        after = np.where(usable, _loads_with(box, moved), np.inf)
        nearest = np.argpartition(after, _HOSTS_FOR_A_CLAIM)[:_HOSTS_FOR_A_CLAIM]
        for target in sorted(map(int, nearest)):
            # Of two targets that leave the source as the larger load, the emptier is better.
            yield max(source, after[target]) + after[target] * _ROUNDING / 10, request.claim.uuid, target


def _loads_with(box: Sandbox, moved: Mapping[str, float]) -> Floats:
    """For every row, the highest of the loads that these amounts would raise."""
    column = box.index.column
    loads = [
        (column(sizes.used, name) + n) / np.maximum(column(sizes.total, name), 1) for name, n in moved.items()
    ]
    highest: Floats = np.max(loads, axis=0)
    return highest
