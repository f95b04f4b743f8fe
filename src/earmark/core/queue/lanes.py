"""The requests in line, as columns, so that a pass over 100,000 of them takes a millisecond.

Requests of one shape form a lane. They differ only in age and duration, so when one does not fit, none of its
lane fits that would stay as long.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from earmark.core.index import HostIndex
from earmark.core.model import Demand
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.members import demands_of
from earmark.core.queue.table import Table

# The duration of a request that states none.
ENDLESS = 1e300
_BETWEEN_CHECKS = 512
# A class or a profile, and whether it is a profile.
Kind = tuple[str, bool]

_REQUEST_COLUMNS = {
    "lane": 0,
    "serial": math.inf,
    "duration": math.inf,
    "expected": math.inf,
    "is_preempting": False,
    # The order's.
    "place": math.inf,
    # The sieve's.
    "is_tried": False,
    "had_no_room": False,
}
_LANE_COLUMNS = {
    "size": 0,
    "priority": 0,
    "class": 0,
    "is_mixed": False,
    "devices": 0,
    # The order's.
    "rank": 0,
    "is_within": False,
    "is_limited": False,
    # The sieve's.
    "is_stopped": False,
    "cannot_evict": False,
    "looks_everywhere": False,
    "too_long": math.inf,
}


class Lane(NamedTuple):
    project: str | None
    demands: list[tuple[Demand, int]]


class Lanes:
    """`requests` has a row for each name, and `lanes` for each shape. A lane `is_mixed` if its claims differ.

    For each of `kinds`, a lane has the most that "one" of its claims asks for, and what "all" of them do.
    Lanes that ask for the same devices have one number in `devices`.
    `classes` numbers the pairs of a project and a priority. The order clears `new_requests` and `new_lanes`.
    """

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._unread = dict.fromkeys(index.fleet.requests)
        self._begin()

    def _begin(self) -> None:
        self.requests = Table[str](_REQUEST_COLUMNS)
        self.lanes = Table[str](_LANE_COLUMNS)
        self.about: dict[str, Lane] = {}
        self.kinds: Counter[Kind] = Counter()
        self.classes: dict[tuple[str | None, int], int] = {}
        self.of_project: dict[str | None, dict[str, None]] = {}
        self._device_codes: dict[object, int] = {}
        self.new_requests: list[str] = []
        self.new_lanes: dict[str, None] = {}

    def keep_up(self) -> None:
        changed = self._index.fleet.line.changed
        if changed:
            self._unread.update(changed)
            changed.clear()
        while self._unread:
            self._read(self._unread.popitem()[0])
            self.pause(len(self._unread))
        if not self.requests.rows:
            self.new_requests.clear()
            if len(self.requests.keys) > _BETWEEN_CHECKS or len(self.classes) > _BETWEEN_CHECKS:
                self._begin()

    def lone_newcomer(self) -> QueuedRequest | None:
        """The request that has just joined an empty line. Most can start, and need never have a row."""
        fleet = self._index.fleet
        if self.requests.rows or self._unread or len(fleet.line.changed) > _BETWEEN_CHECKS:
            return None
        new = [
            request
            for name in fleet.line.changed
            if (request := fleet.requests.get(name)) and request.is_in_line
        ]
        return new[0] if len(new) == 1 else None

    def pause(self, left: int) -> None:
        """For long work that can go on at the next turn."""
        if left and not left % _BETWEEN_CHECKS:
            self._index.give_way()

    def request_at(self, row: int) -> QueuedRequest:
        return self._index.fleet.requests[self.requests.key_of(row)]

    def _read(self, name: str) -> None:
        requests = self.requests
        request = self._index.fleet.requests.get(name)
        old_lane = None
        if name in requests.rows:
            old_lane = int(requests["lane"][requests.rows[name]])
            requests.remove(name)
        if request is not None and request.is_in_line:
            self._add_request(request)
        if old_lane is not None:
            self._leave_lane(old_lane)

    def _add_request(self, request: QueuedRequest) -> None:
        requests = self.requests
        lane = self.lanes.rows.get(request.shape)
        lane = self._add_lane(request) if lane is None else lane
        self.lanes["size"][lane] += 1
        row = requests.add(request.name)
        requests["lane"][row] = lane
        requests["serial"][row] = request.serial
        requests["duration"][row] = request.duration or ENDLESS
        requests["expected"][row] = request.expected or request.duration or ENDLESS
        requests["is_preempting"][row] = request.state == "preempting"
        self.new_requests.append(request.name)

    def _add_lane(self, request: QueuedRequest) -> int:
        lanes = self.lanes
        shape = request.shape
        lane = lanes.add(shape)
        demands = list(Counter(demands_of(request)).items())
        self.about[shape] = Lane(request.project, demands)
        self.of_project.setdefault(request.project, {})[shape] = None
        self.new_lanes[shape] = None
        lanes["class"][lane] = self.classes.setdefault((request.project, request.priority), len(self.classes))
        lanes["priority"][lane] = request.priority
        lanes["is_mixed"][lane] = len(demands) > 1
        devices = tuple(each for each in _amounts(demands) if each[0][1])
        lanes["devices"][lane] = self._device_codes.setdefault(devices, len(self._device_codes))
        for kind, amount, count in _amounts(demands):
            self.kinds[kind] += 1
            one = lanes.column((kind, "one"), 0.0)
            one[lane] = max(one[lane], amount)
            lanes.column((kind, "all"), 0.0)[lane] += amount * count
        return lane

    def _leave_lane(self, lane: int) -> None:
        lanes = self.lanes
        lanes["size"][lane] -= 1
        if lanes["size"][lane]:
            return
        shape = lanes.key_of(lane)
        about = self.about.pop(shape)
        lanes.remove(shape)
        self.new_lanes.pop(shape, None)
        for kind, _, _ in _amounts(about.demands):
            self.kinds[kind] -= 1
            if not self.kinds[kind]:
                del self.kinds[kind]
        del self.of_project[about.project][shape]
        if not self.of_project[about.project]:
            del self.of_project[about.project]


def _amounts(demands: list[tuple[Demand, int]]) -> Iterator[tuple[Kind, int, int]]:
    for demand, count in demands:
        for is_profile, amounts in ((False, demand.resources), (True, demand.devices)):
            for name, amount in amounts.items():
                yield (name, is_profile), amount, count
