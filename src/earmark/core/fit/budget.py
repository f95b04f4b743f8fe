"""Search steps, counted so that no request can hold the loop."""

from earmark import limits
from earmark.errors import SearchLimit


class Budget:
    __slots__ = ("left",)

    def __init__(self, steps: int = limits.SEARCH_STEPS) -> None:
        self.left = steps

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise out_of_steps()


def out_of_steps() -> SearchLimit:
    return SearchLimit(
        "The search reached its limit of steps, so it is not known whether the request fits. "
        "Ask for fewer claims at once, or name a host."
    )
