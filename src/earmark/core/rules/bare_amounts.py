"""A host that names its cores or its huge pages does not give them as a bare amount of their class.

Such a claim would hold none in particular, so its VM could not use them and no other could have them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from earmark.core.index import HostIndex, Mask, Selection
from earmark.core.index.nodes import is_named, names_them
from earmark.core.model import Demand, Fleet
from earmark.core.model.locality import ANYWHERE
from earmark.core.model.request import ClaimRequest
from earmark.core.model.topology import DEDICATED_CPU, also_counts_as
from earmark.core.rules.contract import Breach, Condition, HostTest, Rule, Write, register


@lru_cache(maxsize=4096)
def _bare_classes(demand: Demand) -> tuple[str, ...]:
    locality = demand.locality or ANYWHERE
    return tuple(r for r in demand.resources if also_counts_as(r) and not locality.counts_by_node(r))


@dataclass(frozen=True)
class _OnlyCounts(HostTest):
    cause = "bare_amount"

    resource: str

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(names_them, self.resource)[rows] == 0
        return allowed

    def words(self) -> str:
        asked = "VCPU with `pinned`" if self.resource == DEDICATED_CPU else "MEMORY_MB with `huge_pages`"
        return f"gives {self.resource} only to a claim that asks for {asked}"


@register
class BareAmounts(Rule):
    order = 35

    def concerns(self, demand: Demand) -> bool:
        return bool(_bare_classes(demand))

    def breach(self, write: Write) -> Breach | None:
        for claim in write.claims:
            demand = claim.move.demand if claim.move else claim.demand
            root = claim.ends[-1].host
            if demand is None or root is None:
                continue
            for resource in _bare_classes(demand):
                host = write.fleet.host(root)
                if write.draws.get((root, resource), 0) > 0 and is_named(host, resource):
                    return Breach(_OnlyCounts.cause, f"{host.name} {_OnlyCounts(resource).words()}.", root)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return [_OnlyCounts(resource) for resource in _bare_classes(request.demand)]
