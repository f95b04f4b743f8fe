"""Trying every way to place a batch. It is the last resort, and proves most small batches impossible."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from earmark.core.fit.devices import has_room
from earmark.core.fit.signature import Signatures
from earmark.core.model.request import ClaimRequest
from earmark.core.place.greedy import domains_for
from earmark.core.place.search import Search, both
from earmark.core.rules.contract import binding_conditions


class _GaveUp(Exception):
    pass


def fill_host(search: Search, requests: Sequence[ClaimRequest], row: int, tries: int | None) -> bool | None:
    """Write all of these on one host, or none. Each state of the host is followed once.

    None means that it gave up, after `tries` placements.
    """
    mark = search.fleet.mark()
    tried = 0
    host = search.index.host(row)
    signatures = Signatures(search.fleet, (request.demand for request in requests))
    dead_ends: set[Hashable] = set()
    devices_after = _devices_after(requests)

    def placements(at: int) -> Iterator[bool]:
        nonlocal tried
        for _ in search.placements(requests[at], row):
            tried += 1
            if tries is not None and tried > tries:
                raise _GaveUp
            # A cut can close a card to other profiles. Seeing that now spares every way to cut the rest.
            if host.bound is None and not has_room(search.fleet, host, devices_after[at], ()):
                continue
            if not dead_ends or (at, signatures.of(host)) not in dead_ends:
                yield True
                dead_ends.add((at, signatures.of(host)))

    try:
        return _depth_first(search, len(requests), placements)
    except _GaveUp:
        search.fleet.undo(mark)
        return None


def _devices_after(requests: Sequence[ClaimRequest]) -> list[Counter[str]]:
    """For each request, the devices of all those that follow it."""
    totals: list[Counter[str]] = [Counter()]
    for request in reversed(requests[1:]):
        totals.append(totals[-1] + Counter(request.demand.devices))
    return totals[::-1]


def try_everything(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    return _depth_first(search, len(requests), _Batch(search, requests).placements)


def _depth_first(search: Search, depth: int, placements: Callable[[int], Iterator[bool]]) -> bool:
    # A stack and not recursion, as a batch may be deeper than Python's.
    stack = [placements(0)]
    while stack:
        search.index.deadline.check()
        if not next(stack[-1], False):
            stack.pop()
        elif len(stack) == depth:
            return True
        else:
            stack.append(placements(len(stack)))
    return False


class _Batch:
    def __init__(self, search: Search, requests: Sequence[ClaimRequest]) -> None:
        self._search = search
        self._requests = requests
        self._signatures = Signatures(search.fleet, (request.demand for request in requests))
        self._named = {root for request in requests for root in (request.host, request.credit.host)}
        self._examples = list({request.swap_key: request for request in requests}.values())
        self._masks = list({id(mask): mask for mask in search.within.values()}.values())
        # For each request, the rows that led nowhere with the requests before it placed as they are.
        self._dead_ends: list[set[int]] = [set() for _ in requests]

    def placements(self, at: int) -> Iterator[bool]:
        search = self._search
        request = self._requests[at]
        # Where a request just like this one led nowhere, so would this one.
        is_repeat = at > 0 and self._requests[at - 1].swap_key == request.swap_key
        dead_ends = self._dead_ends[at] = set(self._dead_ends[at - 1]) if is_repeat else set()
        tried: set[Hashable] = set()
        for row in search.rows_for(request, both(search.undecided, domains_for(search, self._requests[at:]))):
            if row in dead_ends:
                continue
            if not (tried and self._signature(row) in tried):
                yield from search.placements(request, row)
                if at + 1 < len(self._requests):
                    tried.add(self._signature(row))
            dead_ends.add(row)
            search.budget.spend(2 + len(self._examples))
            search.index.deadline.check()

    def _signature(self, row: int) -> Hashable:
        """All that this batch can tell of a host. Hosts that look the same lead to the same end."""
        index = self._search.index
        host = index.host(row)
        if host.uuid in self._named:
            return host.uuid
        conditions = (each for one in self._examples for each in binding_conditions(index.fleet, one))
        return self._signatures.under(conditions, index, host), tuple(mask[row] for mask in self._masks)
