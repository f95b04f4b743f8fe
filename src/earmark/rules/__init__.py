"""What may be granted. `take` is the one feasibility check, and every claim is written through it."""

from earmark.rules.breach import Breach
from earmark.rules.take import take
from earmark.rules.violations import Violation, violations

__all__ = ["Breach", "Violation", "take", "violations"]
