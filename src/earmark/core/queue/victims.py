"""Where to look for victims. The lowest priority is tried first, and at each the hosts that seem cheapest."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from earmark.core.actions.turn import Turn
from earmark.core.model import Claim, Host
from earmark.core.model.projects import is_within
from earmark.core.model.request import ClaimRequest
from earmark.core.queue.asks import Ask, Size
from earmark.core.queue.choosing import Choice, Chooser
from earmark.core.queue.counting import Count, estimated_price, price
from earmark.core.queue.gangs import Cost, Gang, Gangs, cheapest_first, cost_of
from earmark.core.queue.rights import Rights
from earmark.core.queue.vacancy import LeastFirst, by_host, with_hope
from earmark.core.quota import usage_of
from earmark.core.rules.contract import binding_conditions

# With no more claims than this that could go, every set of them is considered.
_FEW_CLAIMS = 10
_HOSTS_TRIED = 48
_HOSTS_COMPARED = 8
_LEVELS_TRIED = 8
_WAVES = 4


class VictimSearch:
    """What it finds is proven to let the request in, and has no gang that could be spared."""

    def __init__(
        self,
        turn: Turn,
        requests: Sequence[ClaimRequest],
        asks: Sequence[Ask],
        rights: Rights,
        *,
        starts_late: bool,
    ) -> None:
        self._turn = turn
        self._index = turn.index
        self._fleet = turn.fleet
        self._asks = asks
        self._rights = rights
        self._is_single = len(requests) == 1
        self._gangs = Gangs(turn.fleet, rights.cause_for)
        self._chooser = Chooser(turn, requests, asks, rights, starts_late=starts_late)

    def cheapest(self) -> Choice | None:
        overrun = self._chooser.overrun(())
        # Only firm claims count against the guarantees of others, and those cannot be evicted.
        if overrun is not None and overrun.project is None:
            return None
        ranks = sorted(self._rights.ranks, key=lambda rank: (rank[1], rank[0] or ""))
        uuids = (uuid for rank in ranks for uuid in self._fleet.line.preemptible[rank])
        some = [self._fleet.claims[uuid] for uuid in islice(uuids, _FEW_CLAIMS + 1)]
        for level in _spread(sorted({priority for _, priority in ranks})):
            if len(some) <= _FEW_CLAIMS:
                gangs = self._chooser.among(cheapest_first(self._gangs_up_to(level, some)))
            elif self._is_single:
                gangs = self._on_the_best_host(level)
            else:
                gangs = self._on_several_hosts(level)
            if gangs is not None:
                return self._chooser.choice(gangs)
        return None

    def proven(self, uuids: Sequence[str]) -> Choice | None:
        """For victims that a search on a copy of the fleet has found."""
        gangs = self._gangs.of(self._fleet.claims[uuid] for uuid in uuids if uuid in self._fleet.claims)
        is_same = {claim.uuid for gang in gangs for claim in gang.claims} == set(uuids)
        return self._chooser.choice(gangs) if is_same and self._chooser.is_right(gangs) else None

    def _on_the_best_host(self, level: int) -> list[Gang] | None:
        best: list[Gang] | None = None
        compared = 0
        for_quota = self._for_quota(level)
        for row, estimate in islice(self._hosts_for(self._asks[0], level), _HOSTS_TRIED):
            if best is not None and not self._may_beat(cost_of(best), estimate, row):
                continue
            gangs = self._chooser.among(cheapest_first({*self._in_the_way(row, level), *for_quota}))
            if gangs is not None and (best is None or cost_of(gangs) < cost_of(best)):
                best = gangs
            compared += best is not None
            if compared > _HOSTS_COMPARED:
                break
        return best

    def _may_beat(self, cost: Cost, estimate: float, row: int) -> bool:
        """An estimate may be too high, so hosts are compared that seem a little worse."""
        if not cost.claims or estimate > price(cost.priority, 2 * cost.claims):
            return False
        return cost.claims > 1 or self._age_of_youngest(self._index.host(row)) < cost.ages[0]

    def _on_several_hosts(self, level: int) -> list[Gang] | None:
        """The cheapest hosts that could hold the request, and if those will not do, more and more."""
        pool = dict.fromkeys(self._for_quota(level))
        hosts = [self._hosts_for(ask, level) for ask in self._asks]
        for wave in range(_WAVES):
            before = len(pool) if wave else 0
            for ask, rows in zip(self._asks, hosts, strict=True):
                wanted = ask.count * (2 * 4**wave if ask.count <= _HOSTS_COMPARED else 3**wave)
                while wanted > 0 and (found := next(rows, None)) is not None:
                    gangs = cheapest_first(self._in_the_way(found[0], level))
                    pool.update(dict.fromkeys(gangs))
                    root = self._index.host(found[0]).uuid
                    wanted -= Count(self._turn, [root], [ask], alone=True).after(gangs)[0]
            if len(pool) > before and (chosen := self._chooser.among(list(pool))) is not None:
                return chosen
        return None

    def _hosts_for(self, ask: Ask, level: int) -> Iterator[tuple[int, float]]:
        """The rows where one claim might fit after evictions up to a priority, the cheapest first."""

        def estimate(host: Host, sizes: Sequence[Size]) -> float:
            return estimated_price(self._fleet, host, sizes, self._gangs.of(self._fleet.claims_on(host.uuid)))

        signature = self._rights.signature()
        rows = with_hope(self._index, ask, ask.most > 0, lambda claim: claim.preemptible, "preemptible")
        prices = LeastFirst(self._index, ("victims", signature), rows, ask.sizes, estimate)
        too_high = price(level + 1)
        ages = by_host(self._index, ("youngest", signature), prices.values < too_high, self._age_of_youngest)
        return takewhile(lambda pair: pair[1] < too_high, prices.rows(ages))

    def _age_of_youngest(self, host: Host) -> float:
        gangs = self._gangs.of(self._fleet.claims_on(host.uuid))
        return min((-gang.claims[0].created_at for gang in gangs), default=0.0)

    def _in_the_way(self, row: int, level: int) -> list[Gang]:
        """The gangs on a host, and those elsewhere that close it to a member of their group."""
        host = self._index.host(row)
        claims = self._fleet.claims_on(host.uuid)
        for ask in self._asks:
            conditions = binding_conditions(self._fleet, ask.request) if ask.request.claim.groups else ()
            claims += [self._fleet.claims[uuid] for each in conditions for uuid in each.rivals(host)]
        return self._gangs_up_to(level, claims)

    def _for_quota(self, level: int) -> list[Gang]:
        """The cheapest gangs that count against the limits which stop the request, and a few more."""
        fleet = self._fleet
        found: dict[Gang, None] = {}
        while (overrun := self._chooser.overrun(list(found))) is not None and overrun.project is not None:
            ranks = [
                rank for rank in self._rights.ranks if is_within(fleet.projects, rank[0], overrun.project)
            ]
            claims = (fleet.claims[uuid] for rank in ranks for uuid in fleet.line.preemptible[rank])
            counted = [claim for claim in claims if overrun.key in usage_of(fleet).charge_of(claim).amounts]
            others = (gang for gang in self._gangs_up_to(level, counted) if gang not in found)
            more = cheapest_first(others)[: max(len(found), _FEW_CLAIMS // 2)]
            if not more:
                break
            found.update(dict.fromkeys(more))
            self._index.deadline.check()
        return list(found)

    def _gangs_up_to(self, level: int, claims: Sequence[Claim]) -> list[Gang]:
        return [gang for gang in self._gangs.of(claims) if gang.priority <= level]


def _spread(levels: list[int]) -> list[int]:
    """The lowest few, and some of the rest up to the highest."""
    rest = levels[_LEVELS_TRIED:]
    return levels[:_LEVELS_TRIED] + rest[:: -max(len(rest) // _LEVELS_TRIED, 1)][::-1]
