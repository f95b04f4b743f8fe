"""The handler for audit findings."""

from msgspec.structs import asdict

from earmark.api.service.dispatch import Call, handles
from earmark.core.findings.fleet import reconcile_fleet, unchecked
from earmark.core.model import Fleet
from earmark.core.wire.findings import LIST_FINDINGS, FindingList, FindingView
from earmark.ledger import Ledger


@handles(LIST_FINDINGS)
async def list_findings(ledger: Ledger, call: Call) -> FindingList:
    """It visits every claim and domain, so it works on a copy, off the loop."""
    records, now = await ledger.submit(lambda turn: (turn.fleet.records(), turn.now), call.actor)
    return await ledger.around.aside(lambda: _audit(Fleet.of(records), now))


def _audit(fleet: Fleet, now: float) -> FindingList:
    findings = [FindingView(**asdict(finding)) for finding in reconcile_fleet(fleet, now)]
    return FindingList(findings=findings, unchecked=unchecked(fleet, now))
