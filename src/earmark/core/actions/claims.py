"""Granting claims."""

import hashlib
from collections.abc import Sequence

import msgspec

from earmark import limits
from earmark.core.actions.demands import demand_of
from earmark.core.actions.guests import cell_words
from earmark.core.actions.turn import Turn
from earmark.core.explain import explain
from earmark.core.explain.over_quota import over_quota
from earmark.core.model import NOWHERE, Claim, Fleet, Holding, Override
from earmark.core.model.demand import summed
from earmark.core.model.interning import shared_text
from earmark.core.model.request import DEFAULT_RANKING, ClaimRequest
from earmark.core.place import Placer, place_expecting
from earmark.core.place.choosing import first_choice
from earmark.core.ranking.named import ranking_named
from earmark.core.rules.contract import admit
from earmark.core.wire.claims import ClaimSpec, OverrideSpec
from earmark.errors import Conflict, InvalidInput, SearchLimit, invalid_field


def grant(
    turn: Turn, specs: Sequence[tuple[str, ClaimSpec]], *, preview: bool = False
) -> tuple[list[Claim], bool]:
    """Place the named claims together, or raise. Also says whether any is new: one asked for again is not."""
    requests = requests_of(turn, specs, preview=preview)
    if len(requests) > 1 and sum(r.demand.most_devices for r in requests) > limits.DEVICES_IN_BATCH:
        raise InvalidInput(f"A batch asks for at most {limits.DEVICES_IN_BATCH} devices.", field="claims")
    new = [request for request in requests if request.claim.uuid not in turn.fleet.claims]
    if turn.fleet.line.promised:
        check_not_promised(turn.fleet, [request.claim.label for request in new])
    if not preview:
        observe(turn, new)
    placer = turn.placer()
    try:
        is_granted = not new or try_grant(turn, new, placer)
    except SearchLimit as limit:
        # As `blaming_quota` does, which would cost every claim some time.
        raise over_quota(turn.index, new) or limit from None
    if not is_granted:
        raise over_quota(turn.index, new) or explain(turn.index, new, turn.new_uuid, placer.breaches)
    return [turn.fleet.claims[request.claim.uuid] for request in requests], bool(new)


def check_not_promised(fleet: Fleet, names: Sequence[str]) -> None:
    for name in names:
        if name in fleet.line.promised:
            detail = f"The name {name!r} is kept for a claim of the request {fleet.line.promised[name]!r}."
            raise Conflict(f"{detail} Cancel that, or choose another name.", code="claim_exists")


def observe(turn: Turn, requests: Sequence[ClaimRequest]) -> None:
    """Let the rankings learn what is asked for. A need counts as its first choice."""
    for ahead, request in enumerate(requests if turn.learns else ()):
        if request.demand.requests:
            request = first_choice(turn.index, request) or request
        ranking_named(turn.index, request.ranking).observe(request.demand, ahead)


def try_grant(turn: Turn, requests: Sequence[ClaimRequest], placer: Placer | None = None) -> bool:
    """Place new claims together if they fit, and spend nothing on saying why not."""
    if turn.fleet.projects:
        turn.usage()
        # The search would find this too, but only after it had tried every way to place most of them.
        if len(requests) > 1 and over_quota(turn.index, requests):
            return False
    claims = place_expecting(turn.index, requests, turn.new_uuid, turn.progress)
    claims = claims or (placer or turn.placer()).place(requests)
    for claim in claims or ():
        turn.note(claim, "claimed", describe(turn.fleet, claim.holding) + describe_override(claim.override))
    return claims is not None


def requests_of(
    turn: Turn, specs: Sequence[tuple[str, ClaimSpec]], *, preview: bool = False
) -> list[ClaimRequest]:
    """Check each request. Where the same request was granted before, the request has that claim."""
    requests: dict[str, ClaimRequest] = {}
    for name, spec in specs:
        if name in requests:
            raise InvalidInput(f"The name {name!r} is given to two claims.", field="name")
        requests[name] = _request(turn, name, spec, preview)
    return list(requests.values())


def _request(turn: Turn, name: str, spec: ClaimSpec, preview: bool) -> ClaimRequest:
    fleet = turn.fleet
    demand = demand_of(spec)
    groups = tuple(dict.fromkeys(spec.groups))
    partitions = tuple(sorted(spec.partitions.items()))
    asked: tuple[object, ...] = (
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
    # Later fields are added only when set, so that a claim of an earlier release keeps its fingerprint.
    if spec.preemptible or spec.priority:
        asked += ({"preemptible": spec.preemptible, "priority": spec.priority},)
    tags = tuple(sorted(spec.tags.items())) if spec.tags else ()
    if tags:
        asked += ({"tags": tags},)
    if spec.duration or spec.grace is not None:
        asked += ({"duration": spec.duration, "grace": spec.grace},)
    fingerprint = shared_text(hashlib.blake2b(msgspec.json.encode(asked), digest_size=8).hexdigest())
    if (existing := fleet.claim_named(name)) is not None:
        if existing.fingerprint != fingerprint:
            raise Conflict(
                f"A different claim named {name!r} exists. Move it, release it, or choose another name.",
                code="claim_exists",
            )
        return ClaimRequest(existing, demand)

    _check_groups(turn, groups, spec.partitions)
    override = override_of(spec.override, groups)
    host = None if spec.host is None else turn.host(spec.host, field="host")
    # A preview may ask about a cloud whose hosts all belong to Nova.
    native = not preview or (
        host.record.native if host else any(host.native for host in fleet.host_records.values())
    )
    if host is not None and native and not host.record.native:
        raise owned_by_placement(f"Host {host.name!r}")
    claim = Claim(
        turn.new_uuid(),
        NOWHERE,
        name,
        "held",
        demand,
        groups=groups,
        partitions=partitions,
        override=override,
        project=spec.project,
        user=spec.user,
        tags=tags,
        preemptible=spec.preemptible,
        priority=spec.priority,
        ends_at=None if spec.duration is None else turn.now + spec.duration,
        grace=spec.grace,
        created_at=turn.now,
        updated_at=turn.now,
        fingerprint=fingerprint,
        expires_at=None if spec.ttl is None else turn.now + spec.ttl,
    )
    waived = override.groups if override else ()
    request = ClaimRequest(
        claim,
        demand,
        host.uuid if host else None,
        waived=waived,
        ranking=spec.policy or DEFAULT_RANKING,
        native=native,
    )
    admit(fleet, request)
    return request


def _check_groups(turn: Turn, groups: tuple[str, ...], partitions: dict[str, str]) -> None:
    for name in groups:
        turn.group(name, field="groups")
    for name in partitions:
        if name not in groups:
            raise invalid_field("partitions", f"{name!r} is not a partition group in `groups`.")


def override_of(spec: OverrideSpec | None, groups: tuple[str, ...]) -> Override | None:
    if spec is None:
        return None
    for name in spec.groups:
        if name not in groups:
            raise invalid_field("override.groups", f"The claim is not in group {name!r}.")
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
    things += map(cell_words, holding.cells)
    if holding.host:
        where = fleet.providers[holding.host].name
    else:
        roots = dict.fromkeys(fleet.providers[uuid].root for uuid in holding.allocations)
        where = ", ".join(fleet.providers[root].name for root in roots)
    return f"{', '.join(things)} on {where}"


def describe_override(override: Override | None) -> str:
    return f", overriding {', '.join(override.groups)}: {override.reason}" if override else ""
