"""N+1: whether every claim would find a host after the loss of any one host or domain."""

from contextlib import suppress

from earmark.core.index import OutOfTime
from earmark.core.model import HOST_SCOPE
from earmark.core.plan import sizes
from earmark.core.plan.consumers import NOVA_NOT_ASKED
from earmark.core.plan.reserve import proven_safe
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.stuck import stuck_as, why_stuck
from earmark.core.plan.what_if import lose, suppose
from earmark.core.wire.capacity import Failure, Resilience, ResilienceSpec
from earmark.errors import did_you_mean, invalid_field

_LISTED_CLAIMS = 10
_EXPLAINED_FAILURES = 20


def resilience(box: Sandbox, spec: ResilienceSpec) -> Resilience:
    """No claim on a surviving host moves, unless its affinity group must."""
    displaced = suppose(box, spec)
    domains = failure_domains(box, spec.scope)
    safe = proven_safe(box, domains)
    checked = len(safe)
    failures = list[Failure]()
    doubtful = [
        (-sum(sizes.load(box.index, box.fleet.host(root)) for root in roots), name)
        for name, roots in domains.items()
        if name not in safe
    ]
    with suppress(OutOfTime):
        for _, name in sorted(doubtful):
            box.index.deadline.check()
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
