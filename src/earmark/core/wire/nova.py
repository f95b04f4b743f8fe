"""The calls of the Nova plug-in."""

from typing import Annotated, Literal

from msgspec import Meta

from earmark import limits
from earmark.core.wire.fields import Body, Count, Name, ResourceClass, Uuid, View
from earmark.core.wire.route import ADMIN_OR_SERVICE, Route
from earmark.errors import Reason

NovaPolicy = Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]
# provider -> class -> amount
Candidate = Annotated[dict[Uuid, dict[ResourceClass, Count]], Meta(min_length=1)]


class ServerGroupSpec(Body, kw_only=True):
    """`members` may include servers that are not placed, or no longer exist."""

    uuid: Uuid
    policy: NovaPolicy
    max_server_per_host: Count = 1
    members: list[Uuid] = []


class InstancePath(Body, kw_only=True):
    uuid: Uuid


class InstanceSpec(Body, kw_only=True):
    """`group` is null for an instance that has none. `siblings` is the size of its multi-create.

    `hosts` are the root providers to judge, each with the allocation candidates to check, if any.
    `services` names their compute services, and is needed only where one has several nodes.
    """

    group: ServerGroupSpec | None
    siblings: Count = 1
    hosts: dict[Uuid, list[Candidate]] = {}
    services: dict[Uuid, Name] = {}


class HostAdvice(View, kw_only=True):
    """`hosts` are those that may be tried, each with the indices of its candidates that fit, best first."""

    hosts: dict[str, list[int]]
    reasons: list[Reason]


class ServerGroupsSpec(Body, kw_only=True):
    """With `prune`, the list is complete: a server group that it lacks is dropped."""

    groups: list[ServerGroupSpec]
    prune: bool = False


class ServerGroupsLoaded(View, kw_only=True):
    """`groups` counts those with a member that is placed, and `members` those members."""

    groups: int
    members: int
    dropped: int


PUT_NOVA_INSTANCE = Route(
    "PUT",
    "/v1/nova/instances/{uuid}",
    "Give an instance's server group, and learn where it may go",
    ADMIN_OR_SERVICE,
    HostAdvice,
    body=InstanceSpec,
    most_values=limits.NOVA_VALUES,
)
LOAD_NOVA_GROUPS = Route(
    "POST",
    "/v1/nova/groups",
    "Load Nova's server groups",
    ADMIN_OR_SERVICE,
    ServerGroupsLoaded,
    body=ServerGroupsSpec,
    most_values=limits.LISTED_VALUES,
    previewable=True,
)
