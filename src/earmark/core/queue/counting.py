"""How much room there would be without some gangs. It is far quicker than a proof, and may be too kind."""

import math
from collections.abc import Iterable, Sequence

from earmark.core.actions.turn import Turn
from earmark.core.model import Fleet, Host
from earmark.core.queue.asks import Ask, Size
from earmark.core.queue.gangs import Gang, size_of
from earmark.core.queue.vacancy import Vacancy

_LEVEL = float(1 << 20)


class Count:
    """How many claims of each kind fit, as gangs on some hosts go and come back.

    The rest of the fleet counts as it stands, unless those hosts are taken `alone`.
    """

    def __init__(self, turn: Turn, roots: Iterable[str], asks: Sequence[Ask], *, alone: bool = False) -> None:
        self._asks = asks
        self._rows = turn.index.rows
        self._vacancies = {root: Vacancy(turn.fleet, turn.fleet.host(root)) for root in roots}
        self._counts = {root: [0] * len(asks) for root in self._vacancies}
        self._gone: set[Gang] = set()
        self._stale = set(self._vacancies)
        rows = [self._rows[root] for root in self._vacancies]
        rooms = [] if alone else [ask.room_now() for ask in asks]
        self._totals = [int(room.sum() - room[rows].sum()) for room in rooms] or [0] * len(asks)

    def suffices(self, gangs: Sequence[Gang]) -> bool:
        return all(total >= ask.count for total, ask in zip(self.after(gangs), self._asks, strict=True))

    def after(self, gangs: Sequence[Gang]) -> list[int]:
        gone = set(gangs)
        for gang in gone ^ self._gone:
            for claim in gang.claims:
                for root in claim.hosts:
                    if root in self._vacancies:
                        self._vacancies[root].leave(claim, 1 if gang in gone else -1)
                        self._stale.add(root)
        self._gone = gone
        while self._stale:
            root = self._stale.pop()
            row = self._rows[root]
            counts = [self._vacancies[root].count(ask.sizes, int(ask.most[row])) for ask in self._asks]
            for at, count in enumerate(counts):
                self._totals[at] += count - self._counts[root][at]
            self._counts[root] = counts
        return self._totals


def price(priority: float, count: int = 0) -> float:
    """The highest priority to evict and the number of victims, as one number to sort by."""
    return priority * _LEVEL + min(count, _LEVEL - 1)


def estimated_price(fleet: Fleet, host: Host, sizes: Sequence[Size], gangs: Sequence[Gang]) -> float:
    """Of making room for one claim on a host. The priority is exact, and the number may be too high."""
    vacancy = Vacancy(fleet, host)
    if vacancy.count(sizes, 1):
        return -math.inf
    taken = []
    # The largest first, as that takes the fewest.
    for gang in sorted(gangs, key=lambda gang: (gang.priority, -size_of(gang))):
        taken.append(gang)
        vacancy.let_go(gang.claims)
        if vacancy.count(sizes, 1):
            break
    else:
        return math.inf
    count = len(taken[-1].claims)
    for gang in reversed(taken[:-1]):
        vacancy.let_go(gang.claims, -1)
        if not vacancy.count(sizes, 1):
            vacancy.let_go(gang.claims)
            count += len(gang.claims)
    return price(taken[-1].priority, count)
