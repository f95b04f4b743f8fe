"""In a fleet with fabrics, a claim prefers the host where it lies within a set and breaks the smallest.

Of NVSwitch boards that are equal in that, it prefers the one with the most VMs, which is the least likely to
empty and so to take a large claim anyway.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from earmark import limits
from earmark.core.cards.fabric import Links, States, least_broken, links_of, sets_for
from earmark.core.cards.states import card_states
from earmark.core.index import Floats, HostIndex
from earmark.core.index.card_kinds import by_use_of_cards
from earmark.core.model import Demand, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.contract import Condition, Rule, register
from earmark.core.rules.fabric import Entries, entries_of, whole_among

# All the VMs counted weigh less than one card, and any score less than one VM. Together they stay below 1.
_SCATTERED = limits.CARDS_IN_HOST + 1
_CARD = 1 / (_SCATTERED + 2)
_VMS_COUNTED = 8
_VM = _CARD / (_VMS_COUNTED + 1)
_SCORE = _VM * 0.99


@by_use_of_cards
def _cost(index: HostIndex, host: Host, entries: Entries, packs: bool) -> float:
    links = links_of(host)
    if links is None:
        whole = {card.model for card in host.cards}
        is_scattered = sum(entry.devices for entry in entries if entry.profile in whole) > 1
        return _SCATTERED * _CARD * is_scattered
    cards_broken = _cards_broken(links, card_states(index.fleet, host), entries)
    return cards_broken * _CARD if packs or cards_broken == _SCATTERED else 0


@lru_cache(maxsize=1 << 14)
def _cards_broken(links: Links, states: States, entries: Entries) -> int:
    """The size of the largest unused set that the devices would break and not fill."""
    whole = whole_among(links, entries)
    count = sum(devices for _, devices in whole)
    if count > 1 or (whole and links.strict):
        sets = sets_for(links, states, whole, links.strict)
        if not sets:
            return _SCATTERED
        broken = sets[0][0]
    else:
        devices = tuple((entry.profile, entry.devices) for entry in entries)
        broken = least_broken(links, states, range(len(states)), devices)
    return broken[0] if broken and broken[0] > max(count, 1) else 0


def _lack_of_vms(index: HostIndex, host: Host) -> float:
    links = links_of(host)
    if links is None or not links.strict:
        return 0
    claims = index.fleet.claims_on(host.uuid) if host.uuid in index.fleet.devices else ()
    return _VM * max(_VMS_COUNTED - sum([bool(claim.devices_on(host.uuid)) for claim in claims]), 0)


@dataclass(frozen=True)
class _KeepsSetsWhole(Condition):
    """It outweighs the ranking's score, and any soft group outweighs it. A moving claim's `home` is free."""

    cause = "fabric"
    binds = False

    entries: Entries
    packs: bool
    home: str | None

    def weigh(self, index: HostIndex, ranks: Floats) -> None:
        costs = index.column(_cost, self.entries, self.packs)
        row = index.rows.get(self.home or "")
        at_home = 0.0 if row is None else ranks.item(row)
        ranks *= _SCORE
        ranks += costs
        if self.packs:
            ranks += index.column(_lack_of_vms)
        if row is not None:
            ranks[row] = at_home


@register
class WholeSets(Rule):
    # It rescales the scores, so it comes before any rule that adds to them.
    order = 0
    judges = ()

    def concerns(self, demand: Demand) -> bool:
        return demand.most_devices > 0

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        if not fleet.fabrics or not (entries := entries_of(request.demand)):
            return ()
        return (_KeepsSetsWhole(entries, request.ranking != "spread", request.credit.host),)
