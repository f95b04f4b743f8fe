"""The handler for audit findings."""

from msgspec.structs import asdict

from earmark.api.service.dispatch import Call, handles
from earmark.core.model import Fleet
from earmark.core.wire.findings import LIST_FINDINGS, FindingList, FindingView
from earmark.ledger import Ledger
from earmark.openstack.reconcile.native import reconcile_fleet


@handles(LIST_FINDINGS)
async def list_findings(ledger: Ledger, call: Call) -> FindingList:
    """It visits every claim and domain, so it works on a copy, off the loop."""
    records, now = await ledger.submit(lambda turn: (turn.fleet.records(), turn.now), call.actor)
    findings = await ledger.around.aside(lambda: reconcile_fleet(Fleet.of(records), now))
    return FindingList(findings=[FindingView(**asdict(finding)) for finding in findings])
