"""Who may call."""

from typing import Literal

from earmark.core.model.record import Record, Value

# `service` is OpenStack's role for the Nova plug-in. Earmark's own tokens can carry it too.
Role = Literal["admin", "reader", "host", "service", "member"]


class Token(Record, frozen=True):
    """Only the SHA-256 `digest` of the secret is kept. `host` is the one host that a host token acts for.

    `project` is a member's. No other role has one.
    """

    kind = "token"
    keyed_by = "digest"

    digest: str
    name: str
    role: Role
    host: str | None = None
    created_at: float = 0.0
    project: str | None = None
    expires_at: float | None = None


class Principal(Value, frozen=True):
    """An authenticated caller. With a `digest`, its token is looked up again as each call is decided.

    It has a `project` exactly if it is a member.
    """

    name: str
    role: Role
    host: str | None = None
    digest: str | None = None
    project: str | None = None
