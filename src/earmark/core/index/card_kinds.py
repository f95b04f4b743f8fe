"""A fleet has few kinds of host, as far as cards go. A column about cards need not visit each host."""

from collections.abc import Hashable

import numpy as np

from earmark.core.cards.states import geometries
from earmark.core.index.hosts import IN_BULK, Floats, HostIndex, M, Rows, fixed
from earmark.core.model import Host


class _Serials(dict[Hashable, int]):
    """A number from 1 up for each kind that an index has met."""

    def __init__(self, index: HostIndex) -> None:
        super().__init__()

    def copy_for(self, index: HostIndex) -> "_Serials":
        twin = _Serials(index)
        twin.update(self)
        return twin


@fixed
def kind_of_cards(index: HostIndex, host: Host) -> float:
    """Equal for hosts whose cards have the same geometries, and are bound to Nova's providers or not."""
    serials = index.companion(_Serials)
    return serials.setdefault((geometries(index.fleet, host), host.bound is None), len(serials) + 1)


def by_kind_of_cards(measure: M) -> M:
    """Marks a fixed measure that is the same on all hosts of one kind, so that it is taken once for each."""

    def in_bulk(index: HostIndex, rows: Rows, *arguments: Hashable) -> Floats:
        kinds = index.column(kind_of_cards)[rows].astype(np.intp)
        examples = np.full(kinds.max() + 1, -1)
        examples[kinds] = rows
        met = examples >= 0
        values = np.zeros(len(examples))
        values[met] = index.measured(examples[met].tolist(), measure, arguments)
        return values.take(kinds)

    IN_BULK[measure] = in_bulk
    return fixed(measure)


@by_kind_of_cards
def _knows(index: HostIndex, host: Host, profile: str) -> float:
    return host.bound is not None or any(profile in each.cuts for each in geometries(index.fleet, host))


def only_where_offered(measure: M) -> M:
    """Marks a measure of a profile that is 0 on a host none of whose cards has that profile."""

    def in_bulk(index: HostIndex, rows: Rows, profile: str) -> Floats:
        offered = index.column(_knows, profile)[rows] != 0
        values = np.zeros(len(rows))
        values[offered] = index.measured(rows[offered].tolist(), measure, (profile,))
        return values

    IN_BULK[measure] = in_bulk
    return measure
