"""What may be granted. `take` is the one feasibility check, and every claim is written through it."""

from earmark.core.rules.breach import Breach
from earmark.core.rules.take import take
from earmark.core.rules.violations import Violation, violations

__all__ = ["Breach", "Violation", "take", "violations"]
