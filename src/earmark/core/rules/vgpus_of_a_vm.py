"""The vGPUs of one VM must be such as NVIDIA's driver starts together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from earmark.core.cards.one_vm import VgpuKind, clash
from earmark.core.cards.states import geometries
from earmark.core.index import HostIndex, Mask, Selection
from earmark.core.index.card_kinds import by_kind_of_cards
from earmark.core.model import Amounts, Demand, Device, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Blame, Breach, Condition, Relaxation, RoomTest, Rule, Write, register


def _clash_on(fleet: Fleet, host: Host, devices: Amounts) -> str | None:
    """Why no cards of the host could give these to one VM, however empty they were."""
    offers: dict[str, list[VgpuKind]] = {}
    cards = dict.fromkeys(geometries(fleet, host))
    for profile, _ in devices:
        kinds = [cut.kind for card in cards if (cut := card.cuts.get(profile)) and cut.most]
        if kinds and None not in kinds:
            offers[profile] = list(filter(None, kinds))
    reason = None
    for model in dict.fromkeys(kind.model for kinds in offers.values() for kind in kinds):
        chosen = [
            _kindest(offers[name], model) for name, count in devices if name in offers for _ in range(count)
        ]
        reason = clash(chosen)
        if reason is None:
            break
    return reason


def _kindest(kinds: list[VgpuKind], model: str) -> VgpuKind:
    """Cards of one model may have different limits, and a mask must not be stricter than any of them."""
    alike = [kind for kind in kinds if kind.model == model] or kinds
    roomiest = max(alike, key=lambda kind: kind.most_in_vm or np.inf)
    return roomiest._replace(alone=all(kind.alone for kind in alike))


@by_kind_of_cards
def _can_combine(index: HostIndex, host: Host, devices: Amounts) -> float:
    return host.bound is not None or _clash_on(index.fleet, host, devices) is None


@dataclass(frozen=True)
class _GoTogether(RoomTest):
    cause = "vgpu_mix"
    is_fixed = True

    devices: Amounts

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        allowed: Mask = index.column(_can_combine, self.devices)[rows] != 0
        return allowed

    def allows_row(self, index: HostIndex, row: int) -> bool:
        return bool(_can_combine(index, index.host(row), self.devices))

    def title(self) -> str:
        return "The vGPUs that one VM can have"

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        reason = _clash_on(index.fleet, index.host(int(failed.argmax())), self.devices)
        yield Blame(self.cause, f"could not start it: {reason}", failed)

    def relax(self, index: HostIndex, request: ClaimRequest, row: int) -> Relaxation:
        """Keep as many of each profile, in turn, as go with those before it."""
        host = index.host(row)
        kept: Amounts = ()
        demand = request.demand
        changes = []
        for profile, wanted in self.devices:
            counts = range(wanted, 0, -1)
            count = next((n for n in counts if not _clash_on(index.fleet, host, (*kept, (profile, n)))), 0)
            kept = (*kept, (profile, count)) if count else kept
            if count < wanted:
                demand = demand.with_less(profile, count)
                changes.append(f"ask for {count} {profile}" if count else f"leave out the {profile}")
        return Relaxation(" and ".join(changes), replace(request, demand=demand))


def _kinds(fleet: Fleet, host: Host, devices: Iterable[Device]) -> list[VgpuKind]:
    cuts = {card.address: each.cuts for card, each in zip(host.cards, geometries(fleet, host), strict=True)}
    found = (cuts.get(device.card, {}).get(device.profile) for device in devices)
    return [cut.kind for cut in found if cut is not None and cut.kind is not None]


@register
class VgpusGoTogether(Rule):
    order = 78

    def concerns(self, demand: Demand) -> bool:
        return demand.most_devices > 1

    def breach(self, write: Write) -> Breach | None:
        for end in (end for claim in write.claims for end in claim.ends if len(end.devices) > 1):
            host = write.fleet.host(end.host or "")
            is_new = not set(end.devices).isdisjoint(write.gains.get(host, ()))
            if is_new and (reason := clash(_kinds(write.fleet, host, end.devices))):
                return Breach("vgpu_mix", f"{host.name} could not start it: {reason}.", host.uuid)
        return None

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        devices = request.demand.devices
        # A VM that has such a mix already may keep it through a resize.
        if sum(devices.values()) < 2 or (request.moves and not request.avoid):
            return ()
        return (_GoTogether(tuple(devices.items())),)
