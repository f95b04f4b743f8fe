"""Client methods for plans and capacity answers. None of them changes anything."""

from earmark.client.calling import Calls, Data
from earmark.core.wire.capacity import (
    CAPACITY,
    RESILIENCE,
    Capacity,
    CapacitySpec,
    Resilience,
    ResilienceSpec,
)
from earmark.core.wire.plans import PLAN, Plan, PlanSpec


class PlanCalls(Calls):
    def plan(self, spec: PlanSpec | Data) -> Plan:
        """Moves, in order, that drain hosts, make room, consolidate, balance or repair."""
        return self._call(PLAN, spec)

    def capacity(self, spec: CapacitySpec | Data) -> Capacity:
        """How many more of a shape fit, and what limits it."""
        return self._call(CAPACITY, spec)

    def resilience(self, spec: ResilienceSpec | Data | None = None) -> Resilience:
        """Whether every claim would find a host after the loss of any one host, or of any one rack."""
        return self._call(RESILIENCE, spec or {})
