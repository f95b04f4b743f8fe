"""Accounts on the wire."""

from typing import Annotated, Literal

from msgspec import Meta, field

from earmark import limits
from earmark.core.wire.fields import Body, Name, Text, View
from earmark.core.wire.route import READERS, Route

UsageBy = Literal["project", "user", "model", "claim"]


class UsageQuery(Body, kw_only=True):
    """`from` and `to` are seconds since 1970, RFC 3339, or a date in UTC. They default to all that is kept.

    `project` keeps its claims and those of the projects below it. With `step`, in seconds, each row also
    has its hours in each step of the period. `after` is the last name of the page before.
    """

    by: UsageBy = "project"
    start: Text | None = field(name="from", default=None)
    end: Text | None = field(name="to", default=None)
    project: Name | None = None
    user: Name | None = None
    step: Annotated[int, Meta(ge=1, le=limits.TTL_SECONDS)] | None = None
    limit: Annotated[int, Meta(ge=1, le=limits.USAGE_PAGE)] = limits.USAGE_PAGE
    after: Text | None = None


class UsageRow(View, kw_only=True, omit_defaults=True):
    """`hours` has the keys of a quota: ten hours of a quarter of a T4 are 2.5 under `T4` and under `GPU`.

    `name` is null for the claims that have no project or no user, and for claims that were merged into days.
    A project's row has only its own claims, so that the rows add up. A claim's also says whose it was.
    """

    name: str | None
    hours: dict[str, float]
    project: str | None = None
    user: str | None = None
    steps: dict[str, list[float]] = {}


class UsagePage(View, kw_only=True):
    """`from` and `to` are the period as it was counted, in seconds since 1970."""

    by: UsageBy
    start: float = field(name="from")
    end: float = field(name="to")
    step: int | None
    usage: list[UsageRow]
    next: str | None


GET_USAGE = Route(
    "GET", "/v1/usage", "Hours of use by project, user, model or claim", READERS, UsagePage, query=UsageQuery
)
