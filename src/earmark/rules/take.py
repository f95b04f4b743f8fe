"""The one feasibility check."""

from collections.abc import Collection, Sequence

from earmark.model import Claim, Device, Fleet, Site
from earmark.rules.bound import BoundSite
from earmark.rules.breach import Breach
from earmark.rules.capacity import capacity_breach, net_draws
from earmark.rules.cards import card_states, device_fault, devices_on
from earmark.rules.groups import ALONE, Standing, Unit


def take(
    fleet: Fleet,
    claims: Sequence[Claim],
    released: Sequence[Claim] = (),
    *,
    waived: Collection[str] = (),
    unit: Unit = ALONE,
    relabel: bool = False,
) -> Breach | None:
    """Write `claims` and remove `released`, or change nothing and say why not.

    Only what the write adds is judged, so a fleet that already breaks a rule can always get better.
    `waived` names hard groups to pass over. A `relabel` moves nothing in the world: capacity alone counts.
    """
    olds = [*released, *[fleet.claims[claim.uuid] for claim in claims if claim.uuid in fleet.claims]]
    draws = net_draws(olds, claims)
    breach = capacity_breach(fleet, olds, claims, draws)
    if breach is None and not relabel:
        breach = _host_breach(fleet, olds, claims, draws)
    if breach is not None:
        return breach

    seated = {
        (old.member, group, site.uuid) for old in olds for group in old.groups for site in fleet.sites_of(old)
    }
    mark = fleet.mark()
    for claim in released:
        fleet.remove(claim)
    for claim in claims:
        if claim.groups and not relabel and (breach := _group_breach(fleet, claim, seated, waived, unit)):
            fleet.undo(mark)
            return breach
        fleet.put(claim)
    return None


def _host_breach(
    fleet: Fleet, olds: Sequence[Claim], claims: Sequence[Claim], draws: dict[tuple[str, str], int]
) -> Breach | None:
    had = {(end.host, device) for old in olds for end in old.ends for device in end.devices}
    was_on = {end.host for old in olds for end in old.ends}
    # root -> the devices that it gains, for every root that gains anything
    gains: dict[str, list[Device]] = {
        fleet.providers[uuid].root: [] for (uuid, _), n in draws.items() if n > 0
    }
    for claim in claims:
        for host in claim.hosts:
            added = [device for device in claim.devices_on(host) if (host, device) not in had]
            if added or host not in was_on:
                gains.setdefault(host, []).extend(added)
    for root, added in gains.items():
        site = fleet.site(root)
        if site.closed is not None:
            return Breach("closed", f"{site.name} is {site.closed}, and takes nothing new.", root)
        if added and (fault := device_fault(site, card_states(fleet, site), devices_on(fleet, site), added)):
            return Breach("card", fault, root)
        if site.bound is not None and (key := BoundSite(fleet, site).overfilled_by(draws)):
            return Breach("card", f"The card behind {fleet.providers[key[0]].name} is full.", *key)
    return None


def _group_breach(
    fleet: Fleet, claim: Claim, seated: set[tuple[str, str, str]], waived: Collection[str], unit: Unit
) -> Breach | None:
    sites = fleet.sites_of(claim)
    for name in claim.groups:
        group = fleet.groups.get(name)
        if group is None or not group.hard or name in waived:
            continue
        judged: list[Site] = [site for site in sites if (claim.member, name, site.uuid) not in seated]
        if group.policy == "affinity":
            judged = [site for site in judged if site.host.state != "down" and site.uuid not in claim.left]
            if unit.claims and claim.move is not None and claim.move.holding.host is not None:
                # One that stays where it is must still be where the rest are going.
                judged = [fleet.site(claim.move.holding.host)]
        standing = Standing(fleet, group, claim, unit)
        for site in judged:
            if not standing.admits(site):
                return Breach("group", f"{site.name} {standing.objection(site)}.", site.uuid, group=name)
    return None
