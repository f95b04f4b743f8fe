"""Which of the hosts in Nova's scheduler are worth a claim. Advice takes nothing: the claim decides."""

from collections import Counter
from collections.abc import Callable, Sequence

from earmark import limits
from earmark.core.actions.turn import Turn
from earmark.core.model import NOWHERE, Allocations, Claim, Fleet, Group, Holding, Host, Suggestion
from earmark.core.rules import take
from earmark.core.rules.groups import condition_of, ties_of
from earmark.core.wire.nova import HostAdvice, InstanceSpec
from earmark.errors import Reason
from earmark.openstack.actions.server_groups import claims_of

_HOSTS_NAMED = 5
# As many classes take about as long to check as one provider.
_CLASSES_IN_PROVIDER = 4


def advise(turn: Turn, instance: str, group: Group | None, spec: InstanceSpec) -> HostAdvice:
    fleet = turn.fleet
    hosts = [fleet.host(root) for root in spec.hosts if root in fleet.trees]
    reasons: list[Reason] = []

    def keep(wanted: Callable[[Host], bool], cause: str, detail: str) -> None:
        nonlocal hosts
        names = {host.name: None for host in hosts if not wanted(host)}
        if names:
            reasons.append(Reason(cause, detail, len(names), tuple(names)[:_HOSTS_NAMED]))
            hosts = [host for host in hosts if host.name not in names]

    if group is not None and group.hard:
        condition = condition_of(fleet, group, Claim(instance, NOWHERE))
        keep(condition.admits, "group", condition.words())

    fitting = _fitting(fleet, hosts, spec)
    keep(lambda host: bool(fitting[host.uuid]) or not spec.hosts[host.uuid], "capacity", "has no room left")

    # Where no host holds them all, Nova's own claims fail, and it gives the whole request up.
    if _founds(fleet, instance, group, spec) and (roomy := _holding_all(fleet, hosts, spec)):
        keep(lambda host: host.uuid in roomy, "group", f"cannot hold all {spec.siblings} affine servers")
    advised = {host.uuid: fitting[host.uuid] for host in hosts}
    _avoid_rivals(turn, instance, advised, spec)
    return HostAdvice(hosts=advised, reasons=reasons)


def _founds(fleet: Fleet, instance: str, group: Group | None, spec: InstanceSpec) -> bool:
    """Whether it is the first of a multi-create, and fixes the host of an affinity group."""
    if group is None or spec.services or not ties_of(fleet, [group.name]):
        return False
    return spec.siblings > 1 and not fleet.census(group).homes and not claims_of(fleet, instance)


def _fitting(fleet: Fleet, hosts: list[Host], spec: InstanceSpec) -> dict[str, list[int]]:
    """The indices of each host's candidates that no sibling or rival has spoilt since Nova asked."""
    fitting: dict[str, list[int]] = {}
    checked = 0
    for host in hosts:
        fitting[host.uuid] = []
        for index, candidate in enumerate(spec.hosts[host.uuid]):
            checked += _work_of(candidate) if checked <= limits.NOVA_CANDIDATES else 0
            if checked > limits.NOVA_CANDIDATES or _holds(fleet, [candidate], 1)[0]:
                fitting[host.uuid].append(index)
    return fitting


def _work_of(candidate: Allocations) -> int:
    return max(len(candidate), sum(map(len, candidate.values())) // _CLASSES_IN_PROVIDER)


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
            max(wanted[uuid, resource] + amount - fleet.free(fleet.providers[uuid], resource), 0)
            for (uuid, resource), amount in _flat(candidate).items()
            if (uuid, resource) in wanted and uuid in fleet.providers
        )

    suggested: Allocations = {}
    weighed = 0
    for root, indices in hosts.items():
        if wanted and weighed <= limits.NOVA_CANDIDATES:
            weighed += sum(map(_work_of, spec.hosts[root]))
        if wanted and weighed <= limits.NOVA_CANDIDATES:
            indices.sort(key=[shortfall(candidate) for candidate in spec.hosts[root]].__getitem__)
        first = spec.hosts[root][indices[0]] if indices else {}
        suggested |= {uuid: first[uuid] for uuid in first if uuid != root and uuid in fleet.trees[root]}
    # The last pass of a multi-create only ranks alternates, and no claim follows it.
    if suggested and not (spec.siblings > 1 and instance in fleet.claims):
        fleet.put(Suggestion(instance, turn.now, suggested))


def _flat(allocations: Allocations) -> dict[tuple[str, str], int]:
    return {(uuid, resource): n for uuid, amounts in allocations.items() for resource, n in amounts.items()}


def _holding_all(fleet: Fleet, hosts: list[Host], spec: InstanceSpec) -> set[str]:
    """Hosts that hold all the siblings: as many as can be found within the limit."""
    roomy = set()
    tries = 0
    for host in hosts:
        work = max(map(_work_of, spec.hosts[host.uuid]), default=1)
        if tries + (spec.siblings + len(spec.hosts[host.uuid])) * work > limits.NOVA_CANDIDATES:
            break
        fits, tried = _holds(fleet, spec.hosts[host.uuid], spec.siblings)
        tries += tried * work
        if fits:
            roomy.add(host.uuid)
    return roomy


def _holds(fleet: Fleet, candidates: Sequence[Allocations], wanted: int) -> tuple[bool, int]:
    """Whether this many more fit, each taking the first candidate that does, and how many tries that took."""
    mark = fleet.mark()
    placed = 0
    index = 0
    while placed < wanted and index < len(candidates):
        probe = Claim(f"probe {placed}", Holding(None, candidates[index]), consumer_type=None)
        if take(fleet, [probe]) is None:
            placed += 1
        else:
            index += 1
    fleet.undo(mark)
    return placed == wanted, placed + index
