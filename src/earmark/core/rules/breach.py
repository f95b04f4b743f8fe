"""Why a write is refused."""

from typing import Literal, NamedTuple

Cause = Literal["inventory", "unit", "capacity", "closed", "card", "group"]


class Breach(NamedTuple):
    """`provider` is a uuid: a root's, where the rule is about a host."""

    cause: Cause
    detail: str
    provider: str
    resource: str | None = None
    group: str | None = None
