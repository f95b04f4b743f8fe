"""What a claim counts for: an exact amount for each resource class, each card model, and all GPUs."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from earmark.core.cards.geometry import Geometry
from earmark.core.cards.states import geometries
from earmark.core.model import Allocations, Card, Claim, Device, Fleet, Holding, Host
from earmark.core.model.topology import also_counts_as

GPU = "GPU"
# Amounts are counted in parts this small, so that a slice of any built-in card is a whole number of them.
# Whatever is not becomes a Fraction, which is as exact and only slower.
UNIT = 2**8 * 3**2 * 5**3 * 7 * 47
Amount = int | Fraction
ByKey = Mapping[str, Amount]

_LARGEST_DENOMINATOR = 10**6
_NOT_A_GPU = re.compile(
    r"(?i)\b(?:nic|eth|ib|ssd|qat|dpu|hba)(?![a-z])|\b(?:cx-?\d|e8[13]0|xx?[lv]?710|15b3)"
    r"|connectx|bluefield|mellanox|ethernet|infiniband|nvme|fpga|alveo"
)
_GPU_WITH_VFS = re.compile(r"(?i)gpu|\b(?:mi\d|v\d{3}|s7150|flex|arc|instinct|radeon|1002|10de)")


class Share(NamedTuple):
    """What one device counts for."""

    model: str
    amount: Amount
    is_gpu: bool = True

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.model, GPU) if self.is_gpu and self.model != GPU else (self.model,)

    @property
    def amounts(self) -> ByKey:
        return dict.fromkeys(self.keys, self.amount)


def exact(number: float) -> Amount:
    """The amount that a person means: 0.1 is a tenth, and 0.3333333333333333 a third."""
    if number == int(number):
        return int(number) * UNIT
    return _simplest(Fraction(number).limit_denominator(_LARGEST_DENOMINATOR) * UNIT)


def exact_amounts(quota: Mapping[str, float]) -> ByKey:
    """Many projects have the same quota, and share one answer."""
    return _exact_amounts(tuple(quota.items()))


@lru_cache(maxsize=1024)
def _exact_amounts(pairs: tuple[tuple[str, float], ...]) -> ByKey:
    return interned({key: exact(amount) for key, amount in pairs})


def shown(amount: Amount) -> float:
    """As a person reads it. A whole number stays an integer."""
    return int(amount // UNIT) if amount % UNIT == 0 else float(amount / UNIT)


def is_gpu(host: Host, card: Card) -> bool:
    topology = host.record.topology
    return _is_named_like_a_gpu(card.model, card.mode) and not (topology and card.address in topology.nics)


@lru_cache(maxsize=1024)
def _is_named_like_a_gpu(model: str, mode: str) -> bool:
    """Often nothing else tells it from a NIC or a disk. Most cards that are split into VFs are NICs."""
    if mode == "vf":
        return bool(_GPU_WITH_VFS.search(model))
    return not _NOT_A_GPU.search(model)


def shares_on(fleet: Fleet, host: Host) -> Iterable[tuple[Card, Mapping[str, Share]]]:
    """Each of a host's cards, with what each of its profiles counts for."""
    for card, geometry in zip(host.cards, geometries(fleet, host), strict=True):
        yield card, _shares(geometry, card.model, is_gpu(host, card))


def claim_amounts(fleet: Fleet, claim: Claim) -> ByKey:
    """A claim that is in two places counts once, for the larger amount under each key."""
    if claim.move is None and not claim.left:
        return holding_amounts(fleet, claim.holding)
    ends = _split_by_evacuation(fleet, claim) if claim.left else claim.ends
    return largest(holding_amounts(fleet, end) for end in ends)


def holding_amounts(fleet: Fleet, holding: Holding) -> ByKey:
    """Equal answers are one object, which must not be changed."""
    resources = tuple([pair for amounts in holding.allocations.values() for pair in amounts.items()])
    return _amounts(resources, shares_of(fleet, holding))


def shares_of(fleet: Fleet, holding: Holding) -> tuple[Share, ...]:
    if holding.devices:
        return tuple([_share_of(fleet, holding.host, device) for device in holding.devices])
    if holding.host is None and fleet.bound:
        return tuple(_bound_shares(fleet, holding.allocations))
    return ()


def largest(several: Iterable[ByKey]) -> ByKey:
    most: dict[str, Amount] = {}
    for amounts in several:
        for key, amount in amounts.items():
            most[key] = max(amount, most.get(key, 0))
    return most


def smallest(several: Sequence[ByKey]) -> ByKey:
    """What all of them have at the least."""
    if not several:
        return {}
    return {key: least for key in several[0] if (least := min(amounts.get(key, 0) for amounts in several))}


def resource_amounts(resources: Iterable[tuple[str, int]]) -> dict[str, Amount]:
    """Dedicated cores and huge pages are also vCPUs and memory, so they are no way round a limit on those."""
    amounts: dict[str, Amount] = {}
    for resource, amount in resources:
        add_to(amounts, {resource: amount * UNIT})
        if other := also_counts_as(resource):
            add_to(amounts, {other[0]: other[1] * amount * UNIT})
    return amounts


def interned(amounts: ByKey) -> dict[str, Amount]:
    """Every claim looks its keys up at each level of the tree, and the very same string is found soonest."""
    return {sys.intern(key): amount for key, amount in amounts.items()}


def add_to(totals: dict[str, Amount], amounts: ByKey, times: int = 1) -> None:
    """A total that comes to nothing is left out."""
    for key, amount in amounts.items():
        if total := totals.get(key, 0) + times * amount:
            totals[key] = total
        else:
            totals.pop(key, None)


@lru_cache(maxsize=8192)
def _amounts(resources: tuple[tuple[str, int], ...], shares: tuple[Share, ...]) -> ByKey:
    amounts = resource_amounts(resources)
    for share in shares:
        add_to(amounts, share.amounts)
    return interned(amounts)


@lru_cache(maxsize=4096)
def _shares(geometry: Geometry, model: str, gpu: bool) -> Mapping[str, Share]:
    return {
        profile: Share(model, _simplest(Fraction(cut.size * UNIT, geometry.slots or 1)), gpu)
        for profile, cut in geometry.cuts.items()
    }


def _share_of(fleet: Fleet, root: str | None, device: Device) -> Share:
    if root is not None and root in fleet.trees:
        host = fleet.host(root)
        for place, card in enumerate(host.cards):
            if card.address == device.card:
                shares = _shares(geometries(fleet, host)[place], card.model, is_gpu(host, card))
                if device.profile in shares:
                    return shares[device.profile]
    return _share_without_card(fleet, device.profile)


def _share_without_card(fleet: Fleet, profile: str) -> Share:
    """A device goes on counting after its card was taken out of the host, or was cut another way."""
    for name in sorted(fleet.models):
        for layout in fleet.models[name].layouts.values():
            for each in layout.profiles:
                if each.name == profile:
                    return Share(name, _simplest(Fraction(each.size * UNIT, layout.slots * each.shares)))
    if profile.endswith("-VF"):
        return Share(profile.removesuffix("-VF"), 0, is_gpu=False)
    return Share(profile, UNIT, _is_named_like_a_gpu(profile, "passthrough"))


def _bound_shares(fleet: Fleet, allocations: Allocations) -> Iterable[Share]:
    """The devices that a Placement consumer's allocations are, on cards that were bound to its providers."""
    for uuid, amounts in allocations.items():
        provider = fleet.providers.get(uuid)
        if provider is None or provider.root not in fleet.providers:
            continue
        host = fleet.host(provider.root)
        if host.bound is None:
            continue
        for bound, (_, shares) in zip(host.bound.cards, shares_on(fleet, host), strict=True):
            for binding in bound.bindings:
                if binding.provider == provider.name and (share := shares.get(binding.profile)):
                    yield share._replace(amount=share.amount * amounts.get(binding.resource, 0))


def _split_by_evacuation(fleet: Fleet, claim: Claim) -> list[Holding]:
    ends: dict[str | None, Allocations] = {}
    for uuid, amounts in claim.holding.allocations.items():
        provider = fleet.providers.get(uuid)
        end = provider.root if provider is not None and provider.root in claim.left else None
        ends.setdefault(end, {})[uuid] = amounts
    return [Holding(None, allocations) for allocations in ends.values()]


def _simplest(amount: Fraction) -> Amount:
    return amount.numerator if amount.denominator == 1 else amount
