"""Every way to cut a demand's devices from a host's cards, the least wasteful first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from earmark.core.cards.geometry import CardState
from earmark.core.cards.one_vm import VgpuKind, clash
from earmark.core.cards.states import card_states, room
from earmark.core.fit.budget import Budget
from earmark.core.fit.choices import lineage
from earmark.core.model import Demand, Device, Fleet, Host


class Slice(NamedTuple):
    """A device that has a place and no identity yet. `card` is a position in the host's cards."""

    profile: str
    card: int
    start: int | None


class _Wanted(NamedTuple):
    """One device, and the cards that it may come from. None means any."""

    profile: str
    cards: tuple[int, ...] | None


def has_room(fleet: Fleet, host: Host, demand: Demand, kept: tuple[Device, ...]) -> bool:
    states = card_states(fleet, host)
    for profile, count in demand.devices.items():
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
) -> Iterator[tuple[Device | Slice, ...]]:
    """The devices come in the demand's order. Those in `kept` are used again before any is cut."""
    wanted: list[_Wanted] = []
    for part in demand.parts:
        cards = _cards_under(fleet, host, mappings[part.name][0]) if part.name and part.devices else None
        for profile, count in part.devices:
            wanted += [_Wanted(profile, cards)] * count
    # On a bound card, devices are amounts, and were chosen with the providers.
    if not wanted or host.bound is not None:
        return iter([()])
    if len(wanted) == 1 and not kept and len(host.providers) == 1:
        return iter(_single_slices(card_states(fleet, host), wanted[0].profile))
    return _Cutter(fleet, host, wanted, kept, budget).cut(0)


@lru_cache(maxsize=1 << 14)
def _single_slices(states: tuple[CardState, ...], profile: str) -> list[tuple[Slice]]:
    """What most claims ask for, worked out once for all the hosts whose cards are in these states."""
    different = map(states.index, dict.fromkeys(states))
    return [(Slice(profile, card, start),) for card, start in _ways(states, different, profile)]


def _ways(states: Sequence[CardState], cards: Iterable[int], profile: str) -> list[tuple[int, int | None]]:
    """Each (card, start) for one device, the least wasteful first."""
    ways = [(loss, card, start) for card in cards for loss, start in states[card].starts(profile)]
    ways.sort(key=lambda way: (round(way[0], 9), states[way[1]].free))
    return [(card, start) for _, card, start in ways]


def _cards_under(fleet: Fleet, host: Host, provider: str) -> tuple[int, ...]:
    return tuple(
        at for at, card in enumerate(host.cards) if provider in lineage(fleet, card.provider or host.uuid)
    )


def _same_model(state: CardState, profile: str, chosen: VgpuKind) -> bool:
    cut = state.geometry.cuts.get(profile)
    return cut is None or cut.kind is None or cut.kind.model == chosen.model


class _Cutter:
    def __init__(
        self, fleet: Fleet, host: Host, wanted: list[_Wanted], kept: tuple[Device, ...], budget: Budget
    ) -> None:
        self._cards = host.cards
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
        for card, start in _ways(self._states, self._places(wanted), wanted.profile):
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
        cards = Counter((card.provider, state) for card, state in zip(self._cards, self._states, strict=True))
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

    def _places(self, wanted: _Wanted) -> range | tuple[int, ...]:
        return range(len(self._states)) if wanted.cards is None else wanted.cards

    def _difficulty(self, wanted: _Wanted) -> tuple[int, str]:
        return sum(self._states[card].room(wanted.profile) for card in self._places(wanted)), wanted.profile

    def _reusable(self, wanted: _Wanted) -> list[Device]:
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
