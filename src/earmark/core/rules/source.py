"""A claim that must leave a host does not stay on it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Selection
from earmark.core.index.domains import in_domains
from earmark.core.model import HOST_SCOPE, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Condition, Rule, register


@dataclass(frozen=True)
class _IsElsewhere(Condition):
    cause = "source"
    is_fixed = True

    roots: frozenset[str]

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        return ~in_domains(index, HOST_SCOPE, self.roots)[rows]

    def words(self) -> str:
        return "is the host that it is to leave"

    def weigh(self, index: HostIndex, ranks: Floats) -> None:
        rows = index.rows
        ranks[[rows[root] for root in self.roots if root in rows]] = np.inf

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return host.uuid in self.roots

    def distance(self, index: HostIndex) -> float:
        return np.inf


@register
class LeavesItsSource(Rule):
    order = 10

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return (_IsElsewhere(request.avoid),) if request.avoid else ()
