"""A request that the empty fleet could not hold would wait for ever, so it is refused."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.explain import explain
from earmark.core.index import NO_DEADLINE, HostIndex, OutOfTime, measures
from earmark.core.model import Fleet, Group, Host, Record
from earmark.core.model.cards import NO_STATUS
from earmark.core.model.memo import Bounded
from earmark.core.model.projects import lineage
from earmark.core.model.request import ClaimRequest, swappable
from earmark.core.place import Placer
from earmark.core.queue.asks import Ask, asks_of, kind_of, usable
from earmark.core.queue.members import supposed
from earmark.core.queue.trials import more_time
from earmark.core.rules.groups import groups_of
from earmark.errors import NoFit, Reason, SearchLimit

_OPENING = "Even the empty fleet could not hold the request, so it would wait for ever."
_HOSTS_EXPLAINED = 64
_SHAPES_KEPT = 4096
_SECONDS = 0.08


def _proven(index: HostIndex) -> Bounded[object, tuple[list[Host], list[Group]]]:
    """For each shape, the hosts and groups with which it was seen to fit. It fits while they stand."""
    return Bounded(_SHAPES_KEPT)


def refuse_if_hopeless(turn: Turn, requests: Sequence[ClaimRequest]) -> None:
    """Hosts and cards that are out of service count, as they may come back. In doubt, it may wait."""
    fleet = turn.fleet
    shape = tuple((kind_of(fleet, alike[0]), len(alike)) for alike in swappable(requests))
    proven = turn.index.companion(_proven)
    groups = groups_of(fleet, dict.fromkeys(name for request in requests for name in request.claim.groups))
    hosts, known_groups = proven.get(shape, (None, None))
    if (
        hosts
        and known_groups == groups
        and all(h.uuid in fleet.trees and fleet.host(h.uuid) is h for h in hosts)
    ):
        return
    with suppress(OutOfTime, SearchLimit), more_time(turn.index, _SECONDS):
        roots = _hosts_that_hold(turn, supposed(requests, turn.now, None), groups)
        proven.keep(shape, ([fleet.host(root) for root in roots], groups))


def _hosts_that_hold(turn: Turn, requests: Sequence[ClaimRequest], groups: list[Group]) -> list[str]:
    index = turn.index
    asks = asks_of(index, requests, ever=True)
    for ask in asks:
        if ask.most.sum() < ask.count:
            raise _too_many(turn, ask, groups)
    rows = np.flatnonzero(usable(asks))
    size = len(requests)
    while True:
        some = rows if len(rows) <= 2 * size else np.unique([np.argsort(-a.most)[:size] for a in asks])
        empty = _empty(turn, requests, some.tolist(), groups)
        placer = Placer(empty, turn.new_uuid)
        if claims := placer.place(requests):
            return list({claim.holding.host or "": None for claim in claims})
        if some is rows:
            raise _refusal(explain(empty, requests, turn.new_uuid, placer.breaches))
        size *= 4


def _too_many(turn: Turn, ask: Ask, groups: list[Group]) -> NoFit:
    if most := int(ask.most.sum()):
        detail = f"It has room for {most} claims like {ask.request.claim.label!r}, and not for {ask.count}."
        return _refusal(NoFit(detail, [Reason("capacity", detail)], f"Ask for at most {most}."))
    native = np.flatnonzero(turn.index.column(measures.is_owned_by, True))
    empty = _empty(turn, [ask.request], native[:_HOSTS_EXPLAINED].tolist(), groups)
    with empty.until(NO_DEADLINE):
        return _refusal(explain(empty, [ask.request], turn.new_uuid))


def _refusal(cause: NoFit) -> NoFit:
    """No move could help, so nothing is said of fragmentation."""
    detail = cause.detail
    for reason in cause.reasons:
        detail = detail.replace(f" {reason.detail}", "") if reason.cause == "fragmentation" else detail
    reasons = [reason for reason in cause.reasons if reason.cause != "fragmentation"]
    return NoFit(f"{_OPENING} {detail}", reasons, cause.hint)


def _empty(turn: Turn, requests: Sequence[ClaimRequest], rows: list[int], groups: list[Group]) -> HostIndex:
    """A fleet of these hosts, with no claims and all in service."""
    fleet = turn.fleet
    roots = [turn.index.host(row).uuid for row in rows]
    roots += [request.host for request in requests if request.host is not None]
    roots += [fleet.providers[uuid].root for uuid in fleet.sharers]
    projects = filter(None, map(fleet.projects.get, lineage(fleet.projects, requests[0].claim.project)))
    empty = Fleet.of([*fleet.models.values(), *projects, *groups])
    for root in dict.fromkeys(roots):
        turn.index.deadline.check()
        empty.load(list(_as_new(fleet.host(root))))
    index = HostIndex(empty)
    index.deadline = turn.index.deadline
    return index


def _as_new(host: Host) -> Iterable[Record]:
    cards = tuple(replace(card, status=NO_STATUS) if card.closed else card for card in host.record.cards)
    return (*host.providers, replace(host.record, state="up", cards=cards))
