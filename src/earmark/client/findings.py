"""The client method for audit findings."""

from earmark.client.calling import Calls
from earmark.core.wire.findings import LIST_FINDINGS, FindingView


class FindingCalls(Calls):
    def findings(self) -> list[FindingView]:
        """Where the claims and the agents' reports disagree, and the hard rules that stand broken."""
        return self._call(LIST_FINDINGS).findings
