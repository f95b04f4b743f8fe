"""What one operation is given."""

from collections.abc import Callable
from itertools import islice

from earmark.core.index import HostIndex
from earmark.core.model import Claim, Event, Group, Host, Principal
from earmark.core.model.full_names import prefix_of
from earmark.core.model.projects import is_within
from earmark.core.place import Placer, Progress
from earmark.core.quota import Usage, usage_of
from earmark.core.wire.route import READERS
from earmark.errors import NoFit, NotFound, OverQuota, SearchLimit, did_you_mean

SYSTEM = Principal("earmark", "admin")
_PROJECTS_TRIED = 200


class Turn:
    """The fleet, with the time and the source of identities, which the core never fetches for itself.

    `revision` is that of the last commit. An operation may be run again, so it has no effect outside these.
    `progress` is how far its search came at an earlier turn. It `learns` unless it is a dry run or a repeat,
    so that the rankings see each real request once.
    """

    __slots__ = (
        "actor",
        "events",
        "fleet",
        "index",
        "learns",
        "new_uuid",
        "now",
        "progress",
        "refusals",
        "revision",
    )

    def __init__(
        self, index: HostIndex, now: float, actor: Principal, new_uuid: Callable[[], str], revision: int = 0
    ) -> None:
        self.index = index
        self.fleet = index.fleet
        self.now = now
        self.actor = actor
        self.new_uuid = new_uuid
        self.revision = revision
        self.progress: Progress | None = None
        self.learns = True
        self.events: list[Event] = []
        self.refusals: list[str] = []  # their causes, for the metrics

    def placer(self) -> Placer:
        return Placer(self.index, self.new_uuid, progress=self.progress)

    def usage(self) -> Usage:
        """What projects use. The first count of a large fleet goes on over several turns."""
        return usage_of(self.fleet, self.index.deadline.check)

    def note(self, claim: Claim, action: str, detail: str = "") -> None:
        """Add a line to a claim's history."""
        actor = self.actor
        # What a member's call brings about in another project is not that member's doing.
        if actor.project is not None and not is_within(self.fleet.projects, claim.project, actor.project):
            actor = SYSTEM
        self.events.append(
            Event(claim.uuid, claim.label, self.now, actor.name, action, detail, claim.project)
        )

    def refused(self, error: Exception) -> None:
        """Count a request that was not placed, under the cause that ruled out the most hosts."""
        if isinstance(error, NoFit) and error.reasons:
            self.refusals.append(max(error.reasons, key=lambda reason: reason.count).cause)
        elif isinstance(error, NoFit | OverQuota | SearchLimit):
            self.refusals.append(error.code)

    def claim(self, name: str) -> Claim:
        claim = self.fleet.claim_named(name)
        if claim is None:
            advice = self._members_claim(name) or "It may have been released, or have expired."
            raise NotFound(f"There is no claim {name!r}. {advice}")
        return claim

    def _members_claim(self, name: str) -> str:
        """A sentence for an operator who was told a claim's name by the member that gave it."""
        projects = islice(self.fleet.project_claims, _PROJECTS_TRIED) if self.actor.role in READERS else ()
        full_names = (prefix_of(project) + name for project in projects)
        return next((f"Did you mean {n!r}?" for n in full_names if self.fleet.claim_named(n)), "")

    def host(self, name: str, *, field: str | None = None) -> Host:
        host = self.fleet.host_named(name)
        if host is None:
            advice = did_you_mean(name, self.fleet.provider_names.uuids)
            raise NotFound(f"There is no host {name!r}.{advice}", field=field)
        return host

    def group(self, name: str, *, field: str | None = None) -> Group:
        group = self.fleet.groups.get(name)
        if group is None:
            raise NotFound(f"There is no group {name!r}.{did_you_mean(name, self.fleet.groups)}", field=field)
        return group
