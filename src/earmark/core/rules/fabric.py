"""Linked devices lie within one set of a fabric. Under a strict one, whole cards are exactly a set."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.fabric import (
    Links,
    States,
    bits_under,
    links_of,
    room_in,
    set_of,
    sets_for,
    whole_cards,
)
from earmark.core.cards.states import card_states, states_with
from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, Selection
from earmark.core.index.card_kinds import by_kind_of_cards, by_use_of_cards
from earmark.core.model import Amounts, Demand, Fleet, Holding, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import (
    Allowance,
    Blame,
    Breach,
    Condition,
    Relaxation,
    RoomTest,
    Rule,
    Violation,
    Write,
    register,
)
from earmark.core.rules.ends import ends_with_devices, new_ends
from earmark.errors import listed

_UNLIMITED = 1 << 20
_KINDS_BLAMED = 4


class Entry(NamedTuple):
    """An entry of a demand's devices, as far as the fabric cares."""

    profile: str
    devices: int
    linked: bool = False

    @property
    def needs_links(self) -> bool:
        return self.linked and self.devices > 1


Entries = tuple[Entry, ...]


@lru_cache(maxsize=4096)
def entries_of(demand: Demand) -> Entries:
    if not demand.requests:
        return tuple(Entry(*pair) for pair in demand.devices.items())
    return tuple(Entry(r.profile, r.count, r.linked) for r in demand.requests if r.profile is not None)


def whole_among(links: Links, entries: Entries) -> Amounts:
    counts = Counter[str]()
    for entry in entries:
        if entry.profile in links.whole:
            counts[entry.profile] += entry.devices
    return tuple(counts.items())


@lru_cache(maxsize=1 << 14)
def room_in_sets(links: Links | None, states: States, entries: Entries, are_all: bool = True) -> int:
    """At most how many claims the sets allow, where these entries `are_all` that one has, or only some."""
    linked = [entry for entry in entries if entry.needs_links]
    if links is None:
        return 0 if linked else _UNLIMITED
    room = _UNLIMITED
    if are_all and links.strict and (whole := whole_among(links, entries)):
        room = len(sets_for(links, states, whole, True))
    for profile, count, _ in linked:
        room = min(room, sum([room_in(states, each.cards, profile) // count for each in links.widest]))
    return room


@by_use_of_cards
def _room(index: HostIndex, host: Host, entries: Entries) -> float:
    links = links_of(host)
    return room_in_sets(links, () if links is None else card_states(index.fleet, host), entries)


@by_kind_of_cards
def _room_when_empty(index: HostIndex, host: Host, entries: Entries) -> float:
    links = links_of(host)
    return room_in_sets(links, () if links is None else states_with(index.fleet, host, ()), entries)


@by_kind_of_cards
def _sizes(index: HostIndex, host: Host) -> float:
    """Equal for hosts whose sets come in the same sizes, and 0 with no fabric."""
    links = links_of(host)
    return 0 if links is None else 1 + hash((links.strict, *links.sizes)) % _UNLIMITED


def _cards_words(counts: Iterable[int]) -> str:
    words = listed([str(count) for count in counts], "or")
    return f"{words} card{'s' * (words != '1')}"


@dataclass(frozen=True)
class _HasASet(RoomTest):
    cause = "fabric"

    entries: Entries

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        return index.column(_room, self.entries)[rows] >= 1

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return _room(index, index.host(row), self.entries) >= 1

    def is_met_by_credit(self, index: HostIndex, request: ClaimRequest, row: int) -> bool:
        return bool(request.credit.devices and index.column(_room_when_empty, self.entries)[row] >= 1)

    def words(self) -> str:
        return f"has no free set of linked cards for {self._devices_words()}"

    def title(self) -> str:
        return "The sets of linked cards"

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(("sets", self.entries), [index.column(_room, self.entries)])

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        sizes = index.column(_sizes)
        never = failed & (index.column(_room_when_empty, self.entries) < 1)
        for kind in np.unique(sizes[never])[:_KINDS_BLAMED]:
            hosts = never & (sizes == kind)
            links = links_of(index.host(int(hosts.argmax())))
            if links is None or not links.sets:
                yield Blame(self.cause, "has no linked cards", hosts)
            else:
                words = f"has no set for {self._devices_words()}: its sets have {_cards_words(links.sizes)}"
                yield Blame(self.cause, words, hosts)
        yield Blame(self.cause, self.words(), failed)

    def distance(self, index: HostIndex) -> Floats:
        distances: Floats = 0.5 + 0.25 * (index.column(_sizes) == 0)
        return distances

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        """The nearest count that has a free set, or else the same count with no links."""
        host = index.host(row)
        links = links_of(host)
        demand = request.demand
        entries = entries_of(demand)
        if entries != self.entries and _room(index, host, entries):
            return Relaxation("", request)
        if links is not None and len(entries) == 1:
            (entry,) = entries
            for count in sorted(links.sizes, key=lambda size: abs(size - entry.devices - 0.25)):
                is_of_use = links.strict or count > 1
                if is_of_use and sets_for(
                    links, card_states(index.fleet, host), ((entry.profile, count),), True
                ):
                    changed = replace(request, demand=demand.with_count(entry.profile, count))
                    return Relaxation(f"ask for {count} {entry.profile}", changed)
        if not any(entry.needs_links for entry in entries):
            return None
        loose = demand.with_requests([replace(each, linked=False) for each in demand.requests])
        return Relaxation("drop linked", replace(request, demand=loose))

    def departures(self, index: HostIndex) -> Floats:
        could = index.column(_room_when_empty, self.entries) >= 1
        return np.where(self.allows(index, EVERY_ROW), 0.0, np.where(could, 1.0, np.inf))

    def _devices_words(self) -> str:
        return listed([f"{entry.devices} {entry.profile}" for entry in self.entries], "and")


def _split_set(host: Host, holding: Holding) -> str | None:
    links = links_of(host)
    whole = whole_cards(links, holding.devices) if links is not None and links.strict else []
    if not whole or set_of(host, whole) is not None:
        return None
    cards = listed([device.card for device in whole], "and")
    return f"The cards {cards} of {host.name} are not one of its sets."


def _not_linked(host: Host, demand: Demand, holding: Holding) -> str | None:
    links = links_of(host)
    for request, devices in demand.requests_with(holding.devices):
        needs_links = request.linked and len(devices) > 1
        if needs_links and (links is None or links.holding(bits_under(host, devices)) is None):
            cards = listed(list(dict.fromkeys(device.card for device in devices)), "and")
            return f"The cards {cards} of {host.name} are not linked."
    return None


def _keeps_its_cards(write: Write, host: Host, holding: Holding) -> bool:
    """A VM that was found on cards that are no set can still be resized."""
    links = links_of(host)
    assert links is not None
    cards = {device.card for device in whole_cards(links, holding.devices)}
    before = (end for old in write.olds for end in old.ends if end.host == host.uuid)
    return any(cards == {device.card for device in whole_cards(links, end.devices)} for end in before)


@lru_cache(maxsize=4096)
def _conditions(demand: Demand, has_fabrics: bool) -> list[_HasASet]:
    entries = entries_of(demand)
    if demand.is_open:
        # Whole cards that are yet to be chosen may complete a set.
        return []
    return [_HasASet(entries)] if (has_fabrics and entries) or any(e.needs_links for e in entries) else []


@register
class Sets(Rule):
    order = 85

    def concerns(self, demand: Demand) -> bool:
        return demand.most_devices > 0

    def breach(self, write: Write) -> Breach | None:
        for host, holding, demand in new_ends(write, lambda each: write.fleet.fabrics or each.requests):
            fault = _split_set(host, holding)
            if fault is None or _keeps_its_cards(write, host, holding):
                fault = _not_linked(host, demand, holding)
            if fault is not None:
                return Breach("fabric", fault, host.uuid)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        if not (fleet.fabrics or request.demand.requests):
            return ()
        return _conditions(request.demand, bool(fleet.fabrics))

    def host_violations(self, fleet: Fleet, host: Host) -> Iterator[Violation]:
        for claim, holding, demand in ends_with_devices(fleet, host):
            if fault := _split_set(host, holding) or _not_linked(host, demand, holding):
                yield Violation("card", f"{claim.label}: {fault}", (host.name,), (claim.label,))
