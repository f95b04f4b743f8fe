"""Which hosts are alike, as far as some demands can tell."""

from collections import Counter
from collections.abc import Hashable, Iterable
from math import gcd

from earmark.core.cards.fabric import links_of
from earmark.core.cards.places import places_of
from earmark.core.cards.states import card_states
from earmark.core.index import HostIndex
from earmark.core.model import Demand, Fleet, Host, Provider
from earmark.core.model.node_use import use_on
from earmark.core.rules import Condition


class Signatures:
    """Hosts with equal signatures take the same combinations of these demands, each as often as it is given.

    What is free counts only in the steps that the demands take, and only as far as they could use it. So
    hosts that differ by a few megabytes are alike.
    """

    def __init__(self, fleet: Fleet, demands: Iterable[Demand]) -> None:
        self._fleet = fleet
        self._totals: Counter[str] = Counter()
        self._steps: dict[str, int] = {}
        self._has_devices = False
        self._has_locality = False
        for demand, count in Counter(demands).items():
            self._has_locality |= demand.locality is not None
            for part in demand.parts:
                self._has_devices |= bool(part.devices or demand.requests)
                for resource, amount in part.resources:
                    self._totals[resource] += count * amount
                    self._steps[resource] = gcd(amount, self._steps.get(resource, 0))

    def under(self, conditions: Iterable[Condition], index: HostIndex, host: Host) -> Hashable:
        """With all else that these conditions see of the host."""
        return self.of(host), tuple([condition.sees(index, host) for condition in conditions])

    def of(self, host: Host) -> Hashable:
        fleet = self._fleet
        if host.bound is not None:
            return host.uuid, tuple(tuple(fleet.usage(provider.uuid).items()) for provider in host.providers)
        places = {provider.uuid: at for at, provider in enumerate(host.providers)}
        providers = tuple(
            (places.get(provider.parent or ""), provider.traits, provider.aggregates, self._room(provider))
            for provider in host.providers
        )
        if self._has_locality:
            return providers, self._whereabouts(host)
        if not self._has_devices:
            return providers
        hung_on = (places.get(card.provider or "") for card in host.cards)
        if (links := links_of(host)) is not None:
            return providers, links, tuple(hung_on), card_states(fleet, host)
        return providers, frozenset(Counter(zip(hung_on, card_states(fleet, host), strict=True)).items())

    def _whereabouts(self, host: Host) -> Hashable:
        """Where everything is, and which cores and pages are taken."""
        names = {provider.uuid: provider.name.removeprefix(host.name) for provider in host.providers}
        hung_on = tuple(names.get(card.provider or "") for card in host.cards)
        cards = hung_on, links_of(host), places_of(host), card_states(self._fleet, host)
        use = use_on(self._fleet, host.uuid)
        return host.record.topology, tuple(names.values()), cards, use.cpus, frozenset(use.pages.items())

    def _room(self, provider: Provider) -> Hashable:
        room = []
        for resource, total in self._totals.items():
            if (inventory := provider.inventories.get(resource)) is not None:
                steps = min(self._fleet.free(provider, resource), total) // self._steps[resource]
                units = inventory.min_unit, min(inventory.max_unit, total), inventory.step_size
                room.append((resource, steps, units))
        return tuple(room)
