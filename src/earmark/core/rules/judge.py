"""The one feasibility check."""

from collections.abc import Collection, Sequence

from earmark.core.model import Claim, Device, Fleet, Host
from earmark.core.model.request import ALONE, JointMove
from earmark.core.rules.contract import RULES, Breach, Rule, Write, WriteKind, rules_for


def take(
    fleet: Fleet,
    claims: Sequence[Claim],
    released: Sequence[Claim] = (),
    *,
    kind: WriteKind = "grant",
    waived: Collection[str] = (),
    joint: JointMove = ALONE,
) -> Breach | None:
    """Write `claims` and remove `released`, or change nothing and say why not."""
    olds = [*released, *[fleet.claims[claim.uuid] for claim in claims if claim.uuid in fleet.claims]]
    draws = _draws(olds, claims)
    write = Write(fleet, kind, olds, claims, draws, _gains(fleet, olds, claims, draws), waived, joint)
    for rule in _judges_of(write):
        if kind in rule.judges and (breach := rule.breach(write)) is not None:
            return breach
    for claim in released:
        fleet.remove(claim)
    for claim in claims:
        fleet.put(claim)
    return None


def _judges_of(write: Write) -> Sequence[Rule]:
    if write.kind != "grant" or write.olds or len(write.claims) != 1:
        return RULES
    claim = write.claims[0]
    return RULES if claim.demand is None or claim.move is not None else rules_for(claim.demand).judging


def _draws(olds: Sequence[Claim], news: Sequence[Claim]) -> dict[tuple[str, str], int]:
    draws: dict[tuple[str, str], int] = {}
    for sign, claims in ((1, news), (-1, olds)):
        for claim in claims:
            for provider, amounts in claim.charges.items():
                for resource, amount in amounts.items():
                    draws[provider, resource] = draws.get((provider, resource), 0) + sign * amount
    return draws


def _gains(
    fleet: Fleet, olds: Sequence[Claim], news: Sequence[Claim], draws: dict[tuple[str, str], int]
) -> dict[Host, list[Device]]:
    providers = fleet.providers
    gains: dict[str, list[Device]] = {
        providers[uuid].root: [] for (uuid, _), draw in draws.items() if draw > 0 and uuid in providers
    }
    had = {(end.host, device) for old in olds for end in old.ends for device in end.devices}
    was_on = {end.host for old in olds for end in old.ends}
    for claim in news:
        for root in claim.hosts:
            added = [device for device in claim.devices_on(root) if (root, device) not in had]
            if added or root not in was_on:
                gains.setdefault(root, []).extend(added)
    return {fleet.host(root): added for root, added in gains.items()}
