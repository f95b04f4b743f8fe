"""A NIC for each GPU of a fit."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import product

from earmark.core.cards.places import free_nics, nic_profile_of, places_of
from earmark.core.cards.states import card_states
from earmark.core.fit.budget import Budget
from earmark.core.fit.devices import Slice
from earmark.core.model import Device, Fleet, Host
from earmark.core.model.topology import Distance

Piece = Device | Slice


class NicChooser:
    """`kept` are the devices that the claim holds on this host, and may use again."""

    def __init__(
        self, fleet: Fleet, host: Host, distance: Distance, profile: str | None, kept: tuple[Device, ...]
    ) -> None:
        self._distance = distance
        self._places = places_of(host)
        self._states = card_states(fleet, host)
        self._positions = {card.address: at for at, card in enumerate(host.cards)}
        self._free = free_nics(self._states, self._places, profile)
        nics = {card.address for card, place in zip(host.cards, self._places, strict=True) if place.is_nic}
        self._kept = [device for device in kept if device.card in nics and profile in (None, device.profile)]
        self._areas = {self._area(at) for at in [*self._free, *map(self.card_of, self._kept)]} - {None}

    def card_of(self, piece: Piece) -> int:
        """Its card's position. A card that the host has lost is at none."""
        return piece.card if isinstance(piece, Slice) else self._positions.get(piece.card, -1)

    def serves(self, card: int) -> bool:
        """Whether a device on this card could have a NIC, or needs none."""
        return self._places[card].is_nic or self._area(card) in self._areas

    def ways(self, devices: Sequence[Piece], budget: Budget) -> Iterator[tuple[Piece, ...]]:
        """The NICs, in the order of the GPUs among `devices`. The nearest and least shared come first."""
        cards = [self.card_of(device) for device in devices]
        if -1 in cards:
            return
        gpus = [card for card in cards if not self._places[card].is_nic]
        free = Counter(self._free) - Counter(d.card for d in devices if isinstance(d, Slice))
        spare = [device for device in self._kept if device not in devices]
        budget.spend(len(gpus))
        first = self._nearest(gpus, free.copy(), spare)
        if first is None:
            return
        yield first
        # Which NIC is left matters only to another claim of a batch that has stricter needs.
        if not spare:
            yield from self._others(gpus, free, sorted(map(self.card_of, first)), budget)

    def _nearest(self, gpus: list[int], free: Counter[int], spare: list[Device]) -> tuple[Piece, ...] | None:
        """Within an area any NIC serves any GPU, so this fails only where there are too few."""
        chosen: dict[int, Piece] = {}
        spare = spare.copy()
        for at, gpu in enumerate(gpus):
            if own := next((d for d in spare if self._are_near(gpu, self.card_of(d), self._distance)), None):
                spare.remove(own)
                chosen[at] = own
        distances: tuple[Distance, ...] = ("switch", self._distance)
        for distance, (at, gpu) in product(distances, enumerate(gpus)):
            near = [] if at in chosen else [n for n in free if free[n] and self._are_near(gpu, n, distance)]
            if near:
                nic = max(near, key=free.__getitem__)
                free[nic] -= 1
                chosen[at] = self._slice(nic)
        return tuple(chosen[at] for at in range(len(gpus))) if len(chosen) == len(gpus) else None

    def _others(
        self, gpus: list[int], free: Counter[int], first: list[int], budget: Budget
    ) -> Iterator[tuple[Piece, ...]]:
        """One way for each other use of the switches and the profiles."""
        seen = {self._outcome(first)}
        options = [[nic for nic in free if self._are_near(gpu, nic, self._distance)] for gpu in gpus]
        kinds = {(self._area(n), *self._kind(n)) for near in options for n in near}
        if len(kinds) == len({kind[0] for kind in kinds}):
            return
        for nics in product(*options):
            budget.spend()
            if not Counter(nics) - free and (outcome := self._outcome(nics)) not in seen:
                seen.add(outcome)
                yield tuple(map(self._slice, nics))

    def _outcome(self, nics: Sequence[int]) -> Hashable:
        return frozenset(Counter(map(self._kind, nics)).items())

    def _kind(self, nic: int) -> tuple[Hashable, str]:
        return self._places[nic], nic_profile_of(self._states[nic])

    def _area(self, card: int) -> Hashable:
        return self._places[card].area(self._distance)

    def _are_near(self, gpu: int, nic: int, distance: Distance) -> bool:
        area = self._places[gpu].area(distance)
        return area is not None and area == self._places[nic].area(distance)

    def _slice(self, nic: int) -> Slice:
        return Slice(nic_profile_of(self._states[nic]), nic, None)
