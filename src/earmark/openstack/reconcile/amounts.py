"""Arithmetic on allocations."""

from collections.abc import Callable, Iterable, Iterator

from earmark.core.model import Allocations, demand

# (provider, class, amount)
Line = tuple[str, str, int]


def lines(allocations: Allocations) -> Iterator[Line]:
    for provider, amounts in allocations.items():
        for resource, amount in amounts.items():
            yield provider, resource, amount


def summed(given: Iterable[Line]) -> Allocations:
    allocations: Allocations = {}
    for provider, resource, amount in given:
        if amount > 0:
            amounts = allocations.setdefault(provider, {})
            amounts[resource] = amounts.get(resource, 0) + amount
    return allocations


def amount_in(allocations: Allocations, provider: str, resource: str) -> int:
    return allocations[provider].get(resource, 0) if provider in allocations else 0


def totals(allocations: Allocations) -> dict[str, int]:
    return demand.summed(allocations.values())


def spread(allocations: Allocations, resource: str) -> dict[str, int]:
    """One class, by provider."""
    return {provider: amounts[resource] for provider, amounts in allocations.items() if resource in amounts}


def beyond(these: Allocations, those: Allocations) -> Allocations:
    """What `these` hold over and above `those`."""
    return summed((p, r, amount - amount_in(those, p, r)) for p, r, amount in lines(these))


def union(these: Allocations, those: Allocations) -> Allocations:
    """The larger amount of the two, for each provider and class."""
    return summed([*lines(those), *lines(beyond(these, those))])


def common(these: Allocations, those: Allocations) -> Allocations:
    """The smaller amount of the two, for each provider and class."""
    return summed((p, r, min(amount, amount_in(those, p, r))) for p, r, amount in lines(these))


def in_words(allocations: Allocations, name_of: Callable[[str], str]) -> str:
    """Such as `MEMORY_MB 512, VCPU 1 on h1; VGPU 1 on h1_pci_0000_81_00_0`."""
    by_name = sorted((name_of(provider), sorted(held.items())) for provider, held in allocations.items())
    places = (", ".join(f"{resource} {n}" for resource, n in held) + f" on {name}" for name, held in by_name)
    return "; ".join(places) or "nothing"
