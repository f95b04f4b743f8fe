"""A provider's inventories."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict

from earmark import limits
from earmark.core.actions import Turn
from earmark.core.model import Inventory, Provider
from earmark.errors import Conflict, InvalidInput, NotFound
from earmark.openstack.actions import providers
from earmark.openstack.actions.provider_terms import is_known
from earmark.openstack.placement import versions
from earmark.openstack.placement.providers import provider_in
from earmark.openstack.placement.routing import NO_CONTENT, PlacementCall, Response, document, route
from earmark.openstack.placement.shapes import CAPITALS, GENERATION, integer, number, record, text

_GENERATION = "resource_provider_generation"
_POSITIVE = integer(1, limits.AMOUNT)
# The ratio's bound is that of the single-precision column in Placement's own database.
_OPTIONAL = {
    "reserved": integer(0, limits.AMOUNT),
    "min_unit": _POSITIVE,
    "max_unit": _POSITIVE,
    "step_size": _POSITIVE,
    "allocation_ratio": number(3.40282e38),
    _GENERATION: GENERATION,
}
_ENTRY = record({"total": _POSITIVE}, _OPTIONAL)
_NEW = record({"total": _POSITIVE, "resource_class": text(pattern=CAPITALS)}, _OPTIONAL)
_ONE = record({"total": _POSITIVE, _GENERATION: GENERATION}, _OPTIONAL)
ALL = record({_GENERATION: GENERATION, "inventories": record(others=_ENTRY)})
_STALE = "resource provider generation conflict"
_PATH = "/resource_providers/{uuid}/inventories"


def inventory_from(fields: Mapping[str, Any]) -> Inventory:
    return Inventory(**{key: fields[key] for key in Inventory.__struct_fields__ if key in fields})


def _checked(
    call: PlacementCall, provider: Provider, name: str, fields: Mapping[str, Any], verb: str
) -> Inventory:
    inventory = inventory_from(fields)
    may_be_empty = call.version >= versions.RESERVE_ALL
    if inventory.capacity < (0 if may_be_empty else 1):
        raise InvalidInput(
            f"Unable to {verb} inventory for resource provider {provider.uuid}: Invalid inventory for "
            f"'{name}'. The reserved value is greater than {'' if may_be_empty else 'or equal to '}total, "
            "or the allocation ratio leaves no capacity."
        )
    return inventory


def _one(provider: Provider, name: str) -> Response:
    view = asdict(provider.inventories[name]) | {_GENERATION: provider.generation}
    return document(view, provider.updated_at)


def _all(provider: Provider) -> Response:
    inventories = {name: asdict(inventory) for name, inventory in provider.inventories.items()}
    return document({_GENERATION: provider.generation, "inventories": inventories}, provider.updated_at)


@route(f"GET {_PATH}", "resource_providers:inventories:list")
def list_inventories(turn: Turn, call: PlacementCall) -> Response:
    return _all(provider_in(turn, call))


@route(f"POST {_PATH}", "resource_providers:inventories:create")
def create_inventory(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    body = call.body(_NEW)
    name = body["resource_class"]
    inventory = _checked(call, provider, name, body, "create")
    if name in provider.inventories:
        detail = f"Update conflict: Resource provider {provider.uuid} has an inventory of {name} already."
        raise Conflict(detail, code=providers.CONCURRENT_UPDATE)
    if not is_known(turn.fleet, "class", name):
        raise InvalidInput(
            f"Unable to create inventory for resource provider {provider.uuid}: "
            f"No such resource class {name}."
        )
    provider = providers.set_inventories(turn, provider, provider.inventories | {name: inventory})
    return _one(provider, name)._replace(status=201, location=f"{_PATH.format(uuid=provider.uuid)}/{name}")


@route(f"PUT {_PATH}", "resource_providers:inventories:update")
def set_inventories(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    body = call.body(ALL)
    providers.expect_generation(provider, body[_GENERATION], _STALE)
    wanted = {
        name: _checked(call, provider, name, each, "update") for name, each in body["inventories"].items()
    }
    return _all(providers.set_inventories(turn, provider, wanted))


@route(f"DELETE {_PATH}", "resource_providers:inventories:delete", versions.DELETE_INVENTORIES, before=405)
def delete_inventories(turn: Turn, call: PlacementCall) -> Response:
    providers.set_inventories(turn, provider_in(turn, call), {})
    return NO_CONTENT


@route(f"GET {_PATH}/{{class}}", "resource_providers:inventories:show")
def show_inventory(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    name = call.names[1]
    if name not in provider.inventories:
        raise NotFound(f"No inventory of class {name} for {provider.uuid}")
    return _one(provider, name)


@route(f"PUT {_PATH}/{{class}}", "resource_providers:inventories:update")
def update_inventory(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    name = call.names[1]
    body = call.body(_ONE)
    providers.expect_generation(provider, body[_GENERATION], _STALE)
    inventory = _checked(call, provider, name, body, "update")
    if name not in provider.inventories:
        if not is_known(turn.fleet, "class", name):
            raise NotFound(f"No such resource class {name}.")
        raise InvalidInput(
            f"No inventory record with resource class {name} for resource provider {provider.uuid}."
        )
    return _one(providers.set_inventories(turn, provider, provider.inventories | {name: inventory}), name)


@route(f"DELETE {_PATH}/{{class}}", "resource_providers:inventories:delete")
def delete_inventory(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    name = call.names[1]
    if name not in provider.inventories:
        raise NotFound(f"No inventory of class {name} found for delete")
    kept = {other: inventory for other, inventory in provider.inventories.items() if other != name}
    # On this one route, Placement gives an inventory in use the code of a lost race.
    providers.set_inventories(turn, provider, kept, in_use=providers.CONCURRENT_UPDATE)
    return NO_CONTENT
