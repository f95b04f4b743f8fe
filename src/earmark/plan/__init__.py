"""Plans and capacity answers. They are worked out by making real moves on a copy of the fleet."""

from earmark.plan.capacity import capacity
from earmark.plan.goals import plan
from earmark.plan.resilience import resilience
from earmark.plan.sandbox import Sandbox

__all__ = ["Sandbox", "capacity", "plan", "resilience"]
