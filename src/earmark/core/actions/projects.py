"""Declaring and removing projects."""

from collections.abc import Iterable, Mapping
from itertools import islice

import os_resource_classes

from earmark import limits
from earmark.core.actions.catalogue import all_models
from earmark.core.actions.turn import Turn
from earmark.core.cards.names import did_you_mean_card
from earmark.core.catalogue import board_spelt
from earmark.core.model import Fleet, Project
from earmark.core.model.projects import lineage
from earmark.core.quota import GPU, Amount, ByKey, Usage, exact, shown
from earmark.core.quota.amounts import add_to, exact_amounts
from earmark.core.wire.projects import ProjectSpec
from earmark.errors import Conflict, NotFound, did_you_mean, invalid_field

_NAMED = 5


def project_named(fleet: Fleet, name: str) -> Project:
    project = fleet.projects.get(name)
    if project is None:
        raise NotFound(f"There is no project {name!r}.{did_you_mean(name, fleet.projects)}")
    return project


def put_project(turn: Turn, name: str, spec: ProjectSpec) -> Project:
    """A limit below what is in use, and a guarantee that the fleet cannot keep, are accepted."""
    project = project_from(turn.fleet, turn.usage(), name, spec)
    turn.fleet.put(project)
    TreeCheck(turn.fleet).check(name)
    return project


def project_from(fleet: Fleet, usage: Usage, name: str, spec: ProjectSpec) -> Project:
    """The record, with all checked that does not depend on other projects."""
    old = fleet.projects.get(name)
    if old is None and len(fleet.projects) >= limits.PROJECTS:
        raise Conflict(f"A fleet has at most {limits.PROJECTS} projects.", code="too_many_projects")
    for field, quota in (("guarantee", spec.guarantee), ("limit", spec.limit)):
        for key in quota:
            # The last card of a model may have gone since the quota was set.
            if old is None or not (key in old.guarantee or key in old.limit):
                _check_key(fleet, usage, key, f"{field}.{key}")
    for key, amount in spec.guarantee.items():
        if amount > spec.limit.get(key, amount):
            detail = f"It is {amount:.15g}, which is more than the limit of {spec.limit[key]:.15g}."
            raise invalid_field(f"guarantee.{key}", detail)
    return Project(
        name, spec.parent, _in_order(spec.guarantee), _in_order(spec.limit), spec.weight, spec.max_priority
    )


def delete_project(turn: Turn, project: Project) -> None:
    fleet = turn.fleet
    name = project.name
    if uuids := fleet.project_claims.get(name):
        claims = _listed(fleet.claims[uuid].label for uuid in uuids)
        raise Conflict(f"Project {name!r} still has claims: {claims}. Release them.", code="project_in_use")
    if waiting := [each.name for each in fleet.requests.values() if each.project == name and each.is_pending]:
        detail = f"Project {name!r} still has requests: {_listed(waiting)}. Cancel them."
        raise Conflict(detail, code="project_in_use")
    if children := fleet.subprojects.get(name):
        raise Conflict(
            f"Project {name!r} has projects below it: {_listed(children)}. "
            "Remove them, or give them another parent.",
            code="project_in_use",
        )
    # They would go on as members of a project that is not declared, and so has no limit.
    for token in [token for token in fleet.tokens.values() if token.project == name]:
        fleet.remove(token)
    fleet.remove(project)


class TreeCheck:
    """Checks projects that are written already. Raising undoes them.

    It remembers its sums, so that thousands that are written together cost each one little.
    """

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._sums: dict[str, ByKey] = {}
        self._heights: dict[str, int] = {}

    def check(self, name: str) -> None:
        line = self.check_parents(name)
        if len(line) + self._height(name) > limits.PROJECT_DEPTH:
            raise invalid_field("parent", f"Projects are at most {limits.PROJECT_DEPTH} deep.")
        for above in line:
            self._check_guarantee(self._fleet.projects[above])

    def check_parents(self, name: str) -> list[str]:
        """The project and those above it."""
        projects = self._fleet.projects
        line: list[str] = []
        for above in lineage(projects, name):
            if above in line:
                cycle = " > ".join(map(repr, [*line[line.index(above) :], above]))
                raise invalid_field("parent", f"The parents would form a cycle: {cycle}.")
            if above not in projects:
                advice = did_you_mean(above, projects.keys() - {name}) or " Declare it first."
                raise invalid_field("parent", f"There is no project {above!r}.{advice}")
            if len(line) == limits.PROJECT_DEPTH:
                raise invalid_field("parent", f"Projects are at most {limits.PROJECT_DEPTH} deep.")
            line.append(above)
        return line

    def _check_guarantee(self, project: Project) -> None:
        """A project with no guarantee of a key only groups its children, and passes theirs upwards."""
        for key, amount in project.guarantee.items():
            if (given := self._given_by(project.name).get(key, 0)) > exact(amount):
                raise invalid_field(
                    f"guarantee.{key}",
                    f"The children of {project.name!r} would be guaranteed {shown(given)} {key}, "
                    f"which is more than their parent's guarantee of {shown(exact(amount))}.",
                )

    def _given_by(self, name: str) -> ByKey:
        if name not in self._sums:
            total: dict[str, Amount] = {}
            for child in self._fleet.subprojects.get(name, ()):
                own = exact_amounts(self._fleet.projects[child].guarantee)
                add_to(total, {**self._given_by(child), **own} if child in self._fleet.subprojects else own)
            self._sums[name] = total
        return self._sums[name]

    def _height(self, name: str) -> int:
        """How many levels are below it."""
        subprojects = self._fleet.subprojects
        if name not in subprojects:
            return 0
        if name not in self._heights:
            self._heights[name] = 1 + max(map(self._height, subprojects[name]))
        return self._heights[name]


def _check_key(fleet: Fleet, usage: Usage, key: str, field: str) -> None:
    if key == GPU or key in usage.capacity or key in usage.of(None).used:
        return
    models = all_models(fleet)
    is_custom = key.startswith("CUSTOM_") and key == key.upper() and key.isidentifier()
    if is_custom or key in models or key in os_resource_classes.STANDARDS:
        return
    if shares := usage.supply.offers.get(key):
        advice = f" It is a profile: name its model, {next(iter(shares)).model!r}."
    elif board := board_spelt(key):
        advice = f" Did you mean {board.name!r}?"
    else:
        known = [GPU, *usage.capacity, *os_resource_classes.STANDARDS]
        advice = did_you_mean(key, known) or did_you_mean_card(key, models)
    raise invalid_field(
        field, f"Unknown key {key!r}: expected a resource class, a card model or GPU.{advice}"
    )


def _in_order(quota: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(quota.items()))


def _listed(names: Iterable[str]) -> str:
    some = list(islice(names, _NAMED + 1))
    return ", ".join(map(repr, sorted(some[:_NAMED]))) + (", ..." if len(some) > _NAMED else "")
