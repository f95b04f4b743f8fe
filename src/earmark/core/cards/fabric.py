"""The sets of a host's fabric: which could serve a claim, and what taking one would break."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from earmark.core.cards.geometry import CardState
from earmark.core.model import Amounts, Device, Host

States = tuple[CardState, ...]
# The sizes of the unused sets that a choice of cards would break, the largest first. Less is better.
Broken = tuple[int, ...]
_CACHED = 1 << 14
_CARDS_COMPARED = 8


class CardSet(NamedTuple):
    """`cards` are positions in the host's cards, and `bits` is the same as a mask."""

    id: str
    cards: tuple[int, ...]
    bits: int


class Links:
    """A fabric by the positions of its cards. Hosts that are wired alike share one.

    `whole` has the profiles that stand for a whole card of the fabric. A NIC beside the board is none.
    """

    __slots__ = ("memberships", "sets", "strict", "whole", "widest")

    def __init__(self, strict: bool, sets: tuple[CardSet, ...], whole: frozenset[str], cards: int) -> None:
        self.strict = strict
        self.sets = sets
        self.whole = whole
        masks = dict.fromkeys(each.bits for each in sets)
        nested = {bits for bits in masks for other in masks if bits != other and not bits & ~other}
        self.widest = tuple({each.bits: each for each in sets if each.bits not in nested}.values())
        self.memberships = tuple(tuple(bits for bits in masks if bits >> card & 1) for card in range(cards))

    @property
    def sizes(self) -> list[int]:
        return sorted({len(each.cards) for each in self.sets})

    def broken(self, unused: int, taken: int) -> Broken:
        hit = (each for each in self.sets if each.bits & taken and not each.bits & ~unused)
        return tuple(sorted([len(each.cards) for each in hit], reverse=True))

    def holding(self, bits: int) -> CardSet | None:
        """The smallest set that has all of these cards."""
        around = (each for each in self.sets if not bits & ~each.bits)
        return min(around, key=lambda each: len(each.cards), default=None)


_links = lru_cache(maxsize=1024)(Links)


def links_of(host: Host) -> Links | None:
    """A set that has lost a card cannot be used, and is left out."""
    fabric = host.record.fabric
    if fabric is None:
        return None
    if not isinstance(host.links, Links):
        places = {card.address: at for at, card in enumerate(host.cards)}
        sets = []
        for name, addresses in fabric.sets:
            if all(address in places for address in addresses):
                cards = tuple(sorted([places[address] for address in addresses]))
                sets.append(CardSet(name, cards, bits_of(cards)))
        members = {address for _, addresses in fabric.sets for address in addresses}
        whole = frozenset(card.model for card in host.cards if card.address in members)
        host.links = _links(fabric.strict, tuple(sets), whole, len(host.cards))
    return host.links


def bits_of(cards: Iterable[int]) -> int:
    return sum([1 << card for card in set(cards)])


def bits_under(host: Host, devices: Iterable[Device]) -> int:
    """The cards of these devices. One that the host has lost counts as a card that is in no set."""
    places = {card.address: at for at, card in enumerate(host.cards)}
    return bits_of(places.get(device.card, len(places)) for device in devices)


def unused_cards(states: Sequence[CardState]) -> int:
    return bits_of(at for at, state in enumerate(states) if state.free and not state.counts)


def whole_cards(links: Links, devices: Iterable[Device]) -> list[Device]:
    return [device for device in devices if device.profile in links.whole]


def set_of(host: Host, devices: Collection[Device]) -> CardSet | None:
    """The set that a VM with these devices is on: exactly, for whole cards of a strict fabric."""
    links = links_of(host)
    if links is None:
        return None
    if links.strict and (whole := whole_cards(links, devices)):
        bits = bits_under(host, whole)
        return next((each for each in links.sets if each.bits == bits), None)
    bits = bits_under(host, devices) & bits_of(card for each in links.widest for card in each.cards)
    return links.holding(bits) if bits.bit_count() > 1 else None


@lru_cache(maxsize=_CACHED)
def sets_for(links: Links, states: States, devices: Amounts, exactly: bool) -> list[tuple[Broken, CardSet]]:
    """The sets with room for these devices, or `exactly` for them. Those that break least come first."""
    total = sum(count for _, count in devices)
    found = []
    for each in links.sets:
        fits = all(room_in(states, each.cards, profile) >= count for profile, count in devices)
        if fits and (not exactly or len(each.cards) == total):
            found.append((least_broken(links, states, each.cards, devices), each))
    return sorted(found, key=lambda pair: (pair[0], len(pair[1].cards)))


def unused_sets(links: Links, states: States) -> list[CardSet]:
    unused = unused_cards(states)
    return [each for each in links.sets if not each.bits & ~unused]


def whole_sets_of(links: Links, states: States, count: int) -> tuple[int, ...]:
    """The cards of unused sets that make this count together, the largest first. None if that fails."""
    taken = 0
    cards: tuple[int, ...] = ()
    for each in sorted(unused_sets(links, states), key=lambda each: -len(each.cards)):
        if not each.bits & taken and len(cards) + len(each.cards) <= count:
            taken |= each.bits
            cards += each.cards
    return cards if len(cards) == count else ()


def room_in(states: States, cards: Iterable[int], profile: str) -> int:
    return sum([states[card].room(profile) for card in cards])


def least_broken(links: Links, states: States, cards: Sequence[int], devices: Amounts) -> Broken:
    """What these devices break if each in turn comes from the card that breaks least."""
    before = unused_cards(states)
    taken = 0
    for profile, missing in devices:
        left = [card for card in cards if states[card].room(profile)]
        if missing >= room_in(states, left, profile):
            taken |= bits_of(left)
            continue
        left.sort(key=lambda card: links.broken(before, 1 << card))
        while missing > 0 and left:
            # Taking one card makes its neighbours cheaper, but only the cheapest few are looked at again.
            card = min((links.broken(before & ~taken, 1 << card), card) for card in left[:_CARDS_COMPARED])[1]
            left.remove(card)
            taken |= 1 << card
            missing -= states[card].room(profile)
    return links.broken(before, taken)
