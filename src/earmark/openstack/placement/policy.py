"""Who may make which Placement call: Placement's rule names, and its defaults."""

from collections.abc import Mapping
from typing import Protocol

from earmark.api.auth import Identity

Target = Mapping[str, str | None]

_CRUD = ("list", "create", "show", "update", "delete")
_VERBS = {
    "resource_providers": (*_CRUD, "usages"),
    "resource_providers:inventories": _CRUD,
    "resource_providers:aggregates": ("list", "update"),
    "resource_providers:traits": ("list", "update", "delete"),
    "resource_providers:allocations": ("list",),
    "resource_classes": _CRUD,
    "traits": ("list", "show", "update", "delete"),
    "allocations": ("manage", "list", "update", "delete"),
    "allocation_candidates": ("list",),
}
PROJECT_USAGES = "placement:usages"
RESHAPE = "placement:reshaper:reshape"
RULES = frozenset(
    {f"placement:{subject}:{verb}" for subject, verbs in _VERBS.items() for verb in verbs}
    | {PROJECT_USAGES, RESHAPE}
)
READING_RULES = frozenset(rule for rule in RULES if rule.endswith((":list", ":show", ":usages")))


class Policy(Protocol):
    def allows(self, rule: str, identity: Identity, target: Target | None = None) -> bool:
        """`rule` is one of RULES, and any other raises KeyError.

        `target` is None for the caller's own project and user. GET /usages gives `{"project_id": ...}`.
        """


def own_role(identity: Identity) -> str | None:
    """The role of one of Earmark's own tokens, and None for a caller that OpenStack vouches for."""
    principal = identity.principal
    return principal.role if principal is not None and principal.digest is not None else None


class DefaultPolicy:
    """Placement's defaults. Of Earmark's own tokens, a reader may read, a host or member nothing."""

    def allows(self, rule: str, identity: Identity, target: Target | None = None) -> bool:
        if rule not in RULES:
            raise KeyError(rule)
        if (own := own_role(identity)) is not None:
            return own in ("admin", "service") or (own == "reader" and rule in READING_RULES)
        if identity.system_scope or identity.domain:
            return False
        roles = {role.lower() for role in identity.roles}
        if "service" in roles or ("admin" in roles and rule != RESHAPE):
            return True
        return (
            rule == PROJECT_USAGES
            and "reader" in roles
            and identity.project is not None
            and (target is None or target.get("project_id") == identity.project)
        )
