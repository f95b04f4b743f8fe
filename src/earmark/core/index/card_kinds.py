"""A fleet has few kinds of host, as far as cards go. A column about cards need not visit each host."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import count

import numpy as np

from earmark.core.cards.fabric import links_of
from earmark.core.cards.memory import card_memory_of
from earmark.core.cards.states import card_states, geometries
from earmark.core.index.deadline import OutOfTime
from earmark.core.index.hosts import IN_BULK, Floats, HostIndex, M, Measure, Rows, fixed
from earmark.core.model import Host

_KINDS_BETWEEN_CHECKS = 256
_UNFINISHED_KEPT = 8
_serials = count(1)


@lru_cache(maxsize=1 << 15)
def _serial(*kind: Hashable) -> int:
    """No two kinds get the same number. One that was forgotten gets another, and is then measured twice."""
    return next(_serials)


@fixed
def _kind(index: HostIndex, host: Host) -> float:
    """Equal for hosts whose cards have the same models, geometries and links, and are Nova's or not."""
    return _serial(_models(index, host), geometries(index.fleet, host), links_of(host), host.bound is None)


def _kind_and_use(index: HostIndex, host: Host) -> float:
    """Equal for hosts of one kind whose cards are in the same states. Nova's hosts are all different."""
    if host.bound is not None:
        return next(_serials)
    return _serial(_models(index, host), card_states(index.fleet, host), links_of(host))


def _models(index: HostIndex, host: Host) -> Hashable:
    models = [card.model for card in host.cards]
    return *models, *[card_memory_of(model, index.fleet.models) for model in dict.fromkeys(models)]


def _unfinished(index: HostIndex) -> dict[Hashable, dict[float, float]]:
    """For each column that a deadline cut short, its value on the kinds that were measured by then."""
    return {}


def _once_for_each(kind_of: Measure, measure: Measure) -> None:
    def in_bulk(index: HostIndex, rows: Rows, *arguments: Hashable) -> Floats:
        found, firsts, places = np.unique(index.column(kind_of)[rows], return_index=True, return_inverse=True)
        kinds = found.tolist()
        values = index.companion(_unfinished).pop((measure, arguments), {})
        missing = [pair for pair in zip(kinds, rows[firsts].tolist(), strict=True) if pair[0] not in values]
        for start in range(0, len(missing), _KINDS_BETWEEN_CHECKS):
            if start:
                _give_way(index, (measure, arguments), values)
            some, examples = zip(*missing[start : start + _KINDS_BETWEEN_CHECKS], strict=True)
            values.update(zip(some, index.measured(examples, measure, arguments), strict=True))
        return np.array([values[kind] for kind in kinds], np.float64).take(places)

    IN_BULK[measure] = in_bulk


def _give_way(index: HostIndex, column: Hashable, values: dict[float, float]) -> None:
    """Stop if the time is up, and keep what was measured for the next turn."""
    if index.deadline.seconds_left() <= 0:
        unfinished = index.companion(_unfinished)
        if len(unfinished) >= _UNFINISHED_KEPT:
            del unfinished[next(iter(unfinished))]
        unfinished[column] = values
        index.lessons += 1
        raise OutOfTime


def by_kind_of_cards(measure: M) -> M:
    """Marks a fixed measure that is the same on all hosts of one kind, so that it is taken once for each."""
    _once_for_each(_kind, measure)
    return fixed(measure)


def by_use_of_cards(measure: M) -> M:
    """Marks a measure that depends only on a host's kind and on the states of its cards."""
    _once_for_each(_kind_and_use, measure)
    return measure


def sort_by_cards(index: HostIndex) -> None:
    """Find the kinds now, so that the first column to need them does not."""
    index.column(_kind)
    index.column(_kind_and_use)


@by_kind_of_cards
def _knows(index: HostIndex, host: Host, profile: str) -> float:
    return host.bound is not None or any(profile in each.cuts for each in geometries(index.fleet, host))


def only_where_offered(measure: M) -> M:
    """Marks a measure of a profile that is 0 on a host none of whose cards has that profile."""

    def in_bulk(index: HostIndex, rows: Rows, profile: str, *others: Hashable) -> Floats:
        offered = index.column(_knows, profile)[rows] != 0
        return index.measured_where(rows, offered, measure, profile, *others)

    IN_BULK[measure] = in_bulk
    return measure
