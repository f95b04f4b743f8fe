"""A batch as its rules see it: members that are alike are counted, and never told apart."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

import numpy as np

from earmark.core.index import EVERY_ROW, NO_DEADLINE, Deadline, Floats, HostIndex, Mask, measures
from earmark.core.index.domains import in_domains
from earmark.core.model import HOST_SCOPE, Fleet, domain_of
from earmark.core.model.linking import linked
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Allowance, Condition, binding_conditions

PLENTY = 1e9
_ROUNDING = 1e-9


class Role:
    """`members` can swap places. Each is one request, or several that must share a host.

    `allowances`, `gatherings` and `sides` are those of one member, by key. `room` is, for every row, at most
    how many members that host can take.
    """

    def __init__(
        self,
        index: HostIndex,
        members: list[list[ClaimRequest]],
        within: Mapping[str, Mask],
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self.members = members
        self.allowances: dict[Hashable, Allowance] = {}
        self.gatherings: dict[str, str] = {}  # -> scope
        self.sides: dict[Hashable, tuple[str, str]] = {}  # -> scope, name
        self.scopes = {HOST_SCOPE}
        # The rows that the callers allow, whatever the rules say.
        self.offered = np.ones(len(index), bool)
        allowed = np.ones(len(index), bool)
        for request in members[0]:
            self.offered &= _offered(index, request, within)
            for condition in binding_conditions(index.fleet, request):
                # Each may have to measure every host.
                deadline.check()
                allowed &= condition.allows(index, EVERY_ROW)
                self._add(index, condition)
        self.room: Floats = np.where(allowed & self.offered, PLENTY, 0.0)
        for allowance in self.allowances.values():
            self.room = np.minimum(self.room, times_over(allowance))

    def __len__(self) -> int:
        return len(self.members)

    def _add(self, index: HostIndex, condition: Condition) -> None:
        self.scopes.add(condition.scope)
        for allowance in condition.allowances(index):
            earlier = self.allowances.get(allowance.key)
            self.allowances[allowance.key] = allowance if earlier is None else _joined(earlier, allowance)
        if (key := condition.gathering()) is not None:
            self.gatherings[key] = condition.scope
        if (side := condition.side()) is not None:
            self.sides[side[0]] = condition.scope, side[1]


def _offered(index: HostIndex, request: ClaimRequest, within: Mapping[str, Mask]) -> Mask:
    offered: Mask = index.column(measures.is_owned_by, request.native) != 0
    if request.host is not None:
        offered &= in_domains(index, HOST_SCOPE, [request.host])
    return offered & within.get(request.claim.uuid, True)


def _joined(one: Allowance, other: Allowance) -> Allowance:
    if one.scale is None and other.scale is None:
        return one._replace(draws=one.draws + other.draws)
    return one._replace(draws=(1,), scale=drawn(one) + drawn(other))


def drawn(allowance: Allowance) -> Floats:
    """For every row, all that one member takes of an allowance."""
    scale = np.ones(len(allowance.bins[0])) if allowance.scale is None else allowance.scale
    return sum(allowance.draws) * scale


def pieces_in(bins: Iterable[Floats], size: float) -> Floats:
    pieces: Floats = np.sum([np.floor(room / size + _ROUNDING) for room in bins], axis=0)
    return pieces


def times_over(allowance: Allowance) -> Floats:
    """For every row, at most how often its domain could give the draws."""
    times: Floats = np.floor(sum(allowance.bins) / np.maximum(drawn(allowance), 1 / PLENTY) + _ROUNDING)
    if len(allowance.bins) > 1 and allowance.scale is None:
        for size in set(allowance.draws):
            needed = sum(draw // size for draw in allowance.draws)
            times = np.minimum(times, pieces_in(allowance.bins, size) // needed)
    return times


def roles_of(index: HostIndex, requests: Sequence[ClaimRequest], within: Mapping[str, Mask]) -> list[Role]:
    homes = {request.credit.host for request in requests}

    def role_of(request: ClaimRequest, ties: set[str]) -> Hashable:
        claim = request.claim
        groups = tuple(name for name in claim.groups if name not in ties)
        where = request.host, request.avoid - homes, id(within.get(claim.uuid))
        return (
            request.demand,
            where,
            request.waived,
            groups,
            claim.partitions,
            claim.project,
            claim.preemptible,
        )

    alike: dict[Hashable, list[list[ClaimRequest]]] = {}
    gatherings = ties_in(index, requests)
    on_one_host = [{key for key, scope in some.items() if scope == HOST_SCOPE} for some in gatherings]
    for some in linked(on_one_host):
        member = [requests[at] for at in some]
        ties = set().union(*(on_one_host[at] for at in some))
        alike.setdefault(tuple(role_of(request, ties) for request in member), []).append(member)
    roles = []
    for members in alike.values():
        role = Role(index, members, within, index.deadline)
        # Each member sees to these by itself.
        role.gatherings = {key: scope for key, scope in role.gatherings.items() if scope != HOST_SCOPE}
        roles.append(role)
    _keep_bins(roles)
    return roles


def _keep_bins(roles: Sequence[Role]) -> None:
    """A bin may be a column of the index, and would then follow the claims that a search goes on to try."""
    live = {id(room): room for role in roles for each in role.allowances.values() for room in each.bins}
    kept = {key: room.copy() for key, room in live.items()}
    for role in roles:
        for key, allowance in role.allowances.items():
            role.allowances[key] = allowance._replace(bins=[kept[id(room)] for room in allowance.bins])


def gatherings_of(fleet: Fleet, request: ClaimRequest) -> dict[str, str]:
    """The scope of each domain that is yet to be chosen for the request and others."""
    conditions = binding_conditions(fleet, request)
    return {key: each.scope for each in conditions if (key := each.gathering()) is not None}


def ties_in(index: HostIndex, requests: Sequence[ClaimRequest]) -> list[dict[str, str]]:
    """The gatherings of each request."""
    gatherings = {}
    for role, example in {request.swap_key: request for request in requests}.items():
        index.deadline.check()
        gatherings[role] = gatherings_of(index.fleet, example)
    return [gatherings[request.swap_key] for request in requests]


def outer_ties(ties: Sequence[Collection[str]]) -> set[str]:
    """The keys that all of these have."""
    return set(ties[0]).intersection(*ties)


def inner_gangs(ties: Sequence[Collection[str]]) -> list[list[int]]:
    """The positions that are tied together by more than the outer ties. Others are alone."""
    outer = outer_ties(ties)
    return linked([set(keys) - outer for keys in ties])


def near_homes(index: HostIndex, roles: Sequence[Role]) -> Mask:
    """The rows where moving claims differ from new ones, as they hold something there or in its domain."""
    roots = {r.credit.host for role in roles for member in role.members for r in member} - {None}
    homes = [index.fleet.host(root) for root in roots if root is not None]
    near = np.zeros(len(index), bool)
    for scope in set().union(*(role.scopes for role in roles)) if homes else ():
        near |= in_domains(index, scope, filter(None, (domain_of(home, scope) for home in homes)))
    return near
