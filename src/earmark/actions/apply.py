"""A description of a fleet, applied in one turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol, TypeVar

from earmark.actions.catalogue import put_model
from earmark.actions.claims import grant, try_grant, wants_of
from earmark.actions.groups import put_group
from earmark.actions.hosts import put_host
from earmark.actions.turn import Turn
from earmark.errors import Conflict, EarmarkError, InvalidInput, NotFound, SearchLimit
from earmark.model import Claim
from earmark.wire.apply import ApplySpec
from earmark.wire.claims import NamedClaimSpec


class _Named(Protocol):
    @property
    def name(self) -> str: ...


S = TypeVar("S", bound=_Named)


class Outcome(NamedTuple):
    claims: list[Claim]
    refused: list[tuple[str, EarmarkError]]
    models: int
    hosts: int
    groups: int


def apply(turn: Turn, spec: ApplySpec) -> Outcome:
    models = _write(turn, "models", spec.models, put_model)
    hosts = _write(turn, "hosts", spec.hosts, put_host)
    groups = _write(turn, "groups", spec.groups, put_group)
    _refuse_repeats("claims", spec.claims)
    families = _families(turn, spec.claims)
    claims, refused = [], list[tuple[str, EarmarkError]]()
    for at, claim in enumerate(spec.claims):
        # Placed one by one, the first of an affinity group might go where the rest cannot follow.
        if family := families.get(claim.name):
            with suppress(EarmarkError):
                wants = wants_of(turn, [(member.name, member) for member in family])
                try_grant(turn, [want for want in wants if want.claim.uuid not in turn.fleet.claims])
        with _located(f"claims[{at}]"):
            try:
                claims += grant(turn, [(claim.name, claim)])[0]
            except (Conflict, SearchLimit) as error:
                turn.refused(error)
                refused.append((claim.name, error))
    return Outcome(claims, refused, models, hosts, groups)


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
    """The new members of each hard affinity group, under the name of the first."""
    members: dict[str, list[NamedClaimSpec]] = {}
    for claim in claims:
        for group in map(turn.fleet.groups.get, dict.fromkeys(claim.groups)):
            if group and group.policy == "affinity" and group.hard and not turn.fleet.claim_named(claim.name):
                members.setdefault(group.name, []).append(claim)
    largest_last = sorted(members.values(), key=len)
    return {family[0].name: family for family in largest_last if len(family) > 1}


@contextmanager
def _located(where: str) -> Iterator[None]:
    """Put the entry's place in the document before an error's own field."""
    try:
        yield
    except (InvalidInput, NotFound) as error:
        field = f"{where}.{error.field}" if error.field else where
        raise InvalidInput(f"{field}: {error.detail.removeprefix(f'{error.field}: ')}", field=field) from None
