"""The profiles that the fleet's cards offer, and which of them have room anywhere."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

from earmark.core.cards.geometry import CardState, Geometry
from earmark.core.cards.memory import Offer, alternatives, card_memory_of, offers_of
from earmark.core.cards.states import card_states, geometries
from earmark.core.index.hosts import HostIndex
from earmark.core.model import Amounts, Host
from earmark.core.model.device_requests import DeviceRequest
from earmark.core.model.memo import Bounded

T = TypeVar("T")
# A model, its geometry, and the memory of a whole card.
_Kind = tuple[str, Geometry, int]

_ROWS_BETWEEN_CHECKS = 128
_REQUESTS_KEPT = 1024


class Offers:
    """It follows the hosts that change, so that a claim by need spends nothing on profiles that are gone."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._clock = index.clock
        self._stale = list(range(len(index)))
        self._hosts: dict[int, Host | None] = {}
        self._kinds_at: dict[int, set[_Kind]] = {}
        self._states_at: dict[int, set[CardState]] = {}
        # On how many hosts each kind of card is, and each state of a card.
        self._kinds: Counter[_Kind] = Counter()
        self._states: Counter[CardState] = Counter()
        self._states_with_room: Counter[str] = Counter()
        self._offers: list[Offer] | None = None
        self._alternatives: Bounded[DeviceRequest, Amounts] = Bounded(_REQUESTS_KEPT)

    def all(self) -> list[Offer]:
        if self._offers is None:
            found = {offer for kind in self._kinds for offer in offers_of(*kind)}
            self._offers = sorted(found, key=lambda offer: (offer.order, offer.model))
        return self._offers

    def alternatives(self, request: DeviceRequest) -> Amounts:
        """The (profile, count) pairs that would serve an open request, the preferred first."""
        known = self._alternatives.get(request)
        if known is None:
            known = self._alternatives.keep(request, alternatives(request, self.all()))
        return known

    def may_have_room(self, profile: str) -> bool:
        # Under Nova, a device that is idle is room that its card's state does not show.
        return self._states_with_room.get(profile, 0) > 0 or bool(self._index.fleet.bound)

    def keep_up(self) -> None:
        index = self._index
        self._stale += index.changed_since(self._clock)
        self._clock = index.clock
        while self._stale:
            self._note(self._stale.pop())
            if self._stale and not len(self._stale) % _ROWS_BETWEEN_CHECKS:
                index.give_way()

    def _note(self, row: int) -> None:
        index = self._index
        host = None if index.roots[row] is None else index.host(row)
        if host is not self._hosts.get(row):
            self._hosts[row] = host
            self._note_kinds(row, host)
        is_cut_here = host is not None and host.bound is None
        states = set(card_states(index.fleet, host)) if host is not None and is_cut_here else set()
        for state, sign in _recount(self._states, self._states_at.get(row, set()), states):
            for profile in filter(state.room, state.geometry.cuts):
                self._states_with_room[profile] += sign
        self._states_at[row] = states

    def _note_kinds(self, row: int, host: Host | None) -> None:
        kinds = set()
        if host is not None:
            nics = host.record.topology.nics if host.record.topology else ()
            fleet = self._index.fleet
            kinds = {
                (card.model, geometry, card_memory_of(card.model, fleet.models))
                for card, geometry in zip(host.cards, geometries(fleet, host), strict=True)
                if card.address not in nics
            }
        if list(_recount(self._kinds, self._kinds_at.get(row, set()), kinds)):
            self._offers = None
            self._alternatives.clear()
        self._kinds_at[row] = kinds


def _recount(hosts: Counter[T], before: set[T], after: set[T]) -> Iterator[tuple[T, int]]:
    """Count one host's change. Yields what is new to the fleet with 1, and what has left it with -1."""
    for each in after - before:
        hosts[each] += 1
        if hosts[each] == 1:
            yield each, 1
    for each in before - after:
        hosts[each] -= 1
        if not hosts[each]:
            del hosts[each]
            yield each, -1


def offers_in(index: HostIndex) -> Offers:
    offers = index.companion(Offers)
    offers.keep_up()
    return offers
