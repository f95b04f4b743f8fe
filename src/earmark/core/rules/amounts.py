"""What the rules on resources and on devices have in common: a host must have enough of something."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Selection
from earmark.core.model import Holding, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import RoomTest
from earmark.errors import Reason


@dataclass(frozen=True)
class HasEnough(RoomTest):
    """`name` is a class or a profile."""

    name: str
    amount: int

    @staticmethod
    def free(index: HostIndex, host: Host, name: str, /) -> float:
        raise NotImplementedError

    def held(self, holding: Holding) -> int:
        raise NotImplementedError

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        return index.column(self.free, self.name)[rows] >= self.amount

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return self.free(index, index.host(row), self.name) >= self.amount

    def is_met_by_credit(self, index: HostIndex, request: ClaimRequest, row: int) -> bool:
        return self.within_reach(index, request, row) >= self.amount

    def within_reach(self, index: HostIndex, request: ClaimRequest, row: int) -> int:
        host = index.host(row)
        held = self.held(request.credit) if host.uuid == request.credit.host else 0
        return held + int(self.free(index, host, self.name))

    def fragmented(self, free: Floats, hosts: Mask) -> Reason | None:
        """Said where moving other claims could help, as enough is free in total."""
        total = int(free.sum(where=hosts))
        if total < self.amount:
            return None
        return Reason(
            "fragmentation", f"There is room for {total} {self.name} in total, but it is fragmented."
        )


def fewest_to_cover(missing: float, amounts: Iterable[float]) -> float:
    for count, amount in enumerate([0, *sorted(amounts, reverse=True)]):
        missing -= amount
        if missing < 1e-9:
            return count
    return np.inf
