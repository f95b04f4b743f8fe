"""Hosts that a question cannot tell apart have the same candidates, under other uuids."""

import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple
from weakref import WeakValueDictionary

from earmark.core.cards.bound import BoundHost
from earmark.core.cards.states import card_geometry
from earmark.core.index.hosts import HostIndex
from earmark.core.model import Fleet, Host
from earmark.openstack.candidates.on_host import Candidate

_QUOTED = re.compile(r'"([^"]*)"')


class _Build:
    """Stands for one arrangement of providers, so that hosts compare by identity."""


class Outline(NamedTuple):
    """A host whose providers go by their places in `uuids`. `room` is what each could give of a class."""

    build: _Build
    room: dict[str, list[int]]
    uuids: tuple[str, ...]

    def as_seen_by(self, totals: Mapping[str, int]) -> Hashable:
        """Room beyond all that is asked for makes no difference."""
        room = self.room
        return (
            self.build,
            *[n if n < total else total for c, total in totals.items() for n in room.get(c, ())],
        )


class Outlines:
    """Each host's outline, kept until the host changes."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._clock = index.clock
        self._by_row: dict[int, Outline] = {}
        self._builds: WeakValueDictionary[Hashable, _Build] = WeakValueDictionary()

    def of(self, row: int) -> Outline:
        index = self._index
        if self._clock != index.clock:
            for changed in index.changed_since(self._clock):
                self._by_row.pop(changed, None)
            self._clock = index.clock
        outline = self._by_row.get(row)
        if outline is None:
            outline = self._by_row[row] = self._draw(index.fleet, index.host(row))
        return outline

    def _draw(self, fleet: Fleet, host: Host) -> Outline:
        places = {provider.uuid: place for place, provider in enumerate(host.providers)}
        room: dict[str, list[int]] = {}
        nodes = []
        for provider in host.providers:
            units = []
            for resource, inventory in provider.inventories.items():
                room.setdefault(resource, []).append(min(fleet.free(provider, resource), inventory.max_unit))
                units.append((resource, inventory.min_unit, inventory.step_size))
            # Other hosts name a sharing provider too, so its own host is like no other.
            lent = provider.shares and provider.uuid
            nodes.append(
                (places.get(provider.parent or ""), provider.traits, provider.aggregates, lent, *units)
            )
        build = self._builds.setdefault((tuple(nodes), host.bound and _cards(fleet, host)), _Build())
        return Outline(build, room, tuple(places))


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

    It fills a form that is cut out of the JSON: 3.6 µs of CPU for three groups, against 4.7 µs to rename and
    encode them, and it needs no dicts kept beside the text.
    """

    __slots__ = ("_candidate", "_cut", "_uuids")

    def __init__(self, candidate: Candidate, uuids: tuple[str, ...]) -> None:
        self._candidate = candidate
        self._uuids = uuids
        self._cut: tuple[str, dict[str, int]] | None = None

    def on(self, uuids: tuple[str, ...]) -> Candidate:
        if self._cut is None:
            self._cut = self._cut_out()
        (form, places) = self._cut
        (_, providers, roots, identity) = self._candidate
        return Candidate(
            form.format(*uuids).encode(),
            tuple([uuids[places[uuid]] if uuid in places else uuid for uuid in providers]),
            tuple([uuids[places[uuid]] if uuid in places else uuid for uuid in roots]),
            identity,
        )

    def _cut_out(self) -> tuple[str, dict[str, int]]:
        places = {uuid: place for place, uuid in enumerate(self._uuids)}
        text = self._candidate.text.decode().replace("{", "{{").replace("}", "}}")
        return _QUOTED.sub(
            lambda word: f'"{{{places[word[1]]}}}"' if word[1] in places else word[0], text
        ), places
