"""The native API's behaviour. Importing a module here registers its handlers."""

from earmark.api.service import (  # noqa: F401
    agents,
    apply,
    cards,
    changes,
    claims,
    findings,
    groups,
    hosts,
    members,
    parking,
    plans,
    projects,
    queue,
    rollouts,
    tokens,
    usage,
)
from earmark.api.service.dispatch import HANDLERS, dispatch

__all__ = ["HANDLERS", "dispatch"]
