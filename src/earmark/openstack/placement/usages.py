"""What is in use, by provider and by project."""

from functools import cache

from earmark.core.actions import Turn
from earmark.core.model import Claim
from earmark.core.model.demand import summed
from earmark.openstack.placement import versions
from earmark.openstack.placement.providers import provider_in
from earmark.openstack.placement.routing import PlacementCall, Response, document, route
from earmark.openstack.placement.shapes import IDENTIFIER, Shape, record, since, text

UNTYPED = "unknown"
_EVERY_TYPE = "all"


@cache
def _query(version: int) -> Shape:
    kind = text(1, 255, f"^([A-Z0-9_]+|{_EVERY_TYPE}|{UNTYPED})$")
    optional = since(version, user_id=(0, IDENTIFIER), consumer_type=(versions.CONSUMER_TYPES, kind))
    return record({"project_id": IDENTIFIER}, optional)


@route("GET /resource_providers/{uuid}/usages", "resource_providers:usages")
def provider_usages(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    usages = {**dict.fromkeys(provider.inventories, 0), **turn.fleet.usage(provider.uuid)}
    return document({"resource_provider_generation": provider.generation, "usages": usages}, turn.now)


@route("GET /usages", "usages", versions.PROJECT_USAGES)
def project_usages(turn: Turn, call: PlacementCall) -> Response:
    fleet = turn.fleet
    given = call.query(_query(call.version)).last
    owned = (fleet.claims[uuid] for uuid in fleet.projects.get(given["project_id"], ()))
    claims = [claim for claim in owned if given.get("user_id", claim.user) == claim.user and claim.charges]
    if call.version < versions.CONSUMER_TYPES:
        return document({"usages": _totals(claims)}, turn.now)
    wanted = given.get("consumer_type")
    by_type = dict[str, list[Claim]]()
    for claim in claims:
        kind = _EVERY_TYPE if wanted == _EVERY_TYPE else claim.consumer_type or UNTYPED
        if wanted in (None, kind):
            by_type.setdefault(kind, []).append(claim)
    usages = {kind: _totals(alike) | {"consumer_count": len(alike)} for kind, alike in by_type.items()}
    return document({"usages": usages}, turn.now)


def _totals(claims: list[Claim]) -> dict[str, int]:
    return summed(amounts for claim in claims for amounts in claim.charges.values())
