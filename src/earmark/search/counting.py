"""Upper bounds on what hosts can take, which spare a batch the search of hopeless places."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from earmark.model import HOST_SCOPE
from earmark.search import measures, narrowing
from earmark.search.index import Floats, HostIndex, Mask
from earmark.search.shortlist import host_keys
from earmark.search.want import Want, by_kind

_PLENTY = 1e9
_SIZES_COUNTED = 32


def copies(index: HostIndex, want: Want) -> Floats:
    """For each row, a number such that no set of hosts can take more wants like this than its sum."""
    bound = np.where(host_keys(index, want) < np.inf, _PLENTY, 0.0)
    if want.moves:
        return bound
    lent = narrowing.lent_classes(index.fleet, want.demand)
    for resource, amount in want.demand.resources.items():
        if resource not in lent:
            bound = np.minimum(bound, index.column(measures.free, resource) // amount)
    for profile, count in want.demand.devices.items():
        bound = np.minimum(bound, index.column(measures.room, profile) // count)
    for standing in narrowing.standings(index.fleet, want):
        group = standing.group
        if group.policy == "anti-affinity" and group.scope == HOST_SCOPE and narrowing.binds(standing, want):
            seats = group.max_per_domain - narrowing.by_domain(index, HOST_SCOPE, standing.company())
            bound = np.minimum(bound, np.maximum(seats, 0))
    return bound


def may_all_fit(index: HostIndex, wants: Sequence[Want]) -> bool:
    """False only if the wants certainly do not fit together."""
    bounds = [(want, count, copies(index, want)) for want, count in _by_kind(wants)]
    if any(bound.sum() < count for _, count, bound in bounds):
        return False
    usable = np.any([bound > 0 for _, _, bound in bounds], axis=0)
    if not all(column[usable].sum() >= total for column, total in _totals(index, wants)):
        return False
    if not _large_ones_fit(index, bounds, usable):
        return False
    return all(_has_seats(index, name, bounds) for name in {g for want in wants for g in want.claim.groups})


def holding_all(index: HostIndex, scope: str, wants: Sequence[Want]) -> Mask:
    """The rows whose domain might take all of these wants."""
    mask, usable = np.ones(len(index), bool), np.zeros(len(index), bool)
    for want, count in _by_kind(wants):
        bound = copies(index, want)
        usable |= bound > 0
        mask &= narrowing.domain_totals(index, scope, bound) >= count
    for column, total in _totals(index, wants):
        mask &= narrowing.domain_totals(index, scope, column * usable) >= total
    return mask


def holding_totals(
    index: HostIndex, scope: str, resources: Mapping[str, int], devices: Mapping[str, int]
) -> Mask:
    """The rows whose domain has these totals free on its open hosts."""
    mask, is_open = np.ones(len(index), bool), index.column(measures.is_open)
    for measure, amounts in ((measures.free, resources), (measures.room, devices)):
        for name, total in amounts.items():
            mask &= narrowing.domain_totals(index, scope, index.column(measure, name) * is_open) >= total
    return mask


def _by_kind(wants: Iterable[Want]) -> Iterable[tuple[Want, int]]:
    return [(alike[0], len(alike)) for alike in by_kind(wants)]


def _totals(index: HostIndex, wants: Sequence[Want]) -> list[tuple[Floats, int]]:
    """Each column that the wants draw on, with their total. What they hold already is left out of it."""
    resources: Counter[str] = Counter()
    devices: Counter[str] = Counter()
    lent = {resource for uuid in index.fleet.sharers for resource in index.fleet.providers[uuid].inventories}
    for want in wants:
        if not want.moves or want.claim.holding.host in want.avoid:
            resources.update(want.demand.resources)
            devices.update(want.demand.devices)
    return [
        *((index.column(measures.free, name), n) for name, n in resources.items() if name not in lent),
        *((index.column(measures.room, name), n) for name, n in devices.items()),
    ]


def _large_ones_fit(index: HostIndex, bounds: list[tuple[Want, int, Floats]], usable: Mask) -> bool:
    """A host takes at most free // n of the wants that need n or more of a class, whatever their shapes."""
    new = [(want, count) for want, count, _ in bounds if not want.moves]
    lent = {resource for want, _ in new for resource in narrowing.lent_classes(index.fleet, want.demand)}
    for resource in (
        {resource for want, _ in new for resource in want.demand.resources} - lent if len(new) > 1 else ()
    ):
        free, larger = index.column(measures.free, resource)[usable], 0
        sizes = sorted(((want.demand.resources.get(resource, 0), count) for want, count in new), reverse=True)
        for amount, count in sizes[:_SIZES_COUNTED]:
            larger += count
            if amount and (free // amount).sum() < larger:
                return False
    return True


def _has_seats(index: HostIndex, name: str, bounds: list[tuple[Want, int, Floats]]) -> bool:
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
