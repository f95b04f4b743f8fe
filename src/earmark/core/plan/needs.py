"""Something that needs room: a new claim, or one that must move."""

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.states import card_states, geometries
from earmark.core.index import HostIndex, measures
from earmark.core.index.hosts import Floats, Mask
from earmark.core.model import Demand, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.place import Placer, narrowing
from earmark.core.plan.sandbox import Sandbox
from earmark.errors import SearchLimit


class NeedForRoom:
    """`within` has the hosts that would do. The claims in `spared` are not to be moved out of its way."""

    def __init__(self, box: Sandbox, request: ClaimRequest, within: Mask) -> None:
        self.box = box
        self.request = request
        self.within = within
        self.spared = set(box.unit(request.claim.uuid)) if request.moves else set[str]()

    def meet(self, root: str | None = None) -> bool:
        """Place it on this host, or on any that would do."""
        box = self.box
        request = self.request
        uuid = self.request.claim.uuid
        within = self.within if root is None else box.rows_of([root])
        if request.moves:
            return box.move(uuid, self.within) if root is None else box.move_to(uuid, root, self.within)
        box.spend()
        try:
            return Placer(box.index, box.turn.new_uuid).place([request], within={uuid: within}) is not None
        except SearchLimit:
            box.unsure.add(uuid)
            return False

    def would_fit(self, root: str | None = None) -> bool:
        with self.box.trial():
            return self.meet(root)

    def another(self, *, groups: bool = True) -> "NeedForRoom":
        """For one more claim like this one."""
        uuid = self.box.turn.new_uuid()
        claim = self.request.claim
        claim = replace(
            claim, uuid=uuid, name=self.box.unused_name(uuid), groups=claim.groups if groups else ()
        )
        return NeedForRoom(self.box, replace(self.request, claim=claim), self.within)

    def evictions(self) -> Floats:
        """For each row, no fewer claims than this must leave. It is infinite where that could not help."""
        index = self.box.index
        demand = self.request.demand
        usable = self.within & self.box.open_hosts(self.request.native)
        for test in narrowing.host_tests(index, demand.traits, demand.labels, narrowing.EVERY_ROW):
            usable &= test.passed
        if self.request.host is not None:
            usable &= self.box.rows_of([self.request.host])
        usable &= ~self.box.rows_of(self.request.avoid)
        return np.where(usable, index.column(_evictions, demand, self._lent()), np.inf)

    def exceeds_the_fleet(self) -> bool:
        """Whether less is free in all than it needs, which no moves can change."""
        index = self.box.index
        demand = self.request.demand
        hosts = self.box.open_hosts(self.request.native)
        for resource, amount in demand.resources.items():
            if resource not in self._lent() and index.column(measures.free, resource)[hosts].sum() < amount:
                return True
        return any(
            index.column(measures.slots_for, profile)[hosts].sum() < count and self._keeps_slots(profile)
            for profile, count in demand.devices.items()
        )

    def _lent(self) -> tuple[str, ...]:
        return narrowing.lent_classes(self.box.fleet, self.request.demand)

    def _keeps_slots(self, profile: str) -> bool:
        """Whether a device that leaves a card with this profile takes as much of another such card."""
        kinds = {geometry for host in self.box.fleet.hosts() for geometry in geometries(self.box.fleet, host)}
        sizes = {(name, cut.size) for g in kinds if profile in g.cuts for name, cut in g.cuts.items()}
        names = {name for name, _ in sizes}
        return len(names) == len(sizes) and all(profile in g.cuts or not names & set(g.cuts) for g in kinds)


def _evictions(index: HostIndex, host: Host, demand: Demand, lent: tuple[str, ...]) -> float:
    """The most that any one class or profile asks for, taking its largest holders first."""
    fleet = index.fleet
    fewest = 0.0
    claims = fleet.claims_on(host.uuid)
    for resource, amount in demand.resources.items():
        if resource not in lent and (missing := amount - measures.free(index, host, resource)) > 0:
            own = [p.uuid for p in host.providers if resource in p.inventories]
            held = [sum(c.holding.allocations.get(p, {}).get(resource, 0) for p in own) for c in claims]
            enough = measures.capacity(index, host, resource) >= amount
            fewest = max(fewest, _to_cover(missing, held) if enough else np.inf)
    for profile, count in demand.devices.items():
        if measures.room(index, host, profile) < count:
            states = zip(host.cards, card_states(fleet, host), strict=True)
            cuts = {card.address: s.geometry.cuts for card, s in states if profile in s.geometry.cuts}
            held_slots = [
                sum(
                    cuts[d.card][d.profile].size / cuts[d.card][profile].size
                    if d.profile in cuts[d.card]
                    else count
                    for d in claim.devices_on(host.uuid)
                    if d.card in cuts
                )
                for claim in claims
            ]
            missing = count - measures.slots_for(index, host, profile)
            fewest = max(fewest, 1, _to_cover(missing, held_slots) if cuts else np.inf)
    return fewest


def _to_cover(missing: float, amounts: list[float] | list[int]) -> float:
    for count, amount in enumerate([0, *sorted(amounts, reverse=True)]):
        missing -= amount
        if missing < 1e-9:
            return count
    return np.inf
