"""Filling the index with what requests are likely to read, so that the first of them need not."""

from collections import deque
from collections.abc import Hashable
from itertools import islice

from earmark.core.index import HostIndex, measures
from earmark.core.index.card_kinds import sort_by_cards
from earmark.core.index.offers import offers_in
from earmark.core.model import Fleet
from earmark.core.model.request import DEFAULT_RANKING, ClaimRequest
from earmark.core.place.ranked import ranked
from earmark.core.quota import usage_of
from earmark.core.ranking.free_room import CPU_CLASSES, MEMORY_CLASS
from earmark.core.ranking.named import ranking_named
from earmark.core.rules.contract import binding_conditions

_CLAIMS_READ = 4096
_EXAMPLES = 64


def warm_up(index: HostIndex) -> None:
    ranking_named(index, DEFAULT_RANKING).keep_up()
    if index.fleet.projects:
        usage_of(index.fleet)
    index.mask(measures.is_open)
    index.mask(measures.is_owned_by, True)
    for resource in (CPU_CLASSES[0], MEMORY_CLASS):
        measures.free_by_provider(index, resource)
        index.column(measures.capacity, resource)
    index.column(measures.free_cards)
    if index.column(measures.card_count).any():
        sort_by_cards(index)
    for request in _examples(index.fleet):
        if request.demand.requests:
            offers_in(index)
        next(ranked(index, request), None)
        # And what a refusal would read.
        for condition in binding_conditions(index.fleet, request):
            condition.distance(index)
            list(condition.blame(index, index.mask(measures.is_owned_by, True)))


def _examples(fleet: Fleet) -> list[ClaimRequest]:
    """Requests like the claims that the fleet holds, each of which reads something that the others do not."""
    examples: dict[Hashable, ClaimRequest] = {}
    for claim in deque(fleet.claims.values(), _CLAIMS_READ):
        if (demand := claim.demand) is not None:
            scopes = [fleet.groups[name].scope for name in claim.groups if name in fleet.groups]
            several = [(profile, count > 1) for profile, count in demand.devices.items()]
            by_need = bool(demand.requests)
            for read in (*demand.resources, *several, *scopes, *demand.labels, demand.traits, by_need):
                examples.setdefault(read, ClaimRequest(claim, demand))
    return list(islice(examples.values(), _EXAMPLES))
