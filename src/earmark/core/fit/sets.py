"""Which sets of a host's fabric a demand's devices may come from, the best first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from earmark.core.cards.fabric import Links, States, room_in, sets_for, whole_sets_of
from earmark.core.fit.budget import Budget

Cards = tuple[int, ...]


class Wanted(NamedTuple):
    """One device, and the cards that it may come from. None means any. Those with one `link` are linked."""

    profile: str
    cards: Cards | None
    link: int | None = None

    def within(self, cards: Cards) -> "Wanted":
        both = cards if self.cards is None else tuple([card for card in cards if card in self.cards])
        return Wanted(self.profile, both, self.link)


class _Together(NamedTuple):
    """Positions of wanted devices that are `exactly` one set, or lie within one, or had better."""

    devices: list[int]
    exactly: bool = False
    required: bool = True


def in_sets(
    links: Links, states: States, wanted: list[Wanted], kept: Sequence[int], budget: Budget
) -> Iterator[list[Wanted]]:
    """Each way to confine the devices to sets. `kept` has the card of each device that may be used again."""
    bundles = _bundles(links, wanted)
    choices = [list(_choices(links, states, bundle, wanted, kept)) for bundle in bundles]

    def has_room(confined: list[Wanted], one: Wanted) -> bool:
        rivals = sum(each.profile == one.profile and each.cards == one.cards for each in confined)
        return rivals <= room_in(states, one.cards or (), one.profile) + len(kept)

    def confine(narrowed: list[Wanted], done: int) -> Iterator[list[Wanted]]:
        if done == len(bundles):
            yield narrowed
            return
        for cards in choices[done]:
            budget.spend(len(wanted))
            confined = list(narrowed)
            for at in bundles[done].devices:
                confined[at] = narrowed[at].within(cards)
            if not done or has_room(confined, confined[bundles[done].devices[0]]):
                yield from confine(confined, done + 1)

    return confine(wanted, 0) if all(choices) else iter(())


def _bundles(links: Links, wanted: list[Wanted]) -> list[_Together]:
    whole = [at for at, each in enumerate(wanted) if each.profile in links.whole]
    linked: dict[int, list[int]] = {}
    for at, each in enumerate(wanted):
        if each.link is not None:
            linked.setdefault(each.link, []).append(at)
    bundles = [_Together(devices) for devices in linked.values()]
    if links.strict and whole:
        return [_Together(whole, exactly=True), *bundles]
    return [_Together(whole, required=False)] if len(whole) > 1 and not bundles else bundles


def _choices(
    links: Links, states: States, bundle: _Together, wanted: list[Wanted], kept: Sequence[int]
) -> Iterator[Cards]:
    devices = tuple(Counter([wanted[at].profile for at in bundle.devices]).items())
    free = [each.cards for _, each in sets_for(links, states, devices, bundle.exactly)]
    held = tuple([card for card in dict.fromkeys(kept) if _offers(states, card, devices)])
    if held:
        size = len(bundle.devices)
        # A VM keeps the cards that it has through a resize, even if they are no set.
        if len(held) == size and (bundle.exactly or not bundle.required):
            yield held
        usable = [each.cards for each in links.sets if not bundle.exactly or len(each.cards) == size]
        shared = {cards: len(set(cards) & set(held)) for cards in usable}
        at_home = sorted(filter(shared.get, usable), key=lambda cards: (-shared[cards], len(cards)))
        free = list(dict.fromkeys([*at_home, *free]))
    yield from free
    if not bundle.required:
        if not held and (several := whole_sets_of(links, states, len(bundle.devices))):
            yield several
        yield tuple(range(len(states)))


def _offers(states: States, card: int, devices: Sequence[tuple[str, int]]) -> bool:
    return any(profile in states[card].geometry.cuts for profile, _ in devices)
