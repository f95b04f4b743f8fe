"""Something that needs room: a new claim, or one that must move."""

import numpy as np

from earmark.core.cards.states import geometries
from earmark.core.index import measures
from earmark.core.index.hosts import Floats, Mask
from earmark.core.model.request import ClaimRequest
from earmark.core.plan.sandbox import Sandbox
from earmark.core.rules.capacity import lent_classes
from earmark.core.rules.contract import binding_conditions
from earmark.errors import SearchLimit


class NeedForRoom:
    """`within` has the hosts that would do. The claims in `spared` are not to be moved out of its way."""

    def __init__(self, box: Sandbox, request: ClaimRequest, within: Mask) -> None:
        self.box = box
        self.request = request
        self.within = within
        self.spared = set(box.tied_to(request.claim.uuid)) if request.moves else set[str]()

    def meet(self, root: str | None = None) -> bool:
        """Place it on this host, or on any that would do."""
        box = self.box
        request = self.request
        uuid = request.claim.uuid
        within = self.within if root is None else box.rows_of([root])
        if request.moves:
            return box.move(uuid, self.within) if root is None else box.move_to(uuid, root, self.within)
        box.spend()
        try:
            return box.turn.placer().place([request], within={uuid: within}) is not None
        except SearchLimit:
            box.unsure.add(uuid)
            return False

    def would_fit(self, root: str | None = None) -> bool:
        with self.box.trial():
            return self.meet(root)

    def another(self) -> "NeedForRoom":
        """For one more claim like this one."""
        return NeedForRoom(self.box, self.box.another(self.request), self.within)

    def evictions(self) -> Floats:
        """For each row, no fewer claims than this must leave. It is infinite where that could not help."""
        box = self.box
        usable = self.within & box.open_hosts(self.request.native)
        if self.request.host is not None:
            usable &= box.rows_of([self.request.host])
        fewest = np.where(usable, 0.0, np.inf)
        for condition in binding_conditions(box.fleet, self.request):
            fewest = np.maximum(fewest, condition.departures(box.index))
        return fewest

    def exceeds_the_fleet(self) -> bool:
        """Whether less is free in all than it needs, which no moves can change."""
        index = self.box.index
        demand = self.request.demand
        hosts = self.box.open_hosts(self.request.native)
        for resource, amount in demand.resources.items():
            if (
                resource not in lent_classes(index.fleet, self.request)
                and index.column(measures.free, resource)[hosts].sum() < amount
            ):
                return True
        return any(
            index.column(measures.slots_for, profile)[hosts].sum() < count and self._keeps_slots(profile)
            for profile, count in demand.devices.items()
        )

    def _keeps_slots(self, profile: str) -> bool:
        """Whether a device that leaves a card with this profile takes as much of another such card."""
        kinds = {geometry for host in self.box.fleet.hosts() for geometry in geometries(self.box.fleet, host)}
        sizes = {(name, cut.size) for g in kinds if profile in g.cuts for name, cut in g.cuts.items()}
        names = {name for name, _ in sizes}
        return len(names) == len(sizes) and all(profile in g.cuts or not names & set(g.cuts) for g in kinds)
