"""Allocation candidates over the whole fleet. Hosts take turns, and each host's are kept until it changes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from earmark import limits
from earmark.core.fit.budget import Budget
from earmark.core.fit.choices import lineage
from earmark.core.index import Deadline, measures
from earmark.core.index.hosts import HostIndex
from earmark.core.model import Allocations, Demand, Fleet, Provider
from earmark.errors import SearchLimit
from earmark.openstack.candidates.menus import Menu, menu_for
from earmark.openstack.candidates.notes import OVERHEAD_BYTES, Known, Memory, Notes
from earmark.openstack.candidates.on_host import Candidate, Question, Spelling, host_candidates
from earmark.openstack.candidates.twins import Build, Outline, Outlines, Stencil, Twins

# Steps that a search earns for each host, and for each candidate, for every part of the demand.
_STEPS_EARNED = 50
# Steps that take as long as visiting one provider.
_STEPS_IN_WORK = 2
# A solver cannot be paused between two candidates. In a turn, it may take this many steps to find one.
_STEPS_AT_A_STRETCH = 30_000
# A menu pays only where many hosts are asked. They are then looked at this many at a time.
_HOSTS_FOR_MENUS = 32
_HOSTS_AT_ONCE = 256
_MOST_MENUS = 64
_WORK_FOR_A_MENU = 500


class Found(NamedTuple):
    """Unless `sure`, the search of some host ran out of steps, and the limit was not reached."""

    candidates: list[Candidate]
    sure: bool


class TurnIsOver(Exception):
    """Ask again at the next turn, with the same Inquiry."""


class TooHardForATurn(Exception):
    """Ask again on a copy of the fleet, with an Inquiry that has a deadline."""


class Inquiry:
    """One call's searches. Each turn starts again from the first host, and passes quickly over what is known.

    So the answer is that of the last turn's fleet, however many turns it took.
    With a `deadline` it runs on a copy of the fleet, and takes no turns.
    """

    def __init__(self, deadline: Deadline | None = None) -> None:
        self.deadline = deadline
        self.searches: dict[Question, _Search] = {}
        self._work_left = limits.CANDIDATE_WORK
        self._turns_left = limits.CANDIDATE_TURNS

    def spend(self, work: int) -> None:
        """Call this once the work's result has been noted."""
        if self.deadline is not None:
            self.deadline.check()
            return
        self._work_left -= work
        if self._work_left > 0:
            return
        self._work_left = limits.CANDIDATE_WORK
        self._turns_left -= 1
        if self._turns_left <= 0:
            raise SearchLimit(
                f"The search did not end in {limits.CANDIDATE_TURNS} turns. Send a lower `limit`."
            )
        raise TurnIsOver


def candidates(
    index: HostIndex,
    inquiry: Inquiry,
    demand: Demand,
    spelling: Spelling,
    limit: int,
    *,
    nested: bool = True,
    shuffle: Callable[[list[int]], None] | None = None,
) -> Found:
    """The first `limit`. Raises SearchLimit if none was found and some host was not searched to the end."""
    question = Question(demand, spelling, nested)
    sharers = _useful_sharers(index.fleet, demand)
    memory = index.companion(Memory)
    standing = _standing(index.fleet, demand, sharers)
    root = _only_host(demand, sharers)
    search = inquiry.searches.get(question)
    if search is None or not search.resume(index, standing):
        # Questions about one host are as many as the hosts, and would push all others out of memory.
        notes = memory.notes(question, standing) if root is None else Notes(index.clock, standing)
        search = inquiry.searches[question] = _Search(index, question, notes)
    if root is None:
        rows = _rows(index, demand, sharers)
    else:
        rows = [index.rows[root]] if index.fleet.host(root).closed is None else []
    if shuffle is not None:
        shuffle(rows)
    try:
        walk = search.run(rows, inquiry, by_menu=not sharers and len(rows) >= _HOSTS_FOR_MENUS)
        found = list(islice(_once(walk) if sharers else walk, limit))
    finally:
        memory.trim()
    if not found and not search.sure:
        raise SearchLimit(
            "The search reached its limit of steps, so it is not known whether the request fits. "
            "Ask for fewer request groups."
        )
    return Found(found, search.sure or len(found) == limit)


def _useful_sharers(fleet: Fleet, demand: Demand) -> list[Provider]:
    sharers = [fleet.providers[uuid] for uuid in fleet.sharers]
    if not all(part.resources for part in demand.parts):
        return sharers
    classes = demand.resources.keys()
    return [provider for provider in sharers if not classes.isdisjoint(provider.inventories)]


def _standing(fleet: Fleet, demand: Demand, sharers: list[Provider]) -> list[object]:
    """All that candidates depend on outside their host. A claim on a roomy pool leaves it the same."""
    totals = demand.resources.items()
    return [
        (
            (p.uuid, p.root, p.traits, p.aggregates, p.inventories, lineage(fleet, p.uuid)),
            fleet.host(p.root).closed,
            [min(fleet.free(p, resource), total) for resource, total in totals],
        )
        for p in sharers
    ]


def _only_host(demand: Demand, sharers: list[Provider]) -> str | None:
    lending = {provider.root for provider in sharers}
    return next(
        (p.in_tree for p in demand.parts if p.in_tree and not (p.name and p.in_tree in lending)), None
    )


def _rows(index: HostIndex, demand: Demand, sharers: list[Provider]) -> list[int]:
    """The hosts that are open, and have enough in all of what none can borrow."""
    mask = index.column(measures.is_open) > 0
    for resource, total in demand.resources.items():
        if not any(resource in provider.inventories for provider in sharers):
            mask &= index.column(measures.free, resource) >= min(total, 2**53)
    return np.flatnonzero(mask).tolist()


def _once(found: Iterable[Candidate]) -> Iterator[Candidate]:
    seen: set[Hashable] = set()
    for candidate in found:
        if candidate.identity is None:
            yield candidate
        elif candidate.identity not in seen:
            seen.add(candidate.identity)
            yield candidate


class _Solver(Struct):
    """The search of one host of a set of twins, and how many items it has given."""

    items: Iterator[tuple[Candidate | None, Allocations]]
    row: int
    uuids: tuple[str, ...]
    given: int = 0


class _Search:
    def __init__(self, index: HostIndex, question: Question, notes: Notes) -> None:
        self._index = index
        self._question = question
        self._notes = notes
        self._budget = Budget()
        self._earning = _STEPS_EARNED * sum(len(part.resources) or 1 for part in question.demand.parts)
        self._outlines = index.companion(Outlines)
        self._totals = question.demand.resources
        self._names = {part.name for part in question.demand.parts}
        self._solvers: dict[Twins, _Solver] = {}
        self._clock = index.clock
        self._stuck: set[Twins] = set()

    @property
    def sure(self) -> bool:
        return not self._stuck

    def resume(self, index: HostIndex, standing: object) -> bool:
        """Forget the hosts that have changed since the last turn. False if nothing can be kept."""
        if index is not self._index or standing != self._notes.standing:
            return False
        changed = set(index.changed_since(self._clock))
        self._clock = index.clock
        self._solvers = {
            twins: solver for twins, solver in self._solvers.items() if solver.row not in changed
        }
        self._notes.catch_up(index)
        return True

    def run(self, rows: list[int], inquiry: Inquiry, *, by_menu: bool) -> Iterator[Candidate]:
        """One from each host in turn, until every host has given its distinct allocations. Then the rest."""
        hosts = self._notes.hosts
        in_order = chain.from_iterable(self._served(rows, inquiry)) if by_menu else rows
        turns: Iterable[tuple[int, int]] = zip(in_order, repeat(0))
        waiting: list[tuple[int, int]] = []
        while True:
            again = []
            for row, at in turns:
                known = hosts.get(row)
                if known is None or (at == len(known.items) and not known.ended):
                    known = self._extend(row, known, inquiry)
                if at < len(known.items):
                    if (candidate := known.items[at]) is None:
                        waiting.append((row, at + 1))
                    else:
                        yield candidate
                        again.append((row, at + 1))
            turns, waiting = (again, waiting) if again else (waiting, [])
            if not turns:
                return

    def _served(self, rows: list[int], inquiry: Inquiry) -> Iterator[list[int]]:
        """The rows, some at a time, with the first candidate noted for those whose build has a menu."""
        for first in range(0, len(rows), _HOSTS_AT_ONCE):
            some = rows[first : first + _HOSTS_AT_ONCE]
            new = [row for row in some if row not in self._notes.hosts]
            by_build: dict[Build, dict[int, Outline]] = defaultdict(dict)
            for row, outline in zip(new, self._outlines.of(new, inquiry.spend), strict=True):
                by_build[outline.build][row] = outline
            for build, outlines in by_build.items():
                if (menu := self._menu(build, next(iter(outlines)), inquiry)) is not None:
                    self._serve(menu, outlines)
                    inquiry.spend(len(outlines))
            yield some

    def _menu(self, build: Build, row: int, inquiry: Inquiry) -> Menu | None:
        menus = self._notes.menus
        if build not in menus and len(menus) < _MOST_MENUS:
            menu = menus[build] = menu_for(self._index.host(row), build, self._question)
            self._notes.size += OVERHEAD_BYTES * (1 + 4 * len(menu or ()))
            inquiry.spend(_WORK_FOR_A_MENU)
        return menus.get(build)

    def _serve(self, menu: Menu, outlines: dict[int, Outline]) -> None:
        notes = self._notes
        for (row, outline), twins in zip(outlines.items(), menu.twins_of(outlines.values()), strict=True):
            if twins.stencils and (stencil := twins.stencils[0]) is not None:
                first = stencil.on(outline.uuids)
                known = Known(twins, [first], len(twins.stencils) == 1, len(first.text) + 3 * OVERHEAD_BYTES)
            else:
                known = Known(twins, [], ended=True)
            notes.hosts[row] = known
            notes.size += known.size

    def _extend(self, row: int, known: Known | None, inquiry: Inquiry) -> Known:
        """Add a host's next candidate: a copy of its twins', if one of them has come this far."""
        notes = self._notes
        [outline] = self._outlines.of([row], inquiry.spend)
        work = 1
        if known is None:
            work += len(outline.room)
            # A stencil would take a group that is named after one of the host's providers for that provider.
            is_named = not self._names.isdisjoint(outline.uuids)
            look = (outline.as_seen_by(self._totals), is_named and outline.uuids)
            if (twins := notes.twins.get(look)) is None:
                twins = notes.twins[look] = Twins()
                notes.size += OVERHEAD_BYTES
            known = notes.hosts[row] = Known(twins)
            notes.size += known.size
        twins = known.twins
        at = len(known.items)
        if at < len(twins.stencils):
            stencil = twins.stencils[at]
            self._add(known, None if stencil is None else stencil.on(outline.uuids))
        elif not twins.ended and twins not in self._stuck:
            work += self._solve(row, known, outline, inquiry)
        known.ended = twins.ended and len(known.items) == len(twins.stencils)
        inquiry.spend(work)
        return known

    def _solve(self, row: int, known: Known, outline: Outline, inquiry: Inquiry) -> int:
        """Returns its work. No solver outlives its query, so one may first skip candidates that are known."""
        budget = self._budget
        twins = known.twins
        if (solver := self._solvers.get(twins)) is None:
            found = host_candidates(self._index.fleet, self._index.host(row), self._question, budget)
            solver = self._solvers[twins] = _Solver(found, row, outline.uuids)
        while True:
            before = min(max(budget.left, 0), limits.SEARCH_STEPS) + self._earning
            withheld = 0 if inquiry.deadline else max(before - _STEPS_AT_A_STRETCH, 0)
            budget.left = before - withheld
            try:
                item, _ = next(solver.items)
            except StopIteration:
                twins.ended = True
            except SearchLimit:
                if withheld:
                    raise TooHardForATurn from None
                self._stuck.add(twins)
            budget.left += withheld
            work = len(self._names) + (before - budget.left) // _STEPS_IN_WORK
            if twins.ended or twins in self._stuck:
                return work
            solver.given += 1
            if solver.given > len(known.items):
                break
            inquiry.spend(work)
        stencil = None if item is None else Stencil(item, solver.uuids)
        twins.stencils.append(stencil)
        self._notes.size += 2 * _size(item)
        self._add(
            known, item if stencil is None or solver.uuids is outline.uuids else stencil.on(outline.uuids)
        )
        return work

    def _add(self, known: Known, item: Candidate | None) -> None:
        known.items.append(item)
        size = _size(item)
        known.size += size
        self._notes.size += size


def _size(item: Candidate | None) -> int:
    return 0 if item is None else len(item.text) + OVERHEAD_BYTES
