"""What every way of searching shares: trying one request on one host, and what that has shown so far."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from earmark import limits
from earmark.core.fit.budget import Budget
from earmark.core.fit.holdings import claim_at
from earmark.core.fit.tree import Fit, fits
from earmark.core.index import HostIndex, Mask
from earmark.core.model import Demand, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.place.choosing import choices
from earmark.core.place.ranked import note_misfit, ranked
from earmark.core.ranking.named import ranking_named
from earmark.core.rules import Breach, take
from earmark.core.rules.contract import binding_conditions
from earmark.core.rules.held.room import without_held_devices
from earmark.errors import SearchLimit

# One awkward host must not use up the steps that the next, easy one needs.
_STEPS_FOR_A_HOST = limits.SEARCH_STEPS // 8
# A host that is ruled out this fast costs nothing, so that the limit does not depend on the fleet's size.
_FREE_STEPS_FOR_A_HOST = 64
STEPS_FOR_A_TRY = 25
_TRIES_BEFORE_ASKING = 128
# The choices of several entries multiply.
_STEPS_FOR_A_CHOICE = 100
_CHOICES_ON_TRUST = 2


class Search:
    """`within` confines some claims, by uuid, to some rows.

    `gave_up` says that some host was left before all its fits were seen, so a failure proves nothing.
    `breaches` has, by row, why `take` refused a host that the conditions had allowed.
    """

    def __init__(
        self, index: HostIndex, new_uuid: Callable[[], str], steps: int, within: Mapping[str, Mask]
    ) -> None:
        self.index = index
        self.fleet = index.fleet
        self.new_uuid = new_uuid
        self.budget = Budget(steps)
        self.within = within
        self.gave_up = False
        self.undecided: Mask | None = None
        self.breaches: dict[int, Breach] = {}
        self._times_ranked: dict[Demand, int] = {}

    def confined(self, requests: Iterable[ClaimRequest], rows: Mask) -> "Search":
        """A search with the steps that are left, which keeps these requests to these rows."""
        given = {request.claim.uuid: self.within.get(request.claim.uuid, rows) for request in requests}
        # Requests that shared a mask still do, or they would not count as alike.
        narrowed = {key: mask & rows for key, mask in {id(mask): mask for mask in given.values()}.items()}
        masks = {uuid: narrowed[id(mask)] for uuid, mask in given.items()}
        return Search(self.index, self.new_uuid, self.budget.left, masks)

    def rows_for(self, request: ClaimRequest, mask: Mask | None = None) -> Iterator[int]:
        times = self._times_ranked[request.demand] = self._times_ranked.get(request.demand, 0) + 1
        return ranked(self.index, request, both(self.within.get(request.claim.uuid), mask), times)

    def place(self, request: ClaimRequest, mask: Mask | None = None) -> int | None:
        """Write the request on the best row that takes it."""
        if request.demand.requests and request.demand.is_open:
            return self._place_first_choice(request, mask)
        for row in self.rows_for(request, mask):
            if next(self.placements(request, row), False):
                return row
            self.index.deadline.check()
        return None

    def _place_first_choice(self, request: ClaimRequest, mask: Mask | None) -> int | None:
        """The first choice on any host beats the second on the best."""
        host = None if request.host is None else self.fleet.host(request.host)
        # Whether any host is left for the open request costs more to ask than one choice does to try.
        check_after = _CHOICES_ON_TRUST if len(request.demand.requests) == 1 else 0
        for tried, chosen in enumerate(choices(self.index, request, host)):
            if tried == check_after and next(self.rows_for(request, mask), None) is None:
                return None
            if (row := self.place(chosen, mask)) is not None:
                return row
            self.index.deadline.check()
            if len(request.demand.requests) > 1:
                self.budget.spend(_STEPS_FOR_A_CHOICE)
        return None

    def placements(self, request: ClaimRequest, row: int) -> Iterator[bool]:
        """Write each placement of a request on one host in turn, undoing it when asked for the next."""
        fleet = self.fleet
        host = self.index.host(row)
        if request.demand.requests and request.demand.is_open:
            for chosen in choices(self.index, request, host):
                self.budget.spend(STEPS_FOR_A_TRY)
                yield from self.placements(chosen, row)
            return
        budget = Budget(_STEPS_FOR_A_HOST, self.index.deadline.check)
        fitted = False
        found = self._fits(request, host, budget)
        if fleet.holds and (view := without_held_devices(fleet, host, request)) is not None:
            found = chain(self._fits(request, view, budget), found)
        try:
            for tries, fit in enumerate(found, 1):
                fitted = True
                mark = fleet.mark()
                claim = claim_at(fleet, request, host, fit, self.new_uuid)
                if (breach := take(fleet, [claim], waived=request.waived, joint=request.joint)) is None:
                    yield True
                    fleet.undo(mark)
                else:
                    self.breaches[row] = breach
                    if tries % _TRIES_BEFORE_ASKING == 0:
                        if self._is_hopeless(request, row):
                            break
                        # Thousands of ways to choose NICs count the same, but a later one may count for less.
                        if request.demand.locality is not None and breach.cause == "quota":
                            self.gave_up = True
                            break
                budget.spend(STEPS_FOR_A_TRY)
        except SearchLimit:
            self.gave_up = True
        else:
            if not fitted:
                note_misfit(self.index, request, row)
        spent = _STEPS_FOR_A_HOST - budget.left
        self.budget.spend(spent if fitted else max(spent - _FREE_STEPS_FOR_A_HOST, 0))

    def _is_hopeless(self, request: ClaimRequest, row: int) -> bool:
        """Whether every other fit on the host would be refused too. There may be thousands."""
        if self.index.roots[row] == request.credit.host:
            return False
        return not all(each.allows_row(self.index, row) for each in binding_conditions(self.fleet, request))

    def _fits(self, request: ClaimRequest, host: Host, budget: Budget) -> Iterator[Fit]:
        ranking = ranking_named(self.index, request.ranking)
        found = fits(self.fleet, host, request.demand, budget, credit=request.credit, roomy=ranking.roomy)
        # Where a claim is already, the fits that keep the most of what it holds come first.
        # Where it cares what is near, the nearest do.
        if request.credit.host != host.uuid and request.demand.locality is None:
            return ranking.order(host, request.demand, found)
        return found


def both(one: Mask | None, other: Mask | None) -> Mask | None:
    """None stands for every row."""
    if one is None or other is None:
        return other if one is None else one
    return one & other
