"""The client method for audit findings."""

from earmark.client.calling import Calls
from earmark.core.wire.findings import LIST_FINDINGS, FindingList, FindingView


class FindingCalls(Calls):
    def findings(self) -> list[FindingView]:
        """Where the claims and the agents' reports disagree, and the hard rules that stand broken."""
        return self.audit().findings

    def audit(self) -> FindingList:
        """The findings, and what could not be checked for lack of evidence."""
        return self._call(LIST_FINDINGS)
