"""How much GPU memory a profile has, and which models a name stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

from earmark.core.cards.geometry import Geometry
from earmark.core.cards.names import NvidiaName, is_mig_profile, product_of
from earmark.core.catalogue import board_spelt
from earmark.core.catalogue.spelling import spelling_of
from earmark.core.model import CardModel
from earmark.core.model.device_requests import DeviceRequest, Series

# Not Gb, which is a NIC's speed.
_GIB_IN_NAME = re.compile(r"(?<![0-9])([0-9]{1,4}) ?(?:Gi?B|gb)\b")
_SERIES_ORDER = get_args(Series)
_MIB = 1024


class Offer(NamedTuple):
    """A profile that some card offers. Memory is nominal, as names give it, and 0 where it is not known."""

    profile: str
    model: str
    memory_mb: int
    series: Series | None
    card_memory_mb: int

    @property
    def order(self) -> tuple[int, int, int, str]:
        """The least memory first, then compute before graphics, then from the smallest card."""
        series = len(_SERIES_ORDER) if self.series is None else _SERIES_ORDER.index(self.series)
        return self.memory_mb, series, self.card_memory_mb, self.profile

    def serves(self, request: DeviceRequest) -> bool:
        return (
            self.memory_mb >= request.min_memory_mb
            and (not request.series or self.series in request.series)
            and is_among(self.model, request.models)
        )


def offers_of(model: str, geometry: Geometry, card_memory: int) -> Iterator[Offer]:
    card_memory = card_memory or max(map(_slice_memory, geometry.cuts), default=0)
    for profile, cut in geometry.cuts.items():
        if not cut.most:
            continue
        if profile == model:
            yield Offer(profile, model, card_memory, "whole", card_memory)
        elif profile != f"{model}-VF":
            yield Offer(profile, model, _slice_memory(profile), _series_of(profile), card_memory)


def card_memory_of(model: str, models: Mapping[str, CardModel]) -> int:
    """A model of the operator's own is as large as its name says, or else as its largest profile."""
    if (memory := memory_of(model)) or model not in models:
        return memory
    profiles = (profile for layout in models[model].layouts.values() for profile in layout.profiles)
    return max((memory_of(profile.name) for profile in profiles), default=0)


@lru_cache(maxsize=4096)
def memory_of(profile: str) -> int:
    """In MiB, as far as the name alone tells."""
    board = board_spelt(profile)
    return _slice_memory(profile) if board is None else board.memory * _MIB


def alternatives(request: DeviceRequest, offers: Sequence[Offer]) -> tuple[tuple[str, int], ...]:
    """The (profile, count) pairs that would do, the preferred first."""
    if request.any_of:
        return request.any_of
    serving = sorted((offer for offer in offers if offer.serves(request)), key=lambda offer: offer.order)
    return tuple(dict.fromkeys((offer.profile, request.count) for offer in serving))


@lru_cache(maxsize=4096)
def is_among(model: str, names: tuple[str, ...]) -> bool:
    """A name is a model in any spelling, or a family such as A100. No names stand for every model."""
    return not names or any(_stands_for(name, model) for name in names)


def _stands_for(name: str, model: str) -> bool:
    if spelling_of(name) == spelling_of(model):
        return True
    if (board := board_spelt(name)) is not None:
        return board is board_spelt(model)
    family = product_of(name)
    return bool(family) and spelling_of(family) == spelling_of(name) and family == product_of(model)


def _slice_memory(profile: str) -> int:
    if (name := NvidiaName.of(profile)) is not None:
        return name.gib * _MIB
    found = _GIB_IN_NAME.search(profile)
    return int(found[1]) * _MIB if found else 0


def _series_of(profile: str) -> Series | None:
    name = NvidiaName.of(profile)
    if is_mig_profile(profile) or (name is not None and name.slices is not None):
        return "MIG"
    return next((series for series in _SERIES_ORDER if name is not None and name.series == series), None)
