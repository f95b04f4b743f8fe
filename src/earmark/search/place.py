"""Placing one want, or several together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from earmark import limits
from earmark.errors import SearchLimit
from earmark.model import HOST_SCOPE, Claim, Group, Site
from earmark.rules import take
from earmark.rules.cards import card_states
from earmark.search import counting, narrowing, shortlist
from earmark.search.budget import Budget, out_of_steps
from earmark.search.holdings import claim_at
from earmark.search.index import HostIndex, Mask
from earmark.search.policies import ranking_named
from earmark.search.tree import fits
from earmark.search.want import Want, by_kind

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
        self._index, self._fleet, self._new_uuid = index, index.fleet, new_uuid
        self._budget = Budget(steps)
        self._gave_up = False
        self._wants: list[Want] = []
        self._within: Mapping[str, Mask] = {}
        # For each want, the rows that led nowhere with the wants before it placed as they are.
        self._dead_ends: list[set[int]] = []

    def place(self, wants: Sequence[Want], *, within: Mapping[str, Mask] | None = None) -> list[Claim] | None:
        """The claims in the order of `wants`, or None if they do not fit. SearchLimit means neither.

        `within` confines some claims, by uuid, to some rows of the index.
        """
        self._index.refresh()
        if len(wants) > 1 and not (len(self._index) and counting.may_all_fit(self._index, wants)):
            return None
        self._wants, self._within = self._hardest_first(wants), within or {}
        self._budget.left += 2 * _STEPS_FOR_A_TRY * len(wants)
        self._dead_ends = [set() for _ in wants]
        mark = self._fleet.mark()
        try:
            found = self._backtrack()
        except SearchLimit:
            self._fleet.undo(mark)
            raise
        if not found and self._gave_up:
            raise out_of_steps()
        return [self._fleet.claims[want.claim.uuid] for want in wants] if found else None

    def _hardest_first(self, wants: Sequence[Want]) -> list[Want]:
        """Pinned wants, then large ones. Those alike stay together, and a move's leader stays first."""
        if len(wants) == 1:
            return list(wants)
        most: dict[str, int] = {}
        for want in wants:
            for name, amount in (want.demand.resources | want.demand.devices).items():
                most[name] = max(amount, most.get(name, 0))

        def ease(alike: list[Want]) -> tuple[bool, bool, float]:
            want = alike[0]
            size = sum(n / most[name] for name, n in (want.demand.resources | want.demand.devices).items())
            return want.moves and want is not wants[0], want.host is None, -size

        return [want for alike in sorted(by_kind(wants), key=ease) for want in alike]

    def _backtrack(self) -> bool:
        # A stack and not recursion, as a batch may be deeper than Python's.
        stack = [self._placements(0)]
        while stack:
            if not next(stack[-1], False):
                stack.pop()
            elif len(stack) == len(self._wants):
                return True
            else:
                stack.append(self._placements(len(stack)))
        return False

    def _placements(self, at: int) -> Iterator[bool]:
        """Write each placement of one want in turn, undoing it when asked for the next."""
        index, want, last = self._index, self._wants[at], at == len(self._wants) - 1
        # Where a want just like this one led nowhere, so would this one.
        alike = at > 0 and self._wants[at - 1].kind == want.kind
        dead_ends = self._dead_ends[at] = set(self._dead_ends[at - 1]) if alike else set()
        looks: set[object] = set()
        for row in shortlist.ranked(index, want, lambda: self._confinement(at)):
            if row in dead_ends:
                continue
            site = index.site(row)
            if not (looks and self._look(site) in looks):
                yield from self._placements_on(want, site, row)
                if not last:
                    looks.add(self._look(site))
            dead_ends.add(row)
            if len(self._wants) > 1:
                self._budget.spend(2)

    def _placements_on(self, want: Want, site: Site, row: int) -> Iterator[bool]:
        fleet, ranking = self._fleet, ranking_named(self._index, want.ranking)
        budget, fitted = Budget(_STEPS_FOR_A_HOST), False
        found = fits(fleet, site, want.demand, budget, credit=want.credit, roomy=ranking.roomy)
        try:
            # Where a claim is already, the fits that keep the most of what it holds come first.
            for fit in found if want.credit.host == site.uuid else ranking.order(site, want.demand, found):
                fitted, mark = True, fleet.mark()
                claim = claim_at(fleet, want, site, fit, self._new_uuid)
                if take(fleet, [claim], waived=want.waived, unit=want.unit) is None:
                    yield True
                    fleet.undo(mark)
                budget.spend(_STEPS_FOR_A_TRY)
        except SearchLimit:
            self._gave_up = True
        else:
            if not fitted:
                shortlist.note_misfit(self._index, want, row)
        spent = _STEPS_FOR_A_HOST - budget.left
        self._budget.spend(spent if fitted else max(spent - _FREE_STEPS_FOR_A_HOST, 0))

    def _confinement(self, at: int) -> Mask | None:
        """The first member of a hard affinity group goes only where all the batch's members might."""
        want = self._wants[at]
        mask = self._within.get(want.claim.uuid)
        if at == len(self._wants) - 1:
            return mask
        for standing in narrowing.standings(self._fleet, want):
            group = standing.group
            if group.policy == "affinity" and standing.only is None and narrowing.binds(standing, want):
                members = [
                    w for w in self._wants[at:] if group.name in w.claim.groups and group.name not in w.waived
                ]
                roomy = counting.holding_all(self._index, group.scope, members)
                mask = roomy if mask is None else mask & roomy
        return mask

    @cached_property
    def _concerns(self) -> tuple[set[str | None], list[Group], list[str]]:
        """The hosts that the wants name, their groups, and the labels that either looks at."""
        known, wants = self._fleet.groups, self._wants
        named = {root for want in wants for root in (want.host, want.credit.host, *want.avoid)}
        groups = [known[g] for g in dict.fromkeys(g for w in wants for g in w.claim.groups) if g in known]
        keys = {group.scope for group in groups} | {key for group in groups for key, _ in group.labels}
        return named, groups, sorted(keys | {key for want in wants for key, _ in want.demand.labels})

    def _look(self, site: Site) -> object:
        """All that this batch can tell of a host. Hosts that look the same lead to the same end."""
        fleet, (named, groups, keys) = self._fleet, self._concerns
        if site.bound or site.uuid in named:
            return site.uuid
        seats = tuple(
            tuple(sorted(c.partition_in(g.name) for c in fleet.census(g).seats.get(site.uuid, {}).values()))
            for g in groups
            if g.scope == HOST_SCOPE
        )
        places = {provider.uuid: at for at, provider in enumerate(site.providers)}
        providers = tuple(
            (places.get(p.parent or ""), p.traits, p.aggregates, *sorted(p.inventories.items()),
             *sorted(fleet.usage(p.uuid).items()))
            for p in site.providers
        )  # fmt: skip
        cards = tuple(places.get(card.provider or "") for card in site.cards)
        return (
            providers,
            cards,
            card_states(fleet, site),
            seats,
            tuple(site.labels.get(key) for key in keys),
        )
