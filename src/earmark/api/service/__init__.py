"""The native API's behaviour. Importing a module here registers its handlers."""

from earmark.api.service import agents, apply, cards, changes, claims, findings, groups, hosts, plans, tokens  # noqa: F401
from earmark.api.service.dispatch import HANDLERS, dispatch

__all__ = ["HANDLERS", "dispatch"]
