"""Allocation candidates over the whole fleet. Hosts take turns, and each host's are kept until it changes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from earmark.errors import SearchLimit
from earmark.model import Demand, Fleet, Provider
from earmark.rules.capacity import free
from earmark.search import measures
from earmark.search.budget import Budget
from earmark.search.candidates_on_host import Candidate, Question, Spelling, host_candidates
from earmark.search.index import HostIndex
from earmark.search.needs import lineage

# Steps that a search earns for each host, and for each candidate, for every part of the demand.
_STEPS_EARNED = 50
_KEPT_QUESTIONS = 256
_KEPT_BYTES = 128 * 1024 * 1024
# What Python spends on a host's list, or on a candidate beside its text.
_OVERHEAD_BYTES = 250


class Found(NamedTuple):
    """Unless `sure`, the search of some host ran out of steps, and the limit was not reached."""

    candidates: list[Candidate]
    sure: bool


def candidates(
    index: HostIndex,
    demand: Demand,
    spelling: Spelling,
    limit: int,
    *,
    nested: bool = True,
    shuffle: Callable[[list[int]], None] | None = None,
) -> Found:
    """The first `limit`. Raises SearchLimit if none was found and some host was not searched to the end."""
    index.refresh()
    question, sharers = Question(demand, spelling, nested), _useful_sharers(index.fleet, demand)
    memory = index.companion(_Memory)
    if (root := _only_host(demand, sharers)) is not None:
        # Such questions are as many as the hosts, and would push all others out of memory.
        notes, rows = _Notes(index.clock), [index.rows[root]] if index.fleet.site(root).closed is None else []
    else:
        notes, rows = (
            memory.notes(question, _standing(index.fleet, demand, sharers)),
            _rows(index, demand, sharers),
        )
    if shuffle is not None:
        shuffle(rows)
    search = _Search(index, question, notes)
    found = list(islice(_once(search.run(rows)) if sharers else search.run(rows), limit))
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
            fleet.site(p.root).closed,
            [min(free(fleet, p, resource), total) for resource, total in totals],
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


class _Known:
    """The start of what `host_candidates` gives for one host, and whether that is all."""

    __slots__ = ("ended", "items", "size")

    def __init__(self) -> None:
        self.items: list[Candidate | None] = []
        self.ended = False
        self.size = _OVERHEAD_BYTES


class _Notes:
    """What is known of one question, by row."""

    def __init__(self, clock: int, standing: object = None) -> None:
        self.clock, self.standing = clock, standing
        self.hosts: dict[int, _Known] = {}
        self.size = 0


class _Memory:
    """The notes on the latest questions."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._notes: OrderedDict[Question, _Notes] = OrderedDict()

    def notes(self, question: Question, standing: object) -> _Notes:
        notes, clock = self._notes.pop(question, None), self._index.clock
        if notes is None or notes.standing != standing:
            notes = _Notes(clock, standing)
        for row in self._index.changed_since(notes.clock):
            if (known := notes.hosts.pop(row, None)) is not None:
                notes.size -= known.size
        notes.clock = clock
        self._notes[question] = notes
        return notes

    def trim(self) -> None:
        size = sum([notes.size for notes in self._notes.values()])
        while size > _KEPT_BYTES or len(self._notes) > _KEPT_QUESTIONS:
            size -= self._notes.popitem(last=False)[1].size


class _Search:
    def __init__(self, index: HostIndex, question: Question, notes: _Notes) -> None:
        self._index, self._question, self._notes = index, question, notes
        self._budget = Budget()
        self._earning = _STEPS_EARNED * sum(len(part.resources) or 1 for part in question.demand.parts)
        self._solving: dict[int, Iterator[Candidate | None]] = {}
        self.sure = True

    def run(self, rows: list[int]) -> Iterator[Candidate]:
        """One from each host in turn, until every host has given its distinct allocations. Then the rest."""
        hosts = self._notes.hosts
        turns: Iterable[tuple[int, int]] = zip(rows, repeat(0))
        waiting: list[tuple[int, int]] = []
        while True:
            again = []
            for row, at in turns:
                known = hosts.get(row)
                if known is None or (at == len(known.items) and not known.ended):
                    known = self._extend(row, known)
                if at < len(known.items):
                    if (candidate := known.items[at]) is None:
                        waiting.append((row, at + 1))
                    else:
                        yield candidate
                        again.append((row, at + 1))
            turns, waiting = (again, waiting) if again else (waiting, [])
            if not turns:
                return

    def _extend(self, row: int, known: _Known | None) -> _Known:
        """Find a host's next candidate. No solver outlives its query, so a new one skips those known."""
        notes, budget = self._notes, self._budget
        if known is None:
            known = notes.hosts[row] = _Known()
            notes.size += known.size
        budget.left = max(budget.left, 0) + self._earning
        if (solving := self._solving.get(row)) is None:
            budget.left += self._earning * len(known.items)
            found = host_candidates(self._index.fleet, self._index.site(row), self._question, budget)
            solving = self._solving[row] = islice(found, len(known.items), None)
        try:
            item = next(solving)
        except StopIteration:
            known.ended = True
        except SearchLimit:
            self.sure = False
        else:
            known.items.append(item)
            size = 0 if item is None else len(item.text) + _OVERHEAD_BYTES
            known.size += size
            notes.size += size
        return known
