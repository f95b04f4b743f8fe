"""Plans and capacity questions that come with what Nova knows and Placement does not."""

from typing import Annotated

from msgspec import Meta

from earmark import limits
from earmark.core.model.host_records import HostState
from earmark.core.wire.capacity import Capacity, CapacitySpec, Resilience, ResilienceSpec
from earmark.core.wire.claims import ShapeSpec
from earmark.core.wire.fields import Amount, Body, Labels, Text, Trait, Uuid
from earmark.core.wire.nova import ServerGroupSpec
from earmark.core.wire.plans import Plan, PlanSpec
from earmark.core.wire.route import READERS, Route


class NovaNode(Body, kw_only=True):
    """The compute node whose root provider is `uuid`. Its `labels` and `traits` are added to the root's."""

    uuid: Uuid
    state: HostState = "up"
    labels: Labels = {}
    traits: list[Trait] = []


class NovaServer(Body, kw_only=True):
    """`shape` is a place in the cloud's `shapes`. `immovable` says why Nova would not migrate it now."""

    uuid: Uuid
    name: Text
    node: Uuid
    shape: Amount
    immovable: Text | None = None


class NovaCloud(Body, kw_only=True):
    """A host that `nodes` lacks takes nothing, and a consumer that `servers` lacks is not moved.

    A server moves with the amounts that it holds. Its shape gives the traits and labels that it needs.
    """

    nodes: Annotated[list[NovaNode], Meta(max_length=limits.NOVA_HOSTS)]
    shapes: list[ShapeSpec] = []
    servers: list[NovaServer] = []
    groups: list[ServerGroupSpec] = []


class NovaPlanSpec(PlanSpec, kw_only=True):
    cloud: NovaCloud


class NovaCapacitySpec(CapacitySpec, kw_only=True):
    cloud: NovaCloud


class NovaResilienceSpec(ResilienceSpec, kw_only=True):
    cloud: NovaCloud


NOVA_PLAN = Route(
    "POST", "/v1/nova/plans", "Plan moves that Nova would allow", READERS, Plan, body=NovaPlanSpec, reads=True
)
NOVA_CAPACITY = Route(
    "POST",
    "/v1/nova/capacity",
    "How many more of a shape Nova could place",
    READERS,
    Capacity,
    body=NovaCapacitySpec,
    reads=True,
)
NOVA_RESILIENCE = Route(
    "POST",
    "/v1/nova/resilience",
    "Whether Nova could evacuate every server after the loss of any one host or zone",
    READERS,
    Resilience,
    body=NovaResilienceSpec,
    reads=True,
)
