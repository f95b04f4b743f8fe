"""No write may take a provider further past its inventory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
from msgspec.structs import replace

from earmark.core.index import Floats, HostIndex, Mask, measures
from earmark.core.model import Claim, Demand, Fleet, Holding, Host, Provider
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.amounts import HasEnough, fewest_to_cover
from earmark.core.rules.contract import (
    Allowance,
    Breach,
    Condition,
    Relaxation,
    Rule,
    Violation,
    Write,
    labels_of,
    register,
)
from earmark.errors import Reason, did_you_mean


@dataclass(frozen=True)
class _HasResource(HasEnough):
    """`draws` are the amounts of the demand's parts, each of which comes whole from one provider."""

    cause = "resource"
    free = staticmethod(measures.free)

    draws: tuple[int, ...]

    def held(self, holding: Holding) -> int:
        return sum(amounts.get(self.name, 0) for amounts in holding.allocations.values())

    def words(self) -> str:
        return f"has less than {self.amount} {self.name}{' of memory' * (self.name == 'MEMORY_MB')} free"

    def title(self) -> str:
        return self.name

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(("resource", self.name), measures.free_by_provider(index, self.name), self.draws)

    def remark(self, index: HostIndex, failed: Mask) -> Reason | None:
        large_enough = index.column(measures.capacity, self.name) >= self.amount
        return self.fragmented(index.column(measures.free, self.name), failed & large_enough)

    def misspelling(self, index: HostIndex) -> str:
        if index.column(measures.capacity, self.name).max():
            return ""
        some = islice(index.fleet.providers.values(), 1000)
        return did_you_mean(self.name, sorted({name for provider in some for name in provider.inventories}))

    def distance(self, index: HostIndex) -> Floats:
        return 1 - index.column(measures.free, self.name) / self.amount

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        amount = self.within_reach(index, request, row)
        inventories = [provider.inventories[self.name] for provider in index.host(row).providing(self.name)]
        if len(inventories) == 1:
            amount = inventories[0].rounded_down(amount)
        if amount <= 0:
            return None
        demand = request.demand.with_less(self.name, amount)
        return Relaxation(f"ask for {amount} {self.name}", replace(request, demand=demand))

    def departures(self, index: HostIndex) -> Floats:
        return index.column(_departures, self.name, self.amount)


def _departures(index: HostIndex, host: Host, resource: str, amount: int) -> float:
    if measures.capacity(index, host, resource) < amount:
        return np.inf
    missing = amount - measures.free(index, host, resource)
    own = [provider.uuid for provider in host.providing(resource)]
    claims = index.fleet.claims_on(host.uuid) if missing > 0 else ()
    held = (sum(claim.holding.allocations.get(uuid, {}).get(resource, 0) for uuid in own) for claim in claims)
    return fewest_to_cover(missing, held)


@lru_cache(maxsize=4096)
def _conditions(demand: Demand) -> list[_HasResource]:
    """The rule on exact cores says more of the classes that it counts by node."""
    pairs = [pair for part in demand.parts for pair in part.resources]
    return [
        _HasResource(resource, total, tuple(amount for name, amount in pairs if name == resource))
        for resource, total in demand.resources.items()
        if not (demand.locality and demand.locality.counts_by_node(resource))
    ]


def lent_classes(fleet: Fleet, request: ClaimRequest) -> set[str]:
    """The classes that a sharing provider might supply, so that a host need not have them."""
    lent = set()
    for uuid in fleet.sharers:
        held = request.credit.allocations.get(uuid, {})
        for part in request.demand.parts:
            for resource, amount in part.resources:
                if fleet.free(fleet.providers[uuid], resource) + held.get(resource, 0) >= amount:
                    lent.add(resource)
    return lent


def unit_breach(provider: Provider, resource: str, amount: int) -> Breach:
    inventory = provider.inventories[resource]
    detail = (
        f"{provider.name} gives {resource} in steps of {inventory.step_size} from "
        f"{inventory.min_unit} to {inventory.max_unit}, and not {amount}."
    )
    return Breach("unit", detail, provider.uuid, resource)


def _amounts(claims: Iterable[Claim]) -> list[tuple[str, str, int]]:
    return [
        (provider, resource, amount)
        for claim in claims
        for end in claim.ends
        for provider, amounts in end.allocations.items()
        for resource, amount in amounts.items()
    ]


@register
class Capacity(Rule):
    order = 70
    judges = ("grant", "relabel")

    def breach(self, write: Write) -> Breach | None:
        fleet = write.fleet
        # An amount that was held stays valid, whoever holds it now and however the limits have changed.
        held = set(_amounts(write.olds)) if write.olds else ()
        for uuid, resource, amount in _amounts(write.claims):
            draw = write.draws[uuid, resource]
            unchanged = (uuid, resource, amount) in held
            if unchanged and draw <= 0:
                continue
            provider = fleet.providers.get(uuid)
            inventory = provider.inventories.get(resource) if provider else None
            if provider is None or inventory is None:
                name = provider.name if provider else uuid
                return Breach("inventory", f"{name} has no inventory of {resource}.", uuid, resource)
            if not unchanged and not inventory.allows(amount):
                return unit_breach(provider, resource, amount)
            if draw > (left := fleet.free(provider, resource)):
                detail = f"{provider.name} has {left} {resource} free, and {draw} is needed."
                return Breach("capacity", detail, uuid, resource)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        conditions = _conditions(request.demand)
        if not fleet.sharers:
            return conditions
        lent = lent_classes(fleet, request)
        return [condition for condition in conditions if condition.name not in lent]

    def host_violations(self, fleet: Fleet, host: Host) -> Iterator[Violation]:
        for provider in host.providers:
            for resource, used in fleet.usage(provider.uuid).items():
                inventory = provider.inventories.get(resource)
                capacity = inventory.capacity if inventory else 0
                if used > capacity:
                    holders = (fleet.claims[uuid] for uuid in fleet.holders[provider.uuid])
                    claims = labels_of(c for c in holders if resource in c.charges.get(provider.uuid, ()))
                    detail = f"{provider.name} has {used} {resource} claimed, and a capacity of {capacity}."
                    excess = (used - capacity) / max(capacity, 1)
                    yield Violation("capacity", detail, (host.name,), claims, excess=excess)
