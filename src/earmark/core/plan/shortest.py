"""The fewest moves that make room, by A* over the states of the fleet. It finishes only on small fleets."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from earmark.core.index.hosts import Mask
from earmark.core.model import Claim, Holding
from earmark.core.plan.need_for_room import NeedForRoom
from earmark.core.plan.sandbox import Script


class _State(NamedTuple):
    """`claims` has the record of each claim that has moved."""

    moves: int
    script: Script
    claims: dict[str, Claim]


class Shortest:
    """Tries every sequence of at most `most` moves, save those that a bound shows to be too long."""

    def __init__(self, need: NeedForRoom, outlets: Mask, most: int) -> None:
        self._need = need
        self._box = need.box
        self._outlets = outlets
        self._most = most
        self._origins: dict[str, object] = {}
        self._reached: dict[object, int] = {frozenset(): 0}
        # (the fewest moves that it can end in, the deepest first, a serial, the state, its rows to move from)
        self._queue: list[tuple[float, int, int, _State, list[int]]] = []
        self._serials = itertools.count()
        self.script: Script | None = None
        self.was_cut_short = False

    def search(self) -> None:
        """Leaves the best found in `script`, also when it raises OutOfTime.

        If there is none, `was_cut_short` says whether more moves might have served.
        """
        self._consider(_State(0, [], {}))
        while self._queue:
            fewest, _, _, state, rows = heapq.heappop(self._queue)
            if fewest > self._most:
                break
            if self._reached[self._key(state.claims)] == state.moves:
                with self._box.trial():
                    for claim in state.claims.values():
                        self._box.fleet.put(claim)
                    for uuid in self._movers(rows):
                        self._try_moves(state, uuid)
                        if fewest > self._most:
                            return

    def _consider(self, state: _State) -> None:
        """Queue the state that the sandbox is in. Moves off a host that is not nearly ready wait longer."""
        bounds = self._need.evictions()
        least = bounds.min()
        if least == 0 and state.moves <= self._most and self._need.would_fit():
            self.script = state.script
            self._most = state.moves - 1
            return
        self._push(state.moves + max(least, 1), state, np.flatnonzero(bounds == least).tolist())
        self._push(state.moves + least + 1, state, np.flatnonzero(bounds > least).tolist())

    def _push(self, fewest: float, state: _State, rows: list[int]) -> None:
        if fewest > self._most:
            self.was_cut_short = True
        else:
            heapq.heappush(self._queue, (fewest, -state.moves, next(self._serials), state, rows))

    def _try_moves(self, state: _State, uuid: str) -> None:
        box = self._box
        self._origins.setdefault(uuid, _place(box.request(uuid).claim.holding))
        for root in box.destinations_or_home(uuid, self._outlets):
            if state.moves >= self._most:
                return
            # Most moves lead to a state that is known, and for a simple claim that shows beforehand.
            if self._reached.get(self._key(state.claims, {uuid: root}), np.inf) <= state.moves + 1:
                continue
            with box.trial():
                if not box.move_to(uuid, root, self._outlets):
                    continue
                claims = dict(state.claims)
                for claim, _, _ in box.steps[-1]:
                    self._origins.setdefault(claim.uuid, _place(claim.holding))
                    claims[claim.uuid] = box.fleet.claims[claim.uuid]
                key = self._key(claims)
                moves = state.moves + len(box.steps[-1])
                if moves < self._reached.get(key, np.inf):
                    self._reached[key] = moves
                    self._consider(_State(moves, [*state.script, (uuid, root)], claims))

    def _movers(self, rows: list[int]) -> Iterator[str]:
        """One of each kind of claim on each of these hosts."""
        box = self._box
        for root in filter(None, map(box.index.roots.__getitem__, rows)):
            free = (u for u in box.residents(root) if u not in self._need.spared and not box.pinned_by(u))
            claims = map(box.fleet.claims.__getitem__, free)
            for uuid in {
                (c.demand, c.groups, c.partitions, _place(c.holding)): c.uuid for c in claims
            }.values():
                box.spend()
                yield uuid

    def _key(self, claims: dict[str, Claim], changes: dict[str, object] | None = None) -> object:
        places = {uuid: _place(claim.holding) for uuid, claim in claims.items()} | (changes or {})
        return frozenset(pair for pair in places.items() if pair[1] != self._origins[pair[0]])


def _place(holding: Holding) -> object:
    """Where a claim is. For one with all that it holds on a root provider, that is the root's uuid."""
    if not (holding.devices or holding.cells) and holding.allocations.keys() == {holding.host}:
        return holding.host
    amounts = frozenset((p, *pair) for p, held in holding.allocations.items() for pair in held.items())
    devices = tuple(sorted((d.card, d.profile, d.start or 0) for d in holding.devices))
    return holding.host, amounts, devices, tuple((cell.node, cell.vcpus) for cell in holding.cells)
