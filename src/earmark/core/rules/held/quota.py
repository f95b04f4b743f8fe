"""A booking, and a request that is evicting others, hold their project's quota as they hold their room."""

import math
from collections.abc import Iterator, Sequence

from earmark.core.model import Claim, Fleet
from earmark.core.model.queue import Hold
from earmark.core.quota import Amount, Charge, Overrun, Usage, holding_amounts, usage_of
from earmark.core.quota.amounts import add_to

_LEAVERS_BETWEEN_LOOKS = 32


class _Charges:
    """Many charges as a few: one for each project's firm claims, and one for its others."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str | None, bool], dict[str, Amount]] = {}

    def add(self, charge: Charge, times: int = 1) -> None:
        add_to(self._sums.setdefault((charge.project, charge.is_firm), {}), charge.amounts, times)

    def all(self) -> list[Charge]:
        return [Charge(*whose, amounts) for whose, amounts in self._sums.items() if amounts]


def charge_of_hold(fleet: Fleet, hold: Hold) -> Charge:
    amounts: dict[str, Amount] = {}
    for place in hold.places:
        add_to(amounts, holding_amounts(fleet, place.holding))
    return Charge(hold.project, not hold.preemptible, amounts)


def held_overrun(fleet: Fleet, charge: Charge, until: float, since: float | None = None) -> Overrun | None:
    """The bound that a claim would take its project past when some hold begins, if it stays `until` then.

    With `since`, the claim is itself a booking, and its own start is looked at too.
    """
    usage = usage_of(fleet)
    if not _has_a_bound(usage, charge):
        return None
    holds = _holds_before(fleet, until, since)
    coming = _Charges()
    for _, held in holds:
        coming.add(held)
    sweep = _Sweep(fleet, usage, charge)
    if sweep.overrun(coming, lent=False) is None:
        return None
    starts = {hold.start for hold, _ in holds if since is None or hold.start > since}
    for start in sorted(starts if since is None else {since, *starts}):
        if sweep.leave_by(start, coming):
            return None
        active = [(hold, held) for hold, held in holds if hold.start <= start < hold.until]
        lent = start == since or all(hold.lends for hold, _ in active if hold.start == start)
        if lent and not charge.is_firm and since is None:
            continue
        if overrun := sweep.overrun_beside(active, lent=lent):
            return overrun
    return None


def _has_a_bound(usage: Usage, charge: Charge) -> bool:
    if charge.is_firm and any(key in usage.tallies.guaranteed for key in charge.amounts):
        return True
    return any(key in charge.amounts for tally in usage.of(charge.project).upwards() for key in tally.limit)


def _holds_before(fleet: Fleet, until: float, since: float | None) -> list[tuple[Hold, Charge]]:
    holds_for = fleet.line.holds_for
    holds = (fleet.holds[name] for purpose in ("victims", "booking") for name in holds_for.get(purpose, ()))
    after = -math.inf if since is None else since
    return [
        (hold, charge_of_hold(fleet, hold)) for hold in holds if hold.start < until and hold.until > after
    ]


class _Sweep:
    """The use of quotas as time goes on and claims end."""

    def __init__(self, fleet: Fleet, usage: Usage, charge: Charge) -> None:
        self._fleet = fleet
        self._usage = usage
        self._charge = charge
        self._gone: set[str] = set()
        self._left = _Charges()
        self._by = -math.inf

    def leave_by(self, time: float, coming: _Charges) -> bool:
        """Let claims end. True as soon as there is room for the claim beside all the holds together."""
        for claim in self._ending_by(time):
            self._leave(claim)
            if not len(self._gone) % _LEAVERS_BETWEEN_LOOKS and self.overrun(coming, lent=False) is None:
                return True
        self._by = time
        return False

    def overrun_beside(self, holds: Sequence[tuple[Hold, Charge]], *, lent: bool) -> Overrun | None:
        active = _Charges()
        for hold, held in holds:
            if not (lent and hold.borrows):
                active.add(held)
            for uuid in self._fleet.line.victims.get(hold.request, ()):
                self._leave(self._fleet.claims[uuid])
        return self.overrun(active, lent=lent)

    def overrun(self, holds: _Charges, *, lent: bool) -> Overrun | None:
        """Only one that the claim brings about, or deepens."""
        added = holds.all()
        removed = self._left.all()
        if lent:
            removed = [charge for charge in removed if charge.is_firm] + list(self._borrowed())
        # The claim comes first, so that the first bound to be passed is one of its own.
        found = self._usage.overrun([self._charge, *added], removed)
        return None if found is None or found == self._usage.overrun(added, removed) else found

    def _ending_by(self, time: float) -> Iterator[Claim]:
        for alarm in self._fleet.line.alarms_from(self._by):
            if alarm.at > time:
                return
            if alarm.kind == "claim":
                yield self._fleet.claims[alarm.key]

    def _leave(self, claim: Claim) -> None:
        if claim.uuid not in self._gone and claim.leaves_at < math.inf:
            self._gone.add(claim.uuid)
            self._left.add(self._usage.charge_of(claim))

    def _borrowed(self) -> Iterator[Charge]:
        """All the preemptible claims that count against the limits over the claim's project."""
        counted: dict[str, Amount] = {}
        for tally in self._usage.of(self._charge.project).upwards():
            more = dict(tally.borrowed)
            add_to(more, counted, -1)
            counted = tally.borrowed
            yield Charge(tally.name, False, more)
