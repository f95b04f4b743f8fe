"""The names in a query, looked up in the fleet.

Placement looks each one up only when its search gets there, and stops at the first test that nothing passes.
So an unknown class or trait is an error only if all that comes before it can be met.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from earmark.core.index import HostIndex
from earmark.core.model import Allocations, Amounts, Demand, Filter, Fleet, Part
from earmark.errors import InvalidInput
from earmark.openstack.actions.provider_terms import is_known, unknown_traits
from earmark.openstack.candidates.on_host import Mappings
from earmark.openstack.candidates.search import Inquiry, candidates
from earmark.openstack.placement.demands import Asked


def check_provider_filters(fleet: Fleet, traits: Filter, aggregates: Filter, amounts: Amounts) -> None:
    """In a list of providers, the order is required traits, forbidden traits, aggregates, classes."""
    if _all_known(fleet, traits, amounts):
        return
    required = Filter(traits.required)
    _check_traits(fleet, required)
    if _none_meets(required, (provider.traits for provider in fleet.providers.values())):
        return
    _check_traits(fleet, traits)
    if not _has_no_members(fleet, aggregates):
        _check_classes(fleet, amounts)


def resolved(index: HostIndex, inquiry: Inquiry, asked: Asked) -> Demand | None:
    """The demand for the search, or None where no host can suit it."""
    fleet = index.fleet
    demand = asked.demand
    _check_traits(fleet, demand.traits)
    if all(_all_known(fleet, part.traits, part.resources) for part in demand.parts):
        return _rooted(fleet, demand)
    _check_groups(index, inquiry, demand.traits, asked.written)
    return None


def _check_groups(index: HostIndex, inquiry: Inquiry, root_traits: Filter, parts: Iterable[Part]) -> None:
    """For candidates, the order is `root_required` and then each group by itself, as they were written."""
    fleet = index.fleet
    if _none_meets(root_traits, (fleet.providers[root].traits for root in fleet.trees)):
        return
    # Under one name, like groups cost one search.
    for part in dict.fromkeys(replace(part, name=part.name and "1") for part in parts):
        _check_classes(fleet, part.resources)
        if _has_no_members(fleet, part.aggregates):
            return
        _check_traits(fleet, part.traits)
        alone = _rooted(fleet, Demand((part,), root_traits))
        if alone is None or not candidates(index, inquiry, alone, _unspelled, 1).candidates:
            return


def _unspelled(allocations: Allocations) -> Callable[[Mappings], bytes]:
    return lambda mappings: b""


def _rooted(fleet: Fleet, demand: Demand) -> Demand | None:
    """With each `in_tree` a root, or None if a group can match nothing."""
    parts = []
    for part in demand.parts:
        # As in Placement, a group with no resources is found by what it requires, and by nothing else.
        if not (part.resources or part.traits.required or part.aggregates.required):
            return None
        if part.in_tree is not None:
            if part.in_tree not in fleet.providers:
                return None
            part = replace(part, in_tree=fleet.providers[part.in_tree].root if part.resources else None)
        parts.append(part)
    return replace(demand, parts=tuple(parts))


def _none_meets(test: Filter, sets: Iterable[tuple[str, ...]]) -> bool:
    return bool(test) and not any(map(test.accepts, sets))


def _has_no_members(fleet: Fleet, aggregates: Filter) -> bool:
    sets = (provider.aggregates for provider in fleet.providers.values())
    return _none_meets(Filter(aggregates.required), sets)


def _all_known(fleet: Fleet, traits: Filter, amounts: Amounts) -> bool:
    return not _unknown_traits(fleet, traits) and all(is_known(fleet, "class", name) for name, _ in amounts)


def _unknown_traits(fleet: Fleet, traits: Filter) -> str:
    return unknown_traits(fleet, [*(name for names in traits.required for name in names), *traits.forbidden])


def _check_traits(fleet: Fleet, traits: Filter) -> None:
    if unknown := _unknown_traits(fleet, traits):
        raise InvalidInput(f"No such trait(s): {unknown}.")


def _check_classes(fleet: Fleet, amounts: Amounts) -> None:
    for name, _ in amounts:
        if not is_known(fleet, "class", name):
            raise InvalidInput(
                f"Invalid resource class in resources parameter: No such resource class {name}."
            )
