"""Search steps, counted so that every search ends."""

from collections.abc import Callable

from earmark import limits
from earmark.errors import SearchLimit

_STEPS_BETWEEN_CHECKS = 512


class Budget:
    """`check_time` is called every few milliseconds of searching, and may raise to end it."""

    __slots__ = ("_check_at", "_check_time", "left")

    def __init__(
        self, steps: int = limits.SEARCH_STEPS, check_time: Callable[[], None] | None = None
    ) -> None:
        self.left = steps
        self._check_time = check_time
        self._check_at = 0 if check_time is None else max(steps - _STEPS_BETWEEN_CHECKS, 0)

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < self._check_at:
            if self.left < 0 or self._check_time is None:
                raise out_of_steps()
            self._check_at = max(self.left - _STEPS_BETWEEN_CHECKS, 0)
            self._check_time()


def out_of_steps() -> SearchLimit:
    return SearchLimit(
        "The search reached its limit, so it is not known whether the request fits. "
        "Ask for fewer claims at once, or name a host."
    )
