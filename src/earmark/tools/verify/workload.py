"""Which call to make next in a cell, so that its hosts stay nearly full and callers keep colliding."""

import itertools
import random
from collections.abc import Iterator

from earmark.tools.verify.checker import Step
from earmark.tools.verify.model import SIZES, TEAMS, Kind, RacedCall, Rule

PREFIX = "earmark-verify-"
CLASS = "CUSTOM_EARMARK_VERIFY"
_HOSTS = 3
_NATIVE: dict[Kind, int] = {
    "claim": 34,
    "release": 22,
    "move": 14,
    "confirm": 8,
    "revert": 6,
    "read": 8,
    "list": 8,
}
_PLACEMENT: dict[Kind, int] = {"claim": 40, "release": 22, "shift": 18, "read": 10, "list": 10}
_RULES: tuple[Rule | None, ...] = (None, None, "apart", "together")


class Cell:
    """The names of one set of scratch hosts, and the history of the calls on them. It is not thread-safe."""

    def __init__(self, name: str, chance: random.Random, *, native: bool = True) -> None:
        self.name = PREFIX + name
        self.hosts = tuple(f"{self.name}-h{number}" for number in range(_HOSTS))
        self.history: list[Step] = []
        self._chance = chance
        self._native = native
        self._serials = itertools.count()
        self._live: dict[str, RacedCall] = {}  # the claims that may exist, and the calls that made them
        self._doubtful: dict[str, None] = {}

    def next_call(self) -> RacedCall:
        chance = self._chance
        weights = _NATIVE if self._native else _PLACEMENT
        (kind,) = chance.choices(list(weights), list(weights.values()))
        if kind == "list":
            return RacedCall(kind, host=chance.choice(self.hosts))
        # An affine group moves as one, which the model does not cover.
        names = [name for name, made in self._live.items() if kind != "move" or made.rule != "together"]
        if kind == "claim" or not names:
            return self._new_claim()
        name = chance.choice(names)
        if self._native or kind == "read":
            return RacedCall(kind, name)
        # Placement promises nothing to two writers of one consumer, so the claim is lent to this one.
        made = self._live.pop(name)
        return RacedCall(kind, name, chance.choice(self.hosts) if kind == "shift" else None, made.units)

    def record(self, step: Step) -> None:
        call = step.call
        code = step.answer.code
        self.history.append(step)
        if code == "unknown" and call.kind == "claim":
            self._doubtful[call.name] = None
        if code == "absent" or (call.kind, code) == ("release", "ok"):
            self._live.pop(call.name, None)
        elif call.kind == "claim":
            if code in ("ok", "unknown"):
                self._live[call.name] = call
        elif not self._native and call.kind in ("shift", "release"):
            self._live[call.name] = call

    def last_calls(self) -> Iterator[RacedCall]:
        """Reads that show any claim which was lost, or has come back."""
        yield from [RacedCall("read", name) for name in {**self._live, **self._doubtful}]
        yield from (RacedCall("list", host=host) for host in self.hosts)

    def _new_claim(self) -> RacedCall:
        chance = self._chance
        name = f"{self.name}-c{next(self._serials)}"
        units = chance.choice((1, 1, 2, 3))
        if not self._native:
            return RacedCall("claim", name, chance.choice(self.hosts), units)
        host = chance.choice(self.hosts) if chance.random() < 0.2 else None
        profile = chance.choice((None, *SIZES))
        team = chance.choice((None, None, *TEAMS))
        return RacedCall("claim", name, host, units, profile, chance.choice(_RULES), team)
