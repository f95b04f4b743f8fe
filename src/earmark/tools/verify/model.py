"""What a correct scheduler may answer, one call at a time. It shares no code with the engine.

A cell is a few small hosts that nothing else uses. Its state is the set of claims on them.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

UNITS = 6  # of one resource class, on each host
CARDS = ("0000:41:00.0", "0000:42:00.0")  # on each host; each holds devices of one size at a time
SLOTS = 4
VFS = 3
SIZES = {"earmark-verify-small": 1, "earmark-verify-large": 2}
# Two teams share one limit of units, and the first also has a limit of cards. Other claims have no quota.
TEAMS = ("a", "b")
TEAMS_UNITS = 7
FIRST_TEAMS_CARDS = Fraction(3, 4)

# `shift` is Placement's move: one write that replaces the source with the destination.
Kind = Literal["claim", "release", "read", "list", "move", "confirm", "revert", "shift"]
READS = ("read", "list")
_NEED_ROOM = ("claim", "move", "shift")
Rule = Literal["apart", "together"]
# `contended` is Placement's concurrent_update, which changes nothing and says nothing.
Code = Literal["ok", "no_fit", "over_quota", "absent", "move_in_progress", "no_move", "contended", "unknown"]


class RacedCall(NamedTuple):
    """Each name is claimed once. `host` pins a claim, or is the one to list or to shift to."""

    kind: Kind
    name: str = ""
    host: str | None = None
    units: int = 0
    profile: str | None = None
    rule: Rule | None = None
    team: str | None = None


class Seat(NamedTuple):
    """One end of a claim. A device that no caller ever saw has a card, and nothing after it."""

    host: str
    card: str | None = None
    start: int | None = None
    vf: str | None = None
    uuid: str | None = None


class Held(NamedTuple):
    name: str
    units: int
    profile: str | None
    rule: Rule | None
    seat: Seat
    target: Seat | None = None
    team: str | None = None

    @property
    def seats(self) -> tuple[Seat, ...]:
        return (self.seat, self.target) if self.target else (self.seat,)


class Answer(NamedTuple):
    """`claims` are those that the answer showed."""

    code: Code
    claims: frozenset[Held] = frozenset()


State = frozenset[Held]


def vfs_of(card: str) -> list[str]:
    return [f"{card[:-1]}{number + 1}" for number in range(VFS)]


def changes_nothing(call: RacedCall, answer: Answer) -> bool:
    return answer.code != "unknown" and (answer.code != "ok" or call.kind in READS)


def after(hosts: tuple[str, ...], state: State, call: RacedCall, answer: Answer) -> State | str:
    """The state after a call that got this answer, or why it could not have got it."""
    if answer.code == "contended":
        return state
    if call.kind == "list":
        there = {held for held in state if any(seat.host == call.host for seat in held.seats)}
        return _mismatch(there, answer.claims) or state
    held = _named(state, call.name)
    refusal = _certain_refusal(state, call, held)
    if refusal is not None or answer.code not in ("ok", "no_fit"):
        if answer.code == refusal:
            return state
        if answer.code == "over_quota":
            return "false refusal: the call was within quota"
        if (answer.code, refusal) == ("ok", "over_quota"):
            return f"over quota: {call.name} was granted past a limit"
        if answer.code == "absent":
            return f"lost claim: {call.name} was acknowledged, and never released"
        return f"wrong answer: {answer.code}, where {refusal or 'ok'} was due"
    if answer.code == "no_fit":
        if call.kind not in _NEED_ROOM:
            return "wrong answer: the call asked for no room"
        room = next(_rooms(hosts, state, call, held), None)
        return state if room is None else f"false refusal: {room.host} had room"
    return _after_success(hosts, state, call, held, answer)


def possible(hosts: tuple[str, ...], state: State, call: RacedCall, seen: Iterable[Seat]) -> Iterator[State]:
    """Each state that a write of unknown outcome could lead to. `seen` is where its claim ever showed."""
    held = _named(state, call.name)
    if call.kind in READS or _certain_refusal(state, call, held) is not None:
        return
    if call.kind not in _NEED_ROOM:
        yield _with(state, held, _changed(call, held, None))
        return
    fitting = (seat for seat in seen if _objection(hosts, state, call, held, seat) is None)
    for seat in {*_rooms(hosts, state, call, held), *fitting}:
        yield _with(state, held, _changed(call, held, seat))


def _after_success(
    hosts: tuple[str, ...], state: State, call: RacedCall, held: Held | None, answer: Answer
) -> State | str:
    shown = next(iter(answer.claims), None)
    seat = None
    if call.kind in _NEED_ROOM:
        seat = shown and (shown.target if call.kind == "move" else shown.seat)
        if seat is None:
            return "wrong answer: it names no host"
        if objection := _objection(hosts, state, call, held, seat):
            return objection
    new = _changed(call, held, seat)
    return _mismatch({new} if new else set(), answer.claims) or _with(state, held, new)


def _named(state: State, name: str) -> Held | None:
    return next((held for held in state if held.name == name), None)


def _is_over_quota(state: State, call: RacedCall) -> bool:
    """A claim that is being moved counts once."""
    claims: list[Held | RacedCall] = [call, *(held for held in state if held.team is not None)]
    if call.team is not None and sum(claim.units for claim in claims) > TEAMS_UNITS:
        return True
    slots = sum(SIZES[claim.profile] for claim in claims if claim.profile and claim.team == TEAMS[0])
    return call.team == TEAMS[0] and Fraction(slots, SLOTS) > FIRST_TEAMS_CARDS


def _certain_refusal(state: State, call: RacedCall, held: Held | None) -> Code | None:
    if held is None and call.kind == "claim":
        return "over_quota" if _is_over_quota(state, call) else None
    if held is None:
        return "absent"
    if call.kind == "move" and held.target:
        return "move_in_progress"
    return "no_move" if call.kind in ("confirm", "revert") and not held.target else None


def _changed(call: RacedCall, held: Held | None, seat: Seat | None) -> Held | None:
    if held is None:
        return seat and Held(call.name, call.units, call.profile, call.rule, seat, team=call.team)
    if call.kind == "release":
        return None
    if call.kind == "read":
        return held
    if call.kind == "move":
        return held._replace(target=seat)
    kept = held.seat if call.kind == "revert" else seat or held.target or held.seat
    return held._replace(seat=kept, target=None)


def _with(state: State, old: Held | None, new: Held | None) -> State:
    return state.difference((old,)).union((new,) if new else ())


def _rooms(hosts: tuple[str, ...], state: State, call: RacedCall, held: Held | None) -> Iterator[Seat]:
    cards = CARDS if (held or call).profile else (None,)
    seats = (Seat(host, card) for host in hosts for card in cards)
    return (seat for seat in seats if _objection(hosts, state, call, held, seat) is None)


def _objection(
    hosts: tuple[str, ...], state: State, call: RacedCall, held: Held | None, seat: Seat
) -> str | None:
    """Why the claim cannot have this seat. Both ends of every move count."""
    wanted = held or call
    if seat.host not in hosts or call.host not in (None, seat.host):
        return f"wrong answer: {seat.host} was not asked for"
    if call.kind == "move" and held and held.seat.host == seat.host:
        return "wrong answer: the move does not leave its host"
    others = [(other, end) for other in state if other is not held for end in other.seats]
    here = [(other, end) for other, end in others if end.host == seat.host]
    if wanted.units + sum(other.units for other, _ in here) > UNITS:
        return f"double booking: {seat.host} is over its capacity"
    if wanted.rule == "apart" and any(other.rule == "apart" for other, _ in here):
        return f"broken rule: two anti-affine claims are on {seat.host}"
    if wanted.rule == "together" and any(o.rule == "together" and end.host != seat.host for o, end in others):
        return "broken rule: an affine group is on two hosts"
    if wanted.profile is None:
        return None
    if seat.uuid is not None and any(end.uuid == seat.uuid for _, end in others):
        return f"double booking: two claims have the device {seat.uuid}"
    return _card_objection(wanted.profile, seat, [pair for pair in here if pair[1].card == seat.card])


def _card_objection(profile: str, seat: Seat, neighbours: list[tuple[Held, Seat]]) -> str | None:
    size = SIZES[profile]
    where = f"card {seat.card} of {seat.host}"
    if seat.card not in CARDS:
        return f"wrong answer: there is no {where}"
    if len(neighbours) >= min(SLOTS // size, VFS) or any(other.profile != profile for other, _ in neighbours):
        return f"double booking: {where} has no room"
    if seat.uuid is None:
        return None
    if seat.start not in range(0, SLOTS, size) or seat.vf not in vfs_of(seat.card):
        return f"wrong answer: {where} has no such device"
    if any(end.start == seat.start or end.vf == seat.vf for _, end in neighbours):
        return f"double booking: two claims have one slot or VF of {where}"
    return None


def _mismatch(due: set[Held], shown: frozenset[Held]) -> str | None:
    if missing := {held.name for held in due} - {held.name for held in shown}:
        return f"lost claim: {min(missing)} was acknowledged, and is not shown"
    if strange := shown - due:
        return f"wrong answer: {min(held.name for held in strange)} is shown as no acknowledged call left it"
    return None
