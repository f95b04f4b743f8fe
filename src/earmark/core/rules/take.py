"""The one feasibility check."""

from collections.abc import Collection, Sequence

from earmark.core.cards.bound import BoundHost
from earmark.core.cards.states import card_states, device_fault, devices_on
from earmark.core.model import Claim, Device, Fleet, Host
from earmark.core.model.request import ALONE, JointMove
from earmark.core.rules.breach import Breach
from earmark.core.rules.capacity import capacity_breach, net_draws
from earmark.core.rules.groups import Standing


def take(
    fleet: Fleet,
    claims: Sequence[Claim],
    released: Sequence[Claim] = (),
    *,
    waived: Collection[str] = (),
    unit: JointMove = ALONE,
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
        (old.member, group, host.uuid) for old in olds for group in old.groups for host in fleet.hosts_of(old)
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
        for root in claim.hosts:
            added = [device for device in claim.devices_on(root) if (root, device) not in had]
            if added or root not in was_on:
                gains.setdefault(root, []).extend(added)
    for root, added in gains.items():
        host = fleet.host(root)
        if host.closed is not None:
            return Breach("closed", f"{host.name} is {host.closed}, and takes nothing new.", root)
        if added and (fault := device_fault(host, card_states(fleet, host), devices_on(fleet, host), added)):
            return Breach("card", fault, root)
        if host.bound is not None and (key := BoundHost(fleet, host).overfilled_by(draws)):
            return Breach("card", f"The card behind {fleet.providers[key[0]].name} is full.", *key)
    return None


def _group_breach(
    fleet: Fleet, claim: Claim, seated: set[tuple[str, str, str]], waived: Collection[str], unit: JointMove
) -> Breach | None:
    hosts = fleet.hosts_of(claim)
    for name in claim.groups:
        group = fleet.groups.get(name)
        if group is None or not group.hard or name in waived:
            continue
        judged: list[Host] = [host for host in hosts if (claim.member, name, host.uuid) not in seated]
        if group.policy == "affinity":
            judged = [host for host in judged if host.record.state != "down" and host.uuid not in claim.left]
            if unit.claims and claim.move is not None and claim.move.holding.host is not None:
                # One that stays where it is must still be where the rest are going.
                judged = [fleet.host(claim.move.holding.host)]
        standing = Standing(fleet, group, claim, unit)
        for host in judged:
            if not standing.admits(host):
                return Breach("group", f"{host.name} {standing.objection(host)}.", host.uuid, group=name)
    return None
