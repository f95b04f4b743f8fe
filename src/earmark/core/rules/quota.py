"""A project stays within its limits, and firm claims leave room for what other projects are guaranteed."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Selection
from earmark.core.index.hosts import fixed
from earmark.core.model import Claim, Demand, Fleet, Host
from earmark.core.model.demand import summed
from earmark.core.model.request import ClaimRequest
from earmark.core.quota import Charge, Overrun, Usage, shown, usage_of
from earmark.core.quota.amounts import Share, add_to, largest, shares_on
from earmark.core.rules.contract import Breach, Condition, Nowhere, Rule, Violation, Write, register
from earmark.errors import OverQuota, QuotaExcess

CAUSE = "quota"
_PROJECTS_NAMED = 5


def is_exempt(request: ClaimRequest) -> bool:
    """A move that asks for no more is never refused, though it may land on another model of card."""
    return request.moves and _asks_no_more(request.demand, request.claim.demand)


def _asks_no_more(new: Demand, old: Demand | None) -> bool:
    if old is None or new.is_open or (_wants_nics(new) and not _wants_nics(old)):
        return False
    pairs = ((new.resources, old.resources), (new.devices, old.devices))
    return all(amount <= had.get(name, 0) for wanted, had in pairs for name, amount in wanted.items())


def _wants_nics(demand: Demand) -> bool:
    return demand.locality is not None and demand.locality.near_nic is not None


def change_for(usage: Usage, requests: Iterable[ClaimRequest]) -> tuple[list[Charge], list[Charge]]:
    """The least that these requests add, wherever they land, and what they replace."""
    added = []
    removed = []
    for request in requests:
        claim = request.claim
        amounts = usage.least_amounts(request.demand)
        if request.moves:
            if is_exempt(request):
                continue
            removed.append(usage.charge_of(claim))
            amounts = largest((amounts, removed[-1].amounts))
        added.append(Charge(claim.project, not claim.preemptible, amounts))
    return added, removed


def quota_refusal(fleet: Fleet, requests: Sequence[ClaimRequest]) -> OverQuota | None:
    """The refusal for requests that are over quota even at the least that they could count for."""
    if not fleet.projects:
        return None
    usage = usage_of(fleet)
    overrun = usage.overrun(*change_for(usage, requests))
    return None if overrun is None else refusal_for(overrun)


def refusal_for(overrun: Overrun, hint: str = "") -> OverQuota:
    project, key, used, asked, limit = overrun
    return OverQuota.of(QuotaExcess(project, key, shown(used), shown(asked), shown(limit)), hint)


@dataclass(frozen=True)
class _IsPassed(Nowhere):
    """The request is over quota on every host."""

    cause = CAUSE

    key: str

    def words(self) -> str:
        return f"would take the project past its quota of {self.key}"

    def title(self) -> str:
        return f"The quota of {self.key}"

    def distance(self, index: HostIndex) -> float:
        return np.inf


@dataclass(frozen=True)
class _HasOtherModel(_IsPassed):
    """Several models offer the profile, and on some it counts for more than the quota allows.

    With `may_mix`, a host that has several of them is left to `take`.
    """

    profile: str
    within: tuple[Share, ...]
    beyond: tuple[Share, ...]
    may_mix: bool

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        def count(shares: tuple[Share, ...]) -> Floats:
            columns = (index.column(_offers, self.profile, share)[rows] for share in shares)
            return sum(columns, np.zeros(len(index))[rows])

        beyond = count(self.beyond)
        allowed: Mask = (count(self.within) > 0) | (beyond == 0) | ((beyond > 1) & self.may_mix)
        return allowed

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return tuple(card.model for card in host.cards)


@fixed
def _offers(index: HostIndex, host: Host, profile: str, share: Share) -> float:
    return any(shares.get(profile) == share for _, shares in shares_on(index.fleet, host))


def _by_model(usage: Usage, request: ClaimRequest, least: Charge) -> Iterator[Condition]:
    for profile, count in request.demand.devices.items():
        shares = usage.supply.offers.get(profile, ())
        if len(shares) < 2:
            continue
        overruns = {}
        for share in shares:
            amounts = dict(least.amounts)
            add_to(amounts, usage.least_for(profile), -count)
            add_to(amounts, share.amounts, count)
            if overrun := usage.overrun([least._replace(amounts=amounts)]):
                overruns[share] = overrun
        if overruns:
            key = next(iter(overruns.values())).key
            within = tuple(share for share in shares if share not in overruns)
            yield _HasOtherModel(key, profile, within, tuple(overruns), count > 1)


@register
class Quota(Rule):
    order = 15

    def breach(self, write: Write) -> Breach | None:
        if not write.fleet.projects:
            return None
        usage = usage_of(write.fleet)
        first = write.claims[0] if write.claims else None
        if first is None or first.supposed == "later":
            return None
        if first.native and not write.olds:
            overrun = usage.overrun([usage.charge_of(claim) for claim in write.claims])
        elif first.native:
            overrun = usage.overrun(*_change_of(usage, write))
        else:
            # Nova cannot borrow or wait, so only a limit that was set for its project refuses it.
            overrun = usage.tallies.overrun(*_change_of(usage, write), capacity=None)
        if overrun is None:
            return None
        place = next(iter(first.ends[-1].allocations), first.ends[-1].host or "")
        return Breach(CAUSE, refusal_for(overrun).detail, place)

    def conditions(self, fleet: Fleet, request: ClaimRequest) -> Iterable[Condition]:
        if not fleet.projects or request.claim.supposed == "later":
            return ()
        usage = usage_of(fleet)
        added, removed = change_for(usage, (request,))
        if not added:
            return ()
        if overrun := usage.overrun(added, removed):
            return (_IsPassed(overrun.key),)
        if usage.supply.ambiguous and not removed:
            return tuple(_by_model(usage, request, added[0]))
        return ()

    def fleet_violations(self, fleet: Fleet) -> Iterator[Violation]:
        if fleet.projects:
            usage = usage_of(fleet)
            yield from _limits_passed(fleet, usage)
            yield from _guarantees_not_kept(fleet, usage)


def _change_of(usage: Usage, write: Write) -> tuple[list[Charge], list[Charge]]:
    """What the write adds and replaces, leaving out the moves that ask for no more than they had."""
    added = []
    removed = []
    touched = {claim.uuid for claim in (*write.claims, *write.olds)}
    written: dict[str, list[Claim]] = {claim.member: [] for claim in write.olds}
    for claim in write.claims:
        written.setdefault(claim.member, []).append(claim)
    for member, claims in written.items():
        before = usage.claims_counted_as(member)
        if claims and before and all(_only_moves(before[0], claim) for claim in claims):
            continue
        if after := [*claims, *(claim for claim in before if claim.uuid not in touched)]:
            added.append(usage.joint_charge(after))
        if before:
            removed.append(usage.joint_charge(before))
    return added, removed


def _only_moves(old: Claim, new: Claim) -> bool:
    if (old.project, old.preemptible) != (new.project, new.preemptible):
        return False
    if new.move is not None:
        return _asks_no_more(new.move.demand, old.demand)
    if new.native:
        return new.holding == old.holding
    had = summed(old.holding.allocations.values())
    # An evacuated consumer holds as much again on the host that it has left.
    ends = 1 + max(len(new.left) - len(old.left), 0)
    return all(n <= ends * had.get(name, 0) for name, n in summed(new.holding.allocations.values()).items())


def _limits_passed(fleet: Fleet, usage: Usage) -> Iterator[Violation]:
    for name in fleet.projects:
        tally = usage.of(name)
        for key, limit in tally.limit.items() if tally.used else ():
            if (used := tally.used.get(key, 0)) > limit:
                detail = f"Project {name!r} uses {shown(used)} {key}, and its limit is {shown(limit)}."
                yield Violation("limit", detail, (), (), excess=shown(used - limit), project=name)


def _guarantees_not_kept(fleet: Fleet, usage: Usage) -> Iterator[Violation]:
    top = usage.of(None)
    for key in sorted(usage.tallies.guaranteed):
        total = top.drawn(key)
        capacity = usage.capacity.get(key, 0)
        if total <= capacity or not top.idle_below.get(key):
            continue
        short = sorted(name for name in fleet.projects if _is_short(usage, name, key))
        names = ", ".join(map(repr, short[:_PROJECTS_NAMED]))
        more = f" and {len(short) - _PROJECTS_NAMED} more" if len(short) > _PROJECTS_NAMED else ""
        detail = (
            f"Guarantees and firm claims come to {shown(total)} {key}, and the fleet has {shown(capacity)}. "
            f"It cannot give all that is guaranteed to {names}{more}."
        )
        project = short[0] if len(short) == 1 else None
        yield Violation("guarantee", detail, (), (), excess=shown(total - capacity), project=project)


def _is_short(usage: Usage, name: str, key: str) -> bool:
    tally = usage.of(name)
    return tally.guarantee.get(key, 0) > tally.firm(key)
