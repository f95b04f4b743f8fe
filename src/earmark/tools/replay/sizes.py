"""How much GPU, CPU and memory a fleet has, a request asks for, and a claim holds."""

from collections.abc import Iterable, Mapping

import numpy as np

from earmark.core.cards.states import geometries
from earmark.core.index.hosts import Floats
from earmark.core.model import Demand, Fleet, Holding
from earmark.tools.replay.trace import GPU_SHARE, WHOLE_GPU

GPU, CPU, MEMORY = range(3)
MEASURES = ("GPU", "CPU", "memory")


class Scale:
    """Sizes are arrays by measure. A device counts as the share of its card's slots that it takes."""

    def __init__(self, fleet: Fleet) -> None:
        self.capacity = _sizes(
            (resource, inventory.capacity)
            for provider in fleet.providers.values()
            for resource, inventory in provider.inventories.items()
        )
        self._by_card: dict[tuple[str | None, str], Mapping[str, float]] = {}
        self._smallest: dict[str, float] = {}
        for host in fleet.hosts():
            for card, geometry in zip(host.cards, geometries(fleet, host), strict=True):
                if card.mode != "vf":
                    self.capacity[GPU] += 1
                    shares = {name: cut.size / geometry.slots for name, cut in geometry.cuts.items()}
                    self._by_card[host.uuid, card.address] = shares
                    self._smallest |= {p: min(s, self._smallest.get(p, s)) for p, s in shares.items()}
        # What demand is measured in.
        self.main = next((measure for measure in (GPU, CPU) if self.capacity[measure]), MEMORY)

    def asked(self, demand: Demand) -> Floats:
        size = _sizes(demand.resources.items())
        size[GPU] += sum(self._smallest.get(profile, 0) * n for profile, n in demand.devices.items())
        return size

    def held(self, holding: Holding) -> Floats:
        size = _sizes(amount for amounts in holding.allocations.values() for amount in amounts.items())
        size[GPU] += sum(
            self._by_card.get((holding.host, d.card), {}).get(d.profile, 0) for d in holding.devices
        )
        return size

    def percent(self, sizes: Floats) -> Floats:
        """Of the fleet, and 0 for a measure that it has none of."""
        return 100 * sizes / np.where(self.capacity > 0, self.capacity, np.inf)


def _sizes(amounts: Iterable[tuple[str, int]]) -> Floats:
    totals = dict.fromkeys((GPU_SHARE, "VCPU", "PCPU", "MEMORY_MB"), 0)
    for resource, amount in amounts:
        if resource in totals:
            totals[resource] += amount
    return np.array([totals[GPU_SHARE] / WHOLE_GPU, totals["VCPU"] + totals["PCPU"], totals["MEMORY_MB"]])
