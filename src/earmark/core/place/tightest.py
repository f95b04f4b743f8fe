"""A gang goes to the tightest domain that holds it, which leaves the roomy ones for larger gangs."""

from collections.abc import Sequence

import numpy as np

from earmark.core.index import Floats, Mask, measures
from earmark.core.index.domains import codes, domain_totals, in_domains
from earmark.core.model import HOST_SCOPE, Fleet, Group, domain_of
from earmark.core.model.request import ClaimRequest
from earmark.core.place.bounds import headroom_for, is_enough
from earmark.core.place.by_counts import by_counts
from earmark.core.place.greedy import best_hosts, domains_for
from earmark.core.place.roles import gatherings_of
from earmark.core.place.search import Search, both
from earmark.core.rules import conditions_of

# Counting can overrate a domain. After this many of the tightest have failed, the roomiest is tried.
_TRIES_IF_ASKED = 8
_TRIES = 2
# The tightest domain is the likeliest to fail, and a failure wastes a pass. A larger batch tries it if asked.
_SMALL_BATCH = 64


def tightest_domains(search: Search, requests: Sequence[ClaimRequest]) -> bool:
    """Each gang in turn, and then the rest."""
    examples = {request.swap_key: request for request in requests}
    is_small = len(requests) <= _SMALL_BATCH
    chosen = {role: _group_of(search.fleet, request, is_small) for role, request in examples.items()}
    gangs: dict[Group | None, list[ClaimRequest]] = {}
    for request in requests:
        gangs.setdefault(chosen[request.swap_key], []).append(request)
    rest = gangs.pop(None, [])
    for group, members in gangs.items():
        assert group is not None
        if not (_place_gang(search, group, members) or (not group.hard and best_hosts(search, members))):
            return False
    return bool(gangs) and best_hosts(search, rest)


def _group_of(fleet: Fleet, request: ClaimRequest, unasked: bool) -> Group | None:
    """The group that asks for the tightest domain, or if `unasked` one whose domain is yet to be chosen."""
    groups = [fleet.groups[name] for name in request.claim.groups if name not in request.waived]
    if asking := next((group for group in groups if group.tightest), None):
        return asking
    if not (unasked and groups) or request.moves or request.host is not None or request.ranking == "spread":
        return None
    conditions = conditions_of(fleet, request)
    # What a soft group prefers comes before what no one asked for.
    if any(condition.cause == "group" and not condition.binds for condition in conditions):
        return None
    gathered = {condition.gathering() for condition in conditions if condition.scope != HOST_SCOPE}
    return next((group for group in groups if group.name in gathered), None)


def _place_gang(search: Search, group: Group, members: list[ClaimRequest]) -> bool:
    levels = (*group.tightest, group.scope)
    for at, scope in enumerate(levels):
        spare = headroom_for(search.index, members, scope, search.within)
        spare *= _open_to(search, group, members, scope)
        for tries_left in reversed(range(_TRIES_IF_ASKED + 1 if group.tightest else _TRIES)):
            if not (enough := is_enough(spare)).any():
                break
            wanted = spare.max() if group.tightest and not tries_left else spare[enough].min()
            domain = _best_domain(search, members[0], scope, spare == wanted)
            if domain is not None and _fill(search, group, members, domain, levels[:at]):
                return True
            spare[spare == wanted if domain is None else domain] = 0
    return False


def _open_to(search: Search, group: Group, members: list[ClaimRequest], scope: str) -> Mask:
    """The domains with all the members that are placed already, and no cards that the gang would strand."""
    fleet = search.fleet
    index = search.index
    if not group.tightest and not any(each.demand.most_devices for each in members):
        unused: Mask = domain_totals(index, scope, index.column(measures.free_cards)) == 0
        return unused
    coming = {request.claim.uuid for request in members}
    placed = (fleet.claims[uuid] for uuid in fleet.members.get(group.name, ()) if uuid not in coming)
    hosts = (host for claim in placed for host in fleet.hosts_of(claim)[-1:] if host.record.state != "down")
    homes = {domain_of(host, scope) for host in hosts}
    if not homes:
        return np.ones(len(index), bool)
    return in_domains(index, scope, filter(None, homes) if len(homes) == 1 else ())


def _best_domain(search: Search, request: ClaimRequest, scope: str, rows: Mask) -> Mask | None:
    """Of domains that are equally tight, the one with the best host."""
    row = next(search.rows_for(request, rows), None)
    if row is None:
        return None
    domains = codes(search.index, scope)
    same: Mask = domains == domains[row]
    return same


def _fill(
    search: Search, group: Group, members: list[ClaimRequest], domain: Mask, inner: Sequence[str]
) -> bool:
    """Write the whole gang in this domain, or none of it."""
    mark = search.fleet.mark()
    if _place_in(search, group, members, domain, inner) == len(members):
        return True
    search.fleet.undo(mark)
    if not group.tightest:
        return False
    return by_counts(search.confined(members, domain), members)


def _place_in(
    search: Search, group: Group, members: list[ClaimRequest], domain: Mask, inner: Sequence[str]
) -> int:
    """Write members in order for as long as they fit, on few of the `inner` domains. Returns how many.

    The roomiest inner domains are filled first, and the last is the tightest that holds the rest.
    """
    if not inner or inner[-1] == HOST_SCOPE:
        return _one_by_one(search, group, members, domain)
    placed = 0
    untried = domain.copy()
    while placed < len(members):
        rest = members[placed:]
        spare = headroom_for(search.index, rest, inner[-1], search.within) * untried
        if not spare.any():
            return placed + _one_by_one(search, group, rest, domain)
        rows = spare == _tightest_or_roomiest(spare)
        part = _best_domain(search, rest[0], inner[-1], rows)
        untried &= ~(rows if part is None else part)
        if part is not None:
            placed += _place_in(search, group, rest, part & domain, inner[:-1])
    return placed


def _tightest_or_roomiest(spare: Floats) -> float:
    enough = is_enough(spare)
    return float(spare[enough].min() if enough.any() else spare.max())


def _one_by_one(search: Search, group: Group, members: list[ClaimRequest], domain: Mask) -> int:
    for at, request in enumerate(members):
        search.index.deadline.check()
        mask: Mask | None = domain
        if len(request.claim.groups) > 1 and gatherings_of(search.fleet, request).keys() - {group.name}:
            mask = both(domain, domains_for(search, members[at:]))
        if search.place(request, mask) is None:
            return at
    return len(members)
