"""Consumers' allocations, and the reshaper."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from earmark.core.actions import Turn
from earmark.core.model import Allocations, Claim, Fleet, Holding
from earmark.errors import Conflict, InvalidInput, NotFound
from earmark.openstack.actions import provider_allocations
from earmark.openstack.actions.provider_terms import is_known
from earmark.openstack.actions.providers import CONCURRENT_UPDATE, expect_generation
from earmark.openstack.placement import inventories, versions
from earmark.openstack.placement.providers import lookup, provider_in
from earmark.openstack.placement.routing import NO_CONTENT, PlacementCall, Response, document, route
from earmark.openstack.placement.shapes import (
    ANY,
    CAPITALS,
    GENERATION,
    IDENTIFIER,
    UUID,
    UUID_KEY,
    Shape,
    array,
    as_uuid,
    integer,
    nullable,
    record,
    since,
    text,
)
from earmark.openstack.placement.usages import UNTYPED

_RESOURCES = record(matching={CAPITALS: integer(1)}, fewest=1)
_MAPPINGS = record(matching={"^[a-zA-Z0-9_-]{1,64}$": array(UUID, 1)}, fewest=1, others=ANY)


@cache
def _consumer_body(version: int, *, may_be_empty: bool) -> Shape:
    if version < versions.ALLOCATIONS_BY_UUID:
        allocations = array(record({"resource_provider": record({"uuid": UUID}), "resources": _RESOURCES}), 1)
    else:
        # Nova sends back what it read, so each provider's generation is accepted, and ignored.
        entry = record({"resources": _RESOURCES}, {"generation": GENERATION})
        allocations = record(matching={UUID_KEY: entry}, fewest=0 if may_be_empty else 1)
    required = since(
        version,
        allocations=(0, allocations),
        project_id=(versions.CONSUMER_OWNER, IDENTIFIER),
        user_id=(versions.CONSUMER_OWNER, IDENTIFIER),
        consumer_generation=(versions.CONSUMER_GENERATION, nullable(GENERATION)),
        consumer_type=(versions.CONSUMER_TYPES, text(1, 255, CAPITALS)),
    )
    return record(required, since(version, mappings=(versions.MAPPINGS, _MAPPINGS)))


@cache
def _consumers_body(version: int, fewest: int) -> Shape:
    return record(matching={UUID_KEY: _consumer_body(version, may_be_empty=True)}, fewest=fewest)


@cache
def _reshaper_body(version: int) -> Shape:
    by_provider = record(matching={UUID_KEY: inventories.ALL}, fewest=1)
    return record({"inventories": by_provider, "allocations": _consumers_body(version, 0)})


def _consumer_uuid(fleet: Fleet, given: str) -> str:
    return given if given in fleet.claims else as_uuid(given) or given


def _expect_consumer_generation(old: Claim | None, body: Mapping[str, Any]) -> None:
    current = old.generation if old else None
    # A write to a native claim is refused further on, with no code that would invite a retry.
    if body.get("consumer_generation", current) != current and not (old and old.native):
        expected, got = ("null" if each is None else each for each in (current, body["consumer_generation"]))
        raise Conflict(
            f"consumer generation conflict - expected {expected} but got {got}", code=CONCURRENT_UPDATE
        )


def _claim_from(turn: Turn, call: PlacementCall, uuid: str, body: Mapping[str, Any]) -> Claim:
    """The consumer as the body would have it. What the body cannot say, such as its groups, is kept."""
    holding = Holding(None, _allocations_from(turn.fleet, body["allocations"]))
    old = turn.fleet.claims.get(uuid)
    old = old or Claim(uuid, holding, consumer_type=None, generation=0, created_at=turn.now)
    return replace(
        old,
        holding=holding,
        project=body.get("project_id", call.settings.incomplete_consumer_project_id),
        user=body.get("user_id", call.settings.incomplete_consumer_user_id),
        consumer_type=body.get("consumer_type", old.consumer_type),
        generation=old.generation + 1,
        updated_at=turn.now,
    )


def _allocations_from(fleet: Fleet, given: Any) -> Allocations:
    if isinstance(given, list):
        given = {entry["resource_provider"]["uuid"]: entry for entry in given}
    allocations = {}
    for uuid, entry in given.items():
        provider = lookup(fleet, uuid)
        if provider is None:
            raise InvalidInput(f"Allocation for resource provider '{uuid}' that does not exist.")
        if provider.uuid in allocations:
            raise InvalidInput(f"Provider {provider.uuid} is given twice, under two spellings of its uuid.")
        allocations[provider.uuid] = entry["resources"]
    return allocations


def _check_classes(fleet: Fleet, claim: Claim) -> None:
    for uuid, amounts in claim.holding.allocations.items():
        for name in amounts.keys() - fleet.providers[uuid].inventories.keys():
            if not is_known(fleet, "class", name) and name not in fleet.usage(uuid):
                raise InvalidInput(
                    f"Unable to allocate inventory for consumer {claim.uuid}: No such resource class {name}."
                )


def _claims_from(turn: Turn, call: PlacementCall, bodies: Mapping[str, Any]) -> list[Claim]:
    """As in Placement, all consumers pass one check before any meets the next."""
    by_uuid = {_consumer_uuid(turn.fleet, given): body for given, body in bodies.items()}
    if len(by_uuid) < len(bodies):
        raise InvalidInput("One consumer is given twice, under two spellings of its uuid.")
    for uuid, body in by_uuid.items():
        _expect_consumer_generation(turn.fleet.claims.get(uuid), body)
    claims = [_claim_from(turn, call, uuid, body) for uuid, body in by_uuid.items()]
    for claim in claims:
        _check_classes(turn.fleet, claim)
    return claims


@route("GET /allocations/{consumer}", "allocations:list")
def show_consumer(turn: Turn, call: PlacementCall) -> Response:
    fleet = turn.fleet
    settings = call.settings
    claim = fleet.claims.get(_consumer_uuid(fleet, call.names[0]))
    if claim is None or not claim.charges:
        return document({"allocations": {}}, turn.now)
    view: dict[str, object] = {
        "allocations": {
            uuid: {"resources": amounts, "generation": fleet.providers[uuid].generation}
            for uuid, amounts in claim.charges.items()
        }
    }
    if call.version >= versions.ALLOCATIONS_BY_UUID:
        view["project_id"] = claim.project or settings.incomplete_consumer_project_id
        view["user_id"] = claim.user or settings.incomplete_consumer_user_id
    if call.version >= versions.CONSUMER_GENERATION:
        view["consumer_generation"] = claim.generation
    if call.version >= versions.CONSUMER_TYPES:
        view["consumer_type"] = claim.consumer_type or UNTYPED
    return document(view, claim.updated_at)


@route("GET /resource_providers/{uuid}/allocations", "resource_providers:allocations:list")
def list_consumers(turn: Turn, call: PlacementCall) -> Response:
    fleet = turn.fleet
    provider = provider_in(turn, call)
    allocations: dict[str, dict[str, object]] = {}
    for claim in (fleet.claims[uuid] for uuid in fleet.holders.get(provider.uuid, ())):
        if amounts := claim.charges.get(provider.uuid):
            allocations[claim.uuid] = {"resources": amounts}
            if call.version >= versions.CONSUMER_GENERATION:
                allocations[claim.uuid]["consumer_generation"] = claim.generation
    return document(
        {"allocations": allocations, "resource_provider_generation": provider.generation}, turn.now
    )


@route("PUT /allocations/{consumer}", "allocations:update")
def put_consumer(turn: Turn, call: PlacementCall) -> Response:
    if as_uuid(call.names[0]) is None:
        raise InvalidInput(f"Malformed consumer_uuid: {call.names[0]}")
    body = call.body(_consumer_body(call.version, may_be_empty=call.version >= versions.CONSUMER_GENERATION))
    provider_allocations.allocate(turn, _claims_from(turn, call, {call.names[0]: body}))
    return NO_CONTENT


@route("POST /allocations", "allocations:manage", versions.MANY_CONSUMERS)
def put_consumers(turn: Turn, call: PlacementCall) -> Response:
    provider_allocations.allocate(turn, _claims_from(turn, call, call.body(_consumers_body(call.version, 1))))
    return NO_CONTENT


@route("DELETE /allocations/{consumer}", "allocations:delete")
def delete_consumer(turn: Turn, call: PlacementCall) -> Response:
    claim = turn.fleet.claims.get(_consumer_uuid(turn.fleet, call.names[0]))
    if claim is None:
        raise NotFound(f"No allocations for consumer '{call.names[0]}'")
    provider_allocations.release(turn, claim)
    return NO_CONTENT


@route("POST /reshaper", "reshaper:reshape", versions.RESHAPER)
def reshape(turn: Turn, call: PlacementCall) -> Response:
    body = call.body(_reshaper_body(call.version))
    wanted = {}
    for uuid, entry in body["inventories"].items():
        provider = lookup(turn.fleet, uuid)
        if provider is None:
            detail = f"Resource provider {uuid} in inventories not found."
            raise InvalidInput(detail, code="placement.resource_provider.not_found")
        stale = f"resource provider generation conflict for provider {uuid}:"
        expect_generation(provider, entry["resource_provider_generation"], stale)
        wanted[provider.uuid] = {
            name: inventories.inventory_from(f) for name, f in entry["inventories"].items()
        }
    provider_allocations.reshape(turn, wanted, _claims_from(turn, call, body["allocations"]))
    return NO_CONTENT
