"""What a member asks for, checked and put into the operators' terms."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from earmark import limits
from earmark.api.service.members.member import Member
from earmark.api.service.members.opening import operators_only
from earmark.core.model import Fleet
from earmark.core.wire.claims import ClaimSpec, MoveSpec, NamedClaimSpec, ShapeSpec
from earmark.errors import Conflict, Forbidden, TooLarge

ShapeT = TypeVar("ShapeT", bound=ShapeSpec)
ClaimT = TypeVar("ClaimT", bound=ClaimSpec)


def check_size(spec: msgspec.Struct, what: str) -> None:
    """Every replica keeps each record in memory, so a member's are small as well as few."""
    if len(msgspec.json.encode(spec)) > limits.MEMBER_SPEC_BYTES:
        raise TooLarge(f"A member describes {what} in at most {limits.MEMBER_SPEC_BYTES} bytes of JSON.")


def check_count(project: str, count: int, most: int, things: str) -> None:
    """`count` is how many the project would have."""
    if count > most:
        detail = f"Members may keep at most {most} {things} in project {project!r}. Remove some first."
        raise Conflict(detail, code="too_many")


def check_priority(member: Member, project: str, priority: int) -> None:
    """By the bound of the token's project, and by that of the project below it that the claim is for."""
    projects = member.fleet.projects
    most = min(projects[name].max_priority if name in projects else 0 for name in (member.project, project))
    if priority > most:
        detail = f"priority: It is {priority}, and this token names at most {most} for project {project!r}."
        raise Forbidden(detail, field="priority")


def check_no_override(spec: ClaimSpec | MoveSpec) -> None:
    if spec.override is not None:
        raise operators_only("override a group", "override")


def with_full_groups(member: Member, spec: ShapeT) -> ShapeT:
    if not (spec.groups or spec.partitions):
        return spec
    groups = [member.group(name, "groups").name for name in spec.groups]
    partitions = {member.group(name, "partitions").name: part for name, part in spec.partitions.items()}
    return replace(spec, groups=groups, partitions=partitions)


def checked(member: Member, spec: ClaimT) -> ClaimT:
    """With its groups in full."""
    check_size(spec, "a claim")
    check_no_override(spec)
    # Another team waits this long for room that is booked for it, or guaranteed to it.
    if (spec.grace or 0) > limits.MEMBER_GRACE_SECONDS:
        raise operators_only(f"ask for more than {limits.MEMBER_GRACE_SECONDS} seconds of notice", "grace")
    return with_full_groups(member, spec)


def claim_to_make(member: Member, name: str, spec: ClaimT) -> tuple[str, ClaimT]:
    """Its full name, and its spec."""
    project = member.project_for(spec.project)
    check_priority(member, project, spec.priority)
    spec = checked(member, spec)
    name = member.claim_name_to_write(name)
    existing = member.fleet.claim_named(name)
    # A colleague that asks for the same claim again gets it, as the first caller would.
    user = spec.user or (existing.user if existing else member.user)
    return name, replace(spec, project=project, user=user)


def claims_to_make(member: Member, specs: Sequence[NamedClaimSpec]) -> list[NamedClaimSpec]:
    made = (claim_to_make(member, spec.name, spec) for spec in specs)
    named = [replace(spec, name=name) for name, spec in made]
    check_room(member, [(spec.name, spec) for spec in named])
    return named


def check_room(member: Member, specs: Sequence[tuple[str, ClaimSpec]]) -> None:
    fleet = member.fleet
    new = Counter(spec.project for name, spec in specs if spec.project and fleet.claim_named(name) is None)
    for project, count in new.items():
        check_count(project, claims_in(fleet, project) + count, limits.MEMBER_CLAIMS, "claims")


def claims_in(fleet: Fleet, project: str) -> int:
    """Those that it has, and those that its requests wait for."""
    requests = (fleet.requests[name] for name in fleet.line.of_project.get(project, ()))
    awaited = sum(len(request.members) for request in requests if request.is_pending)
    return len(fleet.project_claims.get(project, ())) + awaited
