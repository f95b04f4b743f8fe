"""Which requests are worth an attempt. It lets through all that might succeed, and few others."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Rows, measures
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.lanes import ENDLESS, Kind, Lanes
from earmark.core.queue.order import Order
from earmark.core.rules.held.moments import BORROWER
from earmark.core.rules.held.room import last_start, lasting_spare

# With no more lanes than this, an attempt for each costs less than a closer look.
_FEW_LANES = 24
_HOSTS_TOLD_APART = 8
# What is free of each kind, on every row.
Free = dict[Kind, Floats]


class Sieve:
    """What it notes of failed attempts is good until the line is next stirred, and then it must `forget`.

    One thing lasts longer: a request that `had_no_room` when the line was last gone through can only fit now
    if a host that has changed since can take one of its claims.
    """

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._fleet = index.fleet
        self._line = index.companion(Lanes)
        self._order = index.companion(Order)
        self._gone_through_at = 0
        self._rules_version = -1

    # The front of the line.

    def first(self, taken: Collection[Mask], besides: Collection[str]) -> QueuedRequest | None:
        """The first that is not known to be stopped, and that could use none of the hosts that are `taken`.

        One that is evicting already counts only if there may be room for it now.
        """
        requests = self._line.requests
        if not requests.rows or (taken and sum(is_profile for _, is_profile in self._line.kinds) < 2):
            return None
        lanes = self._worth_trying()
        if taken:
            lanes &= self._apart_from(np.any(list(taken), axis=0))
        places = requests["place"]
        row = int(places.argmin())
        if besides or not lanes[requests["lane"][row]] or requests["is_preempting"][row]:
            places = np.where(lanes.take(requests["lane"]), places, math.inf)
            places[[requests.rows[name] for name in besides]] = math.inf
            places[self._settled_preemptors()] = math.inf
            row = int(places.argmin())
        return None if places[row] == math.inf else self._line.request_at(row)

    def has_room(self, request: QueuedRequest) -> bool:
        lanes = self._line.lanes
        lane = self._lane(request)
        asked = [kind for kind in self._line.kinds if lanes[kind, "one"][lane]]
        return not lanes["is_limited"][lane] and all(
            lanes[kind, "one"][lane] <= free.max(initial=0) and lanes[kind, "all"][lane] <= free.sum()
            for kind, free in self._free(asked).items()
        )

    def is_limited(self, request: QueuedRequest) -> bool:
        return bool(self._line.lanes["is_limited"][self._lane(request)])

    def may_evict(self, request: QueuedRequest) -> bool:
        return bool(self._fleet.line.preemptible) and bool(self._may_evict()[self._lane(request)])

    def was_tried(self, request: QueuedRequest) -> bool:
        return bool(self._line.requests["is_tried"][self._line.requests.rows[request.name]])

    # Those behind it.

    def passers(self, now: float) -> Iterator[QueuedRequest]:
        """One of each lane that might pass those ahead: by guarantee and priority, then shortest first."""
        lanes = self._line.lanes
        requests = self._line.requests
        rows = self._might_pass(now) if requests.rows else ()
        if not len(rows):
            return iter(())
        rows = self._best_of_each_lane(self._best_of_each_lane(np.asarray(rows), "expected"), "place")
        of_rows = requests["lane"][rows]
        tiers = self._order.tiers[2 * lanes["class"][of_rows] + lanes["is_within"][of_rows]]
        rows = rows[np.lexsort((requests["place"][rows], requests["expected"][rows], tiers))]
        return map(self._line.request_at, rows.tolist())

    def preemptors(self, most: int) -> list[QueuedRequest]:
        """The first of some lanes that might find victims, in order. Each set of devices gets its part."""
        requests = self._line.requests
        if not requests.rows or not self._fleet.line.preemptible:
            return []
        is_waiting = ~requests["is_preempting"] & (requests["place"] < math.inf)
        rows = np.flatnonzero(self._may_evict(even_if_failed=True)[requests["lane"]] & is_waiting)
        rows = self._best_of_each_lane(rows, "place")
        rows = rows[np.argsort(requests["place"][rows])]
        devices = self._line.lanes["devices"][requests["lane"][rows]]
        codes = list(dict.fromkeys(devices.tolist()))[:most]
        chosen = np.zeros(len(rows), bool)
        for code in codes:
            chosen[np.flatnonzero(devices == code)[: max(most // len(codes), 2)]] = True
        chosen &= ~self._line.lanes["cannot_evict"][requests["lane"][rows]]
        return [self._line.request_at(row) for row in rows[chosen].tolist()]

    # Notes of what has failed.

    def note_tried(self, request: QueuedRequest) -> None:
        self._line.requests["is_tried"][self._line.requests.rows[request.name]] = True

    def note_stopped(self, request: QueuedRequest) -> None:
        self._line.lanes["is_stopped"][self._lane(request)] = True

    def note_cannot_evict(self, request: QueuedRequest) -> None:
        self._line.lanes["cannot_evict"][self._lane(request)] = True

    def note_cannot_pass(self, request: QueuedRequest, *, only_for_room: bool) -> None:
        """Unless it failed `only_for_room`, a change on any host may help it."""
        lanes = self._line.lanes
        lane = self._lane(request)
        lanes["too_long"][lane] = min(lanes["too_long"][lane], request.duration or ENDLESS)
        lanes["looks_everywhere"][lane] |= not only_for_room

    def note_none_can_pass(self) -> None:
        lanes = self._line.lanes
        requests = self._line.requests
        if len(lanes.rows) > _FEW_LANES:
            unsure = lanes["looks_everywhere"] | lanes["is_mixed"] | lanes["is_limited"]
            requests["had_no_room"][:] = ~unsure[requests["lane"]] & (requests["place"] < math.inf)
            self._gone_through_at = self._index.clock
            self._rules_version = self._fleet.line.rules_version

    def forget(self) -> None:
        self.forget_behind(())
        self._line.lanes["is_stopped"].fill(False)
        self._line.requests["is_tried"].fill(False)

    def forget_behind(self, firsts: Collection[str]) -> None:
        """For when the first in line hold other room than before."""
        lanes = self._line.lanes
        requests = self._line.requests
        theirs = requests["lane"][[requests.rows[name] for name in firsts if name in requests.rows]]
        known = lanes["cannot_evict"][theirs]
        lanes["too_long"].fill(math.inf)
        lanes["cannot_evict"].fill(False)
        lanes["cannot_evict"][theirs] = known

    # Counting.

    def _might_pass(self, now: float) -> Rows | tuple[()]:
        requests = self._line.requests
        free = self._free()
        too_long = self._too_long(now, free, None)
        if not too_long.any():
            return ()
        bounds = too_long[requests["lane"]]
        is_known = self._rules_version == self._fleet.line.rules_version and not self._fleet.sharers
        if is_known and np.count_nonzero(too_long) > _FEW_LANES:
            changed = np.zeros(len(self._index), bool)
            changed[self._index.changed_since(self._gone_through_at)] = True
            on_those = self._too_long(now, free, changed)[requests["lane"]]
            bounds = np.where(requests["had_no_room"], on_those, bounds)
        return np.flatnonzero(requests["duration"] < bounds)

    def _too_long(self, now: float, free: Free, hosts: Mask | None) -> Floats:
        """For each lane, the duration from which none can pass. With `hosts`, by using one of those."""
        index = self._index
        too_long = np.where(self._with_room(free, hosts), self._line.lanes["too_long"], 0)
        if not too_long.any() or not self._fleet.holds:
            return too_long
        lasting = {k: np.minimum(each, index.column(lasting_spare, *k, BORROWER)) for k, each in free.items()}
        # Room that is held is of use until the last hold begins.
        starts = index.column(last_start)
        in_time = np.full(len(too_long), starts.max())
        for kind in (kind for kind in free if kind[1]):
            latest = starts.max(where=free[kind] > 0, initial=-math.inf)
            in_time[
                (self._line.lanes[kind, "one"] > 0) & ~self._line.lanes["is_mixed"] & (in_time > latest)
            ] = latest
        in_time = np.maximum(in_time - now + 1e-3, 0)
        return np.where(self._with_room(lasting, hosts), too_long, np.minimum(too_long, in_time))

    def _free(self, kinds: Collection[Kind] | None = None) -> Free:
        index = self._index
        fleet = self._fleet
        lent = {name for uuid in fleet.sharers for name in fleet.providers[uuid].inventories}
        is_open = index.column(measures.is_open)
        return {
            (name, is_profile): index.column(measures.room if is_profile else measures.free, name) * is_open
            for name, is_profile in (self._line.kinds if kinds is None else kinds)
            if name not in lent
        }

    def _with_room(self, free: Free, hosts: Mask | None = None, among: Mask | bool = True) -> Mask:
        """The lanes for which enough is free in all, and for one claim on one host."""
        lanes = self._line.lanes
        passing: Mask = (lanes["size"] > 0) & ~lanes["is_limited"] & among
        for kind, each in free.items():
            passing &= (lanes[kind, "one"] <= each.max(initial=0)) & (lanes[kind, "all"] <= each.sum())
        if np.count_nonzero(passing) <= _FEW_LANES or not free:
            return passing
        # Cards may be free on one host and CPUs on another.
        unchecked = passing & ~lanes["is_mixed"]
        for kind in sorted(free, key=lambda kind: not kind[1]):
            rows = np.flatnonzero(unchecked & (lanes[kind, "one"] > 0))
            if len(rows):
                unchecked[rows] = False
                having = free[kind] > 0
                passing[rows] = self._fit_a_host(rows, free, having if hosts is None else having & hosts)
        return passing

    def _fit_a_host(self, rows: Rows, free: Free, hosts: Mask) -> Mask:
        asked = np.array([self._line.lanes[kind, "one"][rows] for kind in free])
        offers = np.minimum([each[hosts] for each in free.values()], asked.max(axis=1, keepdims=True))
        fits = np.zeros(len(rows), bool)
        for offer in _best_offers(offers):
            fits |= (asked <= offer).all(axis=0)
        return fits

    def _settled_preemptors(self) -> Rows:
        requests = self._line.requests
        rows = np.flatnonzero(requests["is_preempting"])
        is_settled = requests["is_tried"][rows]
        if not is_settled.all():
            lanes = requests["lane"][rows]
            among = np.zeros(len(self._line.lanes.keys), bool)
            among[lanes] = True
            is_settled |= ~self._with_room(self._free(), among=among)[lanes]
        settled: Rows = rows[is_settled]
        return settled

    def _worth_trying(self) -> Mask:
        lanes = self._line.lanes
        worth: Mask = (lanes["size"] > 0) & ~lanes["is_stopped"]
        if lanes["is_limited"].any():
            worth &= ~lanes["is_limited"] | self._may_evict()
        return worth

    def _may_evict(self, *, even_if_failed: bool = False) -> Mask:
        lanes = self._line.lanes
        ranks = self._fleet.line.preemptible
        if not ranks:
            return np.zeros(len(lanes.keys), bool)
        outranks = lanes["priority"] > min(priority for _, priority in ranks)
        may: Mask = (outranks | lanes["is_within"]) & (lanes["size"] > 0)
        return may if even_if_failed else may & ~lanes["cannot_evict"]

    def _apart_from(self, hosts: Mask) -> Mask:
        """The lanes all of whose claims ask for a profile which none of these hosts offers."""
        lanes = self._line.lanes
        apart = np.zeros(len(lanes.keys), bool)
        for kind in self._line.kinds:
            name, is_profile = kind
            if is_profile and not self._index.column(measures.least_share, name)[: len(hosts)][hosts].any():
                apart |= lanes[kind, "one"] > 0
        apart &= ~lanes["is_mixed"]
        return apart

    def _best_of_each_lane(self, rows: Rows, column: str) -> Rows:
        if len(rows) < 2:
            return rows
        values = self._line.requests[column][rows]
        lanes = self._line.requests["lane"][rows]
        least = np.full(len(self._line.lanes.keys), math.inf)
        np.minimum.at(least, lanes, values)
        best: Rows = rows[values == least[lanes]]
        return best

    def _lane(self, request: QueuedRequest) -> int:
        return self._line.lanes.rows[request.shape]


def _best_offers(offers: Floats) -> Iterator[Floats]:
    """A few columns, one of which is at least as large in every kind as any given column."""
    scale = np.maximum(offers.max(axis=1, keepdims=True, initial=0), 1)
    for _ in range(_HOSTS_TOLD_APART):
        if not offers.size:
            return
        best = offers[:, [int((offers / scale).sum(axis=0).argmax())]]
        yield best
        offers = offers[:, (offers > best).any(axis=0)]
    if offers.size:
        yield offers.max(axis=1, keepdims=True)
