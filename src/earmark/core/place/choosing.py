"""Choosing the profile for devices that were asked for by need."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from earmark.core.cards.memory import memory_of
from earmark.core.cards.states import card_states, geometries, room
from earmark.core.index import HostIndex
from earmark.core.index.offers import offers_in
from earmark.core.model import Amounts, Demand, Host
from earmark.core.model.demand import shared
from earmark.core.model.request import DEFAULT_RANKING, ClaimRequest
from earmark.core.place.ranked import ranks


def choices(index: HostIndex, request: ClaimRequest, host: Host | None = None) -> Iterator[ClaimRequest]:
    """The request with its first open entry chosen in each way that might fit, the preferred first.

    With `host`, only the ways that its cards may have room for.
    """
    demand = request.demand
    at = demand.first_open
    assert at is not None
    offers = offers_in(index)
    held = {device.profile for device in request.credit.devices}
    pairs = offers.alternatives(demand.requests[at])
    pairs = tuple([pair for pair in pairs if offers.may_have_room(pair[0]) or pair[0] in held])
    if host is not None and host.bound is None:
        states = card_states(index.fleet, host)
        pairs = tuple([pair for pair in pairs if pair[0] in held or room(states, pair[0]) >= pair[1]])
    elif host is not None:
        kinds = set(geometries(index.fleet, host))
        pairs = tuple([pair for pair in pairs if any(pair[0] in kind.cuts for kind in kinds)])
    elif not demand.requests[at].any_of and _cares_where(request):
        return _by_best_host(index, request, at, pairs)
    return (replace(request, demand=_chosen(demand, at, *pair)) for pair in pairs)


def first_choice(index: HostIndex, request: ClaimRequest) -> ClaimRequest | None:
    """The request with each open entry at its first choice that has room anywhere."""
    demand = request.demand
    while (at := demand.first_open) is not None:
        offers = offers_in(index)
        pairs = offers.alternatives(demand.requests[at])
        pair = next((pair for pair in pairs if offers.may_have_room(pair[0])), None)
        if pair is None:
            return None
        demand = _chosen(demand, at, *pair)
    return replace(request, demand=demand)


def _cares_where(request: ClaimRequest) -> bool:
    return bool(request.claim.groups) or request.moves or request.ranking != DEFAULT_RANKING


def _by_best_host(index: HostIndex, request: ClaimRequest, at: int, pairs: Amounts) -> Iterator[ClaimRequest]:
    """Profiles with the same memory are equally good, so the one with the best host comes first."""
    by_memory: dict[int, list[ClaimRequest]] = {}
    for pair in pairs:
        chosen = replace(request, demand=_chosen(request.demand, at, *pair))
        by_memory.setdefault(memory_of(pair[0]), []).append(chosen)
    for alike in by_memory.values():
        index.deadline.check()
        yield from sorted(alike, key=lambda each: ranks(index, each).min()) if len(alike) > 1 else alike


@lru_cache(maxsize=4096)
def _chosen(demand: Demand, at: int, profile: str, count: int) -> Demand:
    return shared(demand.with_request(at, demand.requests[at].chosen(profile, count)))
