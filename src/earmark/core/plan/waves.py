"""Waves of hosts that can be empty at one time, while the rest keep the rules and a reserve for a failure."""

from collections.abc import Iterator
from contextlib import suppress

from earmark import limits
from earmark.core.actions.moves import is_unreachable
from earmark.core.actions.rollouts import busy_with, reopened
from earmark.core.index import NO_DEADLINE, OutOfTime
from earmark.core.model import Host
from earmark.core.model.queue import Hold
from earmark.core.plan.bookings import cordon, is_evicting, why_needed
from earmark.core.plan.breakage import GroupBaseline
from earmark.core.plan.evacuation import evacuate, residents_of
from earmark.core.plan.naming import kept_claims, moves_of, roots_of
from earmark.core.plan.reserve import proven_safe
from earmark.core.plan.resilience import failure_domains
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.stuck import why_stuck
from earmark.core.plan.what_if import lose
from earmark.core.wire.rollouts import BlockedHost, Wave, Waves, WavesSpec
from earmark.errors import invalid_field

# A wave is closed once this many hosts have failed to join it.
_MISSES = 8
_LISTED_CLAIMS = 10
_UNTIL_BACK = "It is listed as a violation while that wave is out."


def waves(box: Sandbox, spec: WavesSpec) -> Waves:
    """Each wave is planned on the fleet as the waves before it leave it."""
    box.kept.update(kept_claims(box, spec.keep))
    planner = _Planner(box, spec)
    result = Waves(waves=[], blocked=[], complete=False)
    with suppress(OutOfTime):
        while planner.pending and len(result.waves) != spec.max_waves:
            if wave := planner.next_wave():
                result.waves.append(wave)
        result.complete = not planner.pending
    result.blocked = sorted(planner.blocked, key=lambda entry: entry.host)
    result.notes = planner.notes
    return result


class _Planner:
    def __init__(self, box: Sandbox, spec: WavesSpec) -> None:
        self._box = box
        self._spec = spec
        self.pending: list[str] = []
        self.blocked: list[BlockedHost] = []
        self.notes: list[str] = []
        self._lacks_reserve = False
        self._domains = {} if spec.survive is None else failure_domains(box, spec.survive, "survive")
        # How many claims the loss of a domain would strand before the wave.
        self._stranded: dict[str, int] = {}
        for host in sorted(_chosen(box, spec), key=self._order):
            if why := _why_barred(host, spec.rollout):
                self.blocked.append(why)
            else:
                self.pending.append(host.uuid)
                # A wave that was interrupted is judged against the fleet as it is with those hosts back.
                box.fleet.put(reopened(host.record, spec.rollout))

    def _order(self, host: Host) -> tuple[bool, int, str]:
        """Cordoned hosts cost no room, and light ones are soon ready to take the claims of the others."""
        return host.record.state == "up", len(self._box.fleet.claims_on(host.uuid)), host.name

    def next_wave(self) -> Wave | None:
        """None if no pending host can be taken out, even by itself. They are then blocked."""
        box = self._box
        self._stranded.clear()
        start = box.mark()
        chosen: list[str] = []
        refused: list[BlockedHost] = []
        try:
            for more in self._growing(refused):
                chosen += more
        except OutOfTime:
            if not chosen:
                self.blocked += refused
                raise
        if not chosen:
            self.blocked += refused
            self.pending = []
            return None
        records = [box.fleet.host(root).record for root in chosen]
        with box.index.until(NO_DEADLINE):
            later = cordon(box, chosen)
            self._empty(chosen)
        self.notes += [f"{why_needed(box, hold, chosen)} {_UNTIL_BACK}" for hold in later]
        for record in records:
            box.fleet.put(record)
        taken = set(chosen)
        self.pending = [root for root in self.pending if root not in taken]
        steps = enumerate(box.steps[start.steps :], 1)
        return Wave(
            hosts=sorted(box.fleet.host(root).name for root in chosen),
            moves=[move for number, step in steps for move in moves_of(box, step, number)],
        )

    def _growing(self, refused: list[BlockedHost]) -> Iterator[list[str]]:
        """The hosts that join the wave. Twice as many are tried after a success, half after a failure."""
        at_once = self._spec.at_once
        wave: list[str] = []
        queue = list(self.pending)
        size = at_once
        misses = 0
        while queue and len(wave) < at_once and misses < _MISSES:
            more = queue[: min(size, at_once - len(wave))]
            why = self._why_not([*wave, *more])
            if why is not None and len(more) > 1:
                size = len(more) // 2
                continue
            del queue[: len(more)]
            if why is None:
                wave += more
                size = 2 * len(more)
                yield more
            elif wave:
                misses += 1
            else:
                refused.append(why)

    def _why_not(self, roots: list[str]) -> BlockedHost | None:
        """The words are for a host that was tried by itself. Only such a host is worth a thorough search."""
        box = self._box
        name = box.fleet.host(roots[0]).name
        is_alone = len(roots) == 1
        with box.trial():
            if needed := [hold for hold in cordon(box, roots) if self._comes_too_soon(hold)]:
                return BlockedHost(host=name, code="booked", detail=why_needed(box, needed[0], roots))
            if left := self._empty(roots):
                with box.relaxing(self._spec.relax_labels):
                    stuck = why_stuck(box, left[:_LISTED_CLAIMS], ~box.rows_of(roots)) if is_alone else []
                return BlockedHost(host=name, code="stuck", detail=f"{name} cannot be emptied.", stuck=stuck)
            safe = proven_safe(box, self._domains)
            doubtful = [domain for domain in self._domains if domain not in safe]
            counts = {domain: self._stranded_by(domain, thorough=False) for domain in doubtful}
        for domain, count in counts.items():
            if count and count > self._stranded_now(domain):
                if is_alone and self._stranded_without(roots, domain) <= self._stranded_now(domain):
                    continue
                detail = f"While {name} is out, the fleet would not survive the loss of {domain}."
                return BlockedHost(host=name, code="no_reserve", detail=detail)
        return None

    def _comes_too_soon(self, hold: Hold) -> bool:
        """A later booking gets its room back with the host."""
        return is_evicting(self._box, hold) or hold.start < self._box.turn.now + self._spec.back_within

    def _empty(self, roots: list[str]) -> list[str]:
        """Returns the claims that are left. Pending hosts are used last, as they are emptied in turn."""
        box = self._box
        box.tries_left = limits.PLAN_TRIES
        cordon(box, roots)
        start = box.mark()
        groups = GroupBaseline(box.fleet, residents_of(box, roots))
        evacuate(box, roots, ~box.rows_of(self.pending), thorough=False)
        left = evacuate(box, roots, box.every_row(), thorough=False)
        if left or not groups.holds():
            box.undo(start)
            left = evacuate(box, roots, box.every_row(), thorough=len(roots) == 1)
        if left and self._spec.relax_labels:
            with box.relaxing(self._spec.relax_labels):
                left = evacuate(box, roots, box.every_row(), thorough=len(roots) == 1)
        return left

    def _stranded_by(self, domain: str, *, thorough: bool = True) -> int:
        box = self._box
        box.tries_left = limits.PLAN_TRIES
        with box.trial(), box.relaxing(self._spec.relax_labels):
            return len(lose(box, self._domains[domain], thorough=thorough))

    def _stranded_without(self, roots: list[str], domain: str) -> int:
        with self._box.trial():
            self._empty(roots)
            return self._stranded_by(domain)

    def _stranded_now(self, domain: str) -> int:
        """A fleet with one VM that cannot move has no full reserve, and must still be maintained."""
        if domain not in self._stranded:
            self._stranded[domain] = self._stranded_by(domain)
        if self._stranded[domain] and not self._lacks_reserve:
            self._lacks_reserve = True
            self.notes.append(
                f"Even with no wave out, the fleet would not survive the loss of {domain}. "
                "No wave makes such a loss worse."
            )
        return self._stranded[domain]


def _chosen(box: Sandbox, spec: WavesSpec) -> list[Host]:
    if bool(spec.hosts) + (spec.selector is not None) + (spec.rollout is not None) != 1:
        raise invalid_field("hosts", "Give one of `hosts`, `selector` and `rollout`.")
    if spec.rollout is None:
        return [box.fleet.host(root) for root in roots_of(box, spec.hosts, spec.selector)]
    entries = ((host, host.record.rollouts.get(spec.rollout)) for host in box.fleet.hosts())
    return [host for host, e in entries if e and e.step in ("waiting", "draining") and not e.failure]


def _why_barred(host: Host, rollout: str | None) -> BlockedHost | None:
    if not host.record.native:
        code, words = "owned_by_placement", "belongs to Nova. Use `earmark drain --migrate` for it"
    elif host.record.state == "down":
        code, words = "down", "is down"
    elif is_unreachable(host):
        code, words = "silent", "has an agent that has gone silent"
    elif (other := busy_with(host)) not in (None, rollout):
        code, words = "in_rollout", f"is being worked on by the rollout {other!r}"
    else:
        return None
    return BlockedHost(host=host.name, code=code, detail=f"{host.name} {words}.")
