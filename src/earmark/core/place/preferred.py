"""What a batch would like beyond a fit: its first choices of profile, and the tightest domains."""

from collections.abc import Sequence

from earmark.core.model import Fleet
from earmark.core.model.request import ClaimRequest
from earmark.core.place.by_counts import by_counts
from earmark.core.place.choosing import first_choice
from earmark.core.place.greedy import best_hosts, hardest_first
from earmark.core.place.search import Search
from earmark.core.place.tightest import tightest_domains
from earmark.core.rules.groups import ties_of


def as_preferred(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Taken one by one, a gang's first member could choose a rack that has the first choice only for it."""
    mark = search.fleet.mark()
    if any(request.demand.is_open and _is_in_a_gang(search.fleet, request) for request in requests):
        firsts = [first for request in requests if (first := first_choice(search.index, request))]
        for way in (tightest_domains, best_hosts, by_counts) if len(firsts) == len(requests) else ():
            if way(search, hardest_first(firsts)):
                return True
            search.fleet.undo(mark)
    return tightest_domains(search, requests)


def _is_in_a_gang(fleet: Fleet, request: ClaimRequest) -> bool:
    return any(ties_of(fleet, request.claim.groups, soft=True))


def choose_again(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Counting looks at one host at a time, so a claim that it placed may have a better choice on another."""
    fleet = search.fleet
    for request in requests:
        if not request.demand.is_open or request.moves:
            continue
        search.index.deadline.check()
        claim = fleet.claims[request.claim.uuid]
        mark = fleet.mark()
        fleet.remove(claim)
        if search.place(request) is None or fleet.claims[claim.uuid].demand == claim.demand:
            fleet.undo(mark)
    return True
