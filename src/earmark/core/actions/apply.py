"""A description of a fleet, applied in one turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, TypeVar

from earmark.core.actions.catalogue import put_model
from earmark.core.actions.claims import grant, observe, requests_of, try_grant
from earmark.core.actions.groups import put_group
from earmark.core.actions.hosts import put_host
from earmark.core.actions.projects import TreeCheck, project_from
from earmark.core.actions.turn import Turn
from earmark.core.fit.budget import out_of_steps
from earmark.core.model import Claim
from earmark.core.model.linking import linked
from earmark.core.place import warm_up
from earmark.core.rules.groups import groups_of, policy_of, ties_of
from earmark.core.wire.apply import ApplySpec
from earmark.core.wire.claims import NamedClaimSpec
from earmark.core.wire.projects import NamedProjectSpec
from earmark.errors import Conflict, EarmarkError, InvalidInput, NoFit, NotFound, SearchLimit, invalid_field


class _Named(Protocol):
    @property
    def name(self) -> str: ...


S = TypeVar("S", bound=_Named)


class AppliedRecords(NamedTuple):
    claims: list[Claim]
    refused: list[tuple[str, EarmarkError]]
    models: int
    hosts: int
    groups: int
    projects: int


def apply(turn: Turn, spec: ApplySpec) -> AppliedRecords:
    models = _write(turn, "models", spec.models, put_model)
    hosts = _write(turn, "hosts", spec.hosts, put_host)
    groups = _write(turn, "groups", spec.groups, put_group)
    projects = _write_projects(turn, spec.projects)
    _refuse_repeats("claims", spec.claims)
    warm_up(turn.index)
    claims = []
    refused: list[tuple[str, EarmarkError]] = []
    for at, outcome in enumerate(_grant_each(turn, spec.claims)):
        if isinstance(outcome, Claim):
            claims.append(outcome)
        else:
            turn.refused(outcome)
            refused.append((spec.claims[at].name, outcome))
    warm_up(turn.index)
    return AppliedRecords(claims, refused, models, hosts, groups, projects)


def _grant_each(turn: Turn, claims: Sequence[NamedClaimSpec]) -> Iterator[Claim | EarmarkError]:
    """Placed one by one, the first of a gang might go where the rest cannot follow, so it is tried whole."""
    gangs = _gangs(turn, claims)
    undecided: set[str] = set()
    for at, claim in enumerate(claims):
        if (gang := gangs.get(claim.name)) and not _try_whole(turn, gang):
            undecided.update(member.name for member in gang)
        with _located(f"claims[{at}]"):
            try:
                if claim.name in undecided and ties_of(turn.fleet, claim.groups):
                    requests_of(turn, [(claim.name, claim)])
                    raise out_of_steps()
                yield grant(turn, [(claim.name, claim)])[0][0]
            except NoFit as refusal:
                yield out_of_steps() if claim.name in undecided else refusal
            except (Conflict, SearchLimit) as error:
                yield error


def _try_whole(turn: Turn, gang: list[NamedClaimSpec]) -> bool:
    """False if it is not known whether it fits. Any other error comes again with the member that has it."""
    try:
        requests = requests_of(turn, [(member.name, member) for member in gang])
        observe(turn, requests)
        try_grant(turn, requests)
    except EarmarkError as error:
        return not isinstance(error, SearchLimit)
    return True


def _write(turn: Turn, field: str, specs: Sequence[S], put: Callable[[Turn, str, S], object]) -> int:
    _refuse_repeats(field, specs)
    changed = 0
    for at, spec in enumerate(specs):
        mark = turn.fleet.mark()
        with _located(f"{field}[{at}]"):
            put(turn, spec.name, spec)
        changed += turn.fleet.mark() > mark
    return changed


def _write_projects(turn: Turn, specs: Sequence[NamedProjectSpec]) -> int:
    """The tree is checked once all are written, so their order does not matter."""
    if not specs:
        return 0
    fleet = turn.fleet
    usage = turn.usage()
    changed = _write(
        turn, "projects", specs, lambda _, name, spec: fleet.put(project_from(fleet, usage, name, spec))
    )
    tree = TreeCheck(fleet)
    for check in (tree.check_parents, tree.check):
        for at, spec in enumerate(specs):
            with _located(f"projects[{at}]"):
                check(spec.name)
    return changed


def _refuse_repeats(field: str, specs: Sequence[_Named]) -> None:
    first: dict[str, int] = {}
    for at, spec in enumerate(specs):
        if first.setdefault(spec.name, at) != at:
            raise invalid_field(f"{field}[{at}].name", f"The name {spec.name!r} is given twice.")


def _gangs(turn: Turn, claims: Sequence[NamedClaimSpec]) -> dict[str, list[NamedClaimSpec]]:
    """The new claims that hard groups link, directly or through each other, by their first."""
    sets = ([claims[at] for at in some] for some in linked([_links(turn, claim) for claim in claims]))
    return {gang[0].name: gang for gang in sets if len(gang) > 1 and not all(claim.host for claim in gang)}


def _links(turn: Turn, claim: NamedClaimSpec) -> list[str]:
    if turn.fleet.claim_named(claim.name):
        return []
    groups = groups_of(turn.fleet, claim.groups)
    return [group.name for group in groups if group.hard and not policy_of(group).is_fixed]


@contextmanager
def _located(where: str) -> Iterator[None]:
    """Put the entry's place in the document before an error's own field."""
    try:
        yield
    except (InvalidInput, NotFound) as error:
        field = f"{where}.{error.field}" if error.field else where
        raise invalid_field(field, error.detail.removeprefix(f"{error.field}: ")) from None
