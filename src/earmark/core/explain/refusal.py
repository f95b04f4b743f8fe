"""Why a request does not fit: for each host, the first condition that rules it out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from earmark.core.explain.free_gpus import some_choices
from earmark.core.explain.hint import Failures, failures_of, hint
from earmark.core.index import HostIndex, Mask, measures
from earmark.core.index.domains import in_domains
from earmark.core.model import HOST_SCOPE, Demand
from earmark.core.model.request import ClaimRequest
from earmark.core.place import Placer
from earmark.core.rules.contract import Breach
from earmark.errors import NoFit, Reason, SearchLimit

_NAMED_HOSTS = 10
_NEAR = 2048


def explain(
    index: HostIndex,
    requests: Sequence[ClaimRequest],
    new_uuid: Callable[[], str],
    breaches: Mapping[int, Breach] | None = None,
) -> NoFit:
    """The refusal for requests that do not fit, with the `breaches` that their search met, if any."""
    if len(requests) == 1:
        opening = f"No host can take {requests[0].claim.label!r}"
        return _refusal(index, requests[0], opening, new_uuid, breaches or {})
    with index.fleet.trial():
        return _batch_refusal(index, requests, new_uuid)


def _batch_refusal(index: HostIndex, requests: Sequence[ClaimRequest], new_uuid: Callable[[], str]) -> NoFit:
    fleet = index.fleet
    placer = Placer(index, new_uuid)

    def place(request: ClaimRequest) -> bool:
        index.deadline.check()
        with suppress(SearchLimit):
            return placer.place([request]) is not None
        return False

    start = fleet.mark()
    for request in {request.swap_key: request for request in reversed(requests)}.values():
        if not place(request):
            opening = f"No host can take {request.claim.label!r}, even alone"
            return _refusal(index, request, opening, new_uuid, placer.breaches)
        fleet.undo(start)
    placed = next((count for count, request in enumerate(requests) if not place(request)), len(requests) - 1)
    label = requests[placed].claim.label
    opening = f"The {len(requests)} claims do not fit together. After {placed}, no host can take {label!r}"
    refusal = _refusal(index, requests[placed], opening, new_uuid, placer.breaches)
    if not requests[0].moves:
        refusal.hint = f"Ask for only the first {placed}. For {label!r} as well: {refusal.hint}"
    elif placed:
        refusal.hint = (
            f"For {label!r}, which affinity makes move with {requests[0].claim.label!r}: {refusal.hint}"
        )
    return refusal


def _refusal(
    index: HostIndex,
    request: ClaimRequest,
    opening: str,
    new_uuid: Callable[[], str],
    breaches: Mapping[int, Breach],
) -> NoFit:
    hosts = index.column(measures.is_owned_by, request.native) != 0
    if request.host is not None:
        hosts &= in_domains(index, HOST_SCOPE, [request.host])
    if not hosts.any():
        whose = "native host" if request.host is None else "such native host"
        reason = Reason("no_hosts", f"There is no {whose}.")
        return NoFit(f"{opening}: there is no {whose}.", [reason], "Add a host.")
    failures = failures_of(index, request)
    left = hosts.copy()
    reasons = _blame(index, failures, left)
    # A host that has room for one of a need's choices is told what else is wrong with that choice.
    for chosen in some_choices(index, request) if left.any() else ():
        others = failures_of(index, chosen)
        roomy = left & ~np.any([failed for each, failed in others if each.cause == "device"], axis=0)
        reasons += _blame(index, [(each, failed & roomy) for each, failed in others], left)
    reasons += _left_over(index, request.demand, left, breaches)
    summary = " ".join(reason.detail for reason in sorted(reasons, key=lambda reason: -reason.count)[:4])
    spelling = next(filter(None, (condition.misspelling(index) for condition, _ in failures)), "")
    return NoFit(f"{opening}. {summary}", reasons, hint(index, request, failures, hosts, new_uuid) + spelling)


def _blame(index: HostIndex, failures: Failures, left: Mask) -> list[Reason]:
    """Each host of `left` goes by the first condition that it fails, and is struck out of it."""
    reasons = []
    for condition, failed in failures:
        index.deadline.check()
        for cause, words, blamed in condition.blame(index, left & failed) if (left & failed).any() else ():
            if (blamed := blamed & left).any():
                reasons.append(reason_for(index, cause, words, blamed))
                if cause == condition.cause and (remark := condition.remark(index, blamed)):
                    reasons.append(remark)
                left &= ~blamed
    return reasons


def names_of(index: HostIndex, hosts: Mask) -> tuple[str, ...]:
    """The first few."""
    # Where most of a large fleet fails, the names are found near its start.
    rows = np.flatnonzero(hosts[:_NEAR])
    if len(rows) < _NAMED_HOSTS:
        rows = np.flatnonzero(hosts)
    return tuple(sorted([index.host(row).name for row in rows[:_NAMED_HOSTS].tolist()]))


def reason_for(index: HostIndex, cause: str, words: str, failed: Mask) -> Reason:
    count = int(np.count_nonzero(failed))
    names = names_of(index, failed)
    more = f" and {count - 3} more" if count > 3 else ""
    subject = names[0] if count == 1 else f"Each of {', '.join(names[:3])}{more}"
    return Reason(cause, f"{subject} {words}.", count, names)


def _left_over(
    index: HostIndex, demand: Demand, left: Mask, breaches: Mapping[int, Breach]
) -> Iterator[Reason]:
    """The hosts that every condition allowed: `take` refused them, or the demand has no fit there."""
    refused = {row: breach for row, breach in breaches.items() if left[row]}
    for cause, first in {breach.cause: breach for breach in reversed(refused.values())}.items():
        hosts = np.zeros(len(index), bool)
        hosts[[row for row, breach in refused.items() if breach.cause == cause]] = True
        yield Reason(cause, first.detail, int(hosts.sum()), names_of(index, hosts))
        left = left & ~hosts
    if left.any():
        yield reason_for(index, "layout", _layout_words(demand), left)


def _layout_words(demand: Demand) -> str:
    if demand.locality is not None:
        return "has enough in total, but its free GPUs, NICs, cores and pages are not near each other"
    if demand.isolate or demand.same_subtree or any(part.name for part in demand.parts):
        return "has enough in total, but not on providers that suit the parts"
    if len(demand.devices) > 1:
        return "has room for each profile, but not for all of them together"
    return "has enough in total, but no provider whose room, unit limits and aggregates suit"
