"""Projects on the wire."""

from typing import Annotated, Any

from msgspec import Meta

from earmark import limits
from earmark.core.wire.claims import Priority
from earmark.core.wire.fields import Body, Name, PageQuery, View
from earmark.core.wire.route import ADMIN, READERS, Route

Quota = Annotated[
    dict[Name, Annotated[float, Meta(ge=0, le=limits.QUOTA_AMOUNT)]], Meta(max_length=limits.QUOTA_KEYS)
]
# A whole amount is written as 4, and not as 4.0.
Amounts = dict[str, int | float]


class ProjectSpec(Body, kw_only=True):
    """`guarantee` and `limit` map a resource class, a card model or `GPU` to an amount.

    `weight` is its part in the queue's fair share. A member names no priority above `max_priority`.
    The fields from `name` on are ignored, so that what was read can be sent back.
    """

    parent: Name | None = None
    guarantee: Quota = {}
    limit: Quota = {}
    weight: Annotated[float, Meta(ge=1e-6, le=1e9)] = 1.0
    max_priority: Priority = 0
    name: Name | None = None
    used: Any = None
    borrowed: Any = None


class NamedProjectSpec(ProjectSpec, kw_only=True):
    name: Name


class ProjectView(View, kw_only=True):
    """`used` counts its claims and those of the projects below it. `borrowed` is the preemptible part."""

    name: str
    parent: str | None
    guarantee: Amounts
    limit: Amounts
    weight: float
    max_priority: int
    used: Amounts
    borrowed: Amounts


class ProjectPage(View, kw_only=True):
    projects: list[ProjectView]
    next: str | None


class ProjectQuery(PageQuery, kw_only=True):
    """`within` keeps that project and those below it."""

    within: Name | None = None


_PROJECT = "/v1/projects/{name}"
LIST_PROJECTS = Route(
    "GET", "/v1/projects", "List projects by name", READERS, ProjectPage, query=ProjectQuery
)
GET_PROJECT = Route("GET", _PROJECT, "Show a project, and what it uses", READERS, ProjectView)
PUT_PROJECT = Route(
    "PUT",
    _PROJECT,
    "Declare a project, or replace its parent and quota",
    ADMIN,
    ProjectView,
    body=ProjectSpec,
    statuses=(200, 201),
    previewable=True,
)
DELETE_PROJECT = Route(
    "DELETE",
    _PROJECT,
    "Remove a project that has no claims and no children",
    ADMIN,
    type(None),
    statuses=(204,),
)
