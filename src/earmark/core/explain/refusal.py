"""Why a request does not fit: each host's first failed test, by name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from earmark.core.explain.hint import hint
from earmark.core.explain.obstacles import tests_of
from earmark.core.index import measures
from earmark.core.index.hosts import Floats, HostIndex, Mask
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest
from earmark.core.place import narrowing
from earmark.core.place.narrowing import Test
from earmark.core.place.placer import Placer
from earmark.core.rules.groups import is_about_hosts
from earmark.errors import NoFit, Reason, SearchLimit, did_you_mean

_NAMED_HOSTS = 10
_NEAR = 2048
_CLOSED = {
    "down": "is down",
    "cordoned": "is cordoned",
    "silent": "has an agent that has gone silent",
    "reconciling": "is waiting for its agent to reconcile",
}


class _Cause(NamedTuple):
    """`words` follow the name of a host."""

    cause: str
    words: str
    hosts: Mask


def explain(index: HostIndex, requests: Sequence[ClaimRequest], new_uuid: Callable[[], str]) -> NoFit:
    """The refusal for wants that do not fit. The fleet is left as it was."""
    if len(requests) == 1:
        return _refusal(index, requests[0], f"No host can take {requests[0].claim.label!r}", new_uuid)
    mark = index.fleet.mark()
    try:
        return _batch_refusal(index, requests, new_uuid)
    finally:
        index.fleet.undo(mark)


def _batch_refusal(index: HostIndex, requests: Sequence[ClaimRequest], new_uuid: Callable[[], str]) -> NoFit:
    fleet = index.fleet

    def place(request: ClaimRequest) -> bool:
        with suppress(SearchLimit):
            return Placer(index, new_uuid).place([request]) is not None
        return False

    start = fleet.mark()
    for request in {request.kind: request for request in reversed(requests)}.values():
        if not place(request):
            return _refusal(index, request, f"No host can take {request.claim.label!r}, even alone", new_uuid)
        fleet.undo(start)
    placed = next((count for count, request in enumerate(requests) if not place(request)), len(requests) - 1)
    label = requests[placed].claim.label
    opening = f"The {len(requests)} claims do not fit together. After {placed}, no host can take {label!r}"
    refusal = _refusal(index, requests[placed], opening, new_uuid)
    if not requests[0].moves:
        refusal.hint = f"Ask for only the first {placed}. For {label!r} as well: {refusal.hint}"
    elif placed:
        refusal.hint = (
            f"For {label!r}, which affinity makes move with {requests[0].claim.label!r}: {refusal.hint}"
        )
    return refusal


def _refusal(index: HostIndex, request: ClaimRequest, opening: str, new_uuid: Callable[[], str]) -> NoFit:
    index.refresh()
    hosts = index.column(measures.is_owned_by, request.native) != 0
    if request.host is not None:
        hosts = hosts & narrowing.in_domains(index, HOST_SCOPE, [request.host])
    if not hosts.any():
        whose = "native host" if request.host is None else "such native host"
        reason = Reason("no_hosts", f"There is no {whose}.")
        return NoFit(f"{opening}: there is no {whose}.", [reason], "Add a host.")
    tests = tests_of(index, request)
    left = hosts.copy()
    reasons = []
    for test in tests:
        for cause in _causes(index, request, test) if (left > test.passed).any() else ():
            if (failed := left & cause.hosts).any():
                reasons.append(_reason(index, cause.cause, cause.words, failed))
                reasons += _fragmentation(index, request, test, failed) if cause.cause == test.cause else []
                left &= ~failed
    if left.any():
        reasons.append(_reason(index, "layout", _layout_words(request), left))
    summary = " ".join(reason.detail for reason in sorted(reasons, key=lambda reason: -reason.count)[:4])
    return NoFit(
        f"{opening}. {summary}",
        reasons,
        hint(index, request, tests, hosts, new_uuid) + _spelling(index, request),
    )


def _reason(index: HostIndex, cause: str, words: str, failed: Mask) -> Reason:
    count = int(np.count_nonzero(failed))
    # Where most of a large fleet fails, the names are found near its start.
    rows = np.flatnonzero(failed[:_NEAR])
    if len(rows) < min(count, _NAMED_HOSTS):
        rows = np.flatnonzero(failed)
    names = sorted([index.host(row).name for row in rows[:_NAMED_HOSTS].tolist()])
    more = f" and {count - 3} more" if count > 3 else ""
    subject = names[0] if count == 1 else f"Each of {', '.join(names[:3])}{more}"
    return Reason(cause, f"{subject} {words}.", count, tuple(names))


def _causes(index: HostIndex, request: ClaimRequest, test: Test) -> Iterator[_Cause]:
    """The failures of one test, split where they need different words."""
    failed = ~test.passed
    subject = str(test.subject)
    if test.cause == "closed":
        for word, words in _CLOSED.items():
            yield _Cause(word, words, failed & (index.column(measures.is_closed_as, word) != 0))
    elif test.cause == "group":
        standing = next(s for s in narrowing.standings(index.fleet, request) if s.group.name == subject)
        if (scope := standing.group.scope) != HOST_SCOPE and not is_about_hosts(standing.group):
            unlabelled = index.label_codes(scope) == 0
            yield _Cause("group", f"lacks the label {scope!r}, which group {subject!r} needs", unlabelled)
        yield _Cause("group", standing.objection(), failed)
    elif test.cause == "device":
        count = request.demand.devices[subject]
        yield _Cause(
            "profile",
            f"has no card that offers {subject}",
            failed & (index.column(measures.offers, subject) == 0),
        )
        if index.fleet.agents:
            waiting = failed & (index.column(measures.room_once_clean, subject) >= count)
            yield _Cause(
                "cleaning", f"has room for {subject} only once a released device is confirmed clean", waiting
            )
        yield _Cause("device", f"has no room for {'another' if count == 1 else count} {subject}", failed)
    else:
        yield _Cause(test.cause, _words(request, test), failed)


def _words(request: ClaimRequest, test: Test) -> str:
    subject = str(test.subject)
    if test.cause == "resource":
        kind = " of memory" if subject == "MEMORY_MB" else ""
        return f"has less than {request.demand.resources[subject]} {subject}{kind} free"
    if test.cause == "trait":
        return f"lacks the trait {' or '.join(test.subject)}"
    if test.cause == "label":
        return f"lacks the label {subject}={dict(request.demand.labels)[subject]}"
    return (
        f"has the forbidden trait {subject}"
        if test.cause == "forbidden_trait"
        else "is the host that it is to leave"
    )


def _fragmentation(index: HostIndex, request: ClaimRequest, test: Test, failed: Mask) -> list[Reason]:
    """Said where moving other claims could help: enough is free in total, on hosts that are large enough."""
    subject = str(test.subject)
    if test.cause == "resource":
        needed = request.demand.resources[subject]
        failed = failed & (index.column(measures.capacity, subject) >= needed)
        total = _sum_over(index.column(measures.free, subject), failed)
    elif test.cause == "device":
        needed = request.demand.devices[subject]
        total = _sum_over(index.column(measures.slots_for, subject), failed)
    else:
        return []
    if total < needed:
        return []
    return [
        Reason("fragmentation", f"There is room for {int(total)} {subject} in total, but it is fragmented.")
    ]


def _sum_over(column: Floats, mask: Mask) -> float:
    # Several times faster than indexing by the mask, and on one thread, unlike a dot product.
    return float(np.einsum("i,i", column, mask.view(np.uint8), casting="safe"))


def _layout_words(request: ClaimRequest) -> str:
    demand = request.demand
    if demand.isolate or demand.same_subtree or any(part.name for part in demand.parts):
        return "has enough in total, but not on providers that suit the parts"
    if len(demand.devices) > 1:
        return "has room for each profile, but not for all of them together"
    return "has enough in total, but no provider whose room, unit limits and aggregates suit"


def _spelling(index: HostIndex, request: ClaimRequest) -> str:
    """A suggestion for a class or a profile that no host has."""
    for resource in request.demand.resources:
        if not index.column(measures.capacity, resource).max():
            some = islice(index.fleet.providers.values(), 1000)
            return did_you_mean(resource, sorted({name for p in some for name in p.inventories}))
    for profile in request.demand.devices:
        if not index.column(measures.offers, profile).max():
            layouts = (layout for model in index.fleet.models.values() for layout in model.layouts.values())
            known = {p.name for layout in layouts for p in layout.profiles} | set(index.fleet.models)
            return did_you_mean(profile, sorted(known - {profile})) if profile not in known else ""
    return ""
