"""How many of the claims that the hosts could take the project's quota allows."""

from bisect import bisect_left
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from earmark.core.explain.over_quota import ways_to_count
from earmark.core.index import Floats
from earmark.core.model.request import ClaimRequest
from earmark.core.plan.sandbox import Sandbox
from earmark.core.quota import Amount, ByKey, Charge, Overrun, claim_amounts, usage_of
from earmark.core.quota.amounts import add_to
from earmark.core.rules.quota import CAUSE, refusal_for
from earmark.errors import Reason, SearchLimit


class Allowed(NamedTuple):
    """`counts` by row. `reason` is the quota that one more would pass, if any."""

    counts: Floats
    reason: Reason | None = None
    is_exact: bool = True


def within_quota(box: Sandbox, request: ClaimRequest, counts: Floats) -> Allowed:
    if not box.fleet.projects:
        return Allowed(counts)
    kinds = _rows_by_amounts(box, request, counts)
    tally = _Tally(box, request)
    allowed = np.zeros(len(counts))
    overrun = None
    for amounts, rows in kinds:
        most = int(counts[rows].sum())
        count = tally.take(amounts, most)
        before = np.cumsum(counts[rows]) - counts[rows]
        allowed[rows] = np.clip(count - before, 0, counts[rows])
        overrun = overrun or (tally.overrun(amounts, 1) if count < most else None)
    overrun = overrun or tally.overrun(usage_of(box.fleet).least_amounts(request.demand), 1)
    if overrun is None:
        return Allowed(counts)
    reason = Reason(CAUSE, f"One more would be over quota. {refusal_for(overrun).detail}")
    return Allowed(allowed, reason, all(amounts == kinds[0][0] for amounts, _ in kinds))


class _Tally:
    """What the claims counted so far would add."""

    def __init__(self, box: Sandbox, request: ClaimRequest) -> None:
        self._usage = usage_of(box.fleet)
        self._claim = request.claim
        self._taken: dict[str, Amount] = {}

    def take(self, amounts: ByKey, most: int) -> int:
        count = bisect_left(range(1, most + 1), True, key=lambda n: self.overrun(amounts, n) is not None)
        add_to(self._taken, amounts, count)
        return count

    def overrun(self, amounts: ByKey, times: int) -> Overrun | None:
        total = dict(self._taken)
        add_to(total, amounts, times)
        found = self._usage.overrun([Charge(self._claim.project, not self._claim.preemptible, total)])
        if found is None:
            return None
        asked = min(found.asked, times * amounts.get(found.key, 0))
        return found._replace(used=found.used + found.asked - asked, asked=asked)


def _rows_by_amounts(box: Sandbox, request: ClaimRequest, counts: Floats) -> list[tuple[ByKey, list[int]]]:
    """The rows with room, by what one claim would count for there. The least comes first."""
    usage = usage_of(box.fleet)
    least = usage.least_amounts(request.demand)
    rows = np.flatnonzero(counts).tolist()
    if not ways_to_count(box.index, usage, request.demand):
        return [(least, rows)]
    by_cards: dict[Hashable, list[int]] = {}
    for row in rows:
        host = box.index.host(row)
        cards = frozenset((card.model, card.mode) for card in host.cards)
        by_cards.setdefault((cards, request.demand.locality and host.record.topology), []).append(row)
    kinds = [(_amounts_on(box, request, some[0]) or least, some) for some in by_cards.values()]
    return sorted(kinds, key=lambda kind: sum(kind[0].values()))


def _amounts_on(box: Sandbox, request: ClaimRequest, row: int) -> ByKey | None:
    probe = replace(box.another(request), host=box.index.host(row).uuid)
    with box.trial(), suppress(SearchLimit):
        if claims := box.turn.placer().place([probe]):
            return claim_amounts(box.fleet, claims[0])
    return None
