"""Every change to a fleet, as a pure function of a turn. One that raises is undone by its caller."""

from earmark.core.actions.turn import SYSTEM, Turn

__all__ = ["SYSTEM", "Turn"]
