"""What is in use, by provider and by project."""

from collections import Counter, defaultdict
from functools import cache, partial

from earmark import limits
from earmark.core.actions import Turn
from earmark.openstack.placement import versions
from earmark.openstack.placement.providers import provider_in
from earmark.openstack.placement.routing import PlacementCall, Query, Response, Step, document, route
from earmark.openstack.placement.shapes import IDENTIFIER, Shape, record, since, text

UNTYPED = "unknown"
_EVERY_TYPE = "all"
_COUNT = "consumer_count"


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
def project_usages(turn: Turn, call: PlacementCall) -> Step:
    fleet = turn.fleet
    given = Query(call.query_string, _query(call.version)).last
    claims = [fleet.claims[uuid] for uuid in fleet.project_claims.get(given["project_id"], ())]
    wanted = given.get("consumer_type") if call.version >= versions.CONSUMER_TYPES else _EVERY_TYPE

    def add_up(start: int, earlier: dict[str, Counter[str]], turn: Turn, call: PlacementCall) -> Step:
        """A large project takes several turns, over the claims that it had at the first."""
        by_type = defaultdict(Counter, {kind: totals.copy() for kind, totals in earlier.items()})
        end = start + limits.PAGE_WORK
        for claim in claims[start:end]:
            kind = _EVERY_TYPE if wanted == _EVERY_TYPE else claim.consumer_type or UNTYPED
            if wanted in (None, kind) and given.get("user_id", claim.user) == claim.user and claim.charges:
                totals = by_type[kind]
                totals[_COUNT] += 1
                for amounts in claim.charges.values():
                    for name, amount in amounts.items():
                        totals[name] += amount
        if end < len(claims):
            return partial(add_up, end, by_type)
        if call.version >= versions.CONSUMER_TYPES:
            return document({"usages": by_type}, turn.now)
        del by_type[_EVERY_TYPE][_COUNT]
        return document({"usages": by_type[_EVERY_TYPE]}, turn.now)

    return add_up(0, {}, turn, call)
