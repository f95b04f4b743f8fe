"""In a group that asks for the tightest domain, a claim prefers the others' host, and then their rack."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from earmark.core.index import Floats, HostIndex
from earmark.core.index.domains import in_domains
from earmark.core.model import Fleet, Group, domain_of
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Condition, Rule, register
from earmark.core.rules.groups.policy import weight_of

# Looking at every member would make a large gang's placement quadratic.
_LATEST_MEMBERS = 32


@dataclass(frozen=True)
class _NearTheOthers(Condition):
    cause = "group"
    binds = False

    group: Group
    claim: str

    def weigh(self, index: HostIndex, ranks: Floats) -> None:
        fleet = index.fleet
        latest = islice(reversed(fleet.members.get(self.group.name, {})), _LATEST_MEMBERS)
        others = (fleet.claims[uuid] for uuid in latest if uuid != self.claim)
        hosts = {host for claim in others for host in fleet.hosts_of(claim)[-1:]}
        for scope in self.group.tightest if hosts else ():
            domains = filter(None, (domain_of(host, scope) for host in hosts))
            ranks -= weight_of(1) * in_domains(index, scope, domains)


@register
class Nearness(Rule):
    judges = ()

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        # A resize stays where it is if it can.
        if not request.claim.groups or (request.moves and not request.avoid):
            return ()
        groups = map(fleet.groups.get, request.claim.groups)
        return [_NearTheOthers(group, request.claim.uuid) for group in groups if group and group.tightest]
