"""The rules that stand broken, as findings."""

from collections.abc import Iterator

from earmark.core import rules
from earmark.core.findings.finding import Finding
from earmark.core.model import Fleet

_NAMES_SHOWN = 12


def broken_rules(fleet: Fleet) -> Iterator[Finding]:
    """A soft group that is not met is no finding: that is what soft means."""
    for violation in rules.violations(fleet):
        # What is wrong with a quota, a dedicated host or the queue is no fault in the books.
        if not violation.hard or violation.kind in ("limit", "guarantee", "dedicated", "overstay", "booking"):
            continue
        claims = ", ".join(violation.claims[:_NAMES_SHOWN])
        if (more := len(violation.claims) - _NAMES_SHOWN) > 0:
            claims += f" and {more} more"
        host = violation.hosts[0] if len(violation.hosts) == 1 else None
        if violation.kind == "group":
            proof = f"The members {claims} are on {', '.join(violation.hosts)}."
            yield Finding("broken_group", violation.detail, host, None, proof, "Move a member.")
        else:
            repair = "Free what is leaked there, move a VM away, or correct the inventory."
            yield Finding("over_capacity", violation.detail, host, None, f"It is held by {claims}.", repair)
