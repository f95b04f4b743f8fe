"""Handlers for groups and violations."""

import heapq

from msgspec import convert

from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.paging import page_of
from earmark.api.service.survey import surveyed
from earmark.api.service.views import group_view
from earmark.core.actions import Turn, groups
from earmark.core.wire import groups as wire
from earmark.core.wire.fields import PageQuery
from earmark.core.wire.groups import GroupPage, GroupSpec, GroupView, ViolationList, ViolationView
from earmark.ledger import Ledger


@handles(wire.PUT_GROUP)
def put_group(turn: Turn, call: Call[GroupSpec]) -> Reply[GroupView]:
    status = 200 if call.name in turn.fleet.groups else 201
    return Reply(status, group_view(turn.fleet, groups.put_group(turn, call.name, call.body)))


@handles(wire.GET_GROUP)
def get_group(turn: Turn, call: Call) -> GroupView:
    return group_view(turn.fleet, turn.group(call.name))


@handles(wire.LIST_GROUPS)
def list_groups(turn: Turn, call: Call[None, PageQuery]) -> GroupPage:
    after = call.query.after or ""
    names = heapq.nsmallest(call.query.limit + 1, (name for name in turn.fleet.groups if name > after))
    page, following = page_of(wire.LIST_GROUPS, call, names, str)
    return GroupPage(
        groups=[group_view(turn.fleet, turn.fleet.groups[name]) for name in page], next=following
    )


@handles(wire.DELETE_GROUP)
def delete_group(turn: Turn, call: Call) -> None:
    groups.delete_group(turn, turn.group(call.name))


@handles(wire.LIST_VIOLATIONS)
async def list_violations(ledger: Ledger, call: Call) -> ViolationList:
    found = await surveyed(ledger, call.actor, lambda survey, turn: survey.violations())
    found.sort(key=lambda v: (not v.hard, v.kind, v.detail))
    return ViolationList(violations=[convert(v._asdict(), ViolationView) for v in found])
