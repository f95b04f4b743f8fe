"""Two proofs that the loss of a domain would strand no claim. They spare most of a large fleet the search."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress

import numpy as np

from earmark.core.actions.moves import PINNED_RANKING, try_move
from earmark.core.fit.budget import Budget
from earmark.core.fit.tree import fits
from earmark.core.index import Mask, OutOfTime
from earmark.core.model import HOST_SCOPE, Claim, Fleet, domain_of
from earmark.core.model.request import ClaimRequest
from earmark.core.place.ranked import passing
from earmark.core.plan.evacuation import residents_of
from earmark.core.plan.sandbox import Sandbox
from earmark.core.rules.contract import binding_conditions, conditions_of
from earmark.core.rules.held.room import LeavesHeldRoom
from earmark.errors import SearchLimit

# The claims of a domain by their kind. Under None are those that no other claim can stand in for.
_Kinds = dict[Hashable | None, list[str]]
# Shared places are given up once they have failed this much more often than they have served.
_MISSES = 3


def proven_safe(box: Sandbox, domains: dict[str, list[str]]) -> set[str]:
    """Those whose loss is sure to strand no claim, as far as time allows. Of the rest, nothing is known."""
    safe = set[str]()
    if box.fleet.sharers:
        return {name for name, roots in domains.items() if not any(map(box.fleet.claims_on, roots))}
    with suppress(OutOfTime):
        witnesses = _Witnesses(box)
        for name, roots in domains.items():
            box.index.deadline.check()
            if witnesses.vouch_for(roots):
                safe.add(name)
        rest = {name: roots for name, roots in domains.items() if name not in safe}
        with box.trial():
            safe.update(_safe_with_shared_places(box, rest))
    return safe


class _Witnesses:
    """Where there is room to spare, each claim could have a domain to itself."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box
        # (demand, local conditions, scope) -> the domains where it was found to fit, and a search for more
        self._domains: dict[Hashable, tuple[set[str], Iterator[str]]] = {}

    def vouch_for(self, roots: list[str]) -> bool:
        fleet = self._box.fleet
        claims = [claim for root in roots for claim in fleet.claims_on(root)]
        for claim in claims:
            if claim.demand is None or claim.move is not None:
                return False
            request = ClaimRequest(claim, claim.demand)
            others = [each for each in binding_conditions(fleet, request) if not each.is_local]
            closed = [each.domains_closed() for each in others]
            scopes = {each.scope for each in others} - {HOST_SCOPE}
            if None in closed or len(scopes) > 1:
                return False
            # Each lost host, each other claim and each rival spoils at most one of them.
            needed = len(roots) + len(claims) + sum(filter(None, closed))
            if not self._has_domains(request, min(scopes, default=HOST_SCOPE), needed):
                return False
        return True

    def _has_domains(self, request: ClaimRequest, scope: str, needed: int) -> bool:
        local = tuple(each for each in conditions_of(self._box.fleet, request) if each.is_local)
        found, more = self._domains.setdefault(
            (request.demand, local, scope), (set(), self._fitting(request, scope))
        )
        while len(found) < needed and (domain := next(more, None)) is not None:
            found.add(domain)
        return len(found) >= needed

    def _fitting(self, request: ClaimRequest, scope: str) -> Iterator[str]:
        index = self._box.index
        for row in np.flatnonzero(passing(index, request, conditions_of(index.fleet, request))):
            host = index.host(int(row))
            with suppress(SearchLimit):
                domain = domain_of(host, scope)
                if domain is not None and next(fits(index.fleet, host, request.demand, Budget()), None):
                    yield domain


def _safe_with_shared_places(box: Sandbox, domains: dict[str, list[str]]) -> Iterator[str]:
    """Only one domain fails, so a place that was found for a claim of one serves its like in each other."""
    claims = {name: _by_kind(box, roots) for name, roots in domains.items()}
    if not _is_worth_sharing(list(claims.values())):
        return
    places = _SharedPlaces(box)
    patience = _MISSES
    for name, roots in domains.items():
        if places.take_in(roots, claims[name]):
            patience += 1
            yield name
            continue
        patience -= 1
        if not patience:
            return
        places.clear()


class _SharedPlaces:
    """Each is the far end of a move that is never confirmed, so all of them are sure to fit together."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._start = box.mark()
        self._hosts: dict[Hashable, list[str]] = {}

    def clear(self) -> None:
        self._box.undo(self._start)
        self._hosts.clear()

    def take_in(self, roots: list[str], claims: _Kinds) -> bool:
        """Whether these claims all have a place off these hosts. The places that are lacking are added."""
        box = self._box
        lost = set(roots)
        within = ~box.rows_of(roots)
        lacking = []
        for kind, uuids in claims.items():
            if kind is not None:
                served = sum(root not in lost for root in self._hosts.get(kind, ()))
                lacking += [(kind, uuid) for uuid in uuids[served:]]
        lacking.sort(key=lambda entry: -box.size(entry[1]))
        if not all(self._add(kind, uuid, within) for kind, uuid in lacking):
            return False
        with box.trial():
            return all(self._leaves(uuid, lost, within) for uuid in claims.get(None, ()))

    def _leaves(self, uuid: str, lost: set[str], within: Mask) -> bool:
        """It may have left already, with its affinity group."""
        box = self._box
        is_off = lost.isdisjoint(host.uuid for host in box.fleet.hosts_of(box.fleet.claims[uuid]))
        return is_off or box.move(uuid, within, PINNED_RANKING)

    def _add(self, kind: Hashable, uuid: str, within: Mask) -> bool:
        box = self._box
        box.spend()
        with suppress(SearchLimit):
            for claim in try_move(box.turn, box.request(uuid, ranking=PINNED_RANKING), within=within):
                self._hosts.setdefault(kind, []).append(claim.ends[-1].host or "")
                return True
        return False


def _by_kind(box: Sandbox, roots: list[str]) -> _Kinds:
    box.index.deadline.check()
    kinds: _Kinds = {}
    for uuid in residents_of(box, roots):
        kinds.setdefault(_kind_of(box.fleet, box.fleet.claims[uuid]), []).append(uuid)
    return kinds


def _kind_of(fleet: Fleet, claim: Claim) -> Hashable | None:
    """Claims of one kind fit in the same places."""
    if claim.demand is None or claim.move is not None or claim.groups or not claim.native:
        return None
    conditions = binding_conditions(fleet, ClaimRequest(claim, claim.demand))
    local = tuple(each for each in conditions if each.is_local)
    held = [(each.until, each.comer) for each in conditions if isinstance(each, LeavesHeldRoom)]
    return (claim.demand, local, tuple(held)) if len(local) + len(held) == len(conditions) else None


def _is_worth_sharing(domains: list[_Kinds]) -> bool:
    """Whether it takes less than half of the moves that it would take to empty each domain."""
    counts = [Counter({kind: len(uuids) for kind, uuids in kinds.items()}) for kinds in domains]
    total = sum(count.total() for count in counts)
    unshared = sum(count.pop(None, 0) for count in counts)
    shared = Counter[Hashable]()
    for count in counts:
        shared |= count
    return 2 * (unshared + shared.total()) < total
