"""A description of a fleet, applied in one call."""

from earmark.core.wire.catalogue import ModelSpec
from earmark.core.wire.claims import ClaimView, NamedClaimSpec
from earmark.core.wire.fields import Body, Name, View
from earmark.core.wire.groups import GroupSpec
from earmark.core.wire.hosts import HostSpec
from earmark.core.wire.projects import NamedProjectSpec
from earmark.core.wire.route import ADMIN, Route
from earmark.errors import Reason


class NamedModelSpec(ModelSpec, kw_only=True):
    name: Name


class NamedHostSpec(HostSpec, kw_only=True):
    name: Name


class NamedGroupSpec(GroupSpec, kw_only=True):
    name: Name


class ApplySpec(Body, kw_only=True):
    """Bad input anywhere changes nothing. A claim that is refused does not stop the others."""

    models: list[NamedModelSpec] = []
    hosts: list[NamedHostSpec] = []
    groups: list[NamedGroupSpec] = []
    projects: list[NamedProjectSpec] = []
    claims: list[NamedClaimSpec] = []


class Refusal(View, kw_only=True):
    name: str
    code: str
    detail: str
    reasons: list[Reason]
    hint: str | None


class Applied(View, kw_only=True):
    """`models`, `hosts`, `groups` and `projects` count the entries that changed something."""

    claims: list[ClaimView]
    refused: list[Refusal]
    models: int
    hosts: int
    groups: int
    projects: int = 0


APPLY = Route(
    "POST",
    "/v1/apply",
    "Write models, hosts, groups and projects, then place claims in order",
    ADMIN,
    Applied,
    body=ApplySpec,
    most_values=None,
    previewable=True,
)
