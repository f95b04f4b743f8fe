"""Every way in which a demand can lie on one host."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from earmark.model import Allocations, Demand, Provider
from earmark.reconcile.amounts import lines, summed

# class -> provider -> amount
Fixed = dict[str, dict[str, int]]


class Way(NamedTuple):
    """`providers` gives the provider of each named part."""

    allocations: Allocations
    providers: dict[str, str]


def ways(
    root: str, reach: Sequence[Provider], demand: Demand, pins: Mapping[str, str], fixed: Fixed
) -> Iterator[Way]:
    by_uuid = {provider.uuid: provider for provider in reach}

    def room(uuid: str, resource: str) -> int:
        inventory = by_uuid[uuid].inventories.get(resource)
        if resource in fixed:
            return fixed[resource].get(uuid, 0)
        return max(inventory.total, inventory.capacity) if inventory else 0

    def above(uuid: str | None) -> set[str]:
        return {uuid} | above(by_uuid[uuid].parent) if uuid else set()

    slots = [(p, a) for p in demand.parts for a in ([p.resources] if p.name else [(x,) for x in p.resources])]
    options = [
        [pins[part.name]] if part.name in pins else [
            p.uuid for p in reach
            if all(room(p.uuid, r) >= n for r, n in amounts)
            and (not part.name or part.traits.accepts(p.traits))
        ]
        for part, amounts in slots
    ]  # fmt: skip
    for picks in product(*options):
        pairs = list(zip(slots, picks, strict=True))
        allocations = summed((p, r, n) for (_, amounts), p in pairs for r, n in amounts)
        named = {part.name: p for (part, _), p in pairs if part.name}
        traits = {trait for (part, _), p in pairs if not part.name for trait in by_uuid[p].traits}
        if (
            all(n <= room(p, r) for p, r, n in lines(allocations))
            and all(part.name or part.traits.accepts(traits) for part in demand.parts)
            and (not demand.isolate or len(set(named.values())) == len(named))
            and all(any(all(named[t] in above(named[n]) for n in s) for t in s) for s in demand.same_subtree)
        ):
            yield Way(allocations, named)
