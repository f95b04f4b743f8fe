"""Placing a batch one claim after another, with no going back. This is how nearly every batch is placed."""

from collections.abc import Hashable, Sequence

import numpy as np

from earmark.core.cards.memory import memory_of
from earmark.core.index import HostIndex, Mask
from earmark.core.index.domains import codes
from earmark.core.model import Demand
from earmark.core.model.request import ClaimRequest, swappable
from earmark.core.place.bounds import headroom, headroom_for, is_enough
from earmark.core.place.roles import Role, gatherings_of, inner_gangs, ties_in
from earmark.core.place.search import Search, both
from earmark.core.rules.contract import binding_conditions

# With no more sizes than this, solving for counts is quicker than a second greedy pass.
_FEW_SIZES = 8


def hardest_first(requests: Sequence[ClaimRequest]) -> list[ClaimRequest]:
    """First those that name a host, then those that need one node or provider, then by device and by size.

    Those alike stay together, and a move's leader stays first.
    One that overrides a group comes last, as it would close hosts to members that keep the rule.
    """
    demands = {request.demand for request in requests}
    most: dict[str, int] = {}
    for demand in demands:
        for name, amount in (demand.resources | demand.devices).items():
            most[name] = max(amount, most.get(name, 0))
    # Small devices that came first would leave no card whole enough for the large.
    devices = sorted(set(map(_largest_device, demands)), reverse=True)
    device_ranks = {device: rank for rank, device in enumerate(devices)}

    def ease(alike: list[ClaimRequest]) -> tuple[float, ...]:
        request = alike[0]
        demand = request.demand
        follows = request.moves and request is not requests[0]
        sits_anywhere = not (demand.locality or any(part.name for part in demand.parts))
        device = device_ranks[_largest_device(demand)]
        size = sum(amount / most[name] for name, amount in (demand.resources | demand.devices).items())
        return follows, len(request.waived), request.host is None, sits_anywhere, device, -size

    return [request for alike in sorted(swappable(requests), key=ease) for request in alike]


def _largest_device(demand: Demand) -> tuple[int, str]:
    """Its memory, and its profile or first choice. Of MIG profiles with one memory, the later is larger."""
    largest = 0, ""
    for need in demand.all_requests:
        profile = need.profile or (need.any_of[0][0] if need.any_of else "")
        largest = max(largest, (memory_of(profile) or need.min_memory_mb, profile))
    return largest


def best_hosts(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Each claim goes to the host that ranks best, in a domain that might hold the rest of its gang."""
    # Where members override different groups, their order decides which hosts are open, so it is kept.
    if len({request.waived for request in requests}) == 1:
        requests = _gang_after_gang(search.index, requests)
    for at, request in enumerate(requests):
        search.index.deadline.check()
        if search.place(request, domains_for(search, requests[at:])) is None:
            return False
    return True


def roomiest_domains(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Each gang goes to the domain with most to spare, and each set fills its domains before another."""
    if len({request.demand for request in requests}) <= _FEW_SIZES:
        return False
    index = search.index
    opened: dict[Hashable, Mask] = {}
    for at, request in enumerate(requests):
        index.deadline.check()
        mask = domains_for(search, requests[at:], roomiest=True)
        conditions = binding_conditions(search.fleet, request)
        sided = next((condition for condition in conditions if condition.side() is not None), None)
        if sided is None or request.host is not None:
            if search.place(request, mask) is None:
                return False
            continue
        own = opened.setdefault(sided.side(), np.zeros(len(index), bool))
        row = search.place(request, both(mask, own))
        if row is None:
            spare = headroom(index, [Role(index, [[request]], search.within)], sided.scope)
            spare *= ~own if mask is None else mask & ~own
            row = search.place(request, both(mask, spare == spare.max()))
        if row is None:
            return False
        domains = codes(index, sided.scope)
        own |= domains == domains[row]
    return True


def domains_for(search: Search, requests: Sequence[ClaimRequest], *, roomiest: bool = False) -> Mask | None:
    """Where the first of these may go, if it chooses a domain for others. None if it chooses none."""
    if len(requests) < 2 or not requests[0].claim.groups:
        return None
    mask = None
    for key, scope in gatherings_of(search.fleet, requests[0]).items():
        spare = headroom_for(search.index, _gathered(requests, key), scope, search.within)
        if mask is not None:
            spare *= mask
        mask = is_enough(spare) & (spare == spare.max()) if roomiest else is_enough(spare)
    return mask


def _gang_after_gang(index: HostIndex, requests: Sequence[ClaimRequest]) -> list[ClaimRequest]:
    """Those that must share a domain follow the first of them, before others can take the room there."""
    ties = ties_in(index, requests)

    def in_order(some: list[int]) -> list[int]:
        index.deadline.check()
        gangs = [[some[at] for at in gang] for gang in inner_gangs([ties[at] for at in some])]
        if len(gangs) in (1, len(some)):
            return some
        return [at for gang in gangs for at in (in_order(gang) if len(gang) > 1 else gang)]

    # Those that name a host stay in front, and so does a move's leader.
    front = 1 + max((at for at, request in enumerate(requests) if request.host is not None), default=-1)
    if not any(ties[front:]):
        return list(requests)
    rest = in_order(list(range(front, len(requests))))
    return [*requests[:front], *(requests[at] for at in rest)]


def _gathered(requests: Sequence[ClaimRequest], key: str) -> list[ClaimRequest]:
    return [request for request in requests if key in request.claim.groups and key not in request.waived]
