"""Placement's policy with an operator's override files, as oslo.policy evaluates them."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from oslo_config import cfg
from oslo_policy import policy as oslo

from earmark.api.auth import Identity
from earmark.core.model import Role
from earmark.core.model.memo import Bounded
from earmark.errors import InvalidInput
from earmark.openstack.placement.policy import PROJECT_USAGES, READING_RULES, RESHAPE, RULES, Target, own_role

_log = logging.getLogger("earmark.policy")
# Files are looked at again, and decisions forgotten, this often.
_FRESH_SECONDS = 1.0
_DECISIONS = 10_000


def _defaults() -> Iterator[oslo.RuleDefault]:
    # With `enforce_new_defaults = false`, an administrator also passes the rules that replaced this one.
    legacy = oslo.DeprecatedRule(
        "rule:admin_api", "role:admin", deprecated_reason="Default roles", deprecated_since="Wallaby"
    )
    yield oslo.RuleDefault("admin_api", "role:admin")
    for name, check in (
        ("service_api", "role:service"),
        ("admin_or_service_api", "role:admin or role:service"),
        ("project_reader_api", "role:reader and project_id:%(project_id)s"),
        ("admin_or_project_reader_or_service_api", "role:admin or rule:project_reader_api or role:service"),
    ):
        yield oslo.RuleDefault(name, check, deprecated_rule=legacy)
    unusual = {RESHAPE: "service_api", PROJECT_USAGES: "admin_or_project_reader_or_service_api"}
    for name in sorted(RULES):
        check = f"rule:{unusual.get(name, 'admin_or_service_api')}"
        yield oslo.RuleDefault(name, check, scope_types=["project"])
    yield oslo.RuleDefault("earmark:admin", "rule:admin_api", scope_types=["project", "system"])
    yield oslo.RuleDefault("earmark:service", "role:service", scope_types=["project", "system"])
    yield oslo.RuleDefault("earmark:reader", "role:reader", scope_types=["system"])
    yield oslo.RuleDefault("earmark:member", "role:member", scope_types=["project"])


class FilePolicy:
    """A file that is edited takes effect within a second. One that has become unreadable changes nothing."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._stamps = self._stamp_files()
        self._enforcer = self._load()
        self._decisions: Bounded[object, bool] = Bounded(_DECISIONS)
        self._fresh_until = 0.0

    def allows(self, rule: str, identity: Identity, target: Target | None = None) -> bool:
        if rule not in RULES:
            raise KeyError(rule)
        self._refresh()
        own = own_role(identity)
        if own in ("host", "member"):
            return False
        if own == "reader" and rule not in self._enforcer.file_rules:
            return rule in READING_RULES
        if own == "admin":
            identity = identity._replace(roles=("admin", "service"))
        return self._decide(rule, identity, target)

    def native_role(self, identity: Identity) -> Role | None:
        """The role in Earmark's own API of a caller that Keystone vouches for."""
        self._refresh()
        roles: tuple[Role, ...] = ("admin", "service", "reader", "member")
        return next((role for role in roles if self._decide(f"earmark:{role}", identity, None)), None)

    def _decide(self, rule: str, identity: Identity, target: Target | None) -> bool:
        key = rule, identity, None if target is None else tuple(target.items())
        decision = self._decisions.get(key)
        if decision is None:
            own = {"project_id": identity.project, "user_id": identity.user}
            credentials: dict[str, Any] = {
                "is_admin_project": True,
                # oslo looks inside lists, and not inside tuples.
                **{name: list(v) if isinstance(v, tuple) else v for name, v in identity.details},
                **own,
                "roles": list(identity.roles),
                "system_scope": identity.system_scope,
                "domain_id": identity.domain,
            }
            decision = bool(self._enforcer.authorize(rule, own if target is None else target, credentials))
            self._decisions.keep(key, decision)
        return decision

    def _refresh(self) -> None:
        if (now := time.monotonic()) < self._fresh_until:
            return
        self._fresh_until = now + _FRESH_SECONDS
        self._decisions.clear()
        if (stamps := self._stamp_files()) != self._stamps:
            self._stamps = stamps
            try:
                self._enforcer = self._load()
            except InvalidInput as error:
                _log.error("%s The rules stay as they were.", error.detail)

    def _stamp_files(self) -> list[tuple[Path, int, int]]:
        options = self._conf.oslo_policy
        paths = [Path(options.policy_file), *(p for d in options.policy_dirs for p in Path(d).glob("[!.]*"))]
        stamps = []
        for path in sorted(paths):
            with suppress(OSError):
                status = path.stat()
                stamps.append((path, status.st_mtime_ns, status.st_size))
        return stamps

    def _load(self) -> oslo.Enforcer:
        enforcer = oslo.Enforcer(self._conf)
        enforcer.suppress_deprecation_warnings = True
        enforcer.register_defaults(list(_defaults()))
        try:
            enforcer.load_rules()
        except (OSError, ValueError, AttributeError, TypeError, cfg.Error) as error:
            files = ", ".join(str(path) for path, _, _ in self._stamps)
            raise InvalidInput(f"Cannot read {files} as lines of RULE: CHECK: {error}") from None
        # Otherwise oslo would look at the files for every decision.
        enforcer.use_conf = False
        return enforcer
