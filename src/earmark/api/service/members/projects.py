"""A member's projects, which it can only read, and their accounts."""

from functools import partial

from msgspec.structs import replace

from earmark.api.service.dispatch import HANDLERS, MEMBER_HANDLERS, Call, handles
from earmark.api.service.members.listing import first_by_name
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import member_now
from earmark.api.service.paging import page_of
from earmark.api.service.projects import project_view
from earmark.core.actions import Turn
from earmark.core.model.projects import subtree
from earmark.core.wire.projects import GET_PROJECT, LIST_PROJECTS, ProjectPage, ProjectQuery, ProjectView
from earmark.core.wire.usage import GET_USAGE, UsagePage, UsageQuery
from earmark.errors import NotFound
from earmark.ledger import Ledger


@handles(GET_PROJECT, MEMBER_HANDLERS)
def get_project(turn: Turn, call: Call) -> ProjectView:
    project = turn.fleet.projects.get(call.name)
    if project is None or not Member(turn.fleet, call.actor).owns(call.name):
        raise NotFound(f"There is no project {call.name!r}.")
    return project_view(turn.usage(), project)


@handles(LIST_PROJECTS, MEMBER_HANDLERS)
def list_projects(turn: Turn, call: Call[None, ProjectQuery]) -> ProjectPage:
    fleet = turn.fleet
    top = Member(fleet, call.actor).project_for(call.query.within, "within")
    declared = (name for name in subtree(fleet.subprojects, top) if name in fleet.projects)
    names = [name for name, _ in first_by_name(declared, str, call.query)]
    page, following = page_of(LIST_PROJECTS, call, names, str)
    return ProjectPage(projects=[project_view(turn.usage(), fleet.projects[n]) for n in page], next=following)


@handles(GET_USAGE, MEMBER_HANDLERS)
async def get_usage(ledger: Ledger, call: Call[None, UsageQuery]) -> UsagePage:
    member = await member_now(ledger, call)
    query = replace(call.query, project=member.project_for(call.query.project))
    add_up = partial(HANDLERS[GET_USAGE].handler, ledger, call._replace(query=query))
    page: UsagePage = await ledger.fair.accounts.run(member.project, add_up)
    if query.by != "claim":
        return page
    return replace(page, usage=[replace(row, name=row.name and member.short(row.name)) for row in page.usage])
