"""What one host would have free without some of its claims, and keeping what follows from that."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from earmark.core.cards.states import card_state, card_states
from earmark.core.index import Floats, HostIndex, Mask, Rows
from earmark.core.model import Claim, Device, Fleet, Host
from earmark.core.queue.asks import Ask, Size
from earmark.core.rules.held.moments import lasting_remnants

_ROWS_BETWEEN_CHECKS = 64
_FEW_ROWS = 64
# A number for a host that grows with the sizes that are asked of it, such as when it will have room.
Measure = Callable[[Host, Sequence[Size]], float]


class Vacancy:
    """What one host has free, as claims are supposed to leave it."""

    def __init__(self, fleet: Fleet, host: Host) -> None:
        self._fleet = fleet
        self._host = host
        self.free: dict[str, int] = {}
        for provider in host.providers:
            used = fleet.usage(provider.uuid)
            for name, inventory in provider.inventories.items():
                self.free[name] = self.free.get(name, 0) + max(inventory.capacity - used.get(name, 0), 0)
        self._states = list(card_states(fleet, host))
        self._gone: set[Device] = set()
        self._stale = {device.card for device in host.remnants}

    def leave(self, claim: Claim, sign: int = 1) -> None:
        """With a `sign` of -1, it comes back."""
        root = self._host.uuid
        for uuid, amounts in claim.charges.items():
            if uuid in self._fleet.trees[root]:
                for name, amount in amounts.items():
                    self.free[name] = self.free.get(name, 0) + sign * amount
        for device in claim.devices_on(root):
            (self._gone.add if sign > 0 else self._gone.discard)(device)
            self._stale.add(device.card)

    def let_go(self, claims: Sequence[Claim], sign: int = 1) -> None:
        for claim in claims:
            self.leave(claim, sign)

    def room(self, profile: str) -> int:
        if self._stale:
            self._recut()
        return sum([state.room(profile) for state in self._states])

    def count(self, sizes: Sequence[Size], most: int) -> int:
        """How many claims of these sizes it has room for, up to `most`."""
        total = 0
        for resources, devices in sizes:
            count = most
            for name, amount in resources:
                count = min(count, self.free.get(name, 0) // amount)
            for profile, amount in devices if count else ():
                count = min(count, self.room(profile) // amount)
            total += count
        return min(total, most)

    def _recut(self) -> None:
        host = self._host
        held = self._fleet.devices.get(host.uuid, {})
        lasting = lasting_remnants(host)
        for at, card in enumerate(host.cards):
            if card.address in self._stale:
                devices = [device for device in held.get(card.address, ()) if device not in self._gone]
                devices += [device for device in lasting if device.card == card.address]
                self._states[at] = card_state(card, self._states[at].geometry, devices)
        self._stale.clear()


def by_host(index: HostIndex, key: Hashable, rows: Mask, measure: Callable[[Host], float]) -> Floats:
    """`measure` for these rows, and infinity for the others. What is worked out lasts until its host changes.

    Unlike a column's first reading, this stops at the deadline and goes on from there the next time.
    """
    values = index.vector(key, lambda changed: np.full(len(changed), math.nan))
    for number, row in enumerate(np.flatnonzero(rows & np.isnan(values)).tolist(), 1):
        values[row] = measure(index.host(row))
        if not number % _ROWS_BETWEEN_CHECKS:
            index.give_way()
    return np.where(rows, values, math.inf)


def with_hope(
    index: HostIndex, ask: Ask, rows: Mask, may_leave: Callable[[Claim], bool], key: Hashable
) -> Mask:
    """Those of the rows that have room now, or something that may leave, which is kept for all sizes."""
    if np.count_nonzero(rows) <= _FEW_ROWS:
        return rows

    def is_fixed(host: Host) -> float:
        return not (host.remnants or any(map(may_leave, index.fleet.claims_on(host.uuid))))

    may_change: Mask = by_host(index, ("fixed", key), rows, is_fixed) == 0
    return rows & (may_change | (ask.room_now() > 0))


class LeastFirst:
    """The rows in the order of a measure, with its value. Those where it is infinite are left out.

    Requests differ in their amounts far more than in their devices. So in a large fleet the measure is kept
    for the devices alone, which makes it no larger, and is taken in full only for the rows that are reached.
    `values` has the best that is known so far of every row.
    """

    def __init__(
        self, index: HostIndex, key: Hashable, rows: Mask, sizes: Sequence[Size], measure: Measure
    ) -> None:
        self._index = index
        self._key = key
        self._sizes = tuple(sizes)
        self._measure = measure
        is_rough = np.count_nonzero(rows) > _FEW_ROWS and all(devices for _, devices in sizes)
        self._rough = tuple([((), devices) for _, devices in sizes]) if is_rough else self._sizes
        self.values = self._measured(rows, self._rough)

    def rows(self, ties: Floats | None = None) -> Iterator[tuple[int, float]]:
        values = self.values
        rest = self._in_order(np.flatnonzero(values < math.inf), ties)
        known = rest[:0]
        size = len(rest) if self._rough == self._sizes else _FEW_ROWS
        while len(rest):
            some = rest[:size]
            rest = rest[size:]
            size *= 2
            if self._rough != self._sizes:
                mask = np.zeros(len(values), bool)
                mask[some] = True
                values[some] = self._measured(mask, self._sizes)[some]
            known = self._in_order(np.concatenate([known, some[values[some] < math.inf]]), ties)
            settled = values[known].searchsorted(values[rest[0]], "right") if len(rest) else len(known)
            yield from ((row, values.item(row)) for row in known[:settled].tolist())
            known = known[settled:]

    def _in_order(self, rows: Rows, ties: Floats | None) -> Rows:
        keys = (self.values[rows],) if ties is None else (ties[rows], self.values[rows])
        return rows[np.lexsort(keys)]

    def _measured(self, rows: Mask, sizes: tuple[Size, ...]) -> Floats:
        return by_host(self._index, (self._key, sizes), rows, lambda host: self._measure(host, sizes))
