"""Where Nova would not put a server. It binds plans and capacity, and refuses no write of Nova's own."""

from collections.abc import Iterator
from dataclasses import dataclass

from earmark.core.index import HostIndex, Mask, Selection, measures
from earmark.core.index.hosts import fixed
from earmark.core.model import Claim, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Condition, HostTest, Nowhere, Rule, register

# A demand has this label only if Nova has been asked for the zones.
ZONE_LABEL = "availability_zone"
_DISABLED = "COMPUTE_STATUS_DISABLED"


@dataclass(frozen=True)
class _IsEnabled(HostTest):
    cause = "disabled"

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(measures.has_trait, _DISABLED)[rows] == 0
        return allowed

    def words(self) -> str:
        return "is disabled in Nova"

    def title(self) -> str:
        return "Being disabled in Nova"


@dataclass(frozen=True)
class _HasTheSameAggregates(HostTest):
    """Placement does not say which aggregates are zones, or whom they are kept for. So none may differ."""

    cause = "aggregate"

    aggregates: frozenset[str]

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(_is_in_exactly, self.aggregates)[rows] != 0
        return allowed

    def words(self) -> str:
        return "is in other aggregates than the server's host, and so perhaps in another zone"


@dataclass(frozen=True)
class _NoHost(Nowhere):
    cause = "bare_metal"
    is_local = True

    def words(self) -> str:
        return "cannot take it, as Nova moves no bare-metal server"


@fixed
def _is_in_exactly(_index: HostIndex, host: Host, aggregates: frozenset[str]) -> float:
    return aggregates == frozenset(host.root.aggregates)


def _is_bare_metal(claim: Claim) -> bool:
    """A server on an Ironic node holds the node's custom class, and no CPU or memory."""
    return all(name.startswith("CUSTOM_") for held in claim.holding.allocations.values() for name in held)


@register
class NovaHosts(Rule):
    order = 25

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterator[Condition]:
        if request.native:
            return
        yield _IsEnabled()
        claim = request.claim
        if claim.native or claim.holding.host is None:
            return
        if _is_bare_metal(claim):
            yield _NoHost()
        elif ZONE_LABEL not in dict(request.demand.labels):
            yield _HasTheSameAggregates(frozenset(fleet.providers[claim.holding.host].aggregates))
