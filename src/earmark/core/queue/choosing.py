"""The cheapest victims within a pool of gangs, and the proof that they will do."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.model import Claim
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.asks import Ask
from earmark.core.queue.counting import Count
from earmark.core.queue.gangs import Gang, cheaper_set, cost_of, size_of, without_those_spared
from earmark.core.queue.notices import grace_of
from earmark.core.queue.rights import Rights
from earmark.core.queue.trials import suppose_clean, suppose_gone, trial, try_to_place
from earmark.core.quota import Overrun, usage_of
from earmark.core.rules.quota import change_for

_FEW_GANGS = 10
_CARDS_TRIED = 16
_ORDERS_PROVEN = 3


class Choice(NamedTuple):
    """`placed` are the request's claims as they fit once the `victims` are gone."""

    victims: list[Claim]
    placed: list[Claim]


class Chooser:
    """It writes nothing, and the fleet must not change while it is used.

    A request `starts_late`, when its victims have gone, and so ends later too. A booking ends on time.
    """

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
        self._fleet = turn.fleet
        self._requests = requests
        self._asks = asks
        self._rights = rights
        self._starts_late = starts_late
        self._proofs: dict[frozenset[Gang], list[Claim] | None] = {}
        usage = usage_of(turn.fleet) if turn.fleet.projects else None
        self._charges = change_for(usage, requests)[0] if usage else []
        self._stopped = usage.overrun(self._charges) if usage else None

    def among(self, pool: list[Gang]) -> list[Gang] | None:
        """The pool has the gangs that are best to evict first."""
        count = Count(
            self._turn, {root: None for g in pool for c in g.claims for root in c.hosts}, self._asks
        )

        def may_do(gangs: Sequence[Gang]) -> bool:
            self._turn.index.deadline.check()
            return count.suffices(gangs) and self.overrun(gangs) is None

        def will_do(gangs: Sequence[Gang]) -> bool:
            return may_do(gangs) and self._fits_without(gangs)

        if not pool or not may_do(pool):
            return None
        orders = [order for order in self._orders(pool) if may_do(order)]
        counted = sorted((without_those_spared(order, may_do) for order in orders), key=cost_of)
        best = next(filter(self.is_right, counted), None)
        if best is None:
            if not self._fits_without(pool):
                return None
            # Counting misses some rule, so each gang that is spared takes a proof.
            orders = [order for order in orders[:_ORDERS_PROVEN] if will_do(order)]
            proven = (without_those_spared(self._near(order), will_do) for order in orders)
            best = min(filter(self.is_right, proven), key=cost_of, default=None)
        cheaper = cheaper_set(
            pool, None if best is None else cost_of(best), may_do, self._is_allowed, self.is_right
        )
        return best if cheaper is None else cheaper

    def is_right(self, gangs: Sequence[Gang]) -> bool:
        """Whether the request may evict them, and then fits."""
        if not self._is_allowed(gangs) or not self._fits_without(gangs):
            return False
        return self._rights.hold_for(self.choice(gangs).placed, [gang.claims for gang in gangs])

    def choice(self, gangs: Sequence[Gang]) -> Choice:
        return Choice(
            [claim for gang in gangs for claim in gang.claims], self._proofs[frozenset(gangs)] or []
        )

    def overrun(self, gangs: Sequence[Gang]) -> Overrun | None:
        """The quota that would still stop the request."""
        if self._stopped is None:
            return None
        usage = usage_of(self._fleet)
        return usage.overrun(self._charges, [usage.charge_of(claim) for g in gangs for claim in g.claims])

    def _orders(self, pool: list[Gang]) -> Iterator[list[Gang]]:
        """Orders in which to take gangs. Those at the end are the first to be spared."""
        largest_first = sorted(pool, key=lambda gang: -size_of(gang))
        orders = [pool] if largest_first == pool else [pool, largest_first]
        if not self._is_allowed(pool):
            yield from map(self._as_far_as_allowed, orders)
        yield from orders
        # A large slice needs room on one card, so each card is tried first in turn.
        slices = [(c.holding.host or "", d.card) for g in pool for c in g.claims for d in c.holding.devices]
        cards = dict.fromkeys(slices)
        for card in islice(cards, _CARDS_TRIED) if 1 < len(cards) < len(slices) else ():
            yield sorted(largest_first, key=lambda gang: not _is_on(gang, *card))

    def _as_far_as_allowed(self, pool: Sequence[Gang]) -> list[Gang]:
        taken: list[Gang] = []
        for gang in pool:
            self._turn.index.deadline.check()
            if self._is_allowed([*taken, gang]):
                taken.append(gang)
        return taken

    def _near(self, pool: list[Gang]) -> list[Gang]:
        """Only the gangs on the hosts that the request took, if those will do."""
        taken = {claim.holding.host for claim in self.choice(pool).placed}
        near = [gang for gang in pool if any(claim.holding.host in taken for claim in gang.claims)]
        return near if len(pool) > _FEW_GANGS and self._fits_without(near) else pool

    def _is_allowed(self, gangs: Sequence[Gang]) -> bool:
        return self._rights.allow([gang.claims for gang in gangs])

    def _fits_without(self, gangs: Sequence[Gang]) -> bool:
        """The proof: with these gone, every rule lets the request in."""
        key = frozenset(gangs)
        if key not in self._proofs:
            victims = [claim for gang in gangs for claim in gang.claims]
            delay = max((grace_of(c) for c in victims if c.state != "held" and self._starts_late), default=0)
            with trial(self._fleet):
                suppose_gone(self._turn.index, victims)
                suppose_clean(self._fleet, {root: None for claim in victims for root in claim.hosts})
                requests = [_later(request, delay) for request in self._requests]
                self._proofs[key] = try_to_place(self._turn, requests, progress=self._turn.progress)
        return self._proofs[key] is not None


def _later(request: ClaimRequest, delay: float) -> ClaimRequest:
    claim = request.claim
    ends_at = None if claim.ends_at is None else claim.ends_at + delay
    return replace(request, claim=replace(claim, ends_at=ends_at, request=None))


def _is_on(gang: Gang, root: str, card: str) -> bool:
    return any(device.card == card for claim in gang.claims for device in claim.devices_on(root))
