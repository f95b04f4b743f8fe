"""Placing one want, or several together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from earmark import limits
from earmark.core.cards.states import card_states
from earmark.core.fit.budget import Budget, out_of_steps
from earmark.core.fit.holdings import claim_at
from earmark.core.fit.tree import fits
from earmark.core.index.hosts import HostIndex, Mask
from earmark.core.model import HOST_SCOPE, Claim, Group, Host
from earmark.core.model.request import ClaimRequest, by_kind
from earmark.core.place import counting, narrowing, shortlist
from earmark.core.ranking.named import ranking_named
from earmark.core.rules import take
from earmark.errors import SearchLimit

# One awkward host must not use up the steps that the next, easy one needs.
_STEPS_FOR_A_HOST = limits.SEARCH_STEPS // 8
# A host that is ruled out this fast costs nothing, so that the limit does not depend on the fleet's size.
_FREE_STEPS_FOR_A_HOST = 64
_STEPS_FOR_A_TRY = 25


class Placer:
    """One search. It writes what it finds through `rules.take`, and nothing if it finds nothing."""

    def __init__(
        self, index: HostIndex, new_uuid: Callable[[], str], steps: int = limits.SEARCH_STEPS
    ) -> None:
        self._index = index
        self._fleet = index.fleet
        self._new_uuid = new_uuid
        self._budget = Budget(steps)
        self._gave_up = False
        self._requests: list[ClaimRequest] = []
        self._within: Mapping[str, Mask] = {}
        # For each want, the rows that led nowhere with the wants before it placed as they are.
        self._dead_ends: list[set[int]] = []

    def place(
        self, requests: Sequence[ClaimRequest], *, within: Mapping[str, Mask] | None = None
    ) -> list[Claim] | None:
        """The claims in the order of `wants`, or None if they do not fit. SearchLimit means neither.

        `within` confines some claims, by uuid, to some rows of the index.
        """
        self._index.refresh()
        if len(requests) > 1 and not (len(self._index) and counting.may_all_fit(self._index, requests)):
            return None
        self._requests = self._hardest_first(requests)
        self._within = within or {}
        self._budget.left += 2 * _STEPS_FOR_A_TRY * len(requests)
        self._dead_ends = [set() for _ in requests]
        mark = self._fleet.mark()
        try:
            found = self._backtrack()
        except SearchLimit:
            self._fleet.undo(mark)
            raise
        if not found and self._gave_up:
            raise out_of_steps()
        return [self._fleet.claims[request.claim.uuid] for request in requests] if found else None

    def _hardest_first(self, requests: Sequence[ClaimRequest]) -> list[ClaimRequest]:
        """Pinned wants, then large ones. Those alike stay together, and a move's leader stays first."""
        if len(requests) == 1:
            return list(requests)
        most: dict[str, int] = {}
        for request in requests:
            for name, amount in (request.demand.resources | request.demand.devices).items():
                most[name] = max(amount, most.get(name, 0))

        def ease(alike: list[ClaimRequest]) -> tuple[bool, bool, float]:
            request = alike[0]
            size = sum(
                n / most[name] for name, n in (request.demand.resources | request.demand.devices).items()
            )
            return request.moves and request is not requests[0], request.host is None, -size

        return [request for alike in sorted(by_kind(requests), key=ease) for request in alike]

    def _backtrack(self) -> bool:
        # A stack and not recursion, as a batch may be deeper than Python's.
        stack = [self._placements(0)]
        while stack:
            if not next(stack[-1], False):
                stack.pop()
            elif len(stack) == len(self._requests):
                return True
            else:
                stack.append(self._placements(len(stack)))
        return False

    def _placements(self, at: int) -> Iterator[bool]:
        """Write each placement of one want in turn, undoing it when asked for the next."""
        index = self._index
        request = self._requests[at]
        last = at == len(self._requests) - 1
        # Where a want just like this one led nowhere, so would this one.
        alike = at > 0 and self._requests[at - 1].kind == request.kind
        dead_ends = self._dead_ends[at] = set(self._dead_ends[at - 1]) if alike else set()
        looks: set[object] = set()
        for row in shortlist.ranked(index, request, lambda: self._confinement(at)):
            if row in dead_ends:
                continue
            host = index.host(row)
            if not (looks and self._look(host) in looks):
                yield from self._placements_on(request, host, row)
                if not last:
                    looks.add(self._look(host))
            dead_ends.add(row)
            if len(self._requests) > 1:
                self._budget.spend(2)

    def _placements_on(self, request: ClaimRequest, host: Host, row: int) -> Iterator[bool]:
        fleet = self._fleet
        ranking = ranking_named(self._index, request.ranking)
        budget = Budget(_STEPS_FOR_A_HOST)
        fitted = False
        found = fits(fleet, host, request.demand, budget, credit=request.credit, roomy=ranking.roomy)
        try:
            # Where a claim is already, the fits that keep the most of what it holds come first.
            for fit in (
                found if request.credit.host == host.uuid else ranking.order(host, request.demand, found)
            ):
                fitted = True
                mark = fleet.mark()
                claim = claim_at(fleet, request, host, fit, self._new_uuid)
                if take(fleet, [claim], waived=request.waived, unit=request.unit) is None:
                    yield True
                    fleet.undo(mark)
                budget.spend(_STEPS_FOR_A_TRY)
        except SearchLimit:
            self._gave_up = True
        else:
            if not fitted:
                shortlist.note_misfit(self._index, request, row)
        spent = _STEPS_FOR_A_HOST - budget.left
        self._budget.spend(spent if fitted else max(spent - _FREE_STEPS_FOR_A_HOST, 0))

    def _confinement(self, at: int) -> Mask | None:
        """The first member of a hard affinity group goes only where all the batch's members might."""
        request = self._requests[at]
        mask = self._within.get(request.claim.uuid)
        if at == len(self._requests) - 1:
            return mask
        for standing in narrowing.standings(self._fleet, request):
            group = standing.group
            if group.policy == "affinity" and standing.only is None and narrowing.binds(standing, request):
                members = [
                    w
                    for w in self._requests[at:]
                    if group.name in w.claim.groups and group.name not in w.waived
                ]
                roomy = counting.holding_all(self._index, group.scope, members)
                mask = roomy if mask is None else mask & roomy
        return mask

    @cached_property
    def _concerns(self) -> tuple[set[str | None], list[Group], list[str]]:
        """The hosts that the wants name, their groups, and the labels that either looks at."""
        known = self._fleet.groups
        requests = self._requests
        named = {root for request in requests for root in (request.host, request.credit.host, *request.avoid)}
        groups = [known[g] for g in dict.fromkeys(g for w in requests for g in w.claim.groups) if g in known]
        keys = {group.scope for group in groups} | {key for group in groups for key, _ in group.labels}
        return named, groups, sorted(keys | {key for request in requests for key, _ in request.demand.labels})

    def _look(self, host: Host) -> object:
        """All that this batch can tell of a host. Hosts that look the same lead to the same end."""
        fleet = self._fleet
        (named, groups, keys) = self._concerns
        if host.bound or host.uuid in named:
            return host.uuid
        seats = tuple(
            tuple(sorted(c.partition_in(g.name) for c in fleet.census(g).seats.get(host.uuid, {}).values()))
            for g in groups
            if g.scope == HOST_SCOPE
        )
        places = {provider.uuid: at for at, provider in enumerate(host.providers)}
        providers = tuple(
            (
                places.get(p.parent or ""),
                p.traits,
                p.aggregates,
                *sorted(p.inventories.items()),
                *sorted(fleet.usage(p.uuid).items()),
            )
            for p in host.providers
        )
        cards = tuple(places.get(card.provider or "") for card in host.cards)
        return (
            providers,
            cards,
            card_states(fleet, host),
            seats,
            tuple(host.labels.get(key) for key in keys),
        )
