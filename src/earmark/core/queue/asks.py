"""A request's claims by kind, and how many of each kind a host could take, by counting alone.

These counts may be too kind and are never too strict. They say where to look, and the search has to prove it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.states import geometries
from earmark.core.index import EVERY_ROW, Floats, HostIndex, Mask, measures
from earmark.core.index.card_kinds import by_kind_of_cards
from earmark.core.index.domains import in_domains
from earmark.core.index.offers import offers_in
from earmark.core.model import HOST_SCOPE, Amounts, Demand, Fleet, Host
from earmark.core.model.request import ClaimRequest, swappable
from earmark.core.queue.members import supposed
from earmark.core.rules.contract import binding_conditions

_ALTERNATIVES = 32
_CELLS_KEPT = 500_000
# The amounts and the devices that one claim takes from its host.
Size = tuple[Amounts, Amounts]


class _Option(NamedTuple):
    demand: Demand
    size: Size
    most: Floats


class _Known:
    """What empty hosts could take is the same until a host, a group or a project changes."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._version: object = None
        self._options: dict[object, list[_Option]] = {}

    def current(self) -> dict[object, list[_Option]]:
        line = self._index.fleet.line
        version = (line.hosts_version, line.rules_version)
        if version != self._version or len(self._options) * len(self._index) > _CELLS_KEPT:
            self._version = version
            self._options = {}
        return self._options


class Ask:
    """`count` claims that are alike. Each has one of `sizes`, as GPUs may be asked for by need.

    `most` is, for every row, how many the host could take if it were empty. With `ever`, a host that is out
    of service counts too.
    """

    def __init__(self, index: HostIndex, request: ClaimRequest, count: int, *, ever: bool = False) -> None:
        (self.request,) = supposed([request], 0.0, None)
        self.count = count
        self._index = index
        known = index.companion(_Known).current()
        key = (kind_of(index.fleet, request), count, ever)
        if key not in known:
            demands = list(islice(alternatives_of(index, request.demand), _ALTERNATIVES))
            known[key] = [self._option(demand, ever) for demand in demands]
        self.demands = [option.demand for option in known[key]]
        self.sizes = tuple([option.size for option in known[key]])
        self.most_by_size = [option.most for option in known[key]]
        self.most = self._best(self.most_by_size)

    def room_now(self) -> Floats:
        """For every row, how many there is room for, held or not."""
        pairs = zip(self.sizes, self.most_by_size, strict=True)
        return self._best(
            [np.minimum(self._counts(size, measures.free, measures.room), m) for size, m in pairs]
        )

    def _option(self, demand: Demand, ever: bool) -> _Option:
        size = size_of_demand(self._index.fleet, demand)
        most = self._counts(size, measures.capacity, _room_when_empty) * self._allowed(demand, ever)
        return _Option(demand, size, most)

    def _best(self, counts: Sequence[Floats]) -> Floats:
        if len(counts) == 1:
            return counts[0]
        # Claims of different sizes may share a host.
        return np.minimum(sum(counts, np.zeros(len(self._index))), self.count)

    def _counts(self, size: Size, amount_of: Callable[..., float], room_for: Callable[..., float]) -> Floats:
        counts = np.full(len(self._index), float(self.count))
        for measure, amounts in zip((amount_of, room_for), size, strict=True):
            for name, amount in amounts:
                counts = np.minimum(counts, self._index.column(measure, name) // amount)
        return counts

    def _allowed(self, demand: Demand, ever: bool) -> Mask:
        index = self._index
        request = replace(self.request, demand=demand)
        allowed: Mask = index.column(measures.is_owned_by, True) != 0
        if request.host is not None:
            allowed &= in_domains(index, HOST_SCOPE, [request.host])
        for condition in binding_conditions(index.fleet, request):
            if condition.is_fixed and not (ever and condition.cause == "closed"):
                allowed &= condition.allows(index, EVERY_ROW)
        return allowed


def asks_of(index: HostIndex, requests: Sequence[ClaimRequest], *, ever: bool = False) -> list[Ask]:
    asks = []
    for alike in swappable(requests):
        asks.append(Ask(index, alike[0], len(alike), ever=ever))
        if len(asks) > 1:
            index.deadline.check()
    return asks


def kind_of(fleet: Fleet, request: ClaimRequest) -> object:
    """Equal for claims that fit the same empty hosts. Whose they are matters only for dedicated hosts."""
    project = request.claim.project if fleet.dedicated else None
    return replace(request, claim=replace(request.claim, project=project, preemptible=False)).swap_key


def usable(asks: Sequence[Ask]) -> Mask:
    mask: Mask = asks[0].most > 0
    for ask in asks[1:]:
        mask |= ask.most > 0
    return mask


def alternatives_of(index: HostIndex, demand: Demand) -> Iterator[Demand]:
    """Each way to choose what a demand leaves open, whether or not there is room for it now."""
    at = demand.first_open
    if at is None:
        yield demand
        return
    for pair in offers_in(index).alternatives(demand.requests[at]):
        yield from alternatives_of(index, demand.with_request(at, demand.requests[at].chosen(*pair)))


def own_resources(fleet: Fleet, demand: Demand) -> dict[str, int]:
    """Without the classes that a sharing provider might supply."""
    if not fleet.sharers:
        return demand.resources
    lent = {name for uuid in fleet.sharers for name in fleet.providers[uuid].inventories}
    return {name: amount for name, amount in demand.resources.items() if name not in lent}


def size_of_demand(fleet: Fleet, demand: Demand) -> Size:
    return tuple(own_resources(fleet, demand).items()), tuple(demand.devices.items())


@by_kind_of_cards
def _room_when_empty(index: HostIndex, host: Host, profile: str) -> float:
    cuts = ((geometry.cuts.get(profile), geometry.slots) for geometry in geometries(index.fleet, host))
    return sum([min(cut.most, slots // cut.size) for cut, slots in cuts if cut is not None])
