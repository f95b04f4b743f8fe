"""Making room on one host by moving a few of its claims away. It is quick at any size, and not exhaustive."""

from collections import Counter

import numpy as np

from earmark.core.index.hosts import Floats, Mask, Rows
from earmark.core.plan.need_for_room import NeedForRoom
from earmark.core.plan.sandbox import Script
from earmark.core.rules.contract import binding_conditions
from earmark.core.rules.groups import ties_of

_HOSTS = 24
_HOSTS_FOR_A_SECOND_MOVE = 3


def clear_for(need: NeedForRoom, outlets: Mask, *, hosts: int = _HOSTS, chains: bool = True) -> bool:
    """Make the fewest moves found, to hosts of `outlets`, after which the need can be met.

    With `chains`, a claim that is in the way and has nowhere to go may have room made for it in turn.
    """
    box = need.box
    start = box.mark()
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
    return not need.request.moves and any(_repack(need, box.index.host(row).uuid, outlets) for row in rows)


def _repack(need: NeedForRoom, root: str, outlets: Mask) -> bool:
    """Move claims from the host's emptiest cards to its other cards, until the need fits."""
    box = need.box
    start = box.mark()
    for tied in reversed(_ties_in_the_way(need, root) if need.request.demand.devices else []):
        for uuid in tied:
            on_a_card = box.home(uuid).uuid == root and box.fleet.claims[uuid].holding.devices
            if on_a_card and box.move_to(uuid, root, outlets) and need.would_fit(root):
                return True
    box.undo(start)
    return False


def _likeliest_first(need: NeedForRoom, bounds: Floats) -> Rows:
    """The hosts of its affinity groups, as no other will do unless those move too, then the easiest."""
    box = need.box
    ties = ties_of(box.fleet, need.request.claim.groups, soft=True)
    members = (uuid for group in ties for uuid in box.fleet.members.get(group.name, ()))
    homes = box.rows_of(host.uuid for m in members for host in box.fleet.hosts_of(box.fleet.claims[m]))
    return np.lexsort((bounds, ~homes))


def _clear(need: NeedForRoom, root: str, outlets: Mask, chained: bool) -> bool:
    box = need.box
    elsewhere = outlets & ~box.rows_of([root])
    tied_sets = _ties_in_the_way(need, root)
    if not chained:
        tied_sets = [tied for tied in tied_sets if box.can_move(tied[0], elsewhere)]
    for tied in sorted(_must_go(need, root, tied_sets), key=lambda tied: -box.size(tied[0])):
        if box.move(tied[0], elsewhere):
            continue
        second = NeedForRoom(box, box.request(tied[0]), elsewhere)
        second.spared |= need.spared
        if not (chained and clear_for(second, outlets, hosts=_HOSTS_FOR_A_SECOND_MOVE, chains=False)):
            return False
        if not second.meet():
            return False
    return need.would_fit(root)


def _ties_in_the_way(need: NeedForRoom, root: str) -> list[list[str]]:
    """The host's claims, and the rivals of the need in its domain. Those best left alone come first."""
    box = need.box
    host = box.fleet.host(root)
    uuids = box.residents(root)
    for condition in binding_conditions(box.fleet, need.request):
        uuids += condition.rivals(host)
    tied_sets = {min(tied): tied for tied in map(box.tied_to, uuids)}.values()
    free = [u for u in tied_sets if not any(box.pinned_by(member) or member in need.spared for member in u)]
    crowds = Counter(device.card for device in box.fleet.devices_on(root))

    def worth_keeping(tied: list[str]) -> tuple[int, int, float]:
        # Keeping those on crowded cards leaves the emptiest card to be cleared.
        cards = (device.card for member in tied for device in box.fleet.claims[member].holding.devices)
        return -len(tied), -min(map(crowds.__getitem__, cards), default=crowds.total()), box.size(tied[0])

    return sorted(free, key=worth_keeping)


def _must_go(need: NeedForRoom, root: str, tied_sets: list[list[str]]) -> list[list[str]]:
    """Take them all away, and put back each that still leaves room. Nothing if even all are too few."""
    box = need.box
    going = []
    with box.trial():
        records = [[box.fleet.claims[member] for member in tied] for tied in tied_sets]
        for claim in (claim for claims in records for claim in claims):
            box.fleet.remove(claim)
        if not need.would_fit(root):
            return []
        for tied, claims in zip(tied_sets, records, strict=True):
            mark = box.mark()
            for claim in claims:
                box.fleet.put(claim)
            if not need.would_fit(root):
                box.undo(mark)
                going.append(tied)
    return going
