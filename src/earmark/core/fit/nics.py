"""A NIC for each GPU of a fit."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from earmark.core.cards.geometry import CardState
from earmark.core.cards.places import Place, free_nics, nic_profile_of, places_of
from earmark.core.cards.states import card_states
from earmark.core.fit.budget import Budget
from earmark.core.fit.devices import Slice
from earmark.core.fit.node_splits import shares_of
from earmark.core.model import Device, Fleet, Host
from earmark.core.model.topology import Distance

Piece = Device | Slice


class _Nearby(NamedTuple):
    """For each card, the NICs below its switch and those that are near enough. All are positions."""

    below_switch: tuple[tuple[int, ...], ...]
    in_reach: tuple[tuple[int, ...], ...]


@lru_cache(maxsize=1024)
def _nearby(places: tuple[Place, ...], distance: Distance) -> _Nearby:
    def within(distance: Distance) -> tuple[tuple[int, ...], ...]:
        nics: dict[Hashable, tuple[int, ...]] = {}
        for at, place in enumerate(places):
            if place.is_nic and (area := place.area(distance)) is not None:
                nics[area] = (*nics.get(area, ()), at)
        return tuple(nics.get(place.area(distance), ()) for place in places)

    return _Nearby(within("switch"), within(distance))


@lru_cache(maxsize=4096)
def _offered(
    states: tuple[CardState, ...],
    places: tuple[Place, ...],
    distance: Distance,
    profile: str | None,
    own: tuple[int, ...],
) -> tuple[dict[int, int], frozenset[int]]:
    """The room of each NIC, and the cards that have a free or an `own` NIC in reach, or need none."""
    free = free_nics(states, places, profile)
    usable = {*free, *own}
    reach = _nearby(places, distance).in_reach
    return free, frozenset(at for at, p in enumerate(places) if p.is_nic or not usable.isdisjoint(reach[at]))


class NicChooser:
    """`kept` are the devices that the claim holds on this host, and may use again."""

    def __init__(
        self, fleet: Fleet, host: Host, distance: Distance, profile: str | None, kept: tuple[Device, ...]
    ) -> None:
        self._places = places = places_of(host)
        self._states = card_states(fleet, host)
        self._nearby = _nearby(places, distance)
        self._cards = {d: at for d in kept for at, card in enumerate(host.cards) if card.address == d.card}
        self._kept = [
            d for d, at in self._cards.items() if places[at].is_nic and profile in (None, d.profile)
        ]
        own = tuple([self._cards[device] for device in self._kept])
        self._free, self.served = _offered(self._states, places, distance, profile, own)

    def ways(self, devices: Sequence[Piece], budget: Budget) -> Iterator[tuple[Piece, ...]]:
        """The NICs, in the order of the GPUs among `devices`. The nearest and least shared come first."""
        free = self._free.copy()
        gpus = []
        for device in devices:
            card = device.card if isinstance(device, Slice) else self._cards.get(device)
            if card is None:
                return
            if not self._places[card].is_nic:
                gpus.append(card)
            elif isinstance(device, Slice) and card in free:
                free[card] -= 1
        spare = [device for device in self._kept if device not in devices]
        budget.spend(len(gpus))
        first = self._nearest(gpus, free.copy(), spare.copy())
        if first is None:
            return
        yield first
        # Another choice matters only to a quota, or to another claim of a batch that has stricter needs.
        if not spare:
            yield from (way for way in self._of_one_profile(gpus, free) if way != first)
            yield from self._others(gpus, free, [nic.card for nic in first if isinstance(nic, Slice)], budget)

    def _nearest(
        self, gpus: list[int], free: dict[int, int], spare: list[Device]
    ) -> tuple[Piece, ...] | None:
        """GPUs that can reach one NIC reach the same NICs, so this fails only where there are too few."""
        chosen: dict[int, Piece] = {}
        for at, gpu in enumerate(gpus) if spare else ():
            if own := next((nic for nic in spare if self._cards[nic] in self._nearby.in_reach[gpu]), None):
                spare.remove(own)
                chosen[at] = own
        for nearby, (at, gpu) in product(self._nearby, enumerate(gpus)):
            if at not in chosen and (nics := [nic for nic in nearby[gpu] if free.get(nic)]):
                nic = max(nics, key=free.__getitem__)
                free[nic] -= 1
                chosen[at] = self._slice(nic)
        return tuple([chosen[at] for at in range(len(gpus))]) if len(chosen) == len(gpus) else None

    def _of_one_profile(self, gpus: list[int], free: dict[int, int]) -> Iterator[tuple[Piece, ...]]:
        """A quota may allow only one model, and among all the mixtures that choice would come late."""
        by_profile: dict[str, dict[int, int]] = {}
        for nic, room in free.items():
            by_profile.setdefault(nic_profile_of(self._states[nic]), {})[nic] = room
        for some in by_profile.values() if len(by_profile) > 1 else ():
            if way := self._nearest(gpus, some, []):
                yield way

    def _others(
        self, gpus: list[int], free: dict[int, int], first: list[int], budget: Budget
    ) -> Iterator[tuple[Piece, ...]]:
        """One way for each other use of the switches and the profiles."""
        options = [[nic for nic in self._nearby.in_reach[gpu] if free.get(nic)] for gpu in gpus]
        if all(len(set(map(self._kind, nics))) == 1 for nics in options):
            return
        # GPUs with the same options can trade NICs, so each choice for them is made in one order only.
        areas = Counter(map(tuple, options))
        seen = {self._outcome(first)}
        ways = [shares_of(count, [(nic, free[nic]) for nic in nics], budget) for nics, count in areas.items()]
        for choices in product(*ways):
            budget.spend()
            left = dict(zip(areas, map(iter, choices), strict=True))
            chosen = [next(left[tuple(nics)]) for nics in options]
            if (outcome := self._outcome(chosen)) not in seen:
                seen.add(outcome)
                yield tuple(map(self._slice, chosen))

    def _outcome(self, nics: Sequence[int]) -> Hashable:
        return frozenset(Counter(map(self._kind, nics)).items())

    def _kind(self, nic: int) -> Hashable:
        return self._places[nic], nic_profile_of(self._states[nic])

    def _slice(self, nic: int) -> Slice:
        return Slice(nic_profile_of(self._states[nic]), nic, None)
