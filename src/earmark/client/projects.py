"""Client methods for projects and their accounts."""

from collections.abc import Iterator

from earmark.client.calling import Calls, Data
from earmark.core.wire.projects import (
    DELETE_PROJECT,
    GET_PROJECT,
    LIST_PROJECTS,
    PUT_PROJECT,
    ProjectSpec,
    ProjectView,
)
from earmark.core.wire.usage import GET_USAGE, UsageBy, UsagePage


class ProjectCalls(Calls):
    def put_project(
        self, name: str, spec: ProjectSpec | Data | None = None, *, dry_run: bool = False
    ) -> ProjectView:
        """Declare a project, or replace its parent and quota. No claim is released for a lower limit."""
        return self._call(PUT_PROJECT, spec or {}, name=name, dry_run=dry_run)

    def get_project(self, name: str) -> ProjectView:
        return self._call(GET_PROJECT, name=name)

    def projects(self, *, within: str | None = None) -> Iterator[ProjectView]:
        """Every declared project by name, or `within` and those below it."""
        for page in self._pages(LIST_PROJECTS, {"within": within}):
            yield from page.projects

    def delete_project(self, name: str) -> None:
        self._call(DELETE_PROJECT, name=name)

    def usage(
        self,
        by: UsageBy = "project",
        *,
        start: float | str | None = None,
        end: float | str | None = None,
        project: str | None = None,
        user: str | None = None,
        step: int | None = None,
    ) -> UsagePage:
        """Hours of use, with the rows of every page. Times are seconds since 1970, RFC 3339 or dates."""
        query = {"by": by, "from": start, "to": end, "project": project, "user": user, "step": step}
        pages = self._pages(GET_USAGE, query)
        whole = next(pages)
        for page in pages:
            whole.usage += page.usage
        whole.next = None
        return whole
