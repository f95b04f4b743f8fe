"""Whether a history is linearizable: whether each call can be given one instant at which the model agrees.

The sweep goes through time, and keeps every state that the calls so far could have led to. When a call
returns, the calls that are under way are tried before it in every order. A call with an unknown outcome
never returns, so it may take effect at any later time, or not at all.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from earmark.tools.verify.model import READS, Answer, RacedCall, Seat, State, after, changes_nothing, possible

_MOST_GUESSES = 200_000
# In this order at one instant: an unknown call may explain the very answer that ends its time.
_BEGINS = 0
_ENDS = 1
_LAPSES = 2

# A state, and the calls still under way that have already taken effect in it.
Guess = tuple[State, frozenset[int]]


class Step(NamedTuple):
    """One call as its caller saw it, on one clock."""

    call: RacedCall
    answer: Answer
    began: float
    ended: float


class Fault(NamedTuple):
    """`why` begins with the kind of fault, up to a colon."""

    step: Step
    why: str


def first_fault(hosts: tuple[str, ...], history: Sequence[Step]) -> Fault | None:
    """The hosts begin empty."""
    steps = [
        _narrowed(step, history) if step.answer.code == "unknown" else step
        for step in history
        if step.answer.code != "unknown" or step.call.kind not in READS
    ]
    moments = [(step.began, _BEGINS, at) for at, step in enumerate(steps)]
    for at, step in enumerate(steps):
        if step.ended < math.inf:
            moments.append((step.ended, _LAPSES if step.answer.code == "unknown" else _ENDS, at))
    sweep = _Sweep(hosts, steps)
    for _, what, at in sorted(moments):
        if what == _BEGINS:
            sweep.begin(at)
        elif why := sweep.end(at):
            return Fault(steps[at], why)
    return None


def _narrowed(unknown: Step, history: Sequence[Step]) -> Step:
    """Bound the time in which an unknown call can matter. A name that has come and gone never returns."""
    name = unknown.call.name
    own = [step for step in history if step.call.name == name]
    releases = [step.ended for step in own if (step.call.kind, step.answer.code) == ("release", "ok")]
    shown = [step.ended for step in history if any(held.name == name for held in step.answer.claims)]
    absences = [step for step in own if step.answer.code == "absent"]
    first_shown = min([*shown, *releases], default=math.inf)
    gone = min([*releases, *(step.ended for step in absences if step.began > first_shown)], default=math.inf)
    began = unknown.began
    unseen = not shown and all(s.answer.code == "absent" for s in own if s.call.kind == "release")
    if unknown.call.kind == "claim" and unseen:
        # Nothing could have removed it, so it had not landed when it was last absent.
        began = max([began, *(step.began for step in absences)])
    return unknown._replace(began=began, ended=max(gone, began))


class _Sweep:
    def __init__(self, hosts: tuple[str, ...], steps: list[Step]) -> None:
        self._hosts = hosts
        self._steps = steps
        self._guesses: set[Guess] = {(frozenset(), frozenset())}
        # For each call under way, what it makes of each state that it was tried in.
        self._writes: dict[int, dict[State, list[State]]] = {}
        self._reads: dict[int, dict[State, bool]] = {}
        self._seen: dict[str, set[Seat]] = {s.call.name: set() for s in steps if s.answer.code == "unknown"}
        for held in (held for step in steps for held in step.answer.claims if held.name in self._seen):
            self._seen[held.name].update(held.seats)

    def begin(self, at: int) -> None:
        call, answer, *_ = self._steps[at]
        if changes_nothing(call, answer):
            self._reads[at] = {}
        else:
            self._writes[at] = {}

    def end(self, at: int) -> str | None:
        """Keep the guesses in which this call has taken effect. If there is none, say why."""
        optional = self._steps[at].answer.code == "unknown"
        kept: set[Guess] = set()
        tried = set(self._guesses)
        frontier = list(self._guesses)
        while frontier:
            state, done = frontier.pop()
            done = done.union(self._reads_true_of(state, done))
            if at in done or optional:
                kept.add((state, done - {at}))
                continue
            for guess in self._successors(state, done):
                if guess not in tried:
                    tried.add(guess)
                    frontier.append(guess)
            if len(tried) > _MOST_GUESSES:
                return "undecided: too many outcomes are unknown at once to try them all"
        if not kept:
            return self._why_not(at)
        self._guesses = kept
        self._reads.pop(at, None)
        self._writes.pop(at, None)
        return None

    def _reads_true_of(self, state: State, done: frozenset[int]) -> Iterator[int]:
        """What changes nothing is best taken to happen as soon as it can."""
        for at, known in self._reads.items():
            if at not in done:
                if state not in known:
                    known[state] = not isinstance(after(self._hosts, state, *self._steps[at][:2]), str)
                if known[state]:
                    yield at

    def _successors(self, state: State, done: frozenset[int]) -> Iterator[Guess]:
        for at, known in self._writes.items():
            if at not in done:
                if state not in known:
                    known[state] = self._effects(state, self._steps[at])
                yield from ((new, done | {at}) for new in known[state])

    def _effects(self, state: State, step: Step) -> list[State]:
        if step.answer.code == "unknown":
            return list(possible(self._hosts, state, step.call, self._seen[step.call.name]))
        new = after(self._hosts, state, step.call, step.answer)
        return [] if isinstance(new, str) else [new]

    def _why_not(self, at: int) -> str:
        whys = (after(self._hosts, state, *self._steps[at][:2]) for state, _ in self._guesses)
        counts = Counter(why for why in whys if isinstance(why, str))
        return max(sorted(counts), key=counts.__getitem__)
