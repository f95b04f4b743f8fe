"""/resource_classes and /traits."""

import re

from earmark.core.actions import Turn
from earmark.errors import Conflict, InvalidInput, NotFound
from earmark.openstack.actions import provider_terms
from earmark.openstack.actions.provider_terms import all_names, is_known
from earmark.openstack.placement import versions
from earmark.openstack.placement.routing import NO_CONTENT, PlacementCall, Query, Response, document, route
from earmark.openstack.placement.shapes import record, text

_CUSTOM = "^CUSTOM_[A-Z0-9_]+$"
_LONGEST = 255
_CLASS = record({"name": text(None, _LONGEST, _CUSTOM)})
_TRAITS_QUERY = record({}, {"name": text(), "associated": text()})


def _class_view(name: str, call: PlacementCall) -> dict[str, object]:
    return {"name": name, "links": [{"rel": "self", "href": f"{call.prefix}/resource_classes/{name}"}]}


def _class_in(turn: Turn, call: PlacementCall) -> str:
    if not is_known(turn.fleet, "class", call.names[0]):
        raise NotFound(f"No such resource class {call.names[0]}.")
    return call.names[0]


def _trait_in(turn: Turn, call: PlacementCall) -> str:
    if not is_known(turn.fleet, "trait", call.names[0]):
        raise NotFound(f"No such trait(s): {call.names[0]}.")
    return call.names[0]


@route("GET /resource_classes", "resource_classes:list", versions.CLASSES)
def list_classes(turn: Turn, call: PlacementCall) -> Response:
    views = [_class_view(name, call) for name in all_names(turn.fleet, "class")]
    return document({"resource_classes": views}, turn.now)


@route("POST /resource_classes", "resource_classes:create", versions.CLASSES)
def create_class(turn: Turn, call: PlacementCall) -> Response:
    name = call.body(_CLASS)["name"]
    if not provider_terms.declare(turn, "class", name):
        raise Conflict(f"Conflicting resource class already exists: {name}")
    return Response(201, location=f"/resource_classes/{name}")


@route("GET /resource_classes/{name}", "resource_classes:show", versions.CLASSES)
def show_class(turn: Turn, call: PlacementCall) -> Response:
    return document(_class_view(_class_in(turn, call), call), turn.now)


@route(
    "PUT /resource_classes/{name}",
    "resource_classes:update",
    versions.CLASSES,
    takes_json=lambda version: version < versions.PUT_CREATES_CLASS,
)
def put_class(turn: Turn, call: PlacementCall) -> Response:
    if call.version < versions.PUT_CREATES_CLASS:
        name = call.body(_CLASS)["name"]
        provider_terms.rename_class(turn, _class_in(turn, call), name)
        return document(_class_view(name, call), None)
    name = _CLASS.check({"name": call.names[0]}, "JSON does not validate")["name"]
    status = 201 if provider_terms.declare(turn, "class", name) else 204
    return Response(status, location=f"/resource_classes/{name}")


@route("DELETE /resource_classes/{name}", "resource_classes:delete", versions.CLASSES)
def delete_class(turn: Turn, call: PlacementCall) -> Response:
    provider_terms.delete_class(turn, _class_in(turn, call))
    return NO_CONTENT


@route("GET /traits", "traits:list", versions.TRAITS)
def list_traits(turn: Turn, call: PlacementCall) -> Response:
    given = Query(call.query_string, _TRAITS_QUERY).last
    names = all_names(turn.fleet, "trait")
    if "name" in given:
        names = _named(names, given["name"])
    if "associated" in given:
        wanted = {"true": True, "false": False}.get(given["associated"].lower())
        if wanted is None:
            raise InvalidInput('The query parameter "associated" only accepts "true" or "false"')
        in_use = {trait for provider in turn.fleet.providers.values() for trait in provider.traits}
        names = [name for name in names if (name in in_use) == wanted]
    return document({"traits": names}, turn.now)


def _named(names: list[str], test: str) -> list[str]:
    operator, colon, operand = test.partition(":")
    if not colon:
        raise InvalidInput(
            "Badly formatted name parameter. Expected name query string parameter in form: "
            f'?name=[in|startswith]:[name1,name2|prefix]. Got: "{test}"'
        )
    if operator == "in":
        listed = set(operand.split(","))
        return [name for name in names if name in listed]
    return [name for name in names if name.startswith(operand)] if operator == "startswith" else names


@route("GET /traits/{name}", "traits:show", versions.TRAITS, gives_json=False)
def show_trait(turn: Turn, call: PlacementCall) -> Response:
    _trait_in(turn, call)
    return Response(204, modified=turn.now)


@route("PUT /traits/{name}", "traits:update", versions.TRAITS, takes_json=lambda version: False)
def put_trait(turn: Turn, call: PlacementCall) -> Response:
    name = call.names[0]
    if len(name) > _LONGEST or not re.fullmatch(_CUSTOM, name):
        raise InvalidInput(
            f"The trait is invalid. A valid trait must be no longer than {_LONGEST} characters, start "
            'with the prefix "CUSTOM_" and use following characters: "A"-"Z", "0"-"9" and "_"'
        )
    status = 201 if provider_terms.declare(turn, "trait", name) else 204
    return Response(status, modified=turn.now, location=f"/traits/{name}")


@route("DELETE /traits/{name}", "traits:delete", versions.TRAITS)
def delete_trait(turn: Turn, call: PlacementCall) -> Response:
    provider_terms.delete_trait(turn, _trait_in(turn, call))
    return NO_CONTENT
