"""Each GPU of a claim that asks for it has a NIC of its own, below its PCIe switch or on its NUMA node."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.geometry import CardState
from earmark.core.cards.places import Place, free_nics, nic_profile_of, pairs_of, places_of
from earmark.core.cards.states import card_states
from earmark.core.index import Floats, HostIndex, Mask, Selection, measures
from earmark.core.index.card_kinds import only_where_offered
from earmark.core.index.hosts import fixed
from earmark.core.model import Demand, Fleet, Holding, Host
from earmark.core.model.locality import ANYWHERE, with_locality, without_locality
from earmark.core.model.request import ClaimRequest
from earmark.core.model.topology import Distance
from earmark.core.rules.contract import (
    Allowance,
    Blame,
    Breach,
    Condition,
    Relaxation,
    RoomTest,
    Rule,
    Violation,
    Write,
    register,
)
from earmark.core.rules.ends import ends_with_devices, new_ends
from earmark.errors import did_you_mean

_WHERE = {"switch": "below its PCIe switch", "node": "on its NUMA node"}


@only_where_offered
def _room(index: HostIndex, host: Host, profile: str, distance: Distance, nic: str | None) -> float:
    if host.record.topology is None:
        return 0
    return _room_near_nics(card_states(index.fleet, host), places_of(host), profile, distance, nic)


@lru_cache(maxsize=1 << 14)
def _room_near_nics(
    states: tuple[CardState, ...],
    places: tuple[Place, ...],
    profile: str,
    distance: Distance,
    nic: str | None,
) -> int:
    """How many devices of a profile could each have a NIC. One that is itself a NIC needs none."""
    nics: Counter[Hashable] = Counter()
    for at, room in free_nics(states, places, nic).items():
        nics[places[at].area(distance)] += room
    del nics[None]
    total = 0
    for state, place in zip(states, places, strict=True):
        room = state.room(profile)
        if not place.is_nic:
            room = min(room, nics[place.area(distance)])
            nics[place.area(distance)] -= room
        total += room
    return total


def _nic_profiles(fleet: Fleet, host: Host) -> set[str]:
    cards = zip(card_states(fleet, host), places_of(host), strict=True) if host.record.topology else ()
    return {nic_profile_of(state) for state, place in cards if place.is_nic}


@fixed
def _has_nic(index: HostIndex, host: Host, nic: str | None) -> float:
    profiles = _nic_profiles(index.fleet, host)
    return nic in profiles if nic else bool(profiles)


@dataclass(frozen=True)
class _HasNearNics(RoomTest):
    """A host that lacks the GPUs themselves is left to the rule on slots, which can say more about it."""

    cause = "nic"

    profile: str
    count: int
    within: Distance
    nic: str | None

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        lacks_gpus = index.column(measures.room, self.profile)[rows] < self.count
        allowed: Mask = lacks_gpus | (self._column(index)[rows] >= self.count)
        return allowed

    def allows_row(self, index: HostIndex, row: int) -> bool:
        host = index.host(row)
        if _room(index, host, self.profile, self.within, self.nic) >= self.count:
            return True
        return measures.room(index, host, self.profile) < self.count

    def is_met_by_credit(self, index: HostIndex, request: ClaimRequest, row: int) -> bool:
        return bool(request.credit.devices)

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        yield Allowance(("near", self.profile, self.within, self.nic), [self._column(index)], (self.count,))

    def words(self) -> str:
        gpus = (
            f"no free {self.profile}" if self.count == 1 else f"fewer than {self.count} free {self.profile}"
        )
        return f"has {gpus} with a free {self.nic or 'NIC'} {_WHERE[self.within]}"

    def title(self) -> str:
        return f"Having a {self.nic or 'NIC'} for each GPU {_WHERE[self.within]}"

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        lacking = failed & (index.column(_has_nic, self.nic) == 0)
        yield Blame("no_nic", f"offers no {self.nic or 'NIC'}", lacking)
        yield Blame(self.cause, self.words(), failed)

    def misspelling(self, index: HostIndex) -> str:
        if self.nic is None or index.column(_has_nic, self.nic).any():
            return ""
        rows = np.flatnonzero(index.column(_has_nic, None))[:100].tolist()
        known = sorted({name for row in rows for name in _nic_profiles(index.fleet, index.host(row))})
        return did_you_mean(self.nic, known) or (f" The NICs are {', '.join(known[:8])}." if known else "")

    def distance(self, index: HostIndex) -> Floats:
        distances: Floats = 1 - 0.5 * index.column(_has_nic, None)
        return distances

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation:
        locality = request.demand.locality or ANYWHERE
        looser: list[tuple[str, Distance, str | None]] = [
            ("ask for NICs on the GPU's NUMA node (near_nic: node)", "node", self.nic),
            ("ask for any NIC", self.within, None),
        ]
        words = "ask for no NIC"
        changed = replace(locality, near_nic=None, nic_profile=None)
        for advice, within, nic in looser:
            if _room(index, index.host(row), self.profile, within, nic) >= self.count:
                words = advice
                changed = replace(locality, near_nic=within, nic_profile=nic)
                break
        return Relaxation(
            words, replace(request, demand=with_locality(without_locality(request.demand), changed))
        )

    def _column(self, index: HostIndex) -> Floats:
        return index.column(_room, self.profile, self.within, self.nic)


@lru_cache(maxsize=4096)
def _conditions(demand: Demand) -> list[_HasNearNics]:
    locality = demand.locality or ANYWHERE
    if locality.near_nic is None:
        return []
    return [
        _HasNearNics(*wanted, locality.near_nic, locality.nic_profile) for wanted in demand.devices.items()
    ]


def _fault(host: Host, end: Holding, demand: Demand) -> str | None:
    locality = demand.locality or ANYWHERE
    if locality.near_nic is None:
        return None
    for gpu, nic, distance in pairs_of(host, end.devices):
        is_near = distance in ("switch", locality.near_nic)
        if nic is None or not is_near or locality.nic_profile not in (None, nic.profile):
            wanted = f"{locality.nic_profile or 'NIC'} {_WHERE[locality.near_nic]}"
            return f"The {gpu.profile} on card {gpu.card} of {host.name} has no {wanted}."
    return None


@register
class NearNics(Rule):
    order = 84

    def concerns(self, demand: Demand) -> bool:
        return demand.locality is not None

    def breach(self, write: Write) -> Breach | None:
        for host, end, demand in new_ends(write, self.concerns):
            if fault := _fault(host, end, demand):
                return Breach("nic", fault, host.uuid)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return _conditions(request.demand) if request.demand.locality else ()

    def host_violations(self, fleet: Fleet, host: Host) -> Iterator[Violation]:
        for claim, end, demand in ends_with_devices(fleet, host):
            if fault := _fault(host, end, demand):
                yield Violation("nic", fault, (host.name,), (claim.label,))
