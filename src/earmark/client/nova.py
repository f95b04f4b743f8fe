"""Client methods for Nova's server groups and cards, and for plans that go by what Nova knows."""

from collections.abc import Iterable

from earmark.client.calling import Calls, Data
from earmark.core.wire.bound import (
    DELETE_BOUND_CARDS,
    GET_BOUND_CARDS,
    PUT_BOUND_CARDS,
    BoundCardsSpec,
    BoundCardsView,
)
from earmark.core.wire.capacity import Capacity, Resilience
from earmark.core.wire.nova import LOAD_NOVA_GROUPS, ServerGroupsLoaded, ServerGroupSpec
from earmark.core.wire.nova_plans import NOVA_CAPACITY, NOVA_PLAN, NOVA_RESILIENCE, NovaCloud
from earmark.core.wire.plans import Plan


class NovaCalls(Calls):
    def load_nova_groups(
        self, groups: Iterable[ServerGroupSpec | Data], *, prune: bool = False, dry_run: bool = False
    ) -> ServerGroupsLoaded:
        """Join servers to their groups where they are. With `prune`, drop the server groups not listed."""
        return self._call(LOAD_NOVA_GROUPS, {"groups": list(groups), "prune": prune}, dry_run=dry_run)

    def nova_plan(self, spec: Data, cloud: NovaCloud | Data) -> Plan:
        """As `plan`, within the zones, aggregates, traits and groups of `cloud`."""
        return self._call(NOVA_PLAN, {**spec, "cloud": cloud})

    def nova_capacity(self, spec: Data, cloud: NovaCloud | Data) -> Capacity:
        """As `capacity`, on the compute nodes of `cloud`."""
        return self._call(NOVA_CAPACITY, {**spec, "cloud": cloud})

    def nova_resilience(self, spec: Data, cloud: NovaCloud | Data) -> Resilience:
        """As `resilience`, within the zones, aggregates, traits and groups of `cloud`."""
        return self._call(NOVA_RESILIENCE, {**spec, "cloud": cloud})

    def put_bound_cards(
        self, host: str, spec: BoundCardsSpec | Data, *, dry_run: bool = False
    ) -> BoundCardsView:
        """Say which providers of a Placement-owned host share a card. No allocation then exceeds it."""
        return self._call(PUT_BOUND_CARDS, spec, name=host, dry_run=dry_run)

    def get_bound_cards(self, host: str) -> BoundCardsView:
        return self._call(GET_BOUND_CARDS, name=host)

    def delete_bound_cards(self, host: str) -> None:
        self._call(DELETE_BOUND_CARDS, name=host)
