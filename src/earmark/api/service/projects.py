"""Handlers for projects."""

from collections.abc import Mapping

from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.paging import page_of
from earmark.core.actions import Turn, projects
from earmark.core.model import Project
from earmark.core.model.projects import is_within
from earmark.core.quota import ByKey, Usage, shown
from earmark.core.wire import projects as wire
from earmark.core.wire.projects import Amounts, ProjectPage, ProjectQuery, ProjectSpec, ProjectView


@handles(wire.PUT_PROJECT)
def put_project(turn: Turn, call: Call[ProjectSpec]) -> Reply[ProjectView]:
    status = 200 if call.name in turn.fleet.projects else 201
    project = projects.put_project(turn, call.name, call.body)
    return Reply(status, project_view(turn.usage(), project))


@handles(wire.GET_PROJECT)
def get_project(turn: Turn, call: Call) -> ProjectView:
    project = projects.project_named(turn.fleet, call.name)
    return project_view(turn.usage(), project)


@handles(wire.LIST_PROJECTS)
def list_projects(turn: Turn, call: Call[None, ProjectQuery]) -> ProjectPage:
    fleet = turn.fleet
    within = call.query.within
    page, following = page_of(
        wire.LIST_PROJECTS,
        call,
        fleet.project_names.after(call.query.after),
        str,
        lambda name: within is None or is_within(fleet.projects, name, within),
    )
    return ProjectPage(projects=[project_view(turn.usage(), fleet.projects[n]) for n in page], next=following)


@handles(wire.DELETE_PROJECT)
def delete_project(turn: Turn, call: Call) -> None:
    projects.delete_project(turn, projects.project_named(turn.fleet, call.name))


def project_view(usage: Usage, project: Project) -> ProjectView:
    tally = usage.of(project.name)
    return ProjectView(
        name=project.name,
        parent=project.parent,
        guarantee=_as_written(project.guarantee),
        limit=_as_written(project.limit),
        weight=project.weight,
        max_priority=project.max_priority,
        used=_shown(tally.used),
        borrowed=_shown(tally.borrowed),
    )


def _as_written(quota: Mapping[str, float]) -> Amounts:
    return {key: int(amount) if amount == int(amount) else amount for key, amount in quota.items()}


def _shown(amounts: ByKey) -> Amounts:
    return {key: shown(amounts[key]) for key in sorted(amounts)}
