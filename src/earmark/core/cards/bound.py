"""Cards behind providers that Nova owns: their allocations, and the mdevs left behind, are their devices."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from earmark.core.cards.geometry import CardState, state_of_counts
from earmark.core.cards.states import Draws, available, bound_counts, card_states, geometries
from earmark.core.model import Amounts, Binding, BoundCards, Claim, Fleet, Host


class BoundHost:
    """A host's bound cards, with their bindings resolved against today's providers."""

    def __init__(self, fleet: Fleet, host: Host) -> None:
        self._fleet = fleet
        self._host = host
        self._uuids = {provider.name: provider.uuid for provider in host.providers}
        self.cards = host.bound.cards if host.bound else ()
        # (provider uuid, class) -> the card's place in `cards`, and the binding
        self.bindings = {
            (self._uuids[binding.provider], binding.resource): (place, binding)
            for place, bound in enumerate(self.cards)
            for binding in bound.bindings
            if binding.provider in self._uuids
        }

    def used(self, binding: Binding) -> int:
        return self._fleet.usage(self._uuids.get(binding.provider, "")).get(binding.resource, 0)

    def idle(self, provider: str, resource: str) -> int:
        """Devices that exist here and that no one holds. Taking one costs the card nothing."""
        found = self.bindings.get((provider, resource))
        return max(found[1].made - self.used(found[1]), 0) if found else 0

    def counts(self, place: int, draws: Draws) -> Amounts:
        return bound_counts(self._fleet, self._uuids, self.cards[place], draws)

    def overfilled_by(self, draws: Draws) -> tuple[str, str] | None:
        """A (provider, class) of `draws` that would put more on its card than the card takes."""
        keys = {
            self.bindings[key][0]: key for key, amount in draws.items() if amount > 0 and key in self.bindings
        }
        for place, key in keys.items():
            if self.cards[place].card.closed:
                return key
            if self._state(place, draws).blocked:
                before = dict(self.counts(place, {}))
                if any(count > before.get(profile, 0) for profile, count in self.counts(place, draws)):
                    return key
        return None

    def available(self) -> dict[str, int]:
        """For each bound profile, how many more could be allocated."""
        counts: dict[str, int] = {}
        for place, bound in enumerate(self.cards):
            for profile in dict.fromkeys(binding.profile for binding in bound.bindings):
                counts[profile] = counts.get(profile, 0) + self._room(place, profile)
        return counts

    def most(self, resource: str, offers: Mapping[str, int]) -> int:
        """At most what some providers could give together, where each alone could give its `offers`."""
        total = 0
        behind: dict[tuple[int, str], int] = {}
        for provider, amount in offers.items():
            if (found := self.bindings.get((provider, resource))) is None:
                total += amount
            else:
                key = (found[0], found[1].profile)
                behind[key] = behind.get(key, 0) + amount
        return total + sum(min(amount, self._room(*key)) for key, amount in behind.items())

    def _state(self, place: int, draws: Draws) -> CardState:
        return state_of_counts(geometries(self._fleet, self._host)[place], self.counts(place, draws))

    def _room(self, place: int, profile: str) -> int:
        if self.cards[place].card.closed:
            return 0
        idle = unmade = 0
        for (provider, resource), (card, binding) in self.bindings.items():
            if card == place and binding.profile == profile:
                free = self._fleet.free(self._fleet.providers[provider], resource)
                reusable = min(self.idle(provider, resource), free)
                idle += reusable
                unmade += free - reusable
        return idle + min(unmade, self._state(place, {}).room(profile))


def available_on(fleet: Fleet, host: Host) -> dict[str, int]:
    """For each profile that any host offers, how many more it could give."""
    return available(card_states(fleet, host)) if host.bound is None else BoundHost(fleet, host).available()


def claims_on_card(fleet: Fleet, host: Host, address: str) -> list[Claim]:
    if host.record.native:
        claims = fleet.claims_on(host.uuid) if address in fleet.devices.get(host.uuid, ()) else []
        return [claim for claim in claims if any(d.card == address for d in claim.devices_on(host.uuid))]
    bound = BoundHost(fleet, host)
    found: dict[str, Claim] = {}
    for (provider, resource), (place, _) in bound.bindings.items():
        if bound.cards[place].card.address == address:
            holders = (fleet.claims[uuid] for uuid in fleet.holders.get(provider, ()))
            found |= {claim.uuid: claim for claim in holders if resource in claim.charges.get(provider, ())}
    return list(found.values())


def bindings_of(bound: BoundCards | None) -> list[Binding]:
    return [binding for card in bound.cards for binding in card.bindings] if bound else []


def with_bindings(bound: BoundCards, changed: Callable[[Binding], Binding]) -> BoundCards:
    cards = (replace(card, bindings=tuple(map(changed, card.bindings))) for card in bound.cards)
    return replace(bound, cards=tuple(cards))


def count_as_made(fleet: Fleet, host: Host) -> None:
    """Count every device now in use as made, since Nova will leave it behind."""
    if host.bound is not None:
        used = BoundHost(fleet, host).used
        fleet.put(with_bindings(host.bound, lambda b: replace(b, made=max(b.made, used(b)))))
