"""What a member learns of the fleet: the catalogue, a host's cards, and how many more would fit."""

from functools import partial

from msgspec.structs import replace

from earmark import limits
from earmark.api.service.dispatch import MEMBER_HANDLERS, Call, handles
from earmark.api.service.members import specs
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import (
    open_as_it_is,
    open_to_members,
    operators_only,
    reasons_for,
    refusals_for,
)
from earmark.api.service.plans import on_a_copy
from earmark.core import plan
from earmark.core.wire.capacity import CAPACITY, Capacity, CapacitySpec, WhatIf
from earmark.core.wire.catalogue import GET_MODEL, LIST_MODELS
from earmark.core.wire.hosts import GET_HOST, HostView
from earmark.ledger import Ledger


def _cards_only(member: Member, host: HostView) -> HostView:
    """What a domain's XML needs. The rest of a host says who else is on it, or whom it is kept for."""
    return HostView(
        name=host.name,
        uuid=host.uuid,
        owner=host.owner,
        state=host.state,
        resources={},
        labels={},
        traits=[],
        aggregates=[],
        cards=host.cards,
        children={},
        capacity={},
        used={},
        available={},
        agent=None,
        iommu_groups=host.iommu_groups,
    )


def _count(call: Call[CapacitySpec], box: plan.Sandbox, spec: CapacitySpec) -> Capacity:
    member = Member(box.fleet, call.actor)
    shape = specs.with_full_groups(member, spec.shape)
    project = member.project_for(spec.project)
    with refusals_for(member, call):
        found = plan.capacity(box, replace(spec, shape=shape, project=project))
    return replace(found, limits=reasons_for(member, found.limits))


@handles(CAPACITY, MEMBER_HANDLERS)
async def count_room(ledger: Ledger, call: Call[CapacitySpec]) -> Capacity:
    for field in WhatIf.__struct_fields__:
        if getattr(call.body, field):
            raise operators_only("suppose that hosts come or go", field)
    specs.check_size(call.body, "a shape")
    async with ledger.fair.copies.passed(call.actor.project):
        return await on_a_copy(ledger, call, partial(_count, call), limits.MEMBER_SEARCH_SECONDS)


open_as_it_is(LIST_MODELS)
open_as_it_is(GET_MODEL)
open_to_members(GET_HOST, lambda member, call: call, _cards_only)
