"""How many more of a shape fit, and what stops each host from taking another."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import asdict, replace

from earmark.core.actions.claims import requests_of
from earmark.core.explain.refusal import names_of
from earmark.core.fit.budget import Budget
from earmark.core.fit.signature import Signatures
from earmark.core.fit.tree import fits
from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, OutOfTime, measures
from earmark.core.index.domains import codes, domain_totals
from earmark.core.model import HOST_SCOPE, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.place.roles import Role, times_over
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.what_if import suppose
from earmark.core.plan.within_quota import within_quota
from earmark.core.rules.capacity import lent_classes
from earmark.core.rules.contract import Allowance, Condition, Unknown, binding_conditions
from earmark.core.wire.capacity import Capacity, CapacitySpec
from earmark.core.wire.claims import ClaimSpec
from earmark.errors import Reason, SearchLimit

_LAYOUT = "The way in which room is divided among providers or cards"
_NOVA_NOT_ASKED = (
    "Nova's zones, and which of its computes are down, are not known. "
    "To ask Nova, add --nova or use the routes in /v1/nova."
)
# Signatures tell hosts apart as far as this many claims could. A host that might take more is like no other.
_ALIKE_UP_TO = 1024


def capacity(box: Sandbox, spec: CapacitySpec) -> Capacity:
    displaced = suppose(box, spec)
    shape = (
        box.unused_name("the shape"),
        ClaimSpec(**asdict(spec.shape), project=spec.project, preemptible=spec.preemptible),
    )
    (request,) = requests_of(box.turn, [shape], preview=True)
    index = box.index
    role = Role(index, [[request]], {})
    counter = _HostCounter(box, request)
    counts = np.zeros(len(index))
    with box.trial():
        try:
            for row in np.flatnonzero(role.room).tolist():
                index.deadline.check()
                counts[row] = counter.count(index.host(row), int(role.room[row]))
        except OutOfTime:
            counter.is_exact = False
    shared = [allowance for allowance in role.allowances.values() if allowance.scope != HOST_SCOPE]
    # The first hosts use a lender up, though others might have made more of it.
    if lent_classes(box.fleet, request) and (shared or role.gatherings or len(box.fleet.sharers) > 1):
        counter.is_exact = False
    counts = _in_the_best_domain(index, counts, list(role.gatherings.values()), shared)
    allowed = within_quota(box, request, counts)
    limits = _limits(index, request, counts)
    if allowed.reason is not None:
        is_only_limit = allowed.counts.sum() < counts.sum() or not counts.any()
        limits = [allowed.reason] if is_only_limit else [allowed.reason, *limits]
    counts = allowed.counts
    return Capacity(
        count=int(counts.sum()),
        exact=counter.is_exact and allowed.is_exact and len(shared) < 2 and not box.unsure,
        hosts=int(np.count_nonzero(counts)),
        limits=limits,
        displaced=displaced,
        notes=[] if request.native else [_NOVA_NOT_ASKED],
    )


class _HostCounter:
    """Counts each host by itself: by arithmetic where that is exact, and otherwise by placing claims."""

    def __init__(self, box: Sandbox, request: ClaimRequest) -> None:
        self._box = box
        self._request = replace(request, claim=replace(request.claim, groups=()), ranking="best-fit")
        demand = request.demand
        self._borrows = bool(lent_classes(box.fleet, request))
        # Then no placement of one claim can be better for the next than another.
        self._has_one_choice = len(demand.parts) == 1 and len(demand.devices) < 2 and not self._borrows
        self._signatures = Signatures(box.fleet, [demand] * _ALIKE_UP_TO)
        self._conditions = binding_conditions(box.fleet, self._request)
        self._known: dict[Hashable, int] = {}
        self.is_exact = not any(isinstance(condition, Unknown) for condition in self._conditions)
        self._has_one_choice &= self.is_exact and not (demand.requests or demand.locality)

    def count(self, host: Host, most: int) -> int:
        if self._borrows or most > _ALIKE_UP_TO:
            return self._count(host, most)
        signature = self._signatures.under(self._conditions, self._box.index, host), most
        if signature not in self._known:
            self._known[signature] = self._count(host, most)
        return self._known[signature]

    def _count(self, host: Host, most: int) -> int:
        if self._is_plain(host):
            with suppress(SearchLimit):
                return most if next(fits(self._box.fleet, host, self._request.demand, Budget()), None) else 0
        return self._fill(host, most)

    def _is_plain(self, host: Host) -> bool:
        """Whether the rules' allowances are all there is to it, if one claim fits."""
        demand = self._request.demand
        if not self._has_one_choice or host.bound is not None or host.record.fabric is not None:
            return False
        for resource, amount in demand.resources.items():
            providers = host.providing(resource)
            if len(providers) > 1:
                all_allow = all(provider.inventories[resource].allows(amount) for provider in providers)
                if demand.parts[0].aggregates or len(providers) > measures.MOST_BINS or not all_allow:
                    return False
        return True

    def _fill(self, host: Host, most: int) -> int:
        """What it takes from a lender stays taken, as other hosts would draw on the same."""
        box = self._box
        placer = box.turn.placer()
        mark = box.mark()
        count = 0
        try:
            while count < most and placer.place([replace(box.another(self._request), host=host.uuid)]):
                count += 1
                box.index.deadline.check()
        except SearchLimit:
            self.is_exact = False
        if not self._borrows:
            box.undo(mark)
        self.is_exact &= count in (0, most) or (self._has_one_choice and host.record.fabric is None)
        return count


def _in_the_best_domain(
    index: HostIndex, counts: Floats, scopes: Sequence[str], shared: Sequence[Allowance]
) -> Floats:
    """The counts under the allowances that hosts share, in the domain of `scopes` that then takes most."""
    rows = np.flatnonzero(counts)
    homes = list(zip(rows.tolist(), *(codes(index, scope)[rows].tolist() for scope in scopes), strict=True))
    limits = [(codes(index, allowance.scope), times_over(allowance)) for allowance in shared]
    taken: dict[Hashable, float] = {}
    totals: dict[Hashable, float] = {}
    counts = counts.copy()
    for row, *home in homes:
        keys = [(at, domains[row], *home) for at, (domains, _) in enumerate(limits)]
        for key, (_, most) in zip(keys, limits, strict=True):
            counts[row] = min(counts[row], most[row] - taken.get(key, 0))
        for key in keys:
            taken[key] = taken.get(key, 0) + counts[row]
        totals[tuple(home)] = totals.get(tuple(home), 0) + counts[row]
    best = max(totals, key=totals.__getitem__, default=())
    counts[[row for row, *home in homes if tuple(home) != best]] = 0
    return counts


def _limits(index: HostIndex, request: ClaimRequest, counts: Floats) -> list[Reason]:
    """Each host under the first condition that one more would fail."""
    left = index.column(measures.is_owned_by, request.native) != 0
    stops = [
        (condition.cause, condition.title(), stopped)
        for condition in binding_conditions(index.fleet, request)
        for stopped in _stopped_by(index, condition, counts)
    ]
    reasons: dict[str, tuple[str, Mask]] = {}
    for cause, title, stopped in [*stops, ("layout", _LAYOUT, left)]:
        earlier = reasons[title][1] if title in reasons else False
        reasons[title] = cause, earlier | (left & stopped)
        left = left & ~stopped
    listed = [
        Reason(cause, f"{title} limits {count} host{'s' * (count > 1)}.", count, names_of(index, hosts))
        for title, (cause, hosts) in reasons.items()
        if (count := int(hosts.sum()))
    ]
    return sorted(listed, key=lambda reason: -reason.count)


def _stopped_by(index: HostIndex, condition: Condition, counts: Floats) -> Iterator[Mask]:
    yield ~condition.allows(index, EVERY_ROW)
    for allowance in condition.allowances(index):
        yield times_over(allowance) <= domain_totals(index, allowance.scope, counts)
    if condition.gathering() is not None and counts.any():
        yield domain_totals(index, condition.scope, counts) == 0
