"""Which of the hosts in Nova's scheduler are worth a claim. Advice takes nothing: the claim decides."""

from collections.abc import Callable, Sequence
from itertools import islice

from earmark import limits
from earmark.actions.server_groups import claims_of
from earmark.actions.turn import Turn
from earmark.errors import Reason
from earmark.model import Allocations, Claim, Fleet, Group, Holding, Site
from earmark.rules import take
from earmark.rules.groups import Standing
from earmark.wire.nova import HostAdvice, InstanceSpec

_HOSTS_NAMED = 5


def advise(turn: Turn, instance: str, group: Group | None, spec: InstanceSpec) -> HostAdvice:
    fleet = turn.fleet
    sites = [fleet.site(root) for root in spec.hosts if root in fleet.trees]
    reasons: list[Reason] = []

    def keep(wanted: Callable[[Site], bool], cause: str, detail: str) -> None:
        nonlocal sites
        names = [site.name for site in sites if not wanted(site)]
        if names:
            reasons.append(Reason(cause, detail, len(names), tuple(names[:_HOSTS_NAMED])))
            sites = [site for site in sites if wanted(site)]

    if group is not None and group.hard:
        standing = Standing(fleet, group, Claim(instance, Holding(None, {})))
        keep(standing.admits, "group", standing.objection())

    stale = _stale(fleet, sites, spec)
    full = {root for root, indices in stale.items() if indices and len(indices) == len(spec.hosts[root])}
    keep(lambda site: site.uuid not in full, "capacity", "has no room left")

    # Where no host holds them all, Nova's own claims fail, and it gives the whole request up.
    if _founds(fleet, instance, group, spec) and (roomy := _holding_all(fleet, sites, spec)):
        keep(lambda site: site.uuid in roomy, "group", f"cannot hold all {spec.siblings} affine servers")
    return HostAdvice(hosts={site.uuid: stale[site.uuid] for site in sites}, reasons=reasons)


def _founds(fleet: Fleet, instance: str, group: Group | None, spec: InstanceSpec) -> bool:
    """Whether it is the first of a multi-create, and fixes the host of an affinity group."""
    if group is None or (group.policy, group.hard, bool(spec.services)) != ("affinity", True, False):
        return False
    return spec.siblings > 1 and not fleet.census(group).homes and not claims_of(fleet, instance)


def _stale(fleet: Fleet, sites: list[Site], spec: InstanceSpec) -> dict[str, list[int]]:
    """The indices of each host's candidates that a sibling, or anyone else, has spoilt since Nova asked."""
    stale: dict[str, list[int]] = {site.uuid: [] for site in sites}
    candidates = ((root, *numbered) for root in stale for numbered in enumerate(spec.hosts[root]))
    for root, index, candidate in islice(candidates, limits.NOVA_CANDIDATES):
        if not _holds(fleet, [candidate], 1)[0]:
            stale[root].append(index)
    return stale


def _holding_all(fleet: Fleet, sites: list[Site], spec: InstanceSpec) -> set[str]:
    """Hosts that hold all the siblings: as many as can be found within the limit."""
    roomy, tries = set(), 0
    for site in sites:
        if tries + spec.siblings > limits.NOVA_CANDIDATES:
            break
        fits, tried = _holds(fleet, spec.hosts[site.uuid], spec.siblings)
        tries += tried
        if fits:
            roomy.add(site.uuid)
    return roomy


def _holds(fleet: Fleet, candidates: Sequence[Allocations], count: int) -> tuple[bool, int]:
    """Whether `count` more fit, each taking the first candidate that does, and how many tries that took."""
    mark, placed, index = fleet.mark(), 0, 0
    while placed < count and index < len(candidates):
        probe = Claim(f"probe {placed}", Holding(None, candidates[index]), consumer_type=None)
        if take(fleet, [probe]) is None:
            placed += 1
        else:
            index += 1
    fleet.undo(mark)
    return placed == count, placed + index
