"""The card rule for providers that Nova owns: their allocations, and the mdevs left behind, are devices."""

from collections.abc import Mapping

from msgspec.structs import replace

from earmark.core.cards.geometry import holds
from earmark.core.cards.states import card_geometry
from earmark.core.model import Binding, BoundCards, Fleet, Host

# (provider uuid, resource class) -> amount
Draws = Mapping[tuple[str, str], int]


class BoundHost:
    """A host's declared cards, with their bindings resolved against today's providers."""

    def __init__(self, fleet: Fleet, host: Host) -> None:
        self._fleet = fleet
        self._uuids = {provider.name: provider.uuid for provider in host.providers}
        self.cards = host.bound.cards if host.bound else ()
        self._geometries = [card_geometry(bound.card, fleet.models) for bound in self.cards]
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

    def counts(self, place: int, draws: Draws) -> dict[str, int]:
        """The devices of each profile on one card, once `draws` are added."""
        counts: dict[str, int] = {}
        for binding in self.cards[place].bindings:
            drawn = draws.get((self._uuids.get(binding.provider, ""), binding.resource), 0)
            if count := max(self.used(binding) + drawn, binding.made):
                counts[binding.profile] = counts.get(binding.profile, 0) + count
        return counts

    def fits(self, place: int, counts: Mapping[str, int]) -> bool:
        return holds(self._geometries[place], tuple(sorted(counts.items())))

    def overfilled_by(self, draws: Draws) -> tuple[str, str] | None:
        """A (provider, class) of `draws` that would put more on its card than the card holds."""
        keys = {
            self.bindings[key][0]: key for key, amount in draws.items() if amount > 0 and key in self.bindings
        }
        for place, key in keys.items():
            after = self.counts(place, draws)
            if not self.fits(place, after):
                before = self.counts(place, {})
                if any(count > before.get(profile, 0) for profile, count in after.items()):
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
        """A bound on what some providers could give together, where each alone could give its `offers`."""
        total = 0
        behind = dict[tuple[int, str], int]()
        for provider, amount in offers.items():
            if (found := self.bindings.get((provider, resource))) is None:
                total += amount
            else:
                key = (found[0], found[1].profile)
                behind[key] = behind.get(key, 0) + amount
        return total + sum(min(amount, self._room(*key)) for key, amount in behind.items())

    def _room(self, place: int, profile: str) -> int:
        idle = unmade = 0
        for (provider, resource), (card, binding) in self.bindings.items():
            inventory = self._fleet.providers[provider].inventories.get(resource)
            if card == place and binding.profile == profile and inventory is not None:
                free = max(inventory.capacity - self.used(binding), 0)
                reusable = min(self.idle(provider, resource), free)
                idle = idle + reusable
                unmade = unmade + free - reusable
        counts = self.counts(place, {})
        new = 0
        while new < unmade and self.fits(place, {**counts, profile: counts.get(profile, 0) + new + 1}):
            new += 1
        return idle + new


def with_made(fleet: Fleet, host: Host) -> BoundCards | None:
    """The host's record with every device now in use counted as made, since Nova will leave it behind."""
    if host.bound is None:
        return None
    used = BoundHost(fleet, host).used
    cards = tuple(
        replace(card, bindings=tuple(replace(b, made=max(b.made, used(b))) for b in card.bindings))
        for card in host.bound.cards
    )
    return replace(host.bound, cards=cards)
