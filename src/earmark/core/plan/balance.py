"""The goal `balance`: relieve the busiest host, again and again, by the move that evens it out best."""

from collections.abc import Iterator

import numpy as np

from earmark.core.index.hosts import Floats, Mask
from earmark.core.place import narrowing, shortlist
from earmark.core.plan import sizes
from earmark.core.plan.breakage import GroupBaseline
from earmark.core.plan.sandbox import Sandbox

# A host whose load is at least this share of another's is as good as level with it.
_LEVEL = 0.9
_HOSTS_FOR_A_CLAIM = 4
_ROUNDING = 1e-9


def balance(box: Sandbox, scope: Mask, most: int) -> bool:
    """No claim moves twice, and no soft rule is broken. False if the limit of moves stopped it."""
    start = box.mark()
    hosts = scope & box.open_hosts()
    unsettled = hosts.copy()
    while unsettled.any():
        loads = _loads(box)
        row = int(np.where(unsettled, loads, -1).argmax())
        lighter = hosts & (loads < _LEVEL * loads[row])
        if not lighter.any():
            break
        mark = box.mark()
        if not _relieve(box, row, lighter):
            unsettled[row] = False
        elif box.moves_since(start) > most:
            box.undo(mark)
            return False
        else:
            box.kept.update(hop.claim.uuid for hop in box.steps[-1])
    return True


def _loads(box: Sandbox) -> Floats:
    box.index.refresh()
    return box.index.column(sizes.load)


def _relieve(box: Sandbox, row: int, lighter: Mask) -> bool:
    """Make a move after which every host that it touched is less loaded than this one was."""
    peak = _loads(box)[row] - _ROUNDING
    for predicted, uuid, target in sorted(_options(box, row, lighter)):
        if predicted >= peak:
            break
        standard = GroupBaseline(box.fleet, [uuid])
        mark = box.mark()
        if box.move_to(uuid, box.index.host(target).uuid, lighter):
            touched = box.rows_of(root for hop in box.steps[-1] for root in (hop.source, hop.target))
            if _loads(box)[touched].max() < peak and standard.holds():
                return True
            box.undo(mark)
    return False


def _options(box: Sandbox, row: int, lighter: Mask) -> Iterator[tuple[float, str, int]]:
    """(the larger of the two loads afterwards, claim, target) for the best targets of each kind of claim."""
    index = box.index
    host = box.index.host(row)
    requests = [box.request(uuid) for uuid in box.residents(host.uuid) if not box.pinned_by(uuid)]
    for request in {(w.demand, w.claim.groups, w.claim.partitions): w for w in requests}.values():
        box.spend()
        unit = [box.fleet.claims[member] for member in box.unit(request.claim.uuid)]
        moved = sizes.amounts(index, unit, host)
        after = _loads(box).copy()
        for dimension, amount in moved.items():
            used = index.column(sizes.used, dimension)
            total = index.column(sizes.total, dimension)
            after = np.maximum(after, (used + amount) / np.maximum(total, 1))
        source = max(
            (sizes.used(index, host, d) - moved.get(d, 0)) / max(sizes.total(index, host, d), 1)
            for d in sizes.dimensions(host) or [sizes.CARDS]
        )
        usable = lighter & (shortlist.shape_scores(index, request) < np.inf)
        for standing in narrowing.standings(box.fleet, request):
            usable &= narrowing.admitted(index, standing)
        after[~usable] = np.inf
        nearest = np.argpartition(after, _HOSTS_FOR_A_CLAIM)[:_HOSTS_FOR_A_CLAIM]
        for target in sorted(map(int, nearest)):
            # Of two targets that leave the source as the larger load, the emptier is better.
            yield max(source, after[target]) + after[target] * _ROUNDING / 10, request.claim.uuid, target
