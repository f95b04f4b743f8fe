"""Making room on one host by moving a few of its claims away. It is quick at any size, and not exhaustive."""

from collections import Counter

import numpy as np

from earmark.core.index.hosts import Floats, Mask, Rows
from earmark.core.plan.needs import NeedForRoom
from earmark.core.plan.sandbox import Script

_HOSTS = 24
_HOSTS_FOR_A_SECOND_MOVE = 3


def clear_for(need: NeedForRoom, outlets: Mask, *, hosts: int = _HOSTS, chains: bool = True) -> bool:
    """Make the fewest moves found, to hosts of `outlets`, after which the need can be met.

    With `chains`, a claim that is in the way and has nowhere to go may have room made for it in turn.
    """
    box = need.box
    start = need.box.mark()
    bounds = np.maximum(need.evictions(), 1)
    rows = [int(row) for row in _likeliest_first(need, bounds)[:hosts] if bounds[row] < np.inf]
    best: Script | None = None
    fewest = np.inf
    for chained in (False, True) if chains else (False,):
        for row in rows:
            if bounds[row] + chained < fewest:
                with box.trial():
                    cleared = _clear(need, box.index.host(row).uuid, outlets, chained)
                    if cleared and box.moves_since(start) < fewest:
                        best = box.script_since(start)
                        fewest = box.moves_since(start)
        if best is not None:
            box.replay(best)
            return True
    return False


def _likeliest_first(need: NeedForRoom, bounds: Floats) -> Rows:
    """The hosts of its affinity groups, as no other will do unless those move too, then the easiest."""
    box = need.box
    groups = (box.fleet.groups.get(name) for name in need.request.claim.groups)
    members = (m for g in groups if g and g.policy == "affinity" for m in box.fleet.members.get(g.name, ()))
    homes = box.rows_of(host.uuid for m in members for host in box.fleet.hosts_of(box.fleet.claims[m]))
    return np.lexsort((bounds, ~homes))


def _clear(need: NeedForRoom, root: str, outlets: Mask, chained: bool) -> bool:
    box = need.box
    elsewhere = outlets & ~need.box.rows_of([root])
    units = _units_in_the_way(need, root)
    if not chained:
        units = [unit for unit in units if box.can_move(unit[0], elsewhere)]
    for unit in sorted(_must_go(need, root, units), key=lambda unit: -box.size(unit[0])):
        if box.move(unit[0], elsewhere):
            continue
        second = NeedForRoom(box, box.request(unit[0]), elsewhere)
        second.spared |= need.spared
        if not (chained and clear_for(second, outlets, hosts=_HOSTS_FOR_A_SECOND_MOVE, chains=False)):
            return False
        if not second.meet():
            return False
    return need.would_fit(root)


def _units_in_the_way(need: NeedForRoom, root: str) -> list[list[str]]:
    """The host's claims, and the rivals of the need in its domain. Those best left alone come first."""
    box = need.box
    host = need.box.fleet.host(root)
    uuids = box.residents(root)
    for group in filter(None, map(box.fleet.groups.get, need.request.claim.groups)):
        if group.hard and group.policy in ("anti-affinity", "partition") and group.scope in host.labels:
            uuids += box.fleet.census(group).seats.get(host.labels[group.scope], ())
    units = {min(unit): unit for unit in map(box.unit, uuids)}.values()
    free = [u for u in units if not any(box.pinned_by(member) or member in need.spared for member in u)]
    crowds = Counter(device.card for device in box.fleet.devices_on(root))

    def worth_keeping(unit: list[str]) -> tuple[int, int, float]:
        # Keeping those on crowded cards leaves the emptiest card to be cleared.
        cards = (device.card for member in unit for device in box.fleet.claims[member].holding.devices)
        return -len(unit), -min(map(crowds.__getitem__, cards), default=crowds.total()), box.size(unit[0])

    return sorted(free, key=worth_keeping)


def _must_go(need: NeedForRoom, root: str, units: list[list[str]]) -> list[list[str]]:
    """Take them all away, and put back each that still leaves room. Nothing if even all are too few."""
    box = need.box
    going = []
    with box.trial():
        records = [[box.fleet.claims[member] for member in unit] for unit in units]
        for claim in (claim for claims in records for claim in claims):
            box.fleet.remove(claim)
        if not need.would_fit(root):
            return []
        for unit, claims in zip(units, records, strict=True):
            mark = box.mark()
            for claim in claims:
                box.fleet.put(claim)
            if not need.would_fit(root):
                box.undo(mark)
                going.append(unit)
    return going
