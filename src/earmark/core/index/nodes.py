"""Tables with a row for each host and a column for each of its NUMA nodes. Guests of all sizes share them."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.core.cards.geometry import CardState
from earmark.core.cards.places import Place, places_of
from earmark.core.cards.states import card_states
from earmark.core.index.hosts import HostIndex, fixed
from earmark.core.index.measures import MOST_BINS
from earmark.core.model import Host
from earmark.core.model.node_use import cores_by_node, pages_of, use_on
from earmark.core.model.topology import Topology

# Its fields are read by name, and each is then an array of hosts by nodes.
Table = NDArray[Any]
_Row = tuple[tuple[int, ...], ...]
_NO_NODES = Topology()
_totals = lru_cache(maxsize=1024)(Topology.totals)


def free_on_nodes(index: HostIndex, page_mb: int) -> Table:
    """The dedicated `threads` and the `pages` of this size that are free."""

    def measure(host: Host, topology: Topology, bins: int) -> _Row:
        use = use_on(index.fleet, host.uuid)
        if not (use.cpus or use.pages):
            return _when_empty(topology, page_mb, bins)
        threads = [(cores.cpus & ~use.cpus).bit_count() for cores in cores_by_node(topology)]
        return _binned(threads, bins), _binned(
            [use.free_pages(node, page_mb) for node in topology.nodes], bins
        )

    return _table(index, ("free on nodes", page_mb), ("threads", "pages"), measure)


def sizes_of_nodes(index: HostIndex, page_mb: int) -> Table:
    """All their `threads` and `pages`, and the `width` of their cores, which is 0 where there is no node."""

    def measure(host: Host, topology: Topology, bins: int) -> _Row:
        return _sizes(topology, page_mb, bins)

    return _table(index, ("sizes of nodes", page_mb), ("threads", "pages", "width"), measure, is_fixed=True)


def devices_on_nodes(index: HostIndex, profiles: tuple[str, ...]) -> Table:
    """The `room` for any of these profiles."""

    def measure(host: Host, topology: Topology, bins: int) -> _Row:
        return _device_room(topology, card_states(index.fleet, host), places_of(host), profiles, bins)

    return _table(index, ("devices on nodes", profiles), ("room",), measure)


def is_named(host: Host, resource: str) -> bool:
    """A host may count PCPU without naming its cores, and then has none to pin to."""
    return host.record.topology is not None and resource in _totals(host.record.topology)


@fixed
def names_them(index: HostIndex, host: Host, resource: str) -> float:
    return is_named(host, resource)


def _table(
    index: HostIndex,
    key: Hashable,
    fields: tuple[str, ...],
    measure: Callable[[Host, Topology, int], _Row],
    *,
    is_fixed: bool = False,
) -> Table:
    bins = min(int(index.column(_node_count).max(initial=1)), MOST_BINS)
    nothing = ((0,) * bins,) * len(fields)

    def compute(rows: Sequence[int]) -> list[_Row]:
        roots = index.roots
        hosts = (None if (root := roots[row]) is None else index.fleet.host(root) for row in rows)
        return [measure(h, h.record.topology, bins) if h and h.record.topology else nothing for h in hosts]

    return index.vector(
        key, compute, is_fixed=is_fixed, is_column=True, kind=_kind(fields, bins), version=bins
    )


@fixed
def _node_count(index: HostIndex, host: Host) -> float:
    return len((host.record.topology or _NO_NODES).nodes)


@lru_cache(maxsize=64)
def _kind(fields: tuple[str, ...], bins: int) -> Any:
    return np.dtype([(field, np.int64, (bins,)) for field in fields])


def _binned(
    values: Sequence[int], bins: int, together: Callable[[Sequence[int]], int] = sum
) -> tuple[int, ...]:
    """The nodes that have no column of their own share the last."""
    if len(values) > bins:
        return *values[: bins - 1], together(values[bins - 1 :])
    return *values, *[0] * (bins - len(values))


@lru_cache(maxsize=1024)
def _when_empty(topology: Topology, page_mb: int, bins: int) -> _Row:
    threads = [cores.cpus.bit_count() for cores in cores_by_node(topology)]
    return _binned(threads, bins), _binned([pages_of(node, page_mb) for node in topology.nodes], bins)


@lru_cache(maxsize=1024)
def _sizes(topology: Topology, page_mb: int, bins: int) -> _Row:
    """Nodes that share a column promise no more than the least of them has."""
    cores = cores_by_node(topology)
    return (
        _binned([each.cpus.bit_count() for each in cores], bins, min),
        _binned([pages_of(node, page_mb) for node in topology.nodes], bins, min),
        _binned([each.width for each in cores], bins, lambda _: 1),
    )


@lru_cache(maxsize=1 << 14)
def _device_room(
    topology: Topology,
    states: tuple[CardState, ...],
    places: tuple[Place, ...],
    profiles: tuple[str, ...],
    bins: int,
) -> _Row:
    room = dict.fromkeys([node.id for node in topology.nodes], 0)
    for state, place in zip(states, places, strict=True):
        if place.node is not None:
            room[place.node] += sum(map(state.room, profiles))
    return (_binned(list(room.values()), bins),)
