"""Projects, and the tree that they form."""

from collections.abc import Iterator, Mapping

from earmark.core.model.record import Record


class Project(Record, frozen=True):
    """`guarantee` and `limit` map a resource class, a card model or `GPU` to an amount.

    A claim may name a project that has no such record. That project has no parent and no quota.
    """

    kind = "project"
    keyed_by = "name"

    name: str
    parent: str | None = None
    guarantee: dict[str, float] = {}
    limit: dict[str, float] = {}
    weight: float = 1.0
    max_priority: int = 0


def lineage(projects: Mapping[str, Project], name: str | None) -> Iterator[str]:
    """A project, declared or not, and then each one above it."""
    while name is not None:
        yield name
        project = projects.get(name)
        name = None if project is None else project.parent


def is_within(projects: Mapping[str, Project], name: str | None, top: str) -> bool:
    """Whether `name` is `top`, or is below it."""
    return name == top or top in lineage(projects, name)


def subtree(subprojects: Mapping[str, Mapping[str, None]], top: str) -> Iterator[str]:
    """A project and all that are below it, each after its parent."""
    waiting = [top]
    while waiting:
        name = waiting.pop()
        yield name
        waiting += subprojects.get(name, ())
