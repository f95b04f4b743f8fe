"""A description of a fleet, applied in one turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol, TypeVar

from earmark.core.actions.catalogue import put_model
from earmark.core.actions.claims import grant, requests_of, try_grant
from earmark.core.actions.groups import put_group
from earmark.core.actions.hosts import put_host
from earmark.core.actions.turn import Turn
from earmark.core.model import Claim
from earmark.core.wire.apply import ApplySpec
from earmark.core.wire.claims import NamedClaimSpec
from earmark.errors import Conflict, EarmarkError, InvalidInput, NotFound, SearchLimit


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


def apply(turn: Turn, spec: ApplySpec) -> AppliedRecords:
    models = _write(turn, "models", spec.models, put_model)
    hosts = _write(turn, "hosts", spec.hosts, put_host)
    groups = _write(turn, "groups", spec.groups, put_group)
    _refuse_repeats("claims", spec.claims)
    families = _families(turn, spec.claims)
    claims = []
    refused = list[tuple[str, EarmarkError]]()
    for at, claim in enumerate(spec.claims):
        # Placed one by one, the first of an affinity group might go where the rest cannot follow.
        if family := families.get(claim.name):
            with suppress(EarmarkError):
                try_grant(turn, requests_of(turn, [(member.name, member) for member in family]))
        with _located(f"claims[{at}]"):
            try:
                claims += grant(turn, [(claim.name, claim)])[0]
            except (Conflict, SearchLimit) as error:
                turn.refused(error)
                refused.append((claim.name, error))
    return AppliedRecords(claims, refused, models, hosts, groups)


def _write(turn: Turn, field: str, specs: Sequence[S], put: Callable[[Turn, str, S], object]) -> int:
    _refuse_repeats(field, specs)
    changed = 0
    for at, spec in enumerate(specs):
        mark = turn.fleet.mark()
        with _located(f"{field}[{at}]"):
            put(turn, spec.name, spec)
        changed += turn.fleet.mark() > mark
    return changed


def _refuse_repeats(field: str, specs: Sequence[_Named]) -> None:
    first: dict[str, int] = {}
    for at, spec in enumerate(specs):
        if first.setdefault(spec.name, at) != at:
            where = f"{field}[{at}].name"
            raise InvalidInput(f"{where}: The name {spec.name!r} is given twice.", field=where)


def _families(turn: Turn, claims: Sequence[NamedClaimSpec]) -> dict[str, list[NamedClaimSpec]]:
    """The new claims that hard affinity ties together, directly or through each other, by their first."""
    ties = [_ties(turn, claim) for claim in claims]
    members: dict[str, list[int]] = {}
    for at, names in enumerate(ties):
        for name in names:
            members.setdefault(name, []).append(at)
    families = {}
    for first, claim in enumerate(claims):
        family = {first}
        queue = [first]
        while queue:
            for name in ties[queue.pop()]:
                queue += (more := set(members.pop(name, ())) - family)
                family |= more
        if len(family) > 1:
            families[claim.name] = [claims[at] for at in sorted(family)]
    return families


def _ties(turn: Turn, claim: NamedClaimSpec) -> list[str]:
    if turn.fleet.claim_named(claim.name):
        return []
    groups = filter(None, map(turn.fleet.groups.get, claim.groups))
    return [group.name for group in groups if group.policy == "affinity" and group.hard]


@contextmanager
def _located(where: str) -> Iterator[None]:
    """Put the entry's place in the document before an error's own field."""
    try:
        yield
    except (InvalidInput, NotFound) as error:
        field = f"{where}.{error.field}" if error.field else where
        raise InvalidInput(f"{field}: {error.detail.removeprefix(f'{error.field}: ')}", field=field) from None
