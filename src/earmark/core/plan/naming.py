"""From the names in a question to the fleet's records, and from a sandbox's steps to an answer's moves."""

import re
from collections.abc import Iterator

from earmark.core.model.selectors import selector_from
from earmark.core.plan.sandbox import Hop, Sandbox
from earmark.core.wire.fields import UUID_PATTERN
from earmark.core.wire.plans import PlannedMove
from earmark.errors import NotFound, invalid_field


def roots_of(
    box: Sandbox, names: list[str], selector: str | None, fields: tuple[str, str] = ("hosts", "selector")
) -> list[str]:
    """A selector that matches nothing is an error, as no hosts would mean all of them to some goals."""
    if selector is None:
        return list(dict.fromkeys(box.turn.host(name, field=fields[0]).uuid for name in names))
    if names:
        raise invalid_field(fields[1], f"Give this or `{fields[0]}`, and not both.")
    wanted = selector_from(selector, fields[1])
    hosts = sorted((host for host in box.fleet.hosts() if wanted.accepts(host.labels)), key=lambda h: h.name)
    if not hosts:
        raise NotFound(f"No host matches {selector!r}.", field=fields[1])
    return [host.uuid for host in hosts]


def kept_claims(box: Sandbox, names: list[str]) -> Iterator[str]:
    """A mistyped name would let its claim be moved. A uuid may be that of a claim that has been released."""
    for name in names:
        if claim := box.fleet.claim_named(name):
            yield claim.uuid
        elif not re.match(UUID_PATTERN, name):
            raise NotFound(f"There is no claim {name!r} to keep.", field="keep")


def moves_of(box: Sandbox, step: list[Hop], number: int) -> Iterator[PlannedMove]:
    relaxed = {
        key
        for claim, source, target in step
        if claim.demand is not None and source != target
        for key in claim.demand.labels_lacking_from(box.fleet.host(target).labels)
    }
    for claim, source, target in step:
        yield PlannedMove(
            claim=claim.label,
            source=box.fleet.providers[source].name,
            to=box.fleet.providers[target].name,
            step=number,
            uuid=claim.uuid,
            owner="native" if claim.native else "placement",
            relax_labels=sorted(relaxed),
        )
