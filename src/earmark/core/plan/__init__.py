"""Plans and capacity answers. They are worked out by making real moves on a copy of the fleet."""

from earmark.core.plan.capacity import capacity
from earmark.core.plan.goals import plan
from earmark.core.plan.resilience import resilience
from earmark.core.plan.sandbox import Sandbox
from earmark.core.plan.waves import waves

__all__ = ["Sandbox", "capacity", "plan", "resilience", "waves"]
