"""From what a caller wrote to a demand, in one canonical form."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.device_requests import requests_in
from earmark.core.model import ANYTHING, Amounts, Demand, DeviceRequest, Filter, Part
from earmark.core.model.demand import shared
from earmark.core.model.locality import ANYWHERE, with_locality, without_locality
from earmark.core.model.topology import Locality, page_mb_of
from earmark.core.wire.claims import MoveSpec, PartSpec, ShapeSpec
from earmark.core.wire.fields import DeviceSpec
from earmark.errors import InvalidInput, did_you_mean, invalid_field


def filter_of(tests: Collection[str]) -> Filter:
    """From NAME, !NAME and ONE|OTHER."""
    if not tests:
        return ANYTHING
    tests = sorted(set(tests))
    if sum(test.count("|") + 1 for test in tests) > limits.NAMES_IN_FILTER:
        raise InvalidInput(f"A list of traits or aggregates names at most {limits.NAMES_IN_FILTER}.")
    required = tuple(tuple(sorted(set(test.split("|")))) for test in tests if not test.startswith("!"))
    return Filter(required, tuple(test[1:] for test in tests if test.startswith("!")))


def tests_of(names: Filter) -> list[str]:
    return ["|".join(choice) for choice in names.required] + [f"!{name}" for name in names.forbidden]


def amounts_of(resources: Mapping[str, int]) -> Amounts:
    return tuple(sorted([pair for pair in resources.items() if pair[1]]))


def counts_of(devices: Iterable[DeviceSpec]) -> Amounts:
    """Of the entries that name a profile, in the order in which the profiles were first named."""
    counts: dict[str, int] = {}
    for device in devices:
        if device.profile is not None:
            counts[device.profile] = counts.get(device.profile, 0) + device.count
    return tuple(counts.items())


def demand_of(spec: ShapeSpec) -> Demand:
    demand = _anywhere(spec)
    if spec.pinned or spec.huge_pages or spec.near_nic or spec.nic_profile:
        return _located(demand, _locality(ANYWHERE, spec))
    return demand


def _anywhere(spec: ShapeSpec) -> Demand:
    is_plain = not spec.devices or all(device.is_plain for device in spec.devices)
    has_tests = spec.traits or spec.labels or spec.aggregates or spec.isolate or spec.same_subtree
    if is_plain and not (spec.parts or has_tests):
        return _plain(tuple(spec.resources.items()), counts_of(spec.devices))
    unnamed = Part("", amounts_of(spec.resources), aggregates=filter_of(spec.aggregates))
    subtrees = tuple(tuple(sorted(set(names))) for names in spec.same_subtree)
    labels = tuple(sorted(spec.labels.items()))
    demand = Demand((unnamed, *_parts(spec.parts)), filter_of(spec.traits), labels, spec.isolate, subtrees)
    return _with_requests(demand, (*requests_in("", spec.devices), *_requests_of_parts(spec.parts)))


def resized(demand: Demand, spec: MoveSpec) -> Demand:
    """The demand with each field that the move gives replaced. Devices asked as before stay chosen."""
    locality = _locality(demand.locality or ANYWHERE, spec)
    demand = without_locality(demand)
    unnamed, *named = demand.parts
    if spec.resources is not None:
        unnamed = replace(unnamed, resources=amounts_of(spec.resources))
    own = [request for request in demand.all_requests if not request.part]
    of_parts = [request for request in demand.all_requests if request.part]
    if spec.devices is not None:
        own = _unless_the_same(own, list(requests_in("", spec.devices)))
    if spec.parts is not None:
        of_parts = _unless_the_same(of_parts, _requests_of_parts(spec.parts))
    subtrees = demand.same_subtree if spec.same_subtree is None else spec.same_subtree
    changed = replace(
        demand,
        parts=(unnamed, *(named if spec.parts is None else _parts(spec.parts))),
        traits=demand.traits if spec.traits is None else filter_of(spec.traits),
        labels=demand.labels if spec.labels is None else tuple(sorted(spec.labels.items())),
        isolate=demand.isolate if spec.isolate is None else spec.isolate,
        same_subtree=tuple(tuple(sorted(set(names))) for names in subtrees),
    )
    changed = _with_requests(changed, (*own, *of_parts))
    return changed if locality == ANYWHERE else _located(changed, locality)


def _locality(old: Locality, spec: ShapeSpec | MoveSpec) -> Locality:
    """`old`, with each field that is given replaced."""
    new = replace(old, nic_profile=spec.nic_profile or old.nic_profile)
    if spec.pinned is not None:
        new = replace(new, pinned=spec.pinned)
    if spec.huge_pages is not None:
        new = replace(new, page_mb=0 if spec.huge_pages == "none" else page_mb_of(spec.huge_pages))
    if spec.near_nic is not None:
        new = replace(
            new, near_nic=None if spec.near_nic == "none" else spec.near_nic, nic_profile=spec.nic_profile
        )
    return new


@lru_cache(maxsize=1024)
def _located(demand: Demand, locality: Locality) -> Demand:
    if locality.near_nic is not None and not 0 < 2 * demand.most_devices <= limits.DEVICES_IN_CLAIM:
        detail = (
            f"It gives a NIC to each GPU in `devices`, which must have 1 to {limits.DEVICES_IN_CLAIM // 2}."
        )
        raise invalid_field("near_nic", detail)
    return shared(with_locality(demand, locality))


def _unless_the_same(chosen: list[DeviceRequest], asked: list[DeviceRequest]) -> list[DeviceRequest]:
    return chosen if [request.as_asked() for request in chosen] == asked else asked


@lru_cache(maxsize=1024)
def _plain(resources: Amounts, devices: Amounts) -> Demand:
    """What most requests ask for, worked out once."""
    return _checked(Demand((Part("", amounts_of(dict(resources)), devices),)))


def _requests_of_parts(parts: Mapping[str, PartSpec]) -> list[DeviceRequest]:
    return [request for name, part in sorted(parts.items()) for request in requests_in(name, part.devices)]


@lru_cache(maxsize=1024)
def _with_requests(demand: Demand, requests: tuple[DeviceRequest, ...]) -> Demand:
    if sum(request.profile is None for request in requests) > limits.NEEDS_IN_CLAIM:
        detail = f"At most {limits.NEEDS_IN_CLAIM} of a claim's devices can leave their profile open."
        raise InvalidInput(detail, field="devices")
    return _checked(demand.with_requests(requests))


def _parts(parts: Mapping[str, PartSpec]) -> list[Part]:
    """Less their devices, which come from the requests."""
    return [
        Part(name, amounts_of(p.resources), (), filter_of(p.traits), filter_of(p.aggregates))
        for name, p in sorted(parts.items())
    ]


@lru_cache(maxsize=1024)
def _checked(demand: Demand) -> Demand:
    if not (demand.requests or any(part.resources or part.devices for part in demand.parts)):
        raise InvalidInput("A claim must ask for some resources or a device.", field="resources")
    if demand.most_devices > limits.DEVICES_IN_CLAIM:
        raise InvalidInput(f"A claim holds at most {limits.DEVICES_IN_CLAIM} devices.", field="devices")
    if sum(len(part.resources) for part in demand.parts) > limits.AMOUNTS_IN_CLAIM:
        raise InvalidInput(f"A claim names at most {limits.AMOUNTS_IN_CLAIM} amounts.", field="resources")
    known = [part.name for part in demand.parts[1:]]
    for name in (name for names in demand.same_subtree for name in names if name not in known):
        raise invalid_field("same_subtree", f"There is no part {name!r}.{did_you_mean(name, known)}")
    return shared(demand)
