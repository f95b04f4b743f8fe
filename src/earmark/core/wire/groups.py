"""Groups and violations on the wire."""

from typing import Annotated

from msgspec import Meta

from earmark import limits
from earmark.core.model import HOST_SCOPE, Policy
from earmark.core.wire.fields import (
    Body,
    Count,
    DeviceSpec,
    Labels,
    Name,
    PageQuery,
    Resources,
    TraitTests,
    View,
)
from earmark.core.wire.route import ADMIN, READERS, Route


class ExpectSpec(Body, kw_only=True):
    """An affinity group's final size: `members` like the first, or totals over all members."""

    members: Count | None = None
    resources: Resources = {}
    devices: list[DeviceSpec] = []


class GroupSpec(Body, kw_only=True):
    """`scope` is `host` or a label. `labels` and `traits` choose the hosts of the two host- policies.

    An affinity group's `tightest` lists narrower scopes, the narrowest first, such as `host` and `rack`.
    Its members go to the first of those, or else `scope`, in which one domain holds them all.
    `project` is whose group it is. A group keeps its project when it is written again without one.
    """

    policy: Policy
    hard: bool = True
    scope: Name = HOST_SCOPE
    max_per_domain: Count = 1
    labels: Labels = {}
    traits: TraitTests = []
    expect: ExpectSpec | None = None
    tightest: Annotated[list[Name], Meta(max_length=limits.TIGHTEST_SCOPES)] = []
    project: Name | None = None


class GroupView(View, kw_only=True):
    """`size` counts the members. List them with `GET /v1/claims?group=NAME`."""

    name: str
    policy: Policy
    hard: bool
    scope: str
    max_per_domain: int
    labels: dict[str, str]
    traits: list[str]
    expect: ExpectSpec | None
    size: int
    tightest: list[str] = []
    project: str | None = None


class GroupPage(View, kw_only=True):
    groups: list[GroupView]
    next: str | None


class ViolationView(View, kw_only=True):
    """A rule that stands broken. `kind` is a word such as `capacity`, `card`, `group` or `limit`."""

    kind: str
    detail: str
    hard: bool
    group: str | None
    hosts: list[str]
    claims: list[str]
    project: str | None = None


class ViolationList(View, kw_only=True):
    violations: list[ViolationView]


LIST_GROUPS = Route("GET", "/v1/groups", "List groups by name", READERS, GroupPage, query=PageQuery)
GET_GROUP = Route("GET", "/v1/groups/{name}", "Show a group", READERS, GroupView)
PUT_GROUP = Route(
    "PUT",
    "/v1/groups/{name}",
    "Add a group, or change its rule",
    ADMIN,
    GroupView,
    body=GroupSpec,
    statuses=(200, 201),
    previewable=True,
)
DELETE_GROUP = Route(
    "DELETE", "/v1/groups/{name}", "Remove a group that has no members", ADMIN, type(None), statuses=(204,)
)
LIST_VIOLATIONS = Route("GET", "/v1/violations", "List the rules that stand broken", READERS, ViolationList)
