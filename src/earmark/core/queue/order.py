"""The order of the line: projects within their guarantee, then priority, then the least share, then age."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from earmark.core.index import Floats, HostIndex, Rows
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.asks import alternatives_of
from earmark.core.queue.lanes import Lanes
from earmark.core.queue.rights import Shares
from earmark.core.quota import usage_of

# A request's place is its lane's rank times this, plus its serial.
_SERIALS = float(1 << 36)
_FEW = 4


class Order:
    """`tiers` has two numbers for each class, without and within its guarantee, that leave the shares out."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._fleet = index.fleet
        self._line = index.companion(Lanes)
        self.tiers: Floats = np.zeros(0)
        self._ranks: Rows = np.zeros(0, np.intp)
        self._ranked_by: object = None
        self._standings: dict[str | None, object] = {}
        self._ordered_at: object = None

    def __len__(self) -> int:
        return len(self._line.requests.rows)

    def keep_up(self) -> None:
        line = self._line
        line.keep_up()
        if not line.requests.rows:
            self._standings.clear()
            return
        moment = (self._index.clock, self._fleet.line.rules_version)
        if line.new_lanes or self._ordered_at != moment:
            self._rank_lanes()
            self._ordered_at = moment
        requests = line.requests
        while line.new_requests:
            if (row := requests.rows.get(line.new_requests.pop())) is not None:
                rank = line.lanes["rank"][requests["lane"][row]]
                requests["place"][row] = rank * _SERIALS + requests["serial"][row]

    def place_of(self, name: str) -> int | None:
        row = self._line.requests.rows.get(name)
        places = self._line.requests["place"]
        return None if row is None else int(np.count_nonzero(places < places[row])) + 1

    def places_of(self, names: Sequence[str]) -> list[int | None]:
        places = self._line.requests["place"]
        in_order = np.sort(places)
        rows = map(self._line.requests.rows.get, names)
        return [None if row is None else int(in_order.searchsorted(places[row])) + 1 for row in rows]

    def front(self, count: int) -> list[QueuedRequest]:
        """The first so many in line."""
        places = self._line.requests["place"]
        count = min(count, len(self))
        if count <= 0:
            return []
        rows = _least_few(places, count) if count <= _FEW else np.argpartition(places, count - 1)[:count]
        return [self._line.request_at(row) for row in rows[np.argsort(places[rows])].tolist()]

    def all_of(self, projects: set[str]) -> Iterator[tuple[int, QueuedRequest]]:
        """The requests of some projects in order, each with its place in the whole line."""
        requests = self._line.requests
        lanes = np.zeros(len(self._line.lanes.keys), bool)
        lanes[self._lanes_of(projects)] = True
        rows = np.argsort(requests["place"])[: len(self)]
        for at in np.flatnonzero(lanes[requests["lane"][rows]]).tolist():
            yield at + 1, self._line.request_at(int(rows[at]))

    def count_of(self, projects: set[str]) -> int:
        return int(self._line.lanes["size"][self._lanes_of(projects)].sum())

    def _lanes_of(self, projects: set[str]) -> list[int]:
        line = self._line
        return [line.lanes.rows[shape] for project in projects for shape in line.of_project.get(project, ())]

    def _rank_lanes(self) -> None:
        line = self._line
        lanes = line.lanes
        shares = self._shares()
        had = [(shares.get(project, 0.0), priority) for project, priority in line.classes]
        if had != self._ranked_by:
            self._rank_classes(had)
            self._ranked_by = had
        ranks = self._ranks[2 * lanes["class"] + lanes["is_within"]]
        has_changed = ((ranks != lanes["rank"]) & (lanes["size"] > 0)).any()
        lanes["rank"][:] = ranks
        if has_changed:
            line.requests["place"][:] = ranks[line.requests["lane"]] * _SERIALS + line.requests["serial"]
            line.new_requests.clear()

    def _rank_classes(self, classes: list[tuple[float, int]]) -> None:
        """Classes that tie share a rank, so that age decides among them."""
        keys = [(-(within * _SERIALS + priority), share) for share, priority in classes for within in (0, 1)]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        self._ranks = np.array([ranks[key] for key in keys])
        self.tiers = np.array([tier for tier, _ in keys])

    def _shares(self) -> dict[str | None, float]:
        """Each project's share. On the way, each lane is held against its project's guarantee and limit."""
        line = self._line
        if len(line.of_project) == 1 and not self._fleet.projects and not self._standings:
            line.new_lanes.clear()
            return {}
        usage_of(self._fleet, self._index.deadline.check)
        shares = Shares(self._fleet)
        standings = {project: each for project in line.of_project if (each := shares.standing(project))}
        for project, lanes in line.of_project.items():
            if standings.get(project) != self._standings.get(project):
                line.new_lanes.update(lanes)
        self._standings = dict(standings)
        while line.new_lanes:
            self._judge(shares, next(reversed(line.new_lanes)))
            line.new_lanes.popitem()
            line.pause(len(line.new_lanes))
        return {project: shares.dominant_share(project) for project in line.of_project}

    def _judge(self, shares: Shares, shape: str) -> None:
        line = self._line
        project, demands = line.about[shape]
        is_within = False
        is_limited = False
        if project in self._standings:
            asked = shares.asked_by(demands)
            is_limited = shares.overrun(project, True, asked) is not None
            if any(demand.is_open for demand, _ in demands):
                # A need counts as its first choice.
                asked = shares.asked_by((next(alternatives_of(self._index, d), d), n) for d, n in demands)
            is_within = shares.stays_within(project, asked)
        lane = line.lanes.rows[shape]
        line.lanes["is_within"][lane] = is_within
        line.lanes["is_limited"][lane] = is_limited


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
