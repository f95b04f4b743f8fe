"""The line in its order, as columns, so that a pass over 100,000 requests takes a millisecond.

Requests of one shape form a lane. They differ only in age and duration, so when one does not fit, none of its
lane fits that would stay as long.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Rows, measures
from earmark.core.model import Demand
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.asks import alternatives_of
from earmark.core.queue.members import demands_of
from earmark.core.queue.rights import Asked, Shares
from earmark.core.queue.table import Table
from earmark.core.quota import usage_of
from earmark.core.rules.held.moments import BORROWER
from earmark.core.rules.held.room import last_start, lasting_spare

# The duration of a request that states none.
_ENDLESS = 1e300
# A request's place in the order is its lane's rank times this, plus its serial.
_SERIALS = float(1 << 36)
_BETWEEN_CHECKS = 512
_FEW = 4
# A class or a profile, and whether it is a profile.
Kind = tuple[str, bool]


class _Lane(NamedTuple):
    project: str | None
    preemptible: bool
    demands: list[tuple[Demand, int]]


class Order:
    """It follows the records. What it notes of attempts only saves work, and `forget_attempts` drops it."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._fleet = index.fleet
        self._unread = dict.fromkeys(index.fleet.requests)
        self._clear()

    def _clear(self) -> None:
        self._requests = requests = Table[str]()
        self._lanes = lanes = Table[str]()
        for name, blank in (("lane", 0), ("is_tried", False), ("is_preempting", False)):
            requests.column(name, blank)
        for name in ("serial", "place", "duration", "expected"):
            requests.column(name, math.inf)
        for name in ("size", "class", "rank"):
            lanes.column(name, 0)
        for name in ("is_within", "is_limited", "is_stopped", "cannot_evict"):
            lanes.column(name, False)
        lanes.column("too_long", math.inf)
        self._about: dict[str, _Lane] = {}
        self._kinds: Counter[Kind] = Counter()
        # A class is a project and a priority.
        self._classes: dict[tuple[str | None, int], int] = {}
        self._ranks: Rows = np.zeros(0, np.intp)
        self._tiers: Floats = np.zeros(0)
        self._lanes_of: dict[str | None, dict[str, None]] = {}
        self._standings: dict[str | None, Hashable] = {}
        self._unjudged: dict[str, None] = {}
        self._unplaced: list[str] = []
        self._ordered_at: int | None = None

    def __len__(self) -> int:
        return len(self._requests.rows)

    def keep_up(self) -> None:
        """Read the requests that have changed, and put the line in order."""
        line = self._fleet.line
        if line.changed:
            self._unread.update(line.changed)
            line.changed.clear()
        while self._unread:
            self._read(self._unread.popitem()[0])
            self._pause(len(self._unread))
        if not self._requests.rows:
            if len(self._requests.keys) > _BETWEEN_CHECKS or len(self._classes) > _BETWEEN_CHECKS:
                self._clear()
            self._unplaced.clear()
            return
        if self._unjudged or line.stirred or self._ordered_at != self._index.clock:
            self._rank_lanes()
            self._ordered_at = self._index.clock
        requests = self._requests
        while self._unplaced:
            if (row := requests.rows.get(self._unplaced.pop())) is not None:
                rank = self._lanes["rank"][requests["lane"][row]]
                requests["place"][row] = rank * _SERIALS + requests["serial"][row]

    # Reading the order.

    def place_of(self, name: str) -> int | None:
        row = self._requests.rows.get(name)
        places = self._requests["place"]
        return None if row is None else int(np.count_nonzero(places < places[row])) + 1

    def places_of(self, names: Sequence[str]) -> list[int | None]:
        rows = [self._requests.rows.get(name) for name in names]
        places = self._requests["place"]
        in_order = np.sort(places)
        return [None if row is None else int(in_order.searchsorted(places[row])) + 1 for row in rows]

    def front(self, count: int) -> list[QueuedRequest]:
        """The first so many in line."""
        places = self._requests["place"]
        count = min(count, len(self))
        if count <= 0:
            return []
        rows = _least_few(places, count) if count <= _FEW else np.argpartition(places, count - 1)[:count]
        return [self._request_at(row) for row in rows[np.argsort(places[rows])].tolist()]

    def all_of(self, projects: set[str]) -> Iterator[tuple[int, QueuedRequest]]:
        """The requests of some projects in order, each with its place in the whole line."""
        lanes = np.zeros(len(self._lanes.keys), bool)
        lanes[[self._lanes.rows[shape] for p in projects for shape in self._lanes_of.get(p, ())]] = True
        rows = np.argsort(self._requests["place"])[: len(self)]
        for at in np.flatnonzero(lanes[self._requests["lane"][rows]]).tolist() if len(self) else ():
            yield at + 1, self._request_at(int(rows[at]))

    def count_of(self, projects: set[str]) -> int:
        shapes = (shape for project in projects for shape in self._lanes_of.get(project, ()))
        return int(self._lanes["size"][[self._lanes.rows[shape] for shape in shapes]].sum())

    def lane_of(self, request: QueuedRequest) -> int:
        return self._lanes.rows[request.shape]

    def has_several_profiles(self) -> bool:
        return sum(is_profile for _, is_profile in self._kinds) > 1

    def is_limited(self, request: QueuedRequest) -> bool:
        return bool(self._lanes["is_limited"][self.lane_of(request)])

    def asked_by(self, shares: Shares, shape: str) -> Asked:
        """A need counts as its first choice."""
        demands = self._about[shape].demands
        return shares.asked_by((next(alternatives_of(self._index, d), d), count) for d, count in demands)

    # Choosing what to try.

    def first(self, lanes: Mask, besides: Collection[str] = ()) -> QueuedRequest | None:
        """The first of these lanes. One that is evicting already counts only if there may be room now."""
        requests = self._requests
        places = requests["place"]
        row = int(places.argmin())
        if not lanes.any():
            return None
        if besides or not lanes[requests["lane"][row]] or requests["is_preempting"][row]:
            is_settled = requests["is_preempting"] & (
                requests["is_tried"] | ~self.with_room()[requests["lane"]]
            )
            is_settled[[requests.rows[name] for name in besides]] = True
            places = np.where(lanes[requests["lane"]] & ~is_settled, places, math.inf)
            row = int(places.argmin())
        return None if places[row] == math.inf else self._request_at(row)

    def worth_trying(self) -> Mask:
        """The lanes that their limits leave a chance: they are within them, or may evict."""
        lanes = self._lanes
        worth: Mask = (lanes["size"] > 0) & ~lanes["is_stopped"]
        if lanes["is_limited"].any():
            worth &= ~lanes["is_limited"] | self._may_evict()
        return worth

    def has_room(self, request: QueuedRequest) -> bool:
        return bool(self.with_room()[self.lane_of(request)])

    def with_room(self, *, lasting: bool = False) -> Mask:
        """The lanes for which enough is free, on one host and in all. If `lasting`, beside what is held."""
        index = self._index
        lanes = self._lanes
        fleet = self._fleet
        lent = {name for uuid in fleet.sharers for name in fleet.providers[uuid].inventories}
        is_open = index.column(measures.is_open)
        passing: Mask = (lanes["size"] > 0) & ~lanes["is_limited"]
        for kind in self._kinds:
            name, is_profile = kind
            if name in lent:
                continue
            free = index.column(measures.room if is_profile else measures.free, name) * is_open
            if lasting:
                free = np.minimum(free, index.column(lasting_spare, name, is_profile, BORROWER))
            passing &= (lanes[kind, "one"] <= free.max(initial=0)) & (lanes[kind, "all"] <= free.sum())
        return passing

    def passers(self, now: float) -> list[QueuedRequest]:
        """One request of each lane that might pass those ahead: by guarantee and priority, shortest first."""
        lanes = self._lanes
        requests = self._requests
        too_long = np.where(self.with_room(), lanes["too_long"], 0)
        if too_long.any() and self._fleet.holds:
            in_time = max(self._index.column(last_start).max() - now + 1e-3, 0)
            too_long = np.where(self.with_room(lasting=True), too_long, np.minimum(too_long, in_time))
        if not too_long.any():
            return []
        rows = np.flatnonzero(requests["duration"] < too_long[requests["lane"]])
        rows = self._best_of_each_lane(self._best_of_each_lane(rows, "expected"), "place")
        of_rows = requests["lane"][rows]
        tiers = self._tiers[2 * lanes["class"][of_rows] + lanes["is_within"][of_rows]]
        rows = rows[np.lexsort((requests["place"][rows], requests["expected"][rows], tiers))]
        return [self._request_at(row) for row in rows.tolist()]

    def preemptors(self, most: int) -> list[QueuedRequest]:
        """The first of each lane that might find victims, in order."""
        requests = self._requests
        lanes = self._may_evict()
        if not lanes.any():
            return []
        rows = np.flatnonzero(
            lanes[requests["lane"]] & ~requests["is_preempting"] & (requests["place"] < math.inf)
        )
        rows = self._best_of_each_lane(rows, "place")
        return [self._request_at(row) for row in rows[np.argsort(requests["place"][rows])][:most].tolist()]

    def apart_from(self, hosts: Mask) -> Mask:
        """The lanes that ask for a profile which none of these hosts offers."""
        apart = np.zeros(len(self._lanes.keys), bool)
        for kind in self._kinds:
            name, is_profile = kind
            if is_profile and not self._index.column(measures.least_share, name)[hosts].any():
                apart |= self._lanes[kind, "one"] > 0
        return apart

    # Notes of what has failed since anything last changed.

    def was_tried(self, request: QueuedRequest) -> bool:
        return bool(self._requests["is_tried"][self._requests.rows[request.name]])

    def may_evict(self, request: QueuedRequest) -> bool:
        return bool(self._may_evict()[self.lane_of(request)])

    def note_tried(self, request: QueuedRequest) -> None:
        self._requests["is_tried"][self._requests.rows[request.name]] = True

    def note_stopped(self, request: QueuedRequest) -> None:
        self._lanes["is_stopped"][self.lane_of(request)] = True

    def note_cannot_pass(self, request: QueuedRequest) -> None:
        too_long = self._lanes["too_long"]
        lane = self.lane_of(request)
        too_long[lane] = min(too_long[lane], request.duration or _ENDLESS)

    def note_cannot_evict(self, request: QueuedRequest) -> None:
        self._lanes["cannot_evict"][self.lane_of(request)] = True

    def forget_attempts(self, *, only_passing: bool = False) -> None:
        self._lanes["too_long"].fill(math.inf)
        if not only_passing:
            self._lanes["cannot_evict"].fill(False)
            self._lanes["is_stopped"].fill(False)
            self._requests["is_tried"].fill(False)
            self._ordered_at = None

    def _may_evict(self) -> Mask:
        lanes = self._lanes
        ranks = self._fleet.line.preemptible
        if not ranks:
            return np.zeros(len(lanes.keys), bool)
        outranks = lanes.column("priority", 0) > min(priority for _, priority in ranks)
        may: Mask = (outranks | lanes["is_within"]) & ~lanes["cannot_evict"] & (lanes["size"] > 0)
        return may

    def _best_of_each_lane(self, rows: Rows, column: str) -> Rows:
        values = self._requests[column][rows]
        lanes = self._requests["lane"][rows]
        least = np.full(len(self._lanes.keys), math.inf)
        np.minimum.at(least, lanes, values)
        best: Rows = rows[values == least[lanes]]
        return best

    def _request_at(self, row: int) -> QueuedRequest:
        return self._fleet.requests[self._requests.key_of(row)]

    def _pause(self, left: int) -> None:
        if left and not left % _BETWEEN_CHECKS:
            self._index.lessons += 1
            self._index.deadline.check()

    # Following the records.

    def _read(self, name: str) -> None:
        requests = self._requests
        request = self._fleet.requests.get(name)
        old_lane = None
        if name in requests.rows:
            old_lane = int(requests["lane"][requests.rows[name]])
            requests.remove(name)
        if request is not None and request.is_in_line:
            lane = self._lanes.rows.get(request.shape)
            lane = self._add_lane(request) if lane is None else lane
            self._lanes["size"][lane] += 1
            row = requests.add(name)
            requests["lane"][row] = lane
            requests["serial"][row] = request.serial
            requests["duration"][row] = request.duration or _ENDLESS
            requests["expected"][row] = request.expected or request.duration or _ENDLESS
            requests["is_preempting"][row] = request.state == "preempting"
            self._unplaced.append(name)
        if old_lane is not None:
            self._leave_lane(old_lane)

    def _add_lane(self, request: QueuedRequest) -> int:
        lanes = self._lanes
        shape = request.shape
        lane = lanes.add(shape)
        demands = list(Counter(demands_of(request)).items())
        self._about[shape] = _Lane(request.project, request.preemptible, demands)
        self._lanes_of.setdefault(request.project, {})[shape] = None
        self._unjudged[shape] = None
        lanes["class"][lane] = self._classes.setdefault(
            (request.project, request.priority), len(self._classes)
        )
        lanes.column("priority", 0)[lane] = request.priority
        for kind, amount, count in _amounts(demands):
            self._kinds[kind] += 1
            one = lanes.column((kind, "one"), 0.0)
            one[lane] = max(one[lane], amount)
            lanes.column((kind, "all"), 0.0)[lane] += amount * count
        return lane

    def _leave_lane(self, lane: int) -> None:
        lanes = self._lanes
        lanes["size"][lane] -= 1
        if lanes["size"][lane]:
            return
        shape = lanes.key_of(lane)
        about = self._about.pop(shape)
        lanes.remove(shape)
        self._unjudged.pop(shape, None)
        self._kinds -= Counter(kind for kind, _, _ in _amounts(about.demands))
        del self._lanes_of[about.project][shape]
        if not self._lanes_of[about.project]:
            del self._lanes_of[about.project]
            self._standings.pop(about.project, None)

    def _rank_lanes(self) -> None:
        """Projects within their guarantee first, then priority, then the least share. Age comes last."""
        lanes = self._lanes
        shares = self._shares()
        priorities = np.repeat([priority for _, priority in self._classes], 2)
        is_within = np.tile([0, 1], len(self._classes))
        self._tiers = tiers = -(is_within * _SERIALS + priorities)
        had = np.repeat([shares.get(project, 0.0) for project, _ in self._classes], 2)
        in_order = np.lexsort((had, tiers))
        is_new = (np.diff(tiers[in_order]) != 0) | (np.diff(had[in_order]) != 0)
        class_ranks = np.zeros(len(tiers), np.intp)
        class_ranks[in_order[1:]] = is_new.cumsum()
        ranks = class_ranks[2 * lanes["class"] + lanes["is_within"]]
        changed = np.flatnonzero((ranks != lanes["rank"]) & (lanes["size"] > 0))
        lanes["rank"][:] = ranks
        if len(changed):
            self._requests["place"][:] = ranks[self._requests["lane"]] * _SERIALS + self._requests["serial"]
            self._unplaced.clear()

    def _shares(self) -> dict[str | None, float]:
        """Each project's share. On the way, each lane is held against its project's guarantee and limit."""
        if len(self._lanes_of) == 1 and not self._fleet.projects and not any(self._standings.values()):
            self._unjudged.clear()
            return {}
        usage_of(self._fleet, self._index.deadline.check)
        shares = Shares(self._fleet)
        for project, lanes in self._lanes_of.items():
            standing = shares.standing(project)
            if standing != self._standings.get(project, []):
                self._standings[project] = standing
                self._unjudged.update(lanes)
        while self._unjudged:
            self._judge(shares, next(reversed(self._unjudged)))
            self._unjudged.popitem()
            self._pause(len(self._unjudged))
        return {project: shares.dominant_share(project) for project in self._lanes_of}

    def _judge(self, shares: Shares, shape: str) -> None:
        about = self._about[shape]
        lane = self._lanes.rows[shape]
        is_within = is_limited = False
        if self._standings.get(about.project):
            is_within = shares.stays_within(about.project, self.asked_by(shares, shape))
            is_limited = shares.overrun(about.project, True, shares.asked_by(about.demands)) is not None
        self._lanes["is_within"][lane] = is_within
        self._lanes["is_limited"][lane] = is_limited


def _amounts(demands: list[tuple[Demand, int]]) -> Iterator[tuple[Kind, int, int]]:
    for demand, count in demands:
        for is_profile, amounts in ((False, demand.resources), (True, demand.devices)):
            for name, amount in amounts.items():
                yield (name, is_profile), amount, count


def _least_few(values: Floats, count: int) -> Rows:
    values = values.copy()
    rows = []
    for _ in range(count):
        rows.append(row := int(values.argmin()))
        values[row] = math.inf
    return np.array(rows)


def order_of(index: HostIndex) -> Order:
    order = index.companion(Order)
    order.keep_up()
    return order
