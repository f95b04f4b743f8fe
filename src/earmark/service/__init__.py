"""The native API's behaviour. Importing a module here registers its handlers."""

from earmark.service import (  # noqa: F401
    agents,
    apply,
    bound,
    changes,
    claims,
    findings,
    groups,
    hosts,
    nova,
    plans,
    tokens,
)
from earmark.service.dispatch import HANDLERS, dispatch

__all__ = ["HANDLERS", "dispatch"]
