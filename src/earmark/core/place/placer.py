"""Where a claim is decided: one request, or several together."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from earmark import limits
from earmark.core.fit.budget import out_of_steps
from earmark.core.index import HostIndex, Mask, OutOfTime
from earmark.core.model import Claim
from earmark.core.model.request import ClaimRequest
from earmark.core.place.backtracking import try_everything
from earmark.core.place.by_counts import by_counts, gang_by_gang
from earmark.core.place.greedy import best_hosts, hardest_first, roomiest_domains
from earmark.core.place.preferred import as_preferred, choose_again
from earmark.core.place.progress import Progress
from earmark.core.place.search import STEPS_FOR_A_TRY, Search
from earmark.core.rules import Breach
from earmark.errors import SearchLimit

# The quick ways to place a batch, in the order in which they are tried. None proves anything by failing.
_QUICK = (as_preferred, best_hosts, gang_by_gang, roomiest_domains)
GREEDY_STAGE = _QUICK.index(best_hosts)


class Placer:
    """It writes what it finds through `rules.take`, and nothing if it finds nothing.

    `breaches` has, by row, why `take` refused hosts that the conditions of the last single request allowed.
    """

    def __init__(
        self,
        index: HostIndex,
        new_uuid: Callable[[], str],
        steps: int = limits.SEARCH_STEPS,
        progress: Progress | None = None,
    ) -> None:
        self._index = index
        self._fleet = index.fleet
        self._new_uuid = new_uuid
        self._steps = steps
        self._progress = progress
        self._within: Mapping[str, Mask] = {}
        self._stage = 0  # how many of the quick ways have failed
        self.breaches: Mapping[int, Breach] = {}

    def place(
        self, requests: Sequence[ClaimRequest], *, within: Mapping[str, Mask] | None = None
    ) -> list[Claim] | None:
        """The claims in the order of `requests`, or None if they do not fit. SearchLimit means neither.

        `within` confines some claims, by uuid, to some rows of the index. At the index's deadline it raises
        OutOfTime, and leaves in `progress` how far it came.
        """
        fleet = self._fleet
        progress = self._progress
        mark = fleet.mark()
        self._within = within or {}
        self._stage = 0
        found = False
        try:
            if progress is not None and progress.is_for(requests):
                found = self._resume(requests, progress)
            if not found:
                found = self._place_one(requests[0]) if len(requests) == 1 else self._place_all(requests)
            if found and self._stage > GREEDY_STAGE:
                self._try(choose_again, list(requests))
        except OutOfTime:
            found = False
            if progress is not None:
                progress.remember(fleet, requests, self._written(requests), self._stage)
            raise
        finally:
            if not found:
                fleet.undo(mark)
        if not found:
            return None
        claims = [fleet.claims[request.claim.uuid] for request in requests]
        if progress is not None and progress.keeps_result:
            progress.remember(fleet, requests, claims, 0)
        return claims

    def _place_one(self, request: ClaimRequest) -> bool:
        search = self._search(0)
        self.breaches = search.breaches
        if search.place(request) is not None:
            return True
        if search.gave_up:
            raise out_of_steps()
        return False

    def _place_all(self, requests: Sequence[ClaimRequest]) -> bool:
        if not len(self._index):
            return False
        in_order = hardest_first(requests)
        while self._stage < len(_QUICK):
            if self._try(_QUICK[self._stage], in_order):
                return True
            self._stage += 1
        # Among members that override different groups, only the caller's order may work.
        if len({request.waived for request in requests}) > 1 and self._try(best_hosts, list(requests)):
            return True
        counted = self._search(len(requests))
        if by_counts(counted, in_order):
            return True
        search = self._search(len(requests))
        search.undecided = counted.undecided
        found = try_everything(search, in_order)
        if not found and search.gave_up:
            raise out_of_steps()
        return found

    def _resume(self, requests: Sequence[ClaimRequest], progress: Progress) -> bool:
        """Keep the places that still stand, and go on from them."""
        self._stage = progress.stage
        if not progress.places:
            return False
        mark = self._fleet.mark()
        rest = progress.resume(self._fleet, hardest_first(requests))
        is_quick = self._stage < len(_QUICK)
        way = _QUICK[self._stage] if is_quick else by_counts
        # Members that are placed may have settled all that the batch prefers, and left only the filling.
        ways = [way, best_hosts] if way is as_preferred else [way]
        if not rest or any(self._try(each, rest) for each in ways):
            return True
        self._fleet.undo(mark)
        # The later ways go back on what they have written, so a part of their work proves nothing.
        if self._stage <= GREEDY_STAGE:
            self._stage += 1
        return False

    def _try(self, way: Callable[[Search, list[ClaimRequest]], bool], requests: list[ClaimRequest]) -> bool:
        mark = self._fleet.mark()
        with suppress(SearchLimit):
            if way(self._search(len(requests)), requests):
                return True
        self._fleet.undo(mark)
        return False

    def _search(self, count: int) -> Search:
        return Search(self._index, self._new_uuid, self._steps + 2 * STEPS_FOR_A_TRY * count, self._within)

    def _written(self, requests: Sequence[ClaimRequest]) -> list[Claim]:
        pairs = ((request, self._fleet.claims.get(request.claim.uuid)) for request in requests)
        return [claim for request, claim in pairs if claim is not None and claim != request.claim]
