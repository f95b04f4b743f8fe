"""What may be granted. Each rule has a file or a folder here, and `contract.py` says what a rule must tell.

A file that registers no rule has parts that rules share.
`take` is the only judge, and every claim is written through it.
"""

from importlib import import_module
from pkgutil import iter_modules

from earmark.core.rules.contract import Breach, Condition, Violation, conditions_of
from earmark.core.rules.judge import take
from earmark.core.rules.violations import group_violations, host_violations, violations

# A rule registers itself, so a new file is all that it takes.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = [
    "Breach",
    "Condition",
    "Violation",
    "conditions_of",
    "group_violations",
    "host_violations",
    "take",
    "violations",
]
