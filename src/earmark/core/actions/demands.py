"""From what a caller wrote to a demand, in one canonical form."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from earmark import limits
from earmark.core.model import ANYTHING, Amounts, Demand, Filter, Part
from earmark.core.model.demand import shared
from earmark.core.wire.claims import MoveSpec, PartSpec, ShapeSpec
from earmark.core.wire.fields import DeviceSpec
from earmark.errors import InvalidInput, did_you_mean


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
    """In the order in which the profiles were first named."""
    counts: dict[str, int] = {}
    for device in devices:
        counts[device.profile] = counts.get(device.profile, 0) + device.count
    return tuple(counts.items())


def demand_of(spec: ShapeSpec) -> Demand:
    if not (spec.parts or spec.traits or spec.labels or spec.aggregates or spec.isolate or spec.same_subtree):
        return _plain(tuple(spec.resources.items()), counts_of(spec.devices))
    unnamed = Part(
        "", amounts_of(spec.resources), counts_of(spec.devices), aggregates=filter_of(spec.aggregates)
    )
    subtrees = tuple(tuple(sorted(set(names))) for names in spec.same_subtree)
    labels = tuple(sorted(spec.labels.items()))
    return _checked(
        Demand((unnamed, *_parts(spec.parts)), filter_of(spec.traits), labels, spec.isolate, subtrees)
    )


def resized(demand: Demand, spec: MoveSpec) -> Demand:
    """The demand with each field that the move gives replaced."""
    unnamed, *named = demand.parts
    if spec.resources is not None:
        unnamed = replace(unnamed, resources=amounts_of(spec.resources))
    if spec.devices is not None:
        unnamed = replace(unnamed, devices=counts_of(spec.devices))
    subtrees = demand.same_subtree if spec.same_subtree is None else spec.same_subtree
    return _checked(
        Demand(
            (unnamed, *(named if spec.parts is None else _parts(spec.parts))),
            demand.traits if spec.traits is None else filter_of(spec.traits),
            demand.labels if spec.labels is None else tuple(sorted(spec.labels.items())),
            demand.isolate if spec.isolate is None else spec.isolate,
            tuple(tuple(sorted(set(names))) for names in subtrees),
        )
    )


@lru_cache(maxsize=1024)
def _plain(resources: Amounts, devices: Amounts) -> Demand:
    """What most requests ask for, worked out once."""
    return _checked(Demand((Part("", amounts_of(dict(resources)), devices),)))


def _parts(parts: Mapping[str, PartSpec]) -> list[Part]:
    return [
        Part(
            name, amounts_of(p.resources), counts_of(p.devices), filter_of(p.traits), filter_of(p.aggregates)
        )
        for name, p in sorted(parts.items())
    ]


@lru_cache(maxsize=1024)
def _checked(demand: Demand) -> Demand:
    if not any(part.resources or part.devices for part in demand.parts):
        raise InvalidInput("A claim must ask for some resources or a device.", field="resources")
    if sum(demand.devices.values()) > limits.DEVICES_IN_CLAIM:
        raise InvalidInput(f"A claim holds at most {limits.DEVICES_IN_CLAIM} devices.", field="devices")
    if sum(len(part.resources) for part in demand.parts) > limits.AMOUNTS_IN_CLAIM:
        raise InvalidInput(f"A claim names at most {limits.AMOUNTS_IN_CLAIM} amounts.", field="resources")
    known = [part.name for part in demand.parts[1:]]
    for name in (name for names in demand.same_subtree for name in names if name not in known):
        raise InvalidInput(
            f"same_subtree: There is no part {name!r}.{did_you_mean(name, known)}", field="same_subtree"
        )
    return shared(demand)
