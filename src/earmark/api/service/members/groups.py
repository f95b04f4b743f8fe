"""A member's groups."""

from msgspec.structs import replace

from earmark import limits
from earmark.api.service.dispatch import Call
from earmark.api.service.members import specs
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import naming, open_to_members
from earmark.core.wire import groups as wire
from earmark.core.wire.groups import GroupSpec, GroupView
from earmark.errors import Forbidden


def group_shown(member: Member, view: GroupView) -> GroupView:
    return replace(view, name=member.name_of(member.fleet.groups.get, view.name))


def _own_group(member: Member, call: Call) -> Call:
    return naming(call, name=member.group(call.name).name)


def _new_rule(member: Member, call: Call[GroupSpec]) -> Call[GroupSpec]:
    fleet = member.fleet
    specs.check_size(call.body, "a group")
    name = member.name_to_write(fleet.groups.get, call.name, "group")
    existing = fleet.groups.get(name)
    project = member.project_for(call.body.project or (existing.project if existing else None))
    if existing is None or existing.project != project:
        count = sum(group.project == project for group in fleet.groups.values())
        specs.check_count(project, count + 1, limits.MEMBER_GROUPS, "groups")
    owners = {fleet.claims[uuid].project for uuid in fleet.members.get(name, ())}
    if not all(map(member.owns, owners)):
        raise Forbidden(
            f"Group {call.name!r} has claims of another project, so only an operator may change it."
        )
    return naming(call, name=name)._replace(body=replace(call.body, project=project))


open_to_members(wire.PUT_GROUP, _new_rule, group_shown)
open_to_members(wire.GET_GROUP, _own_group, group_shown)
open_to_members(wire.DELETE_GROUP, _own_group, None)
