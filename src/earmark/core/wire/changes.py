"""The stream of changes on the wire."""

from typing import Literal

from earmark.core.wire.claims import EventView
from earmark.core.wire.fields import Body, Text, View, Wait
from earmark.core.wire.route import READERS, Route


class ChangeQuery(Body, kw_only=True):
    """`after` is the `cursor` of an earlier answer or commit. Without it, the answer is the present cursor.

    If there is nothing new, the call waits up to `wait` seconds for a commit.
    """

    after: Text | None = None
    wait: Wait = 0


class ChangedView(View, kw_only=True):
    """`id` is a claim's or a host's uuid, or a group's or a model's name.

    A `provider` is listed only when it is removed: it was part of a host, or a host of the Placement API.
    `name` is null for a host that is gone by now. The rest is as the commit left it, where it applies.
    """

    kind: Literal["claim", "host", "provider", "group", "model"]
    id: str
    name: str | None
    removed: bool = False
    state: str | None = None
    host: str | None = None
    moving_to: str | None = None


class RequestChangeView(View, kw_only=True):
    """A request as the commit left it."""

    name: str
    state: str
    project: str | None


class ProjectChangeView(View, kw_only=True):
    """A project that was declared, changed or removed."""

    name: str
    removed: bool = False


class CommitView(View, kw_only=True):
    """`events` are the lines that the commit added to claims' histories."""

    revision: int
    cursor: str
    at: float
    changed: list[ChangedView]
    events: list[EventView]
    requests: list[RequestChangeView] = []
    projects: list[ProjectChangeView] = []


class ChangePage(View, kw_only=True):
    commits: list[CommitView]
    cursor: str


LIST_CHANGES = Route(
    "GET", "/v1/changes", "Follow commits in order, from a cursor", READERS, ChangePage, query=ChangeQuery
)
