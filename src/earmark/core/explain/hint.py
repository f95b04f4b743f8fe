"""The smallest change that would make a request fit. Each one is tried before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from earmark import limits
from earmark.core.cards.memory import memory_of
from earmark.core.explain.free_gpus import free_gpu, some_choices
from earmark.core.index import HostIndex, Mask
from earmark.core.model import Demand, Fleet, Host, Part, Record
from earmark.core.model.locality import ANYWHERE, looser_localities
from earmark.core.model.request import ClaimRequest
from earmark.core.place import Placer
from earmark.core.rules.contract import Condition, Relaxation, binding_conditions
from earmark.errors import SearchLimit

_HOSTS_TRIED = 6
_STEPS = limits.SEARCH_STEPS // 40

# Each condition, with the rows that it rules out.
Failures = Sequence[tuple[Condition, Mask]]


def failures_of(index: HostIndex, request: ClaimRequest) -> Failures:
    conditions = binding_conditions(index.fleet, request)
    return [(condition, ~condition.allows_with_credit(index, request)) for condition in conditions]


def hint(
    index: HostIndex, request: ClaimRequest, failures: Failures, hosts: Mask, new_uuid: Callable[[], str]
) -> str:
    def host_for(changed: ClaimRequest, records: Sequence[Record] = ()) -> str | None:
        fleet = index.fleet
        with fleet.trial(), suppress(SearchLimit):
            for record in records:
                fleet.put(record)
            if claims := Placer(index, new_uuid, _STEPS).place([changed]):
                return fleet.host(claims[0].ends[-1].host or "").name
        return None

    if request.host is not None and host_for(replace(request, host=None)):
        return "Leave out the host, and it fits on another."
    lacks_gpus = _lacks_only_devices(failures, hosts)
    # One who asks by need cares little for the profile, so another is the smallest change.
    if lacks_gpus and request.demand.is_open and (words := free_gpu(index, request, host_for)):
        return words
    if words := _least_change(index, request, failures, hosts, host_for):
        return words
    for chosen in some_choices(index, request):
        if words := _least_change(index, chosen, failures_of(index, chosen), hosts, host_for):
            return words
    if lacks_gpus and not request.demand.is_open and (words := free_gpu(index, request, host_for)):
        return words
    return "No smaller request was found to fit. Add a host, or release a claim."


def _lacks_only_devices(failures: Failures, hosts: Mask) -> bool:
    """Whether some host fails, and on nothing but its cards."""
    of_cards = np.zeros_like(hosts)
    for condition, failed in failures:
        if condition.cause in ("device", "fabric"):
            of_cards |= failed
        else:
            hosts = hosts & ~failed
    return bool((hosts & of_cards).any())


def _least_change(
    index: HostIndex,
    request: ClaimRequest,
    failures: Failures,
    hosts: Mask,
    host_for: Callable[[ClaimRequest, Sequence[Record]], str | None],
) -> str:
    distances = np.where(hosts, 0.0, np.inf)
    for condition, failed in failures:
        if failed.any():
            np.add(distances, condition.distance(index), out=distances, where=failed)
    for _ in range(_HOSTS_TRIED):
        index.deadline.check()
        row = int(distances.argmin())
        if distances[row] == np.inf:
            break
        distances[row] = np.inf
        host = index.host(row)
        for words, relaxed, records in _relaxations(index, request, failures, row):
            if words and host_for(replace(relaxed, host=host.uuid), records):
                return f"{words[0].upper()}{words[1:]}, and it fits on {host.name}."
    return ""


def _relaxations(
    index: HostIndex, request: ClaimRequest, failures: Failures, row: int
) -> Iterator[Relaxation]:
    """Relax each condition that the host fails, and then each thing in turn that conditions cannot see."""
    steps: list[str] = []
    records: list[Record] = []
    for condition in [condition for condition, failed in failures if failed[row]]:
        relaxation = condition.relax(index, request, row)
        if relaxation is None:
            return
        steps += filter(None, [relaxation.words])
        records += relaxation.records
        request = relaxation.request
    yield Relaxation(" and ".join(steps), request, records)
    for words, demand in _looser(index.fleet, index.host(row), request.demand):
        yield Relaxation(" and ".join([*steps, words]), replace(request, demand=demand), records)


def _looser(fleet: Fleet, host: Host, demand: Demand) -> Iterator[tuple[str, Demand]]:
    locality = demand.locality or ANYWHERE
    for resource, amount in demand.resources.items():
        for provider in () if locality.counts_by_node(resource) else host.providing(resource):
            inventory = provider.inventories[resource]
            most = inventory.rounded_down(min(fleet.free(provider, resource), amount))
            if inventory.min_unit <= most < amount:
                yield f"ask for {most} {resource}", demand.with_less(resource, most)
            elif amount < inventory.min_unit and len(demand.parts) == 1:
                least = -(-inventory.min_unit // inventory.step_size) * inventory.step_size
                amounts = tuple((c, least if c == resource else n) for c, n in demand.parts[0].resources)
                part = replace(demand.parts[0], resources=amounts)
                yield f"ask for {least} {resource}", replace(demand, parts=(part,))
    yield from looser_localities(demand)
    if demand.isolate:
        yield "drop isolate", replace(demand, isolate=False)
    if demand.same_subtree:
        yield "drop same_subtree", replace(demand, same_subtree=())
    gpus = [profile for profile in demand.devices if memory_of(profile)]
    for profile, count in demand.devices.items():
        if count > 1:
            yield f"ask for {count - 1} {profile}", demand.with_less(profile, count - 1)
        # A VM with no GPU left is of no use to one who asked for a GPU.
        elif len(demand.devices) > 1 and gpus != [profile]:
            yield f"leave out the {profile}", demand.with_less(profile, 0)
    totals = (Part("", tuple(demand.resources.items())),)
    plain = replace(demand, parts=totals, isolate=False, same_subtree=())
    plain = plain.with_requests([replace(request, part="") for request in demand.all_requests])
    if plain != demand:
        yield "ask for the same totals with no parts or aggregates", plain
