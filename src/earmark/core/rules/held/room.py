"""Whether a claim leaves the room that is held on a host, and which hosts it leaves it on."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.core.cards.states import card_states
from earmark.core.index import Floats, HostIndex, Mask, Rows, Selection, measures
from earmark.core.index.domains import in_domains
from earmark.core.index.hosts import IN_BULK, M
from earmark.core.model import HOST_SCOPE, Claim, Device, Fleet, Host
from earmark.core.model.queue import Hold, Purpose
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.cards import slot_fault
from earmark.core.rules.contract import Allowance, Blame, Breach, Condition
from earmark.core.rules.held.moments import Comer, Moment, moments_on
from earmark.core.rules.held.nodes import draws_on_nodes

CAUSE = "held"
# No message names a request, as whoever is refused may not be allowed to know of it.
WORDS: dict[Purpose, str] = {
    "victims": "holds that room for a request that is evicting others",
    "booking": "has that room booked before the claim would end",
    "first": "holds that room for the request that is first in line",
}
_PLENTY = 1e12


def until_of(claim: Claim) -> float:
    """A claim under notice may yet be reprieved, so only its duration counts."""
    return math.inf if claim.ends_at is None else claim.ends_at


def comer_of(claim: Claim, moves: bool) -> Comer:
    return Comer(claim.preemptible, moves, claim.supposed == "first")


def _binding(fleet: Fleet, host: Host, claim: Claim, moves: bool) -> Iterator[Moment]:
    until = until_of(claim)
    comer = comer_of(claim, moves)
    for moment in moments_on(fleet, host):
        if moment.hold.start >= until:
            return
        if moment.binds(comer):
            yield moment


def room_breach(
    fleet: Fleet, host: Host, claim: Claim, draws: dict[tuple[str, str], int], added: Iterable[Device]
) -> Breach | None:
    draws = draws | draws_on_nodes(fleet, host, claim)
    for moment in _binding(fleet, host, claim, claim.move is not None):
        is_short = any(0 < draws.get(key, 0) > spare for key, spare in moment.spare.items())
        if is_short or (moment.cards is not None and slot_fault(host, moment.cards, added)):
            return Breach(CAUSE, f"{host.name} {WORDS[moment.hold.purpose]}.", host.uuid)
    return None


def without_held_devices(fleet: Fleet, host: Host, request: ClaimRequest) -> Host | None:
    """The host as if the devices that are held against this request were taken. None if there are none.

    The search tries one of several cards that look alike, so it has to see which of them are held.
    """
    states = now = card_states(fleet, host)
    for moment in _binding(fleet, host, request.claim, request.moves):
        if moment.cards is not None:
            states = tuple(state.beside(then) for state, then in zip(states, moment.cards, strict=True))
    if states == now:
        return None
    view = copy.copy(host)
    view.load = states
    return view


def _only_where_held(otherwise: float) -> Callable[[M], M]:
    """For a measure that is `otherwise` on a host with no hold, so that a new column skips those hosts."""

    def mark(measure: M) -> M:
        def in_bulk(index: HostIndex, rows: Rows, *arguments: Hashable) -> Floats:
            values = np.full(len(rows), otherwise)
            line = index.fleet.line
            is_held = in_domains(index, HOST_SCOPE, line.holds_on)
            for at in np.flatnonzero(is_held[rows]).tolist():
                host = index.host(int(rows[at]))
                # A host's moments are kept, so the next turn goes on from here.
                if host.uuid not in line.timelines:
                    index.deadline.check()
                    index.lessons += 1
                values[at] = measure(index, host, *arguments)
            return values

        IN_BULK[measure] = in_bulk
        return measure

    return mark


def _spare(index: HostIndex, host: Host, moment: Moment, name: str, is_profile: bool) -> float:
    """At most how much of a class or a profile a claim can take, if it is still there at this moment."""
    fleet = index.fleet
    if is_profile:
        if moment.cards is None:
            return _PLENTY
        pairs = zip(card_states(fleet, host), moment.cards, strict=True)
        return sum(min(now.room(name), then.room(name)) for now, then in pairs)
    providers = host.providing(name)
    if not any((provider.uuid, name) in moment.spare for provider in providers):
        return _PLENTY
    return sum(max(moment.spare.get((p.uuid, name), fleet.free(p, name)), 0) for p in providers)


@_only_where_held(_PLENTY)
def lasting_spare(index: HostIndex, host: Host, name: str, is_profile: bool, comer: Comer) -> float:
    """The same for a claim that has no end."""
    if is_profile and not measures.room(index, host, name):
        return 0
    moments = (moment for moment in moments_on(index.fleet, host) if moment.binds(comer))
    return min((_spare(index, host, moment, name, is_profile) for moment in moments), default=_PLENTY)


@_only_where_held(_PLENTY)
def coming_room(index: HostIndex, host: Host, profile: str) -> float:
    """The room for a profile that the victims of others will leave over."""
    moments = (m for m in moments_on(index.fleet, host) if m.hold.purpose == "victims")
    rooms = (sum(state.room(profile) for state in m.cards) for m in moments if m.cards is not None)
    return min(rooms, default=_PLENTY)


@_only_where_held(-math.inf)
def last_start(index: HostIndex, host: Host) -> float:
    holds = index.fleet.holds
    return max(
        (holds[name].start for name in index.fleet.line.holds_on.get(host.uuid, ())), default=-math.inf
    )


def _first_short(
    index: HostIndex, host: Host, name: str, is_profile: bool, amount: int, comer: Comer
) -> Hold | None:
    # Most hosts that hold room are full, and that is for the rule on slots to say.
    if is_profile and measures.room(index, host, name) < amount:
        return None
    for moment in moments_on(index.fleet, host):
        if moment.binds(comer) and _spare(index, host, moment, name, is_profile) < amount:
            return moment.hold
    return None


@_only_where_held(math.inf)
def _short_from(
    index: HostIndex, host: Host, name: str, is_profile: bool, amount: int, comer: Comer
) -> float:
    hold = _first_short(index, host, name, is_profile, amount, comer)
    return math.inf if hold is None else hold.start


@dataclass(frozen=True)
class LeavesHeldRoom(Condition):
    """Enough of a class or a profile is spare for as long as the claim stays."""

    cause = CAUSE

    name: str
    is_profile: bool
    amount: int
    until: float
    comer: Comer
    home: str | None
    hosts_held: int

    def allows(self, index: HostIndex, rows: Selection) -> Mask:
        asked = (self.name, self.is_profile, self.amount, self.comer)
        allowed: Mask = index.column(_short_from, *asked) >= self.until
        # A resize takes only the difference where it is, which is left to `take`.
        if self.home is not None and self.home in index.rows:
            allowed[index.rows[self.home]] = True
        return allowed[rows]

    def words(self) -> str:
        return WORDS["first"]

    def title(self) -> str:
        return "Room that is held or booked"

    def allowances(self, index: HostIndex) -> Iterator[Allowance]:
        lasting = index.column(lasting_spare, self.name, self.is_profile, self.comer)
        free = index.column(measures.room if self.is_profile else measures.free, self.name)
        room = np.where(index.column(last_start) < self.until, np.minimum(lasting, free), free)
        yield Allowance((CAUSE, self.name, self.until, self.comer), [room], (self.amount,))

    def sees(self, index: HostIndex, host: Host) -> Hashable:
        return host.uuid if host.uuid in index.fleet.line.holds_on else None

    def blame(self, index: HostIndex, failed: Mask) -> Iterator[Blame]:
        purposes = {purpose: np.zeros(len(index), bool) for purpose in WORDS}
        for row in np.flatnonzero(failed).tolist():
            if hold := _first_short(
                index, index.host(row), self.name, self.is_profile, self.amount, self.comer
            ):
                purposes[hold.purpose][row] = True
        for purpose, hosts in purposes.items():
            yield Blame(CAUSE, WORDS[purpose], hosts)

    def distance(self, index: HostIndex) -> float:
        return 1.4

    def domains_closed(self) -> int:
        return self.hosts_held
