"""Which of the hosts in Nova's scheduler are worth a claim. Advice takes nothing: the claim decides."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from earmark import limits
from earmark.actions.server_groups import claims_of
from earmark.actions.turn import Turn
from earmark.errors import Reason
from earmark.model import NOWHERE, Allocations, Claim, Fleet, Group, Holding, Site, Suggestion
from earmark.rules import take
from earmark.rules.capacity import free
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
        standing = Standing(fleet, group, Claim(instance, NOWHERE))
        keep(standing.admits, "group", standing.objection())

    fitting = _fitting(fleet, sites, spec)
    keep(lambda site: bool(fitting[site.uuid]) or not spec.hosts[site.uuid], "capacity", "has no room left")

    # Where no host holds them all, Nova's own claims fail, and it gives the whole request up.
    if _founds(fleet, instance, group, spec) and (roomy := _holding_all(fleet, sites, spec)):
        keep(lambda site: site.uuid in roomy, "group", f"cannot hold all {spec.siblings} affine servers")
    hosts = {site.uuid: fitting[site.uuid] for site in sites}
    _avoid_rivals(turn, instance, hosts, spec)
    return HostAdvice(hosts=hosts, reasons=reasons)


def _founds(fleet: Fleet, instance: str, group: Group | None, spec: InstanceSpec) -> bool:
    """Whether it is the first of a multi-create, and fixes the host of an affinity group."""
    if group is None or (group.policy, group.hard, bool(spec.services)) != ("affinity", True, False):
        return False
    return spec.siblings > 1 and not fleet.census(group).homes and not claims_of(fleet, instance)


def _fitting(fleet: Fleet, sites: list[Site], spec: InstanceSpec) -> dict[str, list[int]]:
    """The indices of each host's candidates that no sibling or rival has spoilt since Nova asked."""
    checked = count()
    return {
        site.uuid: [
            index
            for index, candidate in enumerate(spec.hosts[site.uuid])
            if next(checked) >= limits.NOVA_CANDIDATES or _holds(fleet, [candidate], 1)[0]
        ]
        for site in sites
    }


def _avoid_rivals(turn: Turn, instance: str, hosts: dict[str, list[int]], spec: InstanceSpec) -> None:
    """Put first the candidates that no request now in the scheduler is about to use up.

    Nova tries one candidate on each host, so requests that all chose one VF would fail beside free ones.
    """
    fleet = turn.fleet
    if not any(len(indices) > 1 for indices in hosts.values()):
        return
    wanted: Counter[tuple[str, str]] = Counter()
    for other in list(fleet.suggestions.values()):
        if other.instance == instance or turn.now - other.at > limits.NOVA_SUGGESTION_SECONDS:
            fleet.remove(other)
        else:
            wanted.update(_flat(other.allocations))

    def shortfall(candidate: Allocations) -> int:
        return sum(
            max(wanted[uuid, resource] + amount - free(fleet, fleet.providers[uuid], resource), 0)
            for (uuid, resource), amount in _flat(candidate).items()
            if (uuid, resource) in wanted and uuid in fleet.providers
        )

    suggested: Allocations = {}
    for root, indices in hosts.items():
        if wanted:
            indices.sort(key=[shortfall(candidate) for candidate in spec.hosts[root]].__getitem__)
        first = spec.hosts[root][indices[0]] if indices else {}
        suggested |= {uuid: first[uuid] for uuid in first if uuid != root and uuid in fleet.trees[root]}
    # The last pass of a multi-create only ranks alternates, and no claim follows it.
    if suggested and not (spec.siblings > 1 and instance in fleet.claims):
        fleet.put(Suggestion(instance, turn.now, suggested))


def _flat(allocations: Allocations) -> dict[tuple[str, str], int]:
    return {(uuid, resource): n for uuid, amounts in allocations.items() for resource, n in amounts.items()}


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


def _holds(fleet: Fleet, candidates: Sequence[Allocations], wanted: int) -> tuple[bool, int]:
    """Whether this many more fit, each taking the first candidate that does, and how many tries that took."""
    mark, placed, index = fleet.mark(), 0, 0
    while placed < wanted and index < len(candidates):
        probe = Claim(f"probe {placed}", Holding(None, candidates[index]), consumer_type=None)
        if take(fleet, [probe]) is None:
            placed += 1
        else:
            index += 1
    fleet.undo(mark)
    return placed == wanted, placed + index
