"""N+1: whether every claim would find a host after the loss of any one host or domain."""

from collections.abc import Hashable, Iterator
from contextlib import suppress

import numpy as np

from earmark.core.fit.budget import Budget
from earmark.core.fit.tree import fits
from earmark.core.index import OutOfTime
from earmark.core.model import HOST_SCOPE, domain_of
from earmark.core.model.request import ClaimRequest
from earmark.core.place.ranked import passing
from earmark.core.plan import sizes
from earmark.core.plan.consumers import NOVA_NOT_ASKED
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.stuck import stuck_as, why_stuck
from earmark.core.plan.what_if import lose, suppose
from earmark.core.rules.contract import binding_conditions, conditions_of
from earmark.core.wire.capacity import Failure, Resilience, ResilienceSpec
from earmark.errors import SearchLimit, did_you_mean, invalid_field

_LISTED_CLAIMS = 10
_EXPLAINED_FAILURES = 20


def resilience(box: Sandbox, spec: ResilienceSpec) -> Resilience:
    """No claim on a surviving host moves, unless its affinity group must."""
    displaced = suppose(box, spec)
    domains = failure_domains(box, spec.scope)
    witnesses = _Witnesses(box)
    checked = 0
    failures = list[Failure]()
    doubtful = []
    for name, roots in domains.items():
        if box.index.deadline.seconds_left() <= 0:
            break
        if witnesses.vouch_for(roots):
            checked += 1
        else:
            doubtful.append((-sum(sizes.load(box.index, box.fleet.host(root)) for root in roots), name))
    with suppress(OutOfTime):
        for _, name in sorted(doubtful):
            with box.trial():
                left = lose(box, domains[name])
                if left and box.unsure.issuperset(left):
                    continue  # The search gave up on these, which does not show that they fit nowhere.
                if left:
                    listed = left[:_LISTED_CLAIMS]
                    stuck = (
                        why_stuck(box, listed, box.every_row())
                        if len(failures) < _EXPLAINED_FAILURES
                        else [
                            stuck_as(box, u, "search_limit" if u in box.unsure else "no_fit") for u in listed
                        ]
                    )
                    failures.append(Failure(domain=name, count=len(left), stuck=stuck))
            checked += 1
    fails = bool(failures) or any(entry.code != "search_limit" for entry in displaced)
    return Resilience(
        survives=False if fails else True if checked == len(domains) and not displaced else None,
        notes=[] if all(claim.native for claim in box.fleet.claims.values()) else [NOVA_NOT_ASKED],
        domains=len(domains),
        checked=checked,
        failures=sorted(failures, key=lambda failure: (-failure.count, failure.domain)),
        displaced=displaced,
    )


def doubtful_domains(box: Sandbox, domains: dict[str, list[str]]) -> list[str]:
    """Those whose loss might strand a claim. That of any other is proven not to."""
    witnesses = _Witnesses(box)
    doubtful = []
    for name, roots in domains.items():
        box.index.deadline.check()
        if not witnesses.vouch_for(roots):
            doubtful.append(name)
    return doubtful


def failure_domains(box: Sandbox, scope: str, field: str = "scope") -> dict[str, list[str]]:
    """A host that lacks the label fails by itself."""
    hosts = [s for s in box.fleet.hosts() if s.record.state != "down" and not s.root.shares]
    keys = {key for host in hosts for key in host.labels}
    if scope != HOST_SCOPE and scope not in keys:
        raise invalid_field(field, f"No host has the label {scope!r}.{did_you_mean(scope, keys)}")
    domains: dict[str, list[str]] = {}
    for host in hosts:
        alone = host.name if scope == HOST_SCOPE else f"{host.name} (no {scope})"
        domains.setdefault(host.labels.get(scope, alone) if scope != HOST_SCOPE else alone, []).append(
            host.uuid
        )
    return domains


class _Witnesses:
    """A proof that spares most of a large fleet the search: each claim could have a domain to itself."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box
        # (demand, local conditions, scope) -> the domains where it was found to fit, and a search for more
        self._domains: dict[Hashable, tuple[set[str], Iterator[str]]] = {}

    def vouch_for(self, roots: list[str]) -> bool:
        fleet = self._box.fleet
        claims = [claim for root in roots for claim in fleet.claims_on(root)]
        for claim in claims:
            if claim.demand is None or claim.move is not None or fleet.sharers:
                return False
            request = ClaimRequest(claim, claim.demand)
            others = [each for each in binding_conditions(fleet, request) if not each.is_local]
            closed = [each.domains_closed() for each in others]
            scopes = {each.scope for each in others} - {HOST_SCOPE}
            if None in closed or len(scopes) > 1:
                return False
            # Each lost host, each other claim and each rival spoils at most one of them.
            needed = len(roots) + len(claims) + sum(filter(None, closed))
            if not self._has_domains(request, min(scopes, default=HOST_SCOPE), needed):
                return False
        return True

    def _has_domains(self, request: ClaimRequest, scope: str, needed: int) -> bool:
        local = tuple(each for each in conditions_of(self._box.fleet, request) if each.is_local)
        found, more = self._domains.setdefault(
            (request.demand, local, scope), (set(), self._fitting(request, scope))
        )
        while len(found) < needed and (domain := next(more, None)) is not None:
            found.add(domain)
        return len(found) >= needed

    def _fitting(self, request: ClaimRequest, scope: str) -> Iterator[str]:
        index = self._box.index
        for row in np.flatnonzero(passing(index, request, conditions_of(index.fleet, request))):
            host = index.host(int(row))
            with suppress(SearchLimit):
                domain = domain_of(host, scope)
                if domain is not None and next(fits(index.fleet, host, request.demand, Budget()), None):
                    yield domain
