"""A host that is kept for some projects takes only their claims, and those of the projects below them.

No message names those projects, as whoever is refused may not be allowed to know them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from earmark.core.index import Floats, HostIndex, Mask, Selection
from earmark.core.index.hosts import fixed
from earmark.core.model import Claim, Fleet, Host
from earmark.core.model.projects import lineage
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import (
    Breach,
    Condition,
    HostTest,
    Rule,
    Violation,
    Write,
    labels_of,
    register,
)

_CAUSE = "dedicated"
_WORDS = "is kept for other projects"
# More than any ranking's score can differ by, and less than a soft group weighs.
_SHARED_HOST = 1.0


def is_open_to(fleet: Fleet, host: Host, project: str | None) -> bool:
    kept_for = host.record.projects
    return not kept_for or any(name in kept_for for name in lineage(fleet.projects, project))


@fixed
def _is_shared(index: HostIndex, host: Host) -> float:
    return not host.record.projects


@fixed
def _is_kept_for(index: HostIndex, host: Host, projects: tuple[str, ...]) -> float:
    return any(name in projects for name in host.record.projects)


@dataclass(frozen=True)
class _IsOpenTo(HostTest):
    """`projects` are those at or above the claim's that some host is kept for."""

    cause = _CAUSE

    projects: tuple[str, ...]

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(_is_shared)[rows] != 0
        return allowed | (index.column(_is_kept_for, self.projects)[rows] != 0) if self.projects else allowed

    def allows_row(self, index: HostIndex, row: int) -> bool:
        host = index.host(row)
        return not host.record.projects or bool(_is_kept_for(index, host, self.projects))

    def words(self) -> str:
        return _WORDS

    def title(self) -> str:
        return "Being kept for other projects"

    def distance(self, index: HostIndex) -> float:
        return float("inf")


class _OwnHostsFirst(Condition):
    """Otherwise a project would fill the shared hosts while those that no one else may use stood idle."""

    cause = _CAUSE
    binds = False

    def weigh(self, index: HostIndex, ranks: Floats) -> None:
        ranks += _SHARED_HOST * index.column(_is_shared)


_OWN_HOSTS_FIRST = _OwnHostsFirst()


@register
class Dedicated(Rule):
    order = 22

    def breach(self, write: Write) -> Breach | None:
        for host in write.gains if write.fleet.dedicated else ():
            for claim in write.claims if host.record.projects else ():
                if not is_open_to(write.fleet, host, claim.project) and _arrives(write.fleet, claim, host):
                    return Breach(_CAUSE, f"{host.name} {_WORDS}.", host.uuid)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        if not fleet.dedicated:
            return ()
        own = tuple(
            [name for name in lineage(fleet.projects, request.claim.project) if name in fleet.dedicated]
        )
        # A resize stays where it is if it can, even on a shared host.
        may_stay = request.moves and not request.avoid
        return (_IsOpenTo(own), _OWN_HOSTS_FIRST) if own and not may_stay else (_IsOpenTo(own),)

    def host_violations(self, fleet: Fleet, host: Host) -> Iterator[Violation]:
        if not host.record.projects:
            return
        claims = (claim for claim in fleet.claims_on(host.uuid) if not is_open_to(fleet, host, claim.project))
        if strangers := labels_of(claims):
            detail = f"{host.name} {_WORDS} than those of {len(strangers)} of its claims."
            yield Violation(_CAUSE, detail, (host.name,), strangers, excess=len(strangers))


def _arrives(fleet: Fleet, claim: Claim, host: Host) -> bool:
    """Whether it is this claim that gains something there, and not only others of the write."""
    end = claim.ends[-1]
    draws = any(provider.uuid in end.allocations for provider in host.providers)
    old = fleet.claims.get(claim.uuid)
    return (draws or end.host == host.uuid) and (old is None or old.ends != claim.ends)
