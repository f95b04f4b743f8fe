"""Which claims to evict for a request: a set after which it is proven to fit, with none to spare."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.index import Floats
from earmark.core.model import Claim, Host
from earmark.core.model.projects import is_within
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.asks import Ask, Vacancy, by_host
from earmark.core.queue.gangs import (
    Cost,
    Gang,
    Gangs,
    cheaper_set,
    cheapest_first,
    cost_of,
    without_those_spared,
)
from earmark.core.queue.notices import grace_of
from earmark.core.queue.rights import Rights
from earmark.core.queue.trials import suppose_clean, suppose_gone, trial, try_to_place
from earmark.core.quota import Overrun, usage_of
from earmark.core.rules.contract import binding_conditions
from earmark.core.rules.quota import change_for

# With no more claims than this that could go, every set of them is considered.
_FEW_CLAIMS = 10
_HOSTS_TRIED = 48
_HOSTS_COMPARED = 8
_LEVELS_TRIED = 8
_WAVES = 4
_CARDS_TRIED = 16
# An estimate for a host is the highest priority to evict times this, plus how many claims.
_LEVEL = float(1 << 20)


class Choice(NamedTuple):
    """`placed` are the request's claims as they fit once the `victims` are gone."""

    victims: list[Claim]
    placed: list[Claim]


class VictimSearch:
    """It writes nothing. The fleet must not change while it is used."""

    def __init__(
        self,
        turn: Turn,
        requests: Sequence[ClaimRequest],
        asks: Sequence[Ask],
        rights: Rights,
        *,
        starts_late: bool,
    ) -> None:
        self._turn = turn
        self._index = turn.index
        self._fleet = turn.fleet
        self._requests = requests
        self._asks = asks
        self._rights = rights
        self._gangs = Gangs(turn.fleet, rights.cause_for)
        self._proofs: dict[frozenset[Gang], list[Claim] | None] = {}
        # A booking ends on time, but any other request begins only when its victims have gone.
        self._starts_late = starts_late
        usage = usage_of(turn.fleet) if turn.fleet.projects else None
        self._charges = change_for(usage, requests)[0] if usage else []
        self._stopped = usage.overrun(self._charges) if usage else None

    def cheapest(self) -> Choice | None:
        # Only firm claims count against the guarantees of others, and those cannot be evicted.
        if not self._rights.ranks or (self._stopped is not None and self._stopped.project is None):
            return None
        ranks = sorted(self._rights.ranks, key=lambda rank: (rank[1], rank[0] or ""))
        uuids = (uuid for rank in ranks for uuid in self._fleet.line.preemptible[rank])
        some = [self._fleet.claims[uuid] for uuid in islice(uuids, _FEW_CLAIMS + 1)]
        for level in _spread(sorted({priority for _, priority in ranks})):
            if len(some) <= _FEW_CLAIMS:
                gangs = self._among(cheapest_first(self._gangs_up_to(level, some)))
            elif len(self._requests) == 1:
                gangs = self._on_the_best_host(level)
            else:
                gangs = self._on_several_hosts(level)
            if gangs is not None:
                return self._choice(gangs)
        return None

    def proven(self, uuids: Sequence[str]) -> Choice | None:
        """For victims that a search on a copy of the fleet has found."""
        gangs = self._gangs.of(self._fleet.claims[uuid] for uuid in uuids if uuid in self._fleet.claims)
        is_same = {claim.uuid for gang in gangs for claim in gang.claims} == set(uuids)
        return (
            self._choice(gangs) if is_same and self._is_allowed(gangs) and self._fits_without(gangs) else None
        )

    def _choice(self, gangs: Sequence[Gang]) -> Choice:
        return Choice(
            [claim for gang in gangs for claim in gang.claims], self._proofs[frozenset(gangs)] or []
        )

    # Where to look.

    def _on_the_best_host(self, level: int) -> list[Gang] | None:
        best: list[Gang] | None = None
        compared = 0
        for_quota = self._for_quota(level)
        for row, estimate in islice(self._hosts_for(self._asks[0], level), _HOSTS_TRIED):
            if best is not None:
                compared += 1
                if compared > _HOSTS_COMPARED or not self._may_beat(cost_of(best), estimate, row):
                    continue
            gangs = self._among(cheapest_first({*self._in_the_way(row, level), *for_quota}))
            if gangs is not None and (best is None or cost_of(gangs) < cost_of(best)):
                best = gangs
        return best

    def _may_beat(self, cost: Cost, estimate: float, row: int) -> bool:
        """An estimate may be too high, so hosts are compared that seem a little worse."""
        best = cost.priority * _LEVEL + cost.count
        if cost.count <= 1:
            is_younger = cost.count and self._age_of_youngest(self._index.host(row)) < cost.ages[0]
            return estimate <= best + 1 and bool(is_younger)
        return estimate <= best + cost.count

    def _on_several_hosts(self, level: int) -> list[Gang] | None:
        """The cheapest hosts that could hold it twice over, and if those will not do, more and more."""
        pool = dict.fromkeys(self._for_quota(level))
        hosts = [self._hosts_for(ask, level) for ask in self._asks]
        for wave in range(_WAVES):
            before = len(pool) if wave else 0
            for ask, rows in zip(self._asks, hosts, strict=True):
                wanted = ask.count * (2 * 4**wave if ask.count <= _HOSTS_COMPARED else 3**wave)
                while wanted > 0 and (found := next(rows, None)) is not None:
                    gangs = cheapest_first(self._in_the_way(found[0], level))
                    pool.update(dict.fromkeys(gangs))
                    root = self._index.host(found[0]).uuid
                    wanted -= _Count(self._turn, [root], [ask], alone=True).after(gangs)[0]
            if len(pool) > before and (chosen := self._among(list(pool))) is not None:
                return chosen
        return None

    def _hosts_for(self, ask: Ask, level: int) -> Iterator[tuple[int, float]]:
        """The rows where one claim might fit after evictions up to a priority, the cheapest first."""
        key = (ask.sizes, self._rights.signature())
        estimates = by_host(self._index, ("victims", key), ask.most > 0, lambda h: self._estimate(ask, h))
        possible = estimates < (level + 1) * _LEVEL
        ages: Floats = by_host(self._index, ("youngest", key), possible, self._age_of_youngest)
        rows = np.flatnonzero(possible)
        for row in rows[np.lexsort((ages[rows], estimates[rows]))].tolist():
            yield row, float(estimates[row])

    def _estimate(self, ask: Ask, host: Host) -> float:
        vacancy = Vacancy(self._fleet, host)
        if vacancy.count(ask.sizes, 1):
            return -math.inf
        gangs = self._gangs.of(self._fleet.claims_on(host.uuid))
        taken = []
        # The largest first, as that takes the fewest.
        for gang in sorted(gangs, key=lambda gang: (gang.priority, -_size(gang))):
            taken.append(gang)
            vacancy.let_go(gang.claims)
            if vacancy.count(ask.sizes, 1):
                break
        else:
            return math.inf
        count = 0
        for gang in reversed(taken):
            vacancy.let_go(gang.claims, -1)
            if not vacancy.count(ask.sizes, 1):
                vacancy.let_go(gang.claims)
                count += len(gang.claims)
        return taken[-1].priority * _LEVEL + min(count, _LEVEL - 1)

    def _age_of_youngest(self, host: Host) -> float:
        gangs = self._gangs.of(self._fleet.claims_on(host.uuid))
        return min((-gang.claims[0].created_at for gang in gangs), default=0.0)

    def _in_the_way(self, row: int, level: int) -> list[Gang]:
        """The gangs on a host, and those elsewhere that close it to a member of their group."""
        host = self._index.host(row)
        claims = self._fleet.claims_on(host.uuid)
        for ask in self._asks:
            conditions = binding_conditions(self._fleet, ask.request) if ask.request.claim.groups else ()
            claims += [self._fleet.claims[uuid] for each in conditions for uuid in each.rivals(host)]
        return self._gangs_up_to(level, claims)

    def _for_quota(self, level: int) -> list[Gang]:
        """The cheapest gangs that count against the limits which stop the request, and a few more."""
        fleet = self._fleet
        found: dict[Gang, None] = {}
        while (overrun := self._overrun(list(found))) is not None and overrun.project is not None:
            ranks = [
                rank for rank in self._rights.ranks if is_within(fleet.projects, rank[0], overrun.project)
            ]
            claims = (fleet.claims[uuid] for rank in ranks for uuid in fleet.line.preemptible[rank])
            counted = (claim for claim in claims if overrun.key in usage_of(fleet).charge_of(claim).amounts)
            others = (gang for gang in self._gangs_up_to(level, list(counted)) if gang not in found)
            more = cheapest_first(others)[: max(len(found), _FEW_CLAIMS // 2)]
            if not more:
                break
            found.update(dict.fromkeys(more))
            self._index.deadline.check()
        return list(found)

    def _gangs_up_to(self, level: int, claims: Sequence[Claim]) -> list[Gang]:
        return [gang for gang in self._gangs.of(claims) if gang.priority <= level]

    # Choosing within a pool of gangs, the cheapest of which come first.

    def _among(self, pool: list[Gang]) -> list[Gang] | None:
        count = _Count(
            self._turn, {root: None for g in pool for c in g.claims for root in c.hosts}, self._asks
        )

        def may_do(gangs: Sequence[Gang]) -> bool:
            self._index.deadline.check()
            return count.suffices(gangs) and self._overrun(gangs) is None

        def will_do(gangs: Sequence[Gang]) -> bool:
            return may_do(gangs) and self._fits_without(gangs)

        def is_right(gangs: Sequence[Gang]) -> bool:
            if not (self._is_allowed(gangs) and will_do(gangs)):
                return False
            return self._rights.hold_for(self._choice(gangs).placed, [gang.claims for gang in gangs])

        if not pool or not may_do(pool):
            return None
        orders = [order for order in self._orders(pool) if may_do(order)]
        best = next(
            filter(is_right, sorted((without_those_spared(o, may_do) for o in orders), key=cost_of)), None
        )
        if best is None:
            if not self._fits_without(pool):
                return None
            # Counting misses some rule, so each gang that is spared takes a proof.
            sets = (without_those_spared(self._near(o), will_do) for o in orders[:3] if will_do(o))
            best = min(filter(is_right, sets), key=cost_of, default=None)
        than: Cost | None = None if best is None else cost_of(best)
        cheaper = cheaper_set(pool, than, lambda gangs: may_do(gangs) and self._is_allowed(gangs), is_right)
        return best if cheaper is None else cheaper

    def _orders(self, pool: list[Gang]) -> Iterator[list[Gang]]:
        """Orders in which to take gangs. Those at the end are the first to be spared."""
        largest_first = sorted(pool, key=lambda gang: -_size(gang))
        if not self._is_allowed(pool):
            yield self._as_far_as_allowed(pool)
            yield self._as_far_as_allowed(largest_first)
        yield pool
        if largest_first != pool:
            yield largest_first
        slices = [(c.holding.host, d.card) for g in pool for c in g.claims for d in c.holding.devices]
        cards = dict.fromkeys(slices)
        for card in islice(cards, _CARDS_TRIED) if 1 < len(cards) < len(slices) else ():
            yield sorted(largest_first, key=lambda gang: not _is_on(gang, *card))

    def _as_far_as_allowed(self, pool: Sequence[Gang]) -> list[Gang]:
        taken: list[Gang] = []
        for gang in pool:
            self._index.deadline.check()
            if self._is_allowed([*taken, gang]):
                taken.append(gang)
        return taken

    def _near(self, pool: list[Gang]) -> list[Gang]:
        """Only the gangs on the hosts that the request took, if those will do."""
        taken = {claim.holding.host for claim in self._choice(pool).placed}
        near = [gang for gang in pool if any(claim.holding.host in taken for claim in gang.claims)]
        return near if len(pool) > _FEW_CLAIMS and self._fits_without(near) else pool

    def _is_allowed(self, gangs: Sequence[Gang]) -> bool:
        return self._rights.allow([gang.claims for gang in gangs])

    def _overrun(self, gangs: Sequence[Gang]) -> Overrun | None:
        if self._stopped is None:
            return None
        usage = usage_of(self._fleet)
        return usage.overrun(self._charges, [usage.charge_of(claim) for g in gangs for claim in g.claims])

    def _fits_without(self, gangs: Sequence[Gang]) -> bool:
        """The proof: with these gone, every rule lets the request in."""
        key = frozenset(gangs)
        if key not in self._proofs:
            victims = [claim for gang in gangs for claim in gang.claims]
            delay = max((grace_of(c) for c in victims if c.state != "held" and self._starts_late), default=0)
            with trial(self._fleet):
                suppose_gone(self._index, victims)
                suppose_clean(self._fleet, {root: None for claim in victims for root in claim.hosts})
                requests = [_later(request, delay) for request in self._requests]
                self._proofs[key] = try_to_place(self._turn, requests, progress=self._turn.progress)
        return self._proofs[key] is not None


class _Count:
    """How many claims of each kind the fleet has room for, as gangs on some hosts go and come back."""

    def __init__(self, turn: Turn, roots: Iterable[str], asks: Sequence[Ask], *, alone: bool = False) -> None:
        index = turn.index
        self._asks = asks
        self._rows = index.rows
        self._vacancies = {root: Vacancy(turn.fleet, turn.fleet.host(root)) for root in roots}
        self._counts = dict.fromkeys(self._vacancies, [0] * len(asks))
        self._gone: set[Gang] = set()
        self._stale = set(self._vacancies)
        rows = [self._rows[root] for root in self._vacancies]
        rooms = [] if alone else [ask.room_now() for ask in asks]
        self._totals = [int(room.sum() - room[rows].sum()) for room in rooms] or [0] * len(asks)

    def suffices(self, gangs: Sequence[Gang]) -> bool:
        return all(total >= ask.count for total, ask in zip(self.after(gangs), self._asks, strict=True))

    def after(self, gangs: Sequence[Gang]) -> list[int]:
        gone = set(gangs)
        for gang in gone ^ self._gone:
            for claim in gang.claims:
                for root in claim.hosts:
                    if root in self._vacancies:
                        self._vacancies[root].leave(claim, 1 if gang in gone else -1)
                        self._stale.add(root)
        self._gone = gone
        while self._stale:
            root = self._stale.pop()
            row = self._rows[root]
            counts = [self._vacancies[root].count(ask.sizes, int(ask.most[row])) for ask in self._asks]
            for at, count in enumerate(counts):
                self._totals[at] += count - self._counts[root][at]
            self._counts[root] = counts
        return self._totals


def _later(request: ClaimRequest, delay: float) -> ClaimRequest:
    claim = request.claim
    ends_at = None if claim.ends_at is None else claim.ends_at + delay
    return replace(request, claim=replace(claim, ends_at=ends_at, request=None))


def _size(gang: Gang) -> float:
    """For each claim that goes, its devices and then its amounts."""
    devices = sum(len(claim.holding.devices) for claim in gang.claims)
    amounts = sum(n for c in gang.claims for held in c.holding.allocations.values() for n in held.values())
    return (devices * 1e12 + amounts) / len(gang.claims)


def _is_on(gang: Gang, root: str | None, card: str) -> bool:
    return any(device.card == card for claim in gang.claims for device in claim.devices_on(root or ""))


def _spread(levels: list[int]) -> list[int]:
    """The lowest few, and some of the rest up to the highest."""
    rest = levels[_LEVELS_TRIED:]
    return levels[:_LEVELS_TRIED] + rest[:: -max(len(rest) // _LEVELS_TRIED, 1)][::-1]
