"""A booking, and a request that is evicting others, hold their project's quota as they hold their room."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from earmark.core.model import Claim, Fleet
from earmark.core.model.queue import Hold
from earmark.core.quota import Amount, Charge, Overrun, Usage, holding_amounts, usage_of
from earmark.core.quota.amounts import add_to, largest

_LEAVERS_BETWEEN_LOOKS = 32


class _Charges:
    """Many charges as a few: one for each project's firm claims, and one for its others."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str | None, bool], dict[str, Amount]] = {}

    def add(self, charge: Charge, times: int = 1) -> None:
        add_to(self._sums.setdefault((charge.project, charge.is_firm), {}), charge.amounts, times)

    def raise_to(self, other: "_Charges", like: Charge) -> None:
        whose = (like.project, like.is_firm)
        self._sums[whose] = dict(largest((self._sums.get(whose, {}), other._sums[whose])))

    def all(self) -> list[Charge]:
        return [Charge(*whose, amounts) for whose, amounts in self._sums.items() if amounts]


def charge_of_hold(fleet: Fleet, hold: Hold) -> Charge:
    amounts: dict[str, Amount] = {}
    for place in hold.places:
        add_to(amounts, holding_amounts(fleet, place.holding))
    return Charge(hold.project, not hold.preemptible, amounts)


class _Step(NamedTuple):
    """A hold begins (1) or ends (-1)."""

    at: float
    sign: int
    hold: Hold
    charge: Charge


class _Held:
    """All the quota that is held, in the order of time. `peak` is each project's most at any one time."""

    def __init__(self, fleet: Fleet) -> None:
        holds_for = fleet.line.holds_for
        holds = [
            fleet.holds[name] for purpose in ("victims", "booking") for name in holds_for.get(purpose, ())
        ]
        charges = [(hold, charge_of_hold(fleet, hold)) for hold in holds]
        steps = [_Step(hold.start, 1, hold, charge) for hold, charge in charges]
        steps += [_Step(hold.end, -1, hold, charge) for hold, charge in charges if hold.end is not None]
        self.steps = sorted(steps, key=lambda step: step[:2])
        self.peak = _Charges()
        active = _Charges()
        for step in self.steps:
            active.add(step.charge, step.sign)
            self.peak.raise_to(active, step.charge)


def held_overrun(fleet: Fleet, charge: Charge, until: float, since: float | None = None) -> Overrun | None:
    """The bound that a claim would take its project past when some hold begins, if it stays `until` then.

    With `since`, the claim is itself a booking, and its own start is looked at too.
    """
    usage = usage_of(fleet)
    if not _has_a_bound(usage, charge):
        return None
    held = fleet.line.held_quota
    if not isinstance(held, _Held):
        held = fleet.line.held_quota = _Held(fleet)
    sweep = _Sweep(fleet, usage, charge)
    if sweep.overrun(held.peak.all(), lent=False) is None:
        return None
    for start, lent in _starts(held.steps, sweep, until, since):
        if sweep.leave_by(start, held.peak):
            return None
        is_exempt = lent and not charge.is_firm and since is None
        if not is_exempt and (overrun := sweep.overrun(sweep.held(lent=lent), lent=lent)):
            return overrun
    return None


def _starts(
    steps: Sequence[_Step], sweep: "_Sweep", until: float, since: float | None
) -> Iterator[tuple[float, bool]]:
    """Each time to look at, and whether its holds lend. By then `sweep` has been told of the holds so far."""
    own = since
    for at, together in groupby(steps, key=lambda step: step.at):
        if at >= until:
            break
        if own is not None and own < at:
            yield own, True
            own = None
        begun = []
        for step in together:
            sweep.note(step)
            begun += [step.hold] * (step.sign > 0)
        if begun and own is None:
            yield at, all(hold.lends for hold in begun)
    if own is not None:
        yield own, True


def _has_a_bound(usage: Usage, charge: Charge) -> bool:
    if charge.is_firm and any(key in usage.tallies.guaranteed for key in charge.amounts):
        return True
    return any(key in charge.amounts for tally in usage.of(charge.project).upwards() for key in tally.limit)


class _Sweep:
    """The use of quotas as time goes on and claims end."""

    def __init__(self, fleet: Fleet, usage: Usage, charge: Charge) -> None:
        self._fleet = fleet
        self._usage = usage
        self._charge = charge
        self._gone: set[str] = set()
        self._left = _Charges()
        self._held = _Charges()
        self._borrowers = _Charges()
        self._by = -math.inf

    def note(self, step: _Step) -> None:
        (self._borrowers if step.hold.borrows else self._held).add(step.charge, step.sign)
        for uuid in self._fleet.line.victims.get(step.hold.request, ()):
            self._leave(self._fleet.claims[uuid])

    def held(self, *, lent: bool) -> list[Charge]:
        return self._held.all() + ([] if lent else self._borrowers.all())

    def leave_by(self, time: float, peak: _Charges) -> bool:
        """Let claims end. True as soon as there is room for the claim beside the most that is ever held."""
        for claim in self._ending_by(time):
            self._leave(claim)
            if not len(self._gone) % _LEAVERS_BETWEEN_LOOKS and self.overrun(peak.all(), lent=False) is None:
                return True
        self._by = time
        return False

    def overrun(self, added: list[Charge], *, lent: bool) -> Overrun | None:
        """Only one that the claim brings about, or deepens."""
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
