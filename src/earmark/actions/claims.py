"""Granting claims."""

import hashlib
from collections.abc import Sequence

import msgspec

from earmark.actions.demands import demand_of
from earmark.actions.turn import Turn
from earmark.errors import Conflict, InvalidInput
from earmark.model import NOWHERE, Claim, Fleet, Holding, Override
from earmark.model.demand import summed
from earmark.model.sharing import shared_text
from earmark.search import Want, explain, place_expecting
from earmark.search.policies import ranking_named
from earmark.search.want import DEFAULT_RANKING
from earmark.wire.claims import ClaimSpec, OverrideSpec


def grant(
    turn: Turn, specs: Sequence[tuple[str, ClaimSpec]], *, preview: bool = False
) -> tuple[list[Claim], bool]:
    """Place the named claims together, or raise. Also says whether any is new: one asked for again is not."""
    wants = wants_of(turn, specs, preview=preview)
    new = [want for want in wants if want.claim.uuid not in turn.fleet.claims]
    if not preview:
        for ahead, want in enumerate(new):
            ranking_named(turn.index, want.ranking).observe(want.demand, ahead)
    if new and not try_grant(turn, new):
        raise explain(turn.index, new, turn.new_uuid)
    return [turn.fleet.claims[want.claim.uuid] for want in wants], bool(new)


def try_grant(turn: Turn, wants: Sequence[Want]) -> bool:
    """Place new claims together if they fit, and spend nothing on saying why not."""
    claims = place_expecting(turn.index, wants, turn.new_uuid)
    for claim in claims or ():
        turn.note(claim, "claimed", describe(turn.fleet, claim.holding) + describe_override(claim.override))
    return claims is not None


def wants_of(turn: Turn, specs: Sequence[tuple[str, ClaimSpec]], *, preview: bool = False) -> list[Want]:
    """Check each request. Where the same request was granted before, the want has that claim."""
    wants: dict[str, Want] = {}
    for name, spec in specs:
        if name in wants:
            raise InvalidInput(f"The name {name!r} is given to two claims.", field="name")
        wants[name] = _want(turn, name, spec, preview)
    return list(wants.values())


def _want(turn: Turn, name: str, spec: ClaimSpec, preview: bool) -> Want:
    fleet, demand = turn.fleet, demand_of(spec)
    groups, partitions = tuple(dict.fromkeys(spec.groups)), tuple(sorted(spec.partitions.items()))
    asked = (
        demand,
        sorted(groups),
        partitions,
        spec.host,
        spec.ttl,
        spec.policy,
        spec.override,
        spec.project,
        spec.user,
    )
    fingerprint = shared_text(hashlib.blake2b(msgspec.json.encode(asked), digest_size=8).hexdigest())
    if (existing := fleet.claim_named(name)) is not None:
        if existing.fingerprint != fingerprint:
            raise Conflict(
                f"A different claim named {name!r} exists. Move it, release it, or choose another name.",
                code="claim_exists",
            )
        return Want(existing, demand)

    _check_groups(turn, groups, spec.partitions)
    override = override_of(spec.override, groups)
    site = None if spec.host is None else turn.site(spec.host, field="host")
    # A preview may ask about a cloud whose hosts all belong to Nova.
    native = not preview or (site.host.native if site else any(host.native for host in fleet.hosts.values()))
    if site is not None and native and not site.host.native:
        raise owned_by_placement(f"Host {site.name!r}")
    claim = Claim(
        turn.new_uuid(), NOWHERE, name, "held", demand, groups=groups, partitions=partitions,
        override=override, project=spec.project, user=spec.user, created_at=turn.now, updated_at=turn.now,
        fingerprint=fingerprint, expires_at=None if spec.ttl is None else turn.now + spec.ttl,
    )  # fmt: skip
    waived = override.groups if override else ()
    return Want(
        claim,
        demand,
        site.uuid if site else None,
        waived=waived,
        ranking=spec.policy or DEFAULT_RANKING,
        native=native,
    )


def _check_groups(turn: Turn, groups: tuple[str, ...], partitions: dict[str, str]) -> None:
    for name in groups:
        if turn.group(name, field="groups").policy == "partition" and name not in partitions:
            raise InvalidInput(
                f"partitions: Name the claim's set in partition group {name!r}.", field="partitions"
            )
    for name in partitions:
        if name not in groups or turn.fleet.groups[name].policy != "partition":
            raise InvalidInput(
                f"partitions: {name!r} is not a partition group in `groups`.", field="partitions"
            )


def override_of(spec: OverrideSpec | None, groups: tuple[str, ...]) -> Override | None:
    if spec is None:
        return None
    for name in spec.groups:
        if name not in groups:
            raise InvalidInput(
                f"override.groups: The claim is not in group {name!r}.", field="override.groups"
            )
    return Override(tuple(spec.groups), spec.reason)


def owned_by_placement(what: str) -> Conflict:
    return Conflict(
        f"{what} belongs to the Placement API, and changes only through it.", code="owned_by_placement"
    )


def native_claim(turn: Turn, name: str) -> Claim:
    claim = turn.claim(name)
    if not claim.native:
        raise owned_by_placement(f"Claim {name!r}")
    return claim


def describe(fleet: Fleet, holding: Holding) -> str:
    """A holding, for a claim's history."""
    things = [f"{amount} {resource}" for resource, amount in summed(holding.allocations.values()).items()]
    things += [f"{device.profile} at {device.address or device.card}" for device in holding.devices]
    if holding.host:
        where = fleet.providers[holding.host].name
    else:
        roots = dict.fromkeys(fleet.providers[uuid].root for uuid in holding.allocations)
        where = ", ".join(fleet.providers[root].name for root in roots)
    return f"{', '.join(things)} on {where}"


def describe_override(override: Override | None) -> str:
    return f", overriding {', '.join(override.groups)}: {override.reason}" if override else ""
