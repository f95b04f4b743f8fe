"""Repairs to stock Placement's known faults, each in force for one request that asks for it by name.

With them, an answer that Earmark gives differently on purpose is still held against all the rest of stock.
"""

import copy
from contextlib import ExitStack
from unittest import mock

from placement import db_api
from placement.objects import allocation_candidate, research_context, rp_candidates, trait
from sqlalchemy import text

_UNSUFFIXED = "_alloc_candidates_multiple_providers"


def sums(stack):
    """Stock adds a group's amount into a record that other candidates hold too."""
    copying = lambda _, amount: copy.copy(amount)  # noqa: E731
    stack.enter_context(
        mock.patch.object(research_context.RequestWideSearchContext, "copy_arr_if_needed", copying)
    )


def borrowers(stack):
    """Stock puts all hosts' choices for the unsuffixed group in one set, where equal ones collapse."""
    choices = getattr(allocation_candidate, _UNSUFFIXED)

    def host_by_host(group, request, offers):
        by_host = {}
        for offer in offers.rps_info:
            by_host.setdefault(offer.root_id, set()).add(offer)
        lists = map(rp_candidates.RPCandidateList, by_host.values())
        return [choice for each in lists for choice in choices(group, request, each)]

    stack.enter_context(mock.patch.object(allocation_candidate, _UNSUFFIXED, host_by_host))


def parents(stack):
    """Stock takes a sharing provider for a root, and so may not load it."""
    choices = getattr(allocation_candidate, _UNSUFFIXED)

    def with_true_roots(group, request, offers):
        roots = {root for kind in group.resources for _, root in group.get_rps_with_resource(kind)}
        traits = trait.get_traits_by_provider_tree(group.context, roots)
        allocation_candidate._build_provider_summaries(group.context, request, roots, traits)
        return choices(group, request, offers)

    stack.enter_context(mock.patch.object(allocation_candidate, _UNSUFFIXED, with_true_roots))


def consumers(stack):
    """Stock may keep a consumer that holds nothing."""

    @stack.callback
    def forget():
        with db_api.get_placement_engine().begin() as connection:
            connection.execute(
                text("DELETE FROM consumers WHERE uuid NOT IN (SELECT consumer_id FROM allocations)")
            )


_MENDS = {mend.__name__: mend for mend in (sums, borrowers, parents, consumers)}


def mendable(application):
    def serve(environ, start_response):
        with ExitStack() as stack:
            for name in environ.get("HTTP_X_MEND", "").split():
                _MENDS[name](stack)
            return application(environ, start_response)

    return serve
