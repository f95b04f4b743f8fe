"""Devices asked for by need come from cards that serve it: one of the alternatives, of the models."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.bound import available_on
from earmark.core.cards.fabric import Links, States, links_of
from earmark.core.cards.geometry import CardState, Geometry
from earmark.core.cards.memory import alternatives, card_memory_of, is_among, offers_of
from earmark.core.cards.names import did_you_mean_card
from earmark.core.cards.states import card_states, geometries
from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, Selection, measures
from earmark.core.index.card_kinds import by_kind_of_cards, by_use_of_cards
from earmark.core.index.offers import offers_in
from earmark.core.model import Amounts, Demand, DeviceRequest, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import (
    Allowance,
    Blame,
    Breach,
    Condition,
    Relaxation,
    RoomTest,
    Rule,
    Write,
    register,
)
from earmark.core.rules.ends import new_ends
from earmark.core.rules.fabric import Entry, room_in_sets
from earmark.errors import listed

# A host with no such card is this much further from fitting than one whose cards are full.
_NO_CARD = 0.5


class _Card(NamedTuple):
    """A card of a model that will do: its position, and the alternatives that it offers."""

    at: int
    offered: Amounts


class _Serving:
    """The cards that could serve a need, shared by all the hosts with the same cards.

    `least_share` is the least share of a card, or of several, that would do. It is 0 if none would.
    """

    def __init__(
        self, need: DeviceRequest, kinds: tuple[Geometry, ...], models: tuple[str, ...], memories: Amounts
    ) -> None:
        offered = {
            (model, kind): _offered(need, model, kind, dict(memories).get(model, 0))
            for model, kind in dict.fromkeys(zip(models, kinds, strict=True))
        }
        pairs = enumerate(zip(models, kinds, strict=True))
        self.cards = [_Card(at, offered[pair]) for at, pair in pairs if offered[pair]]
        self.choices = list(dict.fromkeys(choice for card in self.cards for choice in card.offered))
        shares = (
            n * kind.cuts[name].size / kind.slots for (_, kind), some in offered.items() for name, n in some
        )
        self.least_share = min(shares, default=0.0)


_shared_serving = lru_cache(maxsize=4096)(_Serving)


def _serving(fleet: Fleet, host: Host, need: DeviceRequest) -> _Serving:
    models = tuple([card.model for card in host.cards])
    memories = [(model, card_memory_of(model, fleet.models)) for model in dict.fromkeys(models)]
    return _shared_serving(need, geometries(fleet, host), models, tuple(memories))


def _offered(need: DeviceRequest, model: str, geometry: Geometry, card_memory: int) -> Amounts:
    if not is_among(model, need.models):
        return ()
    offers = list(offers_of(model, geometry, card_memory))
    pairs = alternatives(need, offers) if need.profile is None else ((need.profile, need.count),)
    return tuple([pair for pair in pairs if (cut := geometry.cuts.get(pair[0])) and cut.most])


@by_use_of_cards
def _times(index: HostIndex, host: Host, need: DeviceRequest, is_alone: bool) -> float:
    """At most how many claims with this need the host's cards could take. Unless it `is_alone` in its claim,
    other devices may complete its set.
    """
    serving = _serving(index.fleet, host, need)
    if not serving.cards:
        return 0
    if host.bound is not None:
        room = available_on(index.fleet, host)
        return sum(room.get(profile, 0) // count for profile, count in serving.choices)
    return _times_in(serving, card_states(index.fleet, host), links_of(host), need.linked, is_alone)


@lru_cache(maxsize=1 << 14)
def _times_in(serving: _Serving, states: States, links: Links | None, linked: bool, is_alone: bool) -> float:
    cards = serving.cards
    rooms: dict[tuple[str, int], int] = {}
    for card in cards:
        for pair in card.offered:
            rooms[pair] = rooms.get(pair, 0) + states[card.at].room(pair[0])
    times = {
        pair: min(room // pair[1], room_in_sets(links, states, (Entry(*pair, linked),), is_alone))
        for pair, room in rooms.items()
    }
    shares = (_claims_on(states[card.at], [pair for pair in card.offered if times[pair]]) for card in cards)
    return min(sum(times.values()), int(sum(shares) + 1e-9))


def _claims_on(state: CardState, pairs: list[tuple[str, int]]) -> float:
    """The alternatives compete for one card's slots."""
    pairs = [pair for pair in pairs if state.room(pair[0])]
    if not pairs:
        return 0
    devices = state.free // min(state.geometry.cuts[profile].size for profile, _ in pairs)
    apart = sum(state.room(profile) / count for profile, count in pairs)
    return min(apart, devices / min(count for _, count in pairs))


@by_kind_of_cards
def _least_share(index: HostIndex, host: Host, need: DeviceRequest) -> float:
    return _serving(index.fleet, host, need).least_share


def need_words(need: DeviceRequest) -> str:
    """Such as `2 linked GPUs of 20 GiB or more`."""
    linked = "linked " * need.linked
    of_models = f" on {listed(need.models, 'or')} cards" * bool(need.models)
    if need.profile is not None or need.any_of:
        pairs = need.any_of if need.profile is None else ((need.profile, need.count),)
        return listed([f"{n} {linked}{name}" if n > 1 else name for name, n in pairs], "or") + of_models
    gib, mib = divmod(need.min_memory_mb, 1024)
    memory = f"{need.min_memory_mb} MiB" if mib else f"{gib} GiB"
    gpus = f"{need.count} {linked}GPUs" if need.count > 1 else "a GPU"
    series = f" of the series {listed(need.series, 'or')}" * bool(need.series)
    return f"{gpus} with {memory} or more{series}{of_models}"


@dataclass(frozen=True)
class _CanServe(RoomTest):
    """For a need that is open, or that is bound to some models. `at` is its place in the demand."""

    cause = "device"

    need: DeviceRequest
    at: int
    is_alone: bool

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        return index.column(_times, self.need, self.is_alone)[rows] >= 1

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return _times(index, index.host(row), self.need, self.is_alone) >= 1

    def allows_with_credit(self, index: HostIndex, request: ClaimRequest) -> Mask:
        """Sets are left out, so that the rule on them can say what is wrong with each choice."""
        allowed = index.column(_times, replace(self.need, linked=False), False) >= 1
        if request.credit.devices and (row := index.rows.get(request.credit.host or "")) is not None:
            allowed[row] = self._offered(index)[row]
        return allowed

    def words(self) -> str:
        return f"has no room for {need_words(self.need)}"

    def title(self) -> str:
        return f"Room for {need_words(self.need)}"

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(
            (replace(self.need, part=""), self.is_alone), [index.column(_times, self.need, self.is_alone)]
        )
        index.deadline.check()
        # Once a profile is chosen, the rule on slots counts this.
        if self.need.profile is None and not index.fleet.bound:
            share = index.column(_least_share, self.need)
            yield Allowance("cards", [index.column(measures.free_cards)], scale=share)

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        index.deadline.check()
        yield Blame(
            "profile", f"has no card that offers {need_words(self.need)}", failed & ~self._offered(index)
        )
        yield Blame(self.cause, self.words(), failed)

    def misspelling(self, index: HostIndex) -> str:
        offers = offers_in(index).all()
        models = sorted({offer.model for offer in offers})
        for name in self.need.models:
            if models and not any(is_among(model, (name,)) for model in models):
                return f" No card is of the model {name!r}. The fleet has {listed(models, 'and')}."
        profiles = sorted({offer.profile for offer in offers})
        unknown = (name for name, _ in self.need.any_of if name not in profiles)
        guesses = (did_you_mean_card(name, profiles) for name in unknown)
        return "" if self._offered(index).any() else next(filter(None, guesses), "")

    def distance(self, index: HostIndex) -> Floats:
        distances: Floats = 1 + _NO_CARD * ~self._offered(index)
        return distances

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation | None:
        """Fewer of what would serve. `explain` looks for other profiles."""
        host = index.host(row)
        room = available_on(index.fleet, host)
        for profile, count in _serving(index.fleet, host, self.need).choices:
            if 0 < room.get(profile, 0) < count and self.at < len(request.demand.requests):
                demand = request.demand.with_request(self.at, self.need.named(profile, room[profile]))
                return Relaxation(f"ask for {room[profile]} {profile}", replace(request, demand=demand))
        return None

    def departures(self, index: HostIndex) -> Floats:
        return np.where(self.allows(index, EVERY_ROW), 0.0, np.where(self._offered(index), 1.0, np.inf))

    def _offered(self, index: HostIndex) -> Mask:
        return index.column(_least_share, self.need) > 0


@lru_cache(maxsize=4096)
def _conditions(demand: Demand) -> list[_CanServe]:
    needs = enumerate(demand.requests)
    return [
        _CanServe(need, at, len(demand.requests) == 1)
        for at, need in needs
        if need.profile is None or need.models
    ]


@register
class Needs(Rule):
    order = 79

    def concerns(self, demand: Demand) -> bool:
        return bool(demand.requests)

    def breach(self, write: Write) -> Breach | None:
        for host, holding, demand in new_ends(write, self.concerns):
            models = {card.address: card.model for card in host.cards}
            for need, devices in demand.requests_with(holding.devices):
                if not all(is_among(models.get(device.card, ""), need.models) for device in devices):
                    return Breach("device", f"{host.name} has no room for {need_words(need)}.", host.uuid)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return _conditions(request.demand) if request.demand.requests else ()
