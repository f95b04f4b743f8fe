"""Hosts that a question cannot tell apart have the same candidates, under other uuids."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from msgspec import Struct

from earmark.core.cards.bound import BoundHost
from earmark.core.cards.states import card_geometry
from earmark.core.index.hosts import HostIndex
from earmark.core.model import Fleet, Host
from earmark.openstack.candidates.on_host import Candidate

T = TypeVar("T")
_QUOTED = re.compile(r'"([^"]*)"')


class Build:
    """Stands for one arrangement of providers, so that hosts compare by identity.

    `slots` has the place of the provider, and the class, for each inventory.
    """

    def __init__(self, slots: list[tuple[int, str]]) -> None:
        self.slots = slots


class Outline(NamedTuple):
    """A host whose providers go by their places in `uuids`. `room` is what each slot could give."""

    build: Build
    room: tuple[int, ...]
    uuids: tuple[str, ...]

    def as_seen_by(self, totals: Mapping[str, int]) -> Hashable:
        """Room beyond all that is asked for makes no difference."""
        slots = zip(self.build.slots, self.room, strict=True)
        return self.build, *[
            min(room, totals[resource]) for (_, resource), room in slots if resource in totals
        ]


class Twins(Struct, eq=False):
    """The start of what `host_candidates` gives for any of some like hosts, and whether that is all."""

    stencils: "list[Stencil | None]" = []
    ended: bool = False


class PerHost(Generic[T]):
    """What `_draw` makes of each host, kept until the host changes."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._clock = index.clock
        self._by_row: dict[int, T] = {}

    def of(self, rows: Sequence[int], spend: Callable[[int], None]) -> list[T]:
        """`spend` is told of the providers of each host that had to be drawn."""
        index = self._index
        known = self._by_row
        for changed in index.changed_since(self._clock):
            known.pop(changed, None)
        self._clock = index.clock
        for row in rows:
            if row not in known:
                host = index.host(row)
                known[row] = self._draw(index.fleet, host)
                spend(len(host.providers))
        return [known[row] for row in rows]

    def _draw(self, fleet: Fleet, host: Host) -> T:
        raise NotImplementedError


class Outlines(PerHost[Outline]):
    def __init__(self, index: HostIndex) -> None:
        super().__init__(index)
        self._builds: WeakValueDictionary[Hashable, Build] = WeakValueDictionary()

    def _draw(self, fleet: Fleet, host: Host) -> Outline:
        places = {provider.uuid: place for place, provider in enumerate(host.providers)}
        room: dict[tuple[int, str], int] = {}
        nodes = []
        for provider in host.providers:
            units = []
            for resource, inventory in provider.inventories.items():
                room[places[provider.uuid], resource] = min(
                    fleet.free(provider, resource), inventory.max_unit
                )
                units.append((resource, inventory.min_unit, inventory.step_size))
            # Other hosts name a sharing provider too, so its own host is like no other.
            lent = provider.shares and provider.uuid
            nodes.append(
                (places.get(provider.parent or ""), provider.traits, provider.aggregates, lent, *units)
            )
        build = self._builds.setdefault((tuple(nodes), host.bound and _cards(fleet, host)), Build(list(room)))
        return Outline(build, tuple(room.values()), tuple(places))


def _cards(fleet: Fleet, host: Host) -> Hashable:
    bound = BoundHost(fleet, host)
    places = {provider.name: at for at, provider in enumerate(host.providers)}
    return tuple(
        (
            card_geometry(card.card, fleet.models),
            *[(places.get(b.provider), b.resource, b.profile, b.made, bound.used(b)) for b in card.bindings],
        )
        for card in bound.cards
    )


class Stencil:
    """A candidate of the host with these `uuids`, from which its twins' are made.

    It fills a form that is cut out of the JSON: 1 µs of CPU for three groups, against 4.7 µs to rename and
    encode them, and it needs no dicts kept beside the text.
    """

    __slots__ = ("_candidate", "_form", "_lenders", "_named", "_providers", "_roots", "_uuids")

    def __init__(self, candidate: Candidate, uuids: tuple[str, ...]) -> None:
        self._candidate = candidate
        self._uuids = uuids
        self._form = ""

    def on(self, uuids: tuple[str, ...]) -> Candidate:
        if not self._form:
            self._cut_out()
        uuids += self._lenders
        text = self._form % self._named(uuids)
        return Candidate(text.encode(), self._providers(uuids), self._roots(uuids), self._candidate.identity)

    def _cut_out(self) -> None:
        candidate = self._candidate
        own = set(self._uuids)
        self._lenders = tuple({*candidate.providers, *candidate.roots} - own)
        places = {uuid: place for place, uuid in enumerate(self._uuids + self._lenders)}
        text = candidate.text.decode().replace("%", "%%")
        self._named = _picker([places[word] for word in _QUOTED.findall(text) if word in own])
        self._providers = _picker([places[uuid] for uuid in candidate.providers])
        self._roots = _picker([places[uuid] for uuid in candidate.roots])
        self._form = _QUOTED.sub(lambda word: '"%s"' if word[1] in own else word[0], text)


def _picker(places: list[int]) -> Callable[[tuple[str, ...]], tuple[str, ...]]:
    """`itemgetter`, but it gives a tuple for one place or none, too."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
