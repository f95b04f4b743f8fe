"""The OpenAPI document, made from the same routes and types that serve the calls."""

import re
from collections.abc import Iterable
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from earmark.api.service.dispatch import roles_of
from earmark.core.wire.fields import Name
from earmark.core.wire.route import AnyRoute
from earmark.errors import Problem

Json = dict[str, Any]

_DRY_RUN = {
    "name": "dry_run",
    "in": "query",
    "description": "Answer as the call would, with the status 200, and change nothing.",
    "schema": {"type": "boolean"},
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same call under the same key gets its first answer again, and changes nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_REPEAT = {
    "name": "Idempotency-Repeat",
    "in": "header",
    "description": "`true` if an earlier attempt under this key got no answer. A refusal is then remembered "
    "too, so that the earlier attempt cannot be granted after it.",
    "schema": {"type": "string"},
}


def document(routes: Iterable[AnyRoute]) -> Json:
    routes = list(routes)
    types = [t for route in routes for t in (route.body, route.query, route.result) if t is not None]
    types = list(dict.fromkeys([Problem, *types]))
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Earmark", "version": version("earmark")},
        "paths": paths,
        "security": [{"bearer": []}, {"header": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"},
            },
        },
    }


def _operation(route: AnyRoute, schemas: dict[Any, Json], components: Json) -> Json:
    name = msgspec.json.schema(Name)
    parameters: list[Json] = [
        {"name": field, "in": "path", "required": True, "schema": name}
        for field in re.findall(r"{(\w+)}", route.path)
    ]
    if route.query is not None:
        query = components[schemas[route.query]["$ref"].rpartition("/")[2]]
        parameters += [
            {
                "name": field,
                "in": "query",
                "required": field in query["required"],
                "schema": _never_null(schema),
            }
            for field, schema in query["properties"].items()
        ]
    parameters += [_DRY_RUN] * route.previewable + [_KEY, _REPEAT] * route.writes
    content = (
        {}
        if route.result is type(None)
        else {"content": {"application/json": {"schema": schemas[route.result]}}}
    )
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, **content} for status in route.statuses
    }
    responses["default"] = {
        "description": "A problem",
        "content": {"application/problem+json": {"schema": schemas[Problem]}},
    }
    operation = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"\w+", route.path)[1:]]),
        "summary": route.summary,
        "description": f"Roles: {', '.join(sorted(roles_of(route)))}.",
        "tags": [route.path.split("/")[2]],
        "parameters": parameters,
        "responses": responses,
    }
    if route.body is not None:
        operation["requestBody"] = {"content": {"application/json": {"schema": schemas[route.body]}}}
    return operation


def _never_null(schema: Json) -> Json:
    """A query parameter is left out, and cannot be null."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    return choices[0] if len(choices) == 1 else schema
