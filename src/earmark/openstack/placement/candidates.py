"""GET /allocation_candidates. An answer is put together from JSON that is kept until its host changes.

For 1,000 candidates on hosts of nine providers, joining kept bytes takes 0.2 ms of CPU. Encoding the same
answer from ready dicts takes 4.5 ms, and making those dicts 19 ms more.
"""

import random
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.json import encode

from earmark import limits
from earmark.api.http import Pieces
from earmark.core.actions import Turn
from earmark.core.index import NO_DEADLINE, HostIndex, OutOfTime, measures
from earmark.core.model import Allocations, Fleet, Host, Provider
from earmark.errors import SearchLimit
from earmark.openstack.actions.provider_terms import in_order
from earmark.openstack.candidates.on_host import Mappings
from earmark.openstack.candidates.search import Found, Inquiry, TooHardForATurn, TurnIsOver, candidates
from earmark.openstack.candidates.twins import Outlines, PerHost
from earmark.openstack.placement import versions
from earmark.openstack.placement.demands import asked_in, group_count
from earmark.openstack.placement.names import resolved
from earmark.openstack.placement.routing import (
    PIECE_ITEMS,
    OnACopy,
    PlacementCall,
    Response,
    Step,
    route,
    with_commas,
)

_INCOMPLETE = ((b"earmark-incomplete", b"true"),)
_HOSTS_WARMED = 2000


class _Spelling(NamedTuple):
    """How a version writes a candidate. Given the allocations, it returns a writer for their mappings."""

    by_uuid: bool
    mapped: bool

    def __call__(self, allocations: Allocations) -> Callable[[Mappings], bytes]:
        if self.by_uuid:
            listed = encode({uuid: {"resources": amounts} for uuid, amounts in allocations.items()})
        else:
            listed = encode(
                [{"resource_provider": {"uuid": u}, "resources": a} for u, a in allocations.items()]
            )
        if not self.mapped:
            return lambda mappings: b'{"allocations":%b}' % listed
        return lambda mappings: b'{"allocations":%b,"mappings":%b}' % (listed, encode(mappings))


@route("GET /allocation_candidates", "allocation_candidates:list", versions.CANDIDATES)
def list_candidates(turn: Turn, call: PlacementCall) -> Step:
    seed = random.getrandbits(64) if call.settings.randomize_allocation_candidates else None
    return _take_turn(Inquiry(), seed, turn, call)


def warm_up(index: HostIndex) -> None:
    """Work out beforehand what a first query would, for as many of Placement's hosts as most answers name."""
    inquiry = Inquiry(NO_DEADLINE)
    rows = np.flatnonzero(index.mask(measures.is_owned_by, False))[:_HOSTS_WARMED].tolist()
    index.companion(Outlines).of(rows, inquiry.spend)
    index.companion(_TreeSummaries).of(rows, inquiry.spend)
    for resource in ("VCPU", "MEMORY_MB", "DISK_GB") if rows else ():
        index.column(measures.free, resource)


def _take_turn(inquiry: Inquiry, seed: int | None, turn: Turn, call: PlacementCall) -> Step:
    try:
        return _answer(inquiry, seed, turn.index, turn.now, call)
    except TurnIsOver:
        return partial(_take_turn, inquiry, seed)
    except TooHardForATurn:
        return OnACopy(partial(_answer_in_time, seed, turn.now, call))


def _answer_in_time(seed: int | None, now: float, call: PlacementCall, index: HostIndex) -> Response:
    try:
        return _answer(Inquiry(index.deadline), seed, index, now, call)
    except OutOfTime:
        raise SearchLimit("The search ran out of time. Ask for fewer request groups.") from None


def _answer(
    inquiry: Inquiry, seed: int | None, index: HostIndex, now: float, call: PlacementCall
) -> Response:
    version = call.version
    settings = call.settings
    asked = asked_in(call.query_string, version)
    cap = min(limits.CANDIDATES, limits.CANDIDATE_MAPPINGS // group_count(asked.demand.parts))
    if settings.max_allocation_candidates > 0:
        cap = min(cap, settings.max_allocation_candidates)
    found = Found([], True)
    if (demand := resolved(index, inquiry, asked)) is not None:
        found = candidates(
            index,
            inquiry,
            demand,
            _Spelling(version >= versions.ALLOCATIONS_BY_UUID, version >= versions.MAPPINGS),
            min(asked.limit or cap + 1, cap + 1),
            nested=version >= versions.NESTED_CANDIDATES,
            shuffle=None if seed is None else random.Random(seed).shuffle,
        )
    offered = found.candidates[:cap]
    summaries: Iterable[bytes]
    if version >= versions.NESTED_CANDIDATES:
        roots = {root: None for candidate in offered for root in candidate.roots}
        summaries = index.companion(_TreeSummaries).of([index.rows[root] for root in roots], inquiry.spend)
    else:
        uuids = {uuid: None for candidate in offered for uuid in candidate.providers}
        providers = _with_usage(index.fleet, [index.fleet.providers[uuid] for uuid in uuids])
        summaries = (_summaries([provider], version, asked.demand.resources) for provider in providers)
    body = _body([candidate.text for candidate in offered], summaries)
    is_whole = found.sure and len(offered) == len(found.candidates)
    return Response(200, body, now, headers=() if is_whole else _INCOMPLETE)


def _body(texts: list[bytes], summaries: Iterable[bytes]) -> bytes | Pieces:
    start = b'{"allocation_requests":['
    middle = b'],"provider_summaries":{'
    end = b"}}"
    if len(texts) <= PIECE_ITEMS:
        return b"".join((start, b",".join(texts), middle, b",".join(summaries), end))
    pieces = chain([start], with_commas(texts), [middle], with_commas(summaries), [end])
    if not isinstance(summaries, list):
        return Pieces(pieces)
    commas = len(texts) - 1 + len(summaries) - 1
    return Pieces(pieces, sum(map(len, chain((start, middle, end), texts, summaries))) + commas)


def _with_usage(fleet: Fleet, providers: Iterable[Provider]) -> list[tuple[Provider, Mapping[str, int]]]:
    """Copies, which can be read after the turn."""
    return [(provider, dict(fleet.usage(provider.uuid))) for provider in providers]


def _summaries(
    providers: Iterable[tuple[Provider, Mapping[str, int]]], version: int, asked: Collection[str] = ()
) -> bytes:
    """Members of `provider_summaries`, with no braces around them."""
    summaries = {}
    for provider, used in providers:
        summary: dict[str, object] = {
            "resources": {
                name: {"capacity": inventory.capacity, "used": used.get(name, 0)}
                for name, inventory in provider.inventories.items()
                if version >= versions.WHOLE_SUMMARIES or name in asked
            }
        }
        if version >= versions.CANDIDATE_TRAITS:
            summary["traits"] = provider.traits and in_order("trait", provider.traits)
        if version >= versions.NESTED_CANDIDATES:
            summary["parent_provider_uuid"] = provider.parent
            summary["root_provider_uuid"] = provider.root
        summaries[provider.uuid] = summary
    return encode(summaries)[1:-1]


class _TreeSummaries(PerHost[bytes]):
    def _draw(self, fleet: Fleet, host: Host) -> bytes:
        return _summaries(_with_usage(fleet, host.providers), versions.LATEST)
