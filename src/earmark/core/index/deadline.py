"""When long work must stop. The core reads no clock, so whoever runs it hands one in."""

import math
from collections.abc import Callable
from typing import NamedTuple


class OutOfTime(Exception):
    """The fleet may hold half of an attempt, so whoever catches this undoes to a mark."""


class Deadline(NamedTuple):
    seconds_left: Callable[[], float]

    def check(self) -> None:
        if self.seconds_left() <= 0:
            raise OutOfTime


NO_DEADLINE = Deadline(lambda: math.inf)
