"""Room that is held for a request or a booking goes only to claims that cannot delay it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from earmark.core.model import Claim, Fleet, Holding
from earmark.core.model.request import ALONE, ClaimRequest
from earmark.core.quota import Charge, usage_of
from earmark.core.rules.capacity import lent_classes
from earmark.core.rules.contract import Breach, Condition, Nowhere, Rule, Unknown, Violation, Write, register
from earmark.core.rules.groups import condition_of, groups_of
from earmark.core.rules.held.quota import held_overrun
from earmark.core.rules.held.room import CAUSE, LeavesHeldRoom, comer_of, room_breach, until_of

_QUOTA_WORDS = "would leave its project too little quota for a booking, or for a request that is evicting"


@dataclass(frozen=True)
class _LacksQuota(Nowhere):
    cause = CAUSE

    def words(self) -> str:
        return _QUOTA_WORDS

    def title(self) -> str:
        return "Quota that is booked"


@register
class HeldRoom(Rule):
    order = 90

    def breach(self, write: Write) -> Breach | None:
        if not write.fleet.holds or not write.claims:
            return None
        claim = max(write.claims, key=until_of)
        old = write.fleet.claims.get(claim.uuid)
        if old is not None and until_of(claim) > until_of(old):
            return _lengthening_breach(write.fleet, old, claim)
        for host, added in write.gains.items():
            if breach := room_breach(write.fleet, host, claim, write.draws, added):
                return breach
        return _seat_breach(write, claim) or _quota_breach(write.fleet, claim, old)

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        return tuple(_conditions(fleet, request)) if fleet.holds else ()

    def fleet_violations(self, fleet: Fleet) -> Iterator[Violation]:
        """No move would mend these, so they are not those of a host."""
        for claim in map(fleet.claims.__getitem__, fleet.line.noticed):
            if claim.eviction is not None and claim.eviction.overdue:
                detail = f"Claim {claim.label!r} has overstayed its notice. {claim.eviction.why}"
                hosts = tuple(host.name for host in fleet.hosts_of(claim))
                yield Violation("overstay", detail, hosts, (claim.label,), project=claim.project)
        for name in fleet.line.troubled:
            request = fleet.requests[name]
            roots = fleet.holds[name].roots if name in fleet.holds else ()
            hosts = tuple(sorted(fleet.providers[root].name for root in roots if root in fleet.providers))
            detail = f"Booking {name!r} cannot be kept. {request.trouble}"
            yield Violation("booking", detail, hosts, (), project=request.project)


def _conditions(fleet: Fleet, request: ClaimRequest) -> Iterator[Condition]:
    claim = request.claim
    demand = request.demand
    until = until_of(claim)
    whose = (until, comer_of(claim, request.moves), request.credit.host, len(fleet.line.holds_on))
    lent = lent_classes(fleet, request) if fleet.sharers else ()
    for resource, amount in demand.resources.items():
        if resource not in lent:
            yield LeavesHeldRoom(resource, False, amount, *whose)
    for profile, count in demand.devices.items():
        yield LeavesHeldRoom(profile, True, count, *whose)
    if any(name in fleet.line.holds_in for name in claim.groups):
        # A hold has a seat in one of the claim's groups. Only `take` can tell which hosts that closes.
        yield Unknown()
    if _holds_quota(fleet, claim) and not request.moves:
        least = Charge(claim.project, not claim.preemptible, usage_of(fleet).least_amounts(demand))
        if held_overrun(fleet, least, until):
            yield _LacksQuota()


def _lengthening_breach(fleet: Fleet, old: Claim, claim: Claim) -> Breach | None:
    """A claim that is to stay longer is judged as if it arrived now."""
    draws = {(uuid, name): n for uuid, amounts in claim.charges.items() for name, n in amounts.items()}
    gains = {host: list(claim.devices_on(host.uuid)) for host in fleet.hosts_of(claim)}
    with fleet.trial():
        fleet.remove(old)
        return HeldRoom().breach(Write(fleet, "grant", (), [claim], draws, gains, (), ALONE))


def _seat_breach(write: Write, claim: Claim) -> Breach | None:
    fleet = write.fleet
    names = [name for name in claim.groups if name in fleet.line.holds_in and name not in write.waived]
    for group in groups_of(fleet, names):
        if not group.hard:
            continue
        with fleet.trial():
            for member in _held_members(fleet, group.name, claim):
                fleet.put(member)
            condition = condition_of(fleet, group, claim, write.joint)
            for host in fleet.hosts_of(claim):
                if host in write.gains and not condition.admits(host):
                    detail = f"{host.name} would break group {group.name!r} for members that have room held."
                    return Breach(CAUSE, detail, host.uuid, group=group.name)
    return None


def _held_members(fleet: Fleet, group: str, claim: Claim) -> Iterator[Claim]:
    """Stand-ins for the members that are to come while the claim is there."""
    for hold in [fleet.holds[name] for name in fleet.line.holds_in[group]]:
        overlaps = hold.start < until_of(claim) and claim.created_at < hold.until
        if not overlaps or (hold.lends and claim.preemptible):
            continue
        for number, place in enumerate(hold.places):
            if group in place.groups and place.holding.host in fleet.trees:
                seat = Holding(place.holding.host, {})
                yield Claim(f"{hold.request}/{number}", seat, groups=(group,), partitions=place.partitions)


def _holds_quota(fleet: Fleet, claim: Claim) -> bool:
    holds_for = fleet.line.holds_for
    is_held = "victims" in holds_for or "booking" in holds_for
    return is_held and bool(fleet.projects) and claim.native and claim.supposed != "later"


def _quota_breach(fleet: Fleet, claim: Claim, old: Claim | None) -> Breach | None:
    if not _holds_quota(fleet, claim):
        return None
    usage = usage_of(fleet)
    charge = usage.charge_of(claim)
    if old is not None:
        if claim.move is None or claim.move.demand == old.demand:
            return None
        had = usage.charge_of(old).amounts
        more = {key: n - had.get(key, 0) for key, n in charge.amounts.items() if n > had.get(key, 0)}
        charge = charge._replace(amounts=more)
    if held_overrun(fleet, charge, until_of(claim)) is None:
        return None
    return Breach(CAUSE, f"The claim {_QUOTA_WORDS}.", claim.ends[-1].host or "")
