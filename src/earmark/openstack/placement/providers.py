"""/resource_providers, with their aggregates and traits."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import chain
from operator import attrgetter

import msgspec

from earmark import limits
from earmark.api.http import Pieces
from earmark.core.actions import Turn
from earmark.core.model import SHARING_TRAIT, Filter, Fleet, Provider
from earmark.errors import InvalidInput, NotFound
from earmark.openstack.actions import providers
from earmark.openstack.actions.provider_terms import in_order
from earmark.openstack.placement import filters, versions
from earmark.openstack.placement.names import check_provider_filters
from earmark.openstack.placement.routing import (
    NO_CONTENT,
    PIECE_ITEMS,
    PlacementCall,
    Query,
    Response,
    Step,
    document,
    route,
    with_commas,
)
from earmark.openstack.placement.shapes import (
    GENERATION,
    IDENTIFIER,
    UUID,
    Shape,
    array,
    as_uuid,
    nullable,
    record,
    since,
    text,
)

_LINKS = {
    "inventories": 0,
    "usages": 0,
    "aggregates": versions.AGGREGATES,
    "traits": versions.TRAITS,
    "allocations": versions.ALLOCATIONS_LINK,
}
_AGGREGATES = array(UUID, unique=True)
_AGGREGATES_BODY = record({"aggregates": _AGGREGATES, "resource_provider_generation": GENERATION})
_TRAITS_BODY = record({"traits": array(IDENTIFIER), "resource_provider_generation": GENERATION})
_STALE = "Resource provider's generation already changed. Please update the generation and try again."


@cache
def _provider_body(version: int, *, new: bool) -> Shape:
    optional = since(version, parent_provider_uuid=(versions.TREES, nullable(UUID)))
    return record({"name": text(None, limits.NAME_LENGTH)}, optional | ({"uuid": UUID} if new else {}))


@cache
def _list_query(version: int) -> Shape:
    optional = since(
        version,
        name=(0, text()),
        uuid=(0, UUID),
        member_of=(versions.PROVIDERS_BY_AGGREGATE, text()),
        resources=(versions.PROVIDERS_BY_RESOURCES, text()),
        in_tree=(versions.TREES, UUID),
        required=(versions.PROVIDERS_BY_TRAIT, text()),
    )
    return record({}, optional)


def lookup(fleet: Fleet, uuid: str) -> Provider | None:
    return fleet.providers.get(uuid) or fleet.providers.get(as_uuid(uuid) or "")


def provider_in(turn: Turn, call: PlacementCall, purpose: str = "") -> Provider:
    """The provider that the path names."""
    provider = lookup(turn.fleet, call.names[0])
    if provider is None:
        raise NotFound(f"No resource provider with uuid {call.names[0]} found{purpose}")
    return provider


def _view(provider: Provider, call: PlacementCall) -> dict[str, object]:
    url = f"{call.prefix}/resource_providers/{provider.uuid}"
    links = [{"rel": "self", "href": url}]
    links += [{"rel": rel, "href": f"{url}/{rel}"} for rel, first in _LINKS.items() if call.version >= first]
    view = {"uuid": provider.uuid, "name": provider.name, "generation": provider.generation, "links": links}
    if call.version >= versions.TREES:
        view |= {"parent_provider_uuid": provider.parent, "root_provider_uuid": provider.root}
    return view


@route("GET /resource_providers", "resource_providers:list")
def list_providers(turn: Turn, call: PlacementCall) -> Step:
    fleet = turn.fleet
    query = Query(call.query_string, _list_query(call.version))
    aggregates = filters.aggregates_in(query, "member_of", call.version)
    traits = filters.traits_in(query.lists.get("required", []), call.version)
    amounts = filters.resources_in(query.last["resources"]) if "resources" in query.last else ()
    if "in_tree" not in query.last or lookup(fleet, query.last["in_tree"]):
        check_provider_filters(fleet, traits, aggregates, amounts)
    pool = list(_narrowed(fleet, query.last, traits))
    tests = sum(map(len, (*traits.required, *aggregates.required, traits.forbidden, aggregates.forbidden)))
    at_once = limits.PAGE_WORK // (1 + tests + len(amounts)) + 1

    def passes(fleet: Fleet, provider: Provider) -> bool:
        return (
            (not traits or traits.accepts(provider.traits))
            and (not aggregates or aggregates.accepts(provider.aggregates))
            and all(n <= fleet.free(provider, c) and provider.inventories[c].allows(n) for c, n in amounts)
        )

    def sift(start: int, earlier: list[list[Provider]], turn: Turn, call: PlacementCall) -> Step:
        end = start + at_once
        # A provider is judged as it is at this turn, since its usage is.
        standing = filter(None, map(turn.fleet.providers.get, pool[start:end]))
        found = [*earlier, [provider for provider in standing if passes(turn.fleet, provider)]]
        if end < len(pool):
            return partial(sift, end, found)
        return _listing(list(chain.from_iterable(found)), call, turn.now)

    return sift(0, [], turn, call)


def _listing(found: list[Provider], call: PlacementCall, now: float) -> Response:
    modified = max(map(attrgetter("updated_at"), found), default=now)
    views = (_view(provider, call) for provider in found)
    if len(found) <= PIECE_ITEMS:
        return document({"resource_providers": list(views)}, modified)
    pieces = chain([b'{"resource_providers":['], with_commas(map(msgspec.json.encode, views)), [b"]}"])
    return Response(200, Pieces(pieces), modified)


def _narrowed(fleet: Fleet, given: dict[str, str], traits: Filter) -> Iterable[str]:
    """Every compute node asks for its tree and its sharing providers, so neither may scan the fleet."""
    pools: list[Iterable[str]] = []
    if "uuid" in given:
        pools.append([found.uuid] if (found := lookup(fleet, given["uuid"])) else [])
    if given.get("name"):
        pools.append([uuid] if (uuid := fleet.provider_names.uuids.get(given["name"])) else [])
    if "in_tree" in given:
        pools.append(fleet.trees[found.root] if (found := lookup(fleet, given["in_tree"])) else [])
    if (SHARING_TRAIT,) in traits.required:
        pools.append(fleet.sharers)
    if not pools:
        return fleet.providers
    return [uuid for uuid in pools[0] if all(uuid in pool for pool in pools[1:])]


@route("POST /resource_providers", "resource_providers:create")
def create_provider(turn: Turn, call: PlacementCall) -> Response:
    body = call.body(_provider_body(call.version, new=True))
    uuid = as_uuid(body.get("uuid", "")) or turn.new_uuid()
    provider = providers.create(turn, uuid, body["name"], as_uuid(body.get("parent_provider_uuid") or ""))
    location = f"/resource_providers/{uuid}"
    if call.version < versions.CREATE_RETURNS_PROVIDER:
        return Response(201, location=location)
    return document(_view(provider, call), turn.now)._replace(location=location)


@route("GET /resource_providers/{uuid}", "resource_providers:show")
def show_provider(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    return document(_view(provider, call), provider.updated_at)


@route("PUT /resource_providers/{uuid}", "resource_providers:update")
def update_provider(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    body = call.body(_provider_body(call.version, new=False))
    parent = (
        as_uuid(body["parent_provider_uuid"] or "") if "parent_provider_uuid" in body else provider.parent
    )
    is_move = provider.parent not in (None, parent) and (parent is None or parent in turn.fleet.providers)
    if is_move and call.version < versions.REPARENTING:
        verb = "re-parenting" if parent else "un-parenting"
        raise InvalidInput(
            f"Unable to save resource provider {provider.uuid}: {verb} a provider is not currently allowed. "
            f"It needs microversion 1.{versions.REPARENTING}."
        )
    provider = providers.update(turn, provider, body["name"], parent)
    return document(_view(provider, call), provider.updated_at)


@route("DELETE /resource_providers/{uuid}", "resource_providers:delete")
def delete_provider(turn: Turn, call: PlacementCall) -> Response:
    providers.delete(turn, provider_in(turn, call, " for delete"))
    return NO_CONTENT


@route("GET /resource_providers/{uuid}/aggregates", "resource_providers:aggregates:list", versions.AGGREGATES)
def list_aggregates(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    view: dict[str, object] = {"aggregates": provider.aggregates}
    if call.version >= versions.AGGREGATE_GENERATION:
        view["resource_provider_generation"] = provider.generation
    return document(view, provider.updated_at)


@route(
    "PUT /resource_providers/{uuid}/aggregates", "resource_providers:aggregates:update", versions.AGGREGATES
)
def set_aggregates(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    if call.version < versions.AGGREGATE_GENERATION:
        providers.set_aggregates(turn, provider, call.body(_AGGREGATES), counted=False)
    else:
        body = call.body(_AGGREGATES_BODY)
        providers.expect_generation(provider, body["resource_provider_generation"], _STALE)
        providers.set_aggregates(turn, provider, body["aggregates"], counted=True)
    return list_aggregates(turn, call)


@route("GET /resource_providers/{uuid}/traits", "resource_providers:traits:list", versions.TRAITS)
def list_traits(turn: Turn, call: PlacementCall) -> Response:
    provider = provider_in(turn, call)
    view = {"traits": in_order("trait", provider.traits), "resource_provider_generation": provider.generation}
    return document(view, provider.updated_at)


@route("PUT /resource_providers/{uuid}/traits", "resource_providers:traits:update", versions.TRAITS)
def set_traits(turn: Turn, call: PlacementCall) -> Response:
    body = call.body(_TRAITS_BODY)
    provider = provider_in(turn, call)
    providers.expect_generation(provider, body["resource_provider_generation"], _STALE)
    providers.set_traits(turn, provider, body["traits"])
    return list_traits(turn, call)


@route("DELETE /resource_providers/{uuid}/traits", "resource_providers:traits:delete", versions.TRAITS)
def delete_traits(turn: Turn, call: PlacementCall) -> Response:
    providers.set_traits(turn, provider_in(turn, call), [])
    return NO_CONTENT
