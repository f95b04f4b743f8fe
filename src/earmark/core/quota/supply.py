"""What the fleet has of each key, and what each profile that it offers counts for."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from earmark.core.model import Fleet, Holding, Host
from earmark.core.model.topology import Locality
from earmark.core.quota.amounts import (
    UNIT,
    Amount,
    ByKey,
    Share,
    add_to,
    holding_amounts,
    is_gpu,
    resource_amounts,
    shares_on,
)


class _Contribution(NamedTuple):
    capacity: tuple[tuple[str, Amount], ...] = ()
    offers: tuple[tuple[str, Share], ...] = ()
    nics: tuple[tuple[str, Share], ...] = ()


_NONE = _Contribution()


class Supply:
    """A host that is down, and a card that has failed, count only for what claims still hold there.

    `offers` gives, for each profile, how many hosts offer it as each share, and `nics` the same for the NICs
    that can be given with a GPU. `impaired` has the roots whose part of `capacity` changes with their claims.
    """

    def __init__(self) -> None:
        self.capacity: dict[str, Amount] = {}
        self.offers: dict[str, Counter[Share]] = {}
        self.nics: Counter[tuple[str, Share]] = Counter()
        self.ambiguous: set[str] = set()  # the profiles that have several shares
        self.impaired: set[str] = set()
        self._hosts: dict[str, _Contribution] = {}

    def recount(self, fleet: Fleet, root: str) -> None:
        old = self._hosts.pop(root, _NONE)
        new = _NONE
        self.impaired.discard(root)
        if root in fleet.trees and root in fleet.providers:
            host = fleet.host(root)
            new = self._hosts[root] = _contribution(fleet, host)
            if host.record.state == "down" or any(card.closed == "failed" for card in host.cards):
                self.impaired.add(root)
        add_to(self.capacity, dict(old.capacity), -1)
        add_to(self.capacity, dict(new.capacity))
        if old.offers != new.offers:
            self._offer(old, -1)
            self._offer(new, 1)
        if old.nics != new.nics:
            self.nics += Counter(new.nics)
            self.nics -= Counter(old.nics)

    def near_nics(self, locality: Locality | None) -> list[Share]:
        """What the NIC that comes with each GPU may count for."""
        if locality is None or locality.near_nic is None:
            return []
        return [share for profile, share in self.nics if locality.nic_profile in (None, profile)]

    def takes_a_nic(self, profile: str) -> bool:
        """A device that is itself a NIC comes with no other."""
        return all(profile != nic for nic, _ in self.nics)

    def _offer(self, contribution: _Contribution, times: int) -> None:
        for profile, share in contribution.offers:
            hosts = self.offers.get(profile) or self.offers.setdefault(profile, Counter())
            hosts[share] += times
            if not hosts[share]:
                del hosts[share]
            (self.ambiguous.add if len(hosts) > 1 else self.ambiguous.discard)(profile)
            if not hosts:
                del self.offers[profile]


def _contribution(fleet: Fleet, host: Host) -> _Contribution:
    capacity: dict[str, Amount] = {}
    offers: dict[tuple[str, Share], None] = {}
    is_down = host.record.state == "down"
    for provider in host.providers:
        usage = fleet.usage(provider.uuid)
        totals = ((resource, inventory.capacity) for resource, inventory in provider.inventories.items())
        add_to(capacity, resource_amounts(usage.items() if is_down else totals))
    topology = host.record.topology
    nics: dict[tuple[str, Share], None] = {}
    seen = None
    for card, shares in shares_on(fleet, host):
        if topology and card.address in topology.nics:
            nics.update(dict.fromkeys(shares.items()))
        if is_down or card.closed == "failed":
            add_to(capacity, _held_on(fleet, host, card.address))
        else:
            add_to(capacity, Share(card.model, UNIT, is_gpu(host, card)).amounts)
        if shares is not seen:
            offers.update(dict.fromkeys(shares.items()))
            seen = shares
    return _shared(_Contribution(tuple(capacity.items()), tuple(offers), tuple(nics)))


def _held_on(fleet: Fleet, host: Host, card: str) -> ByKey:
    return holding_amounts(fleet, Holding(host.uuid, {}, fleet.devices.get(host.uuid, {}).get(card, ())))


@lru_cache(maxsize=1024)
def _shared(contribution: _Contribution) -> _Contribution:
    """Most hosts are like many others."""
    return contribution
