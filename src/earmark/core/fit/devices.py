"""Every way to cut a demand's devices from a host's cards, the least wasteful first."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from earmark.core.cards.fabric import Links, links_of, unused_cards
from earmark.core.cards.geometry import CardState
from earmark.core.cards.memory import is_among
from earmark.core.cards.one_vm import VgpuKind, clash
from earmark.core.cards.states import card_states, room
from earmark.core.fit.bare_parts import cards_for
from earmark.core.fit.budget import Budget
from earmark.core.fit.sets import Wanted, in_sets
from earmark.core.model import Demand, Device, Fleet, Host


class Slice(NamedTuple):
    """A device that has a place and no identity yet. `card` is a position in the host's cards."""

    profile: str
    card: int
    start: int | None


def has_room(fleet: Fleet, host: Host, devices: Mapping[str, int], kept: tuple[Device, ...]) -> bool:
    states = card_states(fleet, host)
    for profile, count in devices.items():
        if room(states, profile) + sum([device.profile == profile for device in kept]) < count:
            return False
    return True


def slicings(
    fleet: Fleet,
    host: Host,
    demand: Demand,
    mappings: dict[str, list[str]],
    kept: tuple[Device, ...],
    budget: Budget,
    among: Mapping[int, Hashable] | None = None,
    each_within: Sequence[tuple[int, ...]] = (),
) -> Iterator[tuple[Device | Slice, ...]]:
    """The devices come in the demand's order. Those in `kept` are used again before any is cut.

    With `among`, new devices come only from the cards at its keys, and cards with different values never
    stand for each other. `each_within` confines each device, in order, to the cards at some positions.
    """
    wanted = _wanted(fleet, host, demand, mappings)
    if each_within:
        wanted = [each.within(cards) for each, cards in zip(wanted, each_within, strict=True)]
    links = links_of(host)
    if links is None and demand.requests and any(each.link is not None for each in wanted):
        return iter(())
    # On a bound card, devices are amounts, and were chosen with the providers.
    if not wanted or host.bound is not None:
        return iter([()])
    if links is not None:
        return _by_sets(fleet, host, wanted, kept, budget, among)
    if (
        len(wanted) == 1
        and not kept
        and wanted[0].cards is None
        and len(host.providers) == 1
        and among is None
    ):
        return iter(_single_slices(card_states(fleet, host), wanted[0].profile))
    return _Cutter(fleet, host, wanted, kept, budget, among).cut(0)


def _wanted(fleet: Fleet, host: Host, demand: Demand, mappings: dict[str, list[str]]) -> list[Wanted]:
    wanted: list[Wanted] = []
    for part in demand.parts:
        cards = cards_for(fleet, host, part, mappings[part.name][0]) if part.name and part.devices else None
        for profile, count in part.devices:
            wanted += [Wanted(profile, cards)] * count
    if not demand.requests:
        return wanted
    narrowed = []
    for at, (request, some) in enumerate(demand.requests_with(wanted)):
        one = some[0]._replace(link=at if request.linked and request.count > 1 else None)
        if request.models:
            places = (place for place, card in enumerate(host.cards) if is_among(card.model, request.models))
            one = one.within(tuple(places))
        narrowed += [one] * request.count
    return narrowed


def _by_sets(
    fleet: Fleet,
    host: Host,
    wanted: list[Wanted],
    kept: tuple[Device, ...],
    budget: Budget,
    among: Mapping[int, Hashable] | None,
) -> Iterator[tuple[Device | Slice, ...]]:
    links = links_of(host)
    assert links is not None
    states = card_states(fleet, host)
    held = [at for device in kept for at, card in enumerate(host.cards) if card.address == device.card]
    for confined in in_sets(links, states, wanted, held, budget):
        profile, cards, _ = confined[0]
        is_exact = cards is not None and len(cards) == confined.count(confined[0]) == len(confined)
        if not is_exact or kept or profile not in links.whole:
            yield from _Cutter(fleet, host, confined, kept, budget, among).cut(0)
        elif cards and all(
            _is_free(states[card], profile) and (among is None or card in among) for card in cards
        ):
            # As many whole cards as are wanted leave nothing to choose.
            yield tuple([Slice(profile, card, None) for card in cards])


def _is_free(state: CardState, profile: str) -> bool:
    return state.geometry.pooled and state.room(profile) == 1


@lru_cache(maxsize=1 << 14)
def _single_slices(states: tuple[CardState, ...], profile: str) -> list[tuple[Slice]]:
    """What most claims ask for, worked out once for all the hosts whose cards are in these states."""
    different = map(states.index, dict.fromkeys(states))
    return [(Slice(profile, card, start),) for card, start in _ways(states, different, profile)]


def _ways(
    states: Sequence[CardState], cards: Iterable[int], profile: str, links: Links | None = None
) -> list[tuple[int, int | None]]:
    """Each (card, start) for one device, the least wasteful first, and then the one that breaks least."""
    ways = [(loss, card, start) for card in cards for loss, start in states[card].starts(profile)]
    if links is not None:
        unused = unused_cards(states)
        ways.sort(key=lambda way: links.broken(unused, 1 << way[1]))
    ways.sort(key=lambda way: (round(way[0], 9), states[way[1]].free))
    return [(card, start) for _, card, start in ways]


def _same_model(state: CardState, profile: str, chosen: VgpuKind) -> bool:
    cut = state.geometry.cuts.get(profile)
    return cut is None or cut.kind is None or cut.kind.model == chosen.model


class _Cutter:
    def __init__(
        self,
        fleet: Fleet,
        host: Host,
        wanted: list[Wanted],
        kept: tuple[Device, ...],
        budget: Budget,
        among: Mapping[int, Hashable] | None,
    ) -> None:
        self._cards = host.cards
        self._among = among
        self._links = links = links_of(host)
        # All that tells one card from another, but for its state.
        self._looks = [
            (card.provider, links and links.memberships[at], among and (at in among, among.get(at)))
            for at, card in enumerate(host.cards)
        ]
        self._wanted = wanted
        self._budget = budget
        self._states = list(card_states(fleet, host))
        self._spare = list(kept)
        self._order = sorted(range(len(wanted)), key=lambda at: self._difficulty(wanted[at]))
        self._devices: dict[int, Device | Slice] = {}
        self._seen: set[object] = set()
        self._kinds: list[VgpuKind] = []  # of the devices chosen so far

    def cut(self, done: int) -> Iterator[tuple[Device | Slice, ...]]:
        if done == len(self._order):
            yield tuple(self._devices[at] for at in range(done))
            return
        if done and not self._may_finish(done):
            return
        at = self._order[done]
        wanted = self._wanted[at]
        for device in self._reusable(wanted):
            self._spare.remove(device)
            yield from self._go_on(at, device, done)
            self._spare.append(device)
        for card, start in _ways(self._states, self._places(wanted), wanted.profile, self._links):
            before = self._states[card]
            self._states[card] = before.add(wanted.profile, start)
            yield from self._go_on(at, Slice(wanted.profile, card, start), done)
            self._states[card] = before

    def _go_on(self, at: int, device: Device | Slice, done: int) -> Iterator[tuple[Device | Slice, ...]]:
        """Each outcome is followed once, whichever of several alike cards or orders led to it."""
        self._budget.spend(2)
        chosen = self._kinds
        kind = self._kind(device) if len(self._order) > 1 else None
        if kind is not None and isinstance(device, Slice) and clash([*chosen, kind]):
            return
        cards = Counter(zip(self._looks, self._states, strict=True))
        outcome = (done, frozenset(cards.items()), frozenset(self._spare))
        if outcome not in self._seen:
            self._seen.add(outcome)
            self._devices[at] = device
            self._kinds = chosen if kind is None else [*chosen, kind]
            yield from self.cut(done + 1)
            self._kinds = chosen

    def _kind(self, device: Device | Slice) -> VgpuKind | None:
        if isinstance(device, Slice):
            return self._states[device.card].geometry.cuts[device.profile].kind
        states = (s for card, s in zip(self._cards, self._states, strict=True) if card.address == device.card)
        cuts = (state.geometry.cuts.get(device.profile) for state in states)
        return next((cut.kind for cut in cuts if cut is not None), None)

    def _places(self, wanted: Wanted) -> Sequence[int]:
        cards = range(len(self._states)) if wanted.cards is None else wanted.cards
        return cards if self._among is None else [card for card in cards if card in self._among]

    def _difficulty(self, wanted: Wanted) -> tuple[int, str]:
        return sum(self._states[card].room(wanted.profile) for card in self._places(wanted)), wanted.profile

    def _reusable(self, wanted: Wanted) -> list[Device]:
        allowed = None if wanted.cards is None else {self._cards[card].address for card in wanted.cards}
        return [
            d for d in self._spare if d.profile == wanted.profile and (allowed is None or d.card in allowed)
        ]

    def _may_finish(self, done: int) -> bool:
        left = Counter(self._wanted[at] for at in self._order[done:])
        slots = 0
        for wanted, count in left.items():
            count -= len(self._reusable(wanted))
            states = [self._states[card] for card in self._places(wanted)]
            if self._kinds:
                states = [state for state in states if _same_model(state, wanted.profile, self._kinds[0])]
            if count > sum(state.room(wanted.profile) for state in states):
                return False
            if count > 0:
                cuts = (state.geometry.cuts.get(wanted.profile) for state in states)
                slots += count * min(cut.size for cut in cuts if cut is not None)
        return slots <= sum(state.free for state in self._states)
