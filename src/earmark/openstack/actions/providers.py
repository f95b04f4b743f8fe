"""Providers that the Placement API owns. Its clients match the codes and words of these errors."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.cards.bound import bindings_of, with_bindings
from earmark.core.fit.choices import lineage
from earmark.core.model import Fleet, Inventory, Provider
from earmark.errors import Conflict, InvalidInput
from earmark.openstack.actions.provider_terms import in_order, is_known, unknown_traits

CONCURRENT_UPDATE = "placement.concurrent_update"
INVENTORY_IN_USE = "placement.inventory.inuse"
_NO_PARENT = "parent provider UUID does not exist."


def expect_generation(provider: Provider, given: int, complaint: str) -> None:
    if given != provider.generation:
        raise Conflict(f"{complaint} (actual: {provider.generation}, given: {given})", code=CONCURRENT_UPDATE)


def advance(turn: Turn, provider: Provider) -> Provider:
    """Write a provider under its next generation."""
    provider = replace(provider, generation=provider.generation + 1, updated_at=turn.now)
    turn.fleet.put(provider)
    return provider


def create(turn: Turn, uuid: str, name: str, parent: str | None) -> Provider:
    fleet = turn.fleet
    failure = f'Unable to create resource provider "{name}", {uuid}'
    if not name:
        raise InvalidInput(f"{failure}: name is required.")
    if parent == uuid:
        raise InvalidInput(f"{failure}: parent provider UUID cannot be same as UUID.")
    if parent is not None and parent not in fleet.providers:
        raise InvalidInput(f"{failure}: {_NO_PARENT}")
    # Nova takes a clash of uuids for a race with itself, and carries on. So that one comes first.
    if uuid in fleet.providers:
        raise _duplicate(f"uuid: {uuid}")
    if name in fleet.provider_names.uuids:
        raise _duplicate(f"name: {name}")
    provider = Provider(uuid, name, _root_under(fleet, parent) or uuid, parent, updated_at=turn.now)
    fleet.put(provider)
    return provider


def update(turn: Turn, provider: Provider, name: str, parent: str | None) -> Provider:
    """Rename a provider, or move it with all that is below it. Its generation stays."""
    fleet = turn.fleet
    failure = f"Unable to save resource provider {provider.uuid}"
    _check_owner(fleet, provider)
    if parent is not None and parent not in fleet.providers:
        raise InvalidInput(f"{failure}: {_NO_PARENT}")
    if parent is not None and provider.uuid in lineage(fleet, parent):
        raise InvalidInput(f"{failure}: creating loop in the provider tree is not allowed.")
    if fleet.provider_names.uuids.get(name, provider.uuid) != provider.uuid:
        raise _duplicate(f"name: {name}")
    root = _root_under(fleet, parent) or provider.uuid
    if root != provider.root:
        forget_host(fleet, provider)
        for uuid in [uuid for uuid in fleet.trees[provider.root] if provider.uuid in lineage(fleet, uuid)]:
            fleet.put(replace(fleet.providers[uuid], root=root, updated_at=turn.now))
    if name != provider.name:
        _rebind(fleet, fleet.providers[provider.uuid], name)
    fleet.put(replace(provider, name=name, parent=parent, root=root, updated_at=turn.now))
    return fleet.providers[provider.uuid]


def delete(turn: Turn, provider: Provider) -> None:
    """Its cards stay declared, as Nova makes the provider again under the same name."""
    fleet = turn.fleet
    uuid = provider.uuid
    _check_owner(fleet, provider)
    if any(fleet.providers[other].parent == uuid for other in fleet.trees[provider.root]):
        raise Conflict(
            f"Unable to delete parent resource provider {uuid}: It has child resource providers.",
            code="placement.resource_provider.cannot_delete_parent",
        )
    if uuid in fleet.holders:
        raise Conflict(
            f"Unable to delete resource provider {uuid}: Resource provider has allocations.",
            code="placement.resource_provider.inuse",
        )
    forget_host(fleet, provider)
    fleet.remove(provider)


def set_inventories(
    turn: Turn, provider: Provider, inventories: Mapping[str, Inventory], *, in_use: str = INVENTORY_IN_USE
) -> Provider:
    """An inventory may shrink below its usage, but not go while used. `in_use` is that error's code."""
    fleet = turn.fleet
    _check_owner(fleet, provider)
    for name in inventories:
        if name not in provider.inventories and not is_known(fleet, "class", name):
            raise InvalidInput(
                f"Unknown resource class in inventory for resource provider {provider.uuid}: "
                f"No such resource class {name}."
            )
    if lost := (fleet.usage(provider.uuid).keys() & provider.inventories.keys()) - inventories.keys():
        names = ", ".join(in_order("class", lost))
        detail = f"update conflict: Inventory for '{names}' on resource provider '{provider.uuid}' in use."
        raise Conflict(detail, code=in_use)
    ordered = {name: inventories[name] for name in in_order("class", inventories)}
    return advance(turn, replace(provider, inventories=ordered))


def set_traits(turn: Turn, provider: Provider, traits: Iterable[str]) -> None:
    _check_owner(turn.fleet, provider)
    wanted = set(traits)
    if unknown := unknown_traits(turn.fleet, wanted.difference(provider.traits)):
        raise InvalidInput(f"No such trait {unknown}")
    if wanted != set(provider.traits):
        advance(turn, replace(provider, traits=tuple(sorted(wanted))))


def set_aggregates(turn: Turn, provider: Provider, aggregates: Iterable[str], *, counted: bool) -> None:
    """Only a `counted` write moves the generation."""
    _check_owner(turn.fleet, provider)
    provider = replace(provider, aggregates=tuple(aggregates), updated_at=turn.now)
    if counted:
        advance(turn, provider)
    else:
        turn.fleet.put(provider)


def _duplicate(what: str) -> Conflict:
    return Conflict(f"Conflicting resource provider {what} already exists.", code="placement.duplicate_name")


def _check_owner(fleet: Fleet, provider: Provider) -> None:
    host = fleet.host_records.get(provider.root)
    if host is not None and host.native:
        detail = (
            f"Resource provider {provider.name} is part of a native host, and changes only through /v1/hosts."
        )
        raise Conflict(detail, code="owned_by_earmark")


def _root_under(fleet: Fleet, parent: str | None) -> str | None:
    if parent is None:
        return None
    _check_owner(fleet, fleet.providers[parent])
    return fleet.providers[parent].root


def forget_host(fleet: Fleet, provider: Provider) -> None:
    """Labels and state belong to a root, and go when it stops being one."""
    for record in (fleet.host_records.get(provider.uuid), fleet.agents.get(provider.uuid)):
        if record is not None:
            fleet.remove(record)


def _rebind(fleet: Fleet, provider: Provider, name: str) -> None:
    """Cards are declared by name, and a new name must not take a provider out from under its card."""
    bound = fleet.bound.get(fleet.providers[provider.root].name)
    if bound is None or any(b.provider == name for b in bindings_of(bound)):
        return
    host = name if provider.uuid == provider.root else bound.host
    if host != bound.host and host in fleet.bound:
        return
    renamed = with_bindings(bound, lambda b: replace(b, provider=name) if b.provider == provider.name else b)
    fleet.remove(bound)
    fleet.put(replace(renamed, host=host))
