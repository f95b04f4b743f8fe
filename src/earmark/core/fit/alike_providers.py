"""Which providers of a host can stand for each other, so that the solver need not try them all."""

from earmark.core.cards.bound import BoundHost
from earmark.core.fit.choices import Choice, Supply
from earmark.core.model import Allocations, Demand, Filter, Fleet, Host, Provider


class AlikeProviders:
    """Ask only about providers that the search has drawn nothing from."""

    def __init__(
        self, fleet: Fleet, host: Host, demand: Demand, credit: Allocations, bound: BoundHost | None
    ) -> None:
        self._fleet = fleet
        self._host = host
        self._demand = demand
        self._credit = credit
        self._carriers = {p.parent for p in host.providers} | {card.provider for card in host.cards}
        self._cards: dict[str, list[object]] = {}
        for (uuid, resource), (at, binding) in bound.bindings.items() if bound else ():
            used = fleet.usage(uuid).get(resource, 0)
            self._cards.setdefault(uuid, []).append((resource, at, binding.profile, binding.made, used))
        self._looks: dict[str, object] = {}
        self._roles: dict[str, object] = {}

    def look(self, provider: Provider) -> object:
        """All that tells a provider from its siblings, for this demand or any later one."""
        uuid = provider.uuid
        if uuid not in self._looks:
            self._looks[uuid] = (
                uuid
                if self._is_unique(provider)
                else (
                    provider.parent,
                    provider.traits,
                    provider.aggregates,
                    provider.inventories,
                    dict(self._fleet.usage(uuid)),
                    self._cards.get(uuid),
                )
            )
        return self._looks[uuid]

    def role(self, provider: Provider, choices: list[Choice], supply: Supply) -> object:
        """All that this demand can tell of a provider. Where one of a role leads nowhere, so do the rest."""
        uuid = provider.uuid
        demand = self._demand
        if uuid not in self._roles:
            place: object = provider.root
            if demand.same_subtree or demand.devices or demand.locality or uuid in self._credit:
                place = (uuid,) if self._is_unique(provider) else provider.parent
            self._roles[uuid] = (
                place,
                tuple([uuid in choice.uuids for choice in choices]),
                tuple([min(supply.left.get((uuid, c), 0), total) for c, total in demand.resources.items()]),
                tuple(
                    [name in provider.traits for p in demand.parts if not p.name for name in _named(p.traits)]
                ),
                tuple(self._cards.get(uuid, ())),
            )
        return self._roles[uuid]

    def _is_unique(self, provider: Provider) -> bool:
        """One with children, cards or credit is like no other. Nor is one that may stand for a NUMA node."""
        uuid = provider.uuid
        is_outside = provider.parent is None or provider.root != self._host.uuid
        return is_outside or uuid in self._credit or uuid in self._carriers or bool(self._demand.locality)


def _named(traits: Filter) -> list[str]:
    return [name for names in traits.required for name in names]
