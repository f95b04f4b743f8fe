"""What projects use and what the fleet has, by the keys of a quota. `rules/quota.py` decides by it."""

from earmark.core.quota.amounts import GPU, UNIT, Amount, ByKey, claim_amounts, exact, holding_amounts, shown
from earmark.core.quota.tallies import Charge, Overrun, Tally
from earmark.core.quota.usage import Usage, usage_of

__all__ = [
    "GPU",
    "UNIT",
    "Amount",
    "ByKey",
    "Charge",
    "Overrun",
    "Tally",
    "Usage",
    "claim_amounts",
    "exact",
    "holding_amounts",
    "shown",
    "usage_of",
]
