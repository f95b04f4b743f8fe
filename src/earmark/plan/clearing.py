"""Making room on one host by moving a few of its claims away. It is quick at any size, and not exhaustive."""

from collections import Counter

import numpy as np

from earmark.plan.needs import Need
from earmark.plan.sandbox import Script
from earmark.search.index import Floats, Mask, Rows

_HOSTS = 24
_HOSTS_FOR_A_SECOND_MOVE = 3


def clear_for(need: Need, outlets: Mask, *, hosts: int = _HOSTS, chains: bool = True) -> bool:
    """Make the fewest moves found, to hosts of `outlets`, after which the need can be met.

    With `chains`, a claim that is in the way and has nowhere to go may have room made for it in turn.
    """
    box, start, bounds = need.box, need.box.mark(), np.maximum(need.evictions(), 1)
    rows = [int(row) for row in _likeliest_first(need, bounds)[:hosts] if bounds[row] < np.inf]
    best: Script | None = None
    fewest = np.inf
    for chained in (False, True) if chains else (False,):
        for row in rows:
            if bounds[row] + chained < fewest:
                with box.trial():
                    cleared = _clear(need, box.index.site(row).uuid, outlets, chained)
                    if cleared and box.moves_since(start) < fewest:
                        best, fewest = box.script_since(start), box.moves_since(start)
        if best is not None:
            box.replay(best)
            return True
    return False


def _likeliest_first(need: Need, bounds: Floats) -> Rows:
    """The hosts of its affinity groups, as no other will do unless those move too, then the easiest."""
    box = need.box
    groups = (box.fleet.groups.get(name) for name in need.want.claim.groups)
    members = (m for g in groups if g and g.policy == "affinity" for m in box.fleet.members.get(g.name, ()))
    homes = box.rows_of(site.uuid for m in members for site in box.fleet.sites_of(box.fleet.claims[m]))
    return np.lexsort((bounds, ~homes))


def _clear(need: Need, root: str, outlets: Mask, chained: bool) -> bool:
    box, elsewhere = need.box, outlets & ~need.box.rows_of([root])
    units = _units_in_the_way(need, root)
    if not chained:
        units = [unit for unit in units if box.can_move(unit[0], elsewhere)]
    for unit in sorted(_must_go(need, root, units), key=lambda unit: -box.size(unit[0])):
        if box.move(unit[0], elsewhere):
            continue
        second = Need(box, box.want(unit[0]), elsewhere)
        second.spared |= need.spared
        if not (chained and clear_for(second, outlets, hosts=_HOSTS_FOR_A_SECOND_MOVE, chains=False)):
            return False
        if not second.meet():
            return False
    return need.would_fit(root)


def _units_in_the_way(need: Need, root: str) -> list[list[str]]:
    """The host's claims, and the rivals of the need in its domain. Those best left alone come first."""
    box, site = need.box, need.box.fleet.site(root)
    uuids = box.residents(root)
    for group in filter(None, map(box.fleet.groups.get, need.want.claim.groups)):
        if group.hard and group.policy in ("anti-affinity", "partition") and group.scope in site.labels:
            uuids += box.fleet.census(group).seats.get(site.labels[group.scope], ())
    units = {min(unit): unit for unit in map(box.unit, uuids)}.values()
    free = [u for u in units if not any(box.pinned_by(member) or member in need.spared for member in u)]
    crowds = Counter(device.card for device in box.fleet.devices_on(root))

    def worth_keeping(unit: list[str]) -> tuple[int, int, float]:
        # Keeping those on crowded cards leaves the emptiest card to be cleared.
        cards = (device.card for member in unit for device in box.fleet.claims[member].holding.devices)
        return -len(unit), -min(map(crowds.__getitem__, cards), default=crowds.total()), box.size(unit[0])

    return sorted(free, key=worth_keeping)


def _must_go(need: Need, root: str, units: list[list[str]]) -> list[list[str]]:
    """Take them all away, and put back each that still leaves room. Nothing if even all are too few."""
    box, going = need.box, []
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
