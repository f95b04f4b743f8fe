"""Upper bounds on what hosts can take, which spare a batch the search of hopeless places."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from earmark.core.index import measures
from earmark.core.index.hosts import Floats, HostIndex, Mask
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest, by_kind
from earmark.core.place import narrowing
from earmark.core.place.shortlist import host_keys

_PLENTY = 1e9
_SIZES_COUNTED = 32


def copies(index: HostIndex, request: ClaimRequest) -> Floats:
    """For each row, a number such that no set of hosts can take more wants like this than its sum."""
    bound = np.where(host_keys(index, request) < np.inf, _PLENTY, 0.0)
    if request.moves:
        return bound
    lent = narrowing.lent_classes(index.fleet, request.demand)
    for resource, amount in request.demand.resources.items():
        if resource not in lent:
            bound = np.minimum(bound, index.column(measures.free, resource) // amount)
    for profile, count in request.demand.devices.items():
        bound = np.minimum(bound, index.column(measures.room, profile) // count)
    for standing in narrowing.standings(index.fleet, request):
        group = standing.group
        if (
            group.policy == "anti-affinity"
            and group.scope == HOST_SCOPE
            and narrowing.binds(standing, request)
        ):
            seats = group.max_per_domain - narrowing.by_domain(index, HOST_SCOPE, standing.company())
            bound = np.minimum(bound, np.maximum(seats, 0))
    return bound


def may_all_fit(index: HostIndex, requests: Sequence[ClaimRequest]) -> bool:
    """False only if the wants certainly do not fit together."""
    bounds = [(request, count, copies(index, request)) for request, count in _by_kind(requests)]
    if any(bound.sum() < count for _, count, bound in bounds):
        return False
    usable = np.any([bound > 0 for _, _, bound in bounds], axis=0)
    if not all(column[usable].sum() >= total for column, total in _totals(index, requests)):
        return False
    if not _large_ones_fit(index, bounds, usable):
        return False
    return all(
        _has_seats(index, name, bounds) for name in {g for request in requests for g in request.claim.groups}
    )


def holding_all(index: HostIndex, scope: str, requests: Sequence[ClaimRequest]) -> Mask:
    """The rows whose domain might take all of these wants."""
    mask = np.ones(len(index), bool)
    usable = np.zeros(len(index), bool)
    for request, count in _by_kind(requests):
        bound = copies(index, request)
        usable |= bound > 0
        mask &= narrowing.domain_totals(index, scope, bound) >= count
    for column, total in _totals(index, requests):
        mask &= narrowing.domain_totals(index, scope, column * usable) >= total
    return mask


def holding_totals(
    index: HostIndex, scope: str, resources: Mapping[str, int], devices: Mapping[str, int]
) -> Mask:
    """The rows whose domain has these totals free on its open hosts."""
    mask = np.ones(len(index), bool)
    is_open = index.column(measures.is_open)
    for measure, amounts in ((measures.free, resources), (measures.room, devices)):
        for name, total in amounts.items():
            mask &= narrowing.domain_totals(index, scope, index.column(measure, name) * is_open) >= total
    return mask


def _by_kind(requests: Iterable[ClaimRequest]) -> Iterable[tuple[ClaimRequest, int]]:
    return [(alike[0], len(alike)) for alike in by_kind(requests)]


def _totals(index: HostIndex, requests: Sequence[ClaimRequest]) -> list[tuple[Floats, int]]:
    """Each column that the wants draw on, with their total. What they hold already is left out of it."""
    resources: Counter[str] = Counter()
    devices: Counter[str] = Counter()
    lent = {resource for uuid in index.fleet.sharers for resource in index.fleet.providers[uuid].inventories}
    for request in requests:
        if not request.moves or request.claim.holding.host in request.avoid:
            resources.update(request.demand.resources)
            devices.update(request.demand.devices)
    return [
        *((index.column(measures.free, name), n) for name, n in resources.items() if name not in lent),
        *((index.column(measures.room, name), n) for name, n in devices.items()),
    ]


def _large_ones_fit(index: HostIndex, bounds: list[tuple[ClaimRequest, int, Floats]], usable: Mask) -> bool:
    """A host takes at most free // n of the wants that need n or more of a class, whatever their shapes."""
    new = [(request, count) for request, count, _ in bounds if not request.moves]
    lent = {
        resource for request, _ in new for resource in narrowing.lent_classes(index.fleet, request.demand)
    }
    for resource in (
        {resource for request, _ in new for resource in request.demand.resources} - lent
        if len(new) > 1
        else ()
    ):
        free = index.column(measures.free, resource)[usable]
        larger = 0
        sizes = sorted(
            ((request.demand.resources.get(resource, 0), count) for request, count in new), reverse=True
        )
        for amount, count in sizes[:_SIZES_COUNTED]:
            larger += count
            if amount and (free // amount).sum() < larger:
                return False
    return True


def _has_seats(index: HostIndex, name: str, bounds: list[tuple[ClaimRequest, int, Floats]]) -> bool:
    """Whether a hard anti-affinity group has a place for each new member."""
    group = index.fleet.groups.get(name)
    if group is None or group.policy != "anti-affinity" or not group.hard:
        return True
    joining = [b for b in bounds if name in b[0].claim.groups and name not in b[0].waived and not b[0].moves]
    if not joining:
        return True
    takes = narrowing.domain_totals(
        index, group.scope, sum((bound for _, _, bound in joining), np.zeros(len(index)))
    )
    seated = {
        domain: len({c.member for c in claims.values()})
        for domain, claims in index.fleet.census(group).seats.items()
    }
    seats = np.minimum(
        takes, np.maximum(group.max_per_domain - narrowing.by_domain(index, group.scope, seated), 0)
    )
    if group.scope != HOST_SCOPE:
        seats = seats[np.unique(index.label_codes(group.scope), return_index=True)[1]]
    return bool(seats.sum() >= sum(count for _, count, _ in joining))
