"""Placement's ways to write allocations, with what each does to providers' generations."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.model import NOWHERE, Claim, Inventory
from earmark.core.rules import Breach
from earmark.core.rules.capacity import unit_breach
from earmark.errors import Conflict
from earmark.openstack.actions.consumers import write_consumers
from earmark.openstack.actions.providers import advance, set_inventories

_NO_ROOM = "The requested amount would exceed the capacity."


def allocate(turn: Turn, claims: Sequence[Claim], *, relabel: bool = False) -> None:
    """Generations move on the providers that are named, and on those of a consumer that is emptied."""
    fleet = turn.fleet
    concerned = dict[str, object]()
    for claim in claims:
        concerned |= claim.holding.allocations or fleet.claims.get(claim.uuid, claim).holding.allocations
    _write(turn, claims, relabel)
    for uuid in concerned:
        advance(turn, fleet.providers[uuid])


def release(turn: Turn, claim: Claim) -> None:
    """No generation moves."""
    _write(turn, [replace(claim, holding=NOWHERE)], relabel=False)


def reshape(turn: Turn, inventories: Mapping[str, dict[str, Inventory]], claims: Sequence[Claim]) -> None:
    """Add the new inventories beside the old, move the allocations across, and then drop the old."""
    providers = turn.fleet.providers
    for uuid, wanted in inventories.items():
        if wanted:
            set_inventories(turn, providers[uuid], providers[uuid].inventories | wanted)
    # Elsewhere an amount that is held stays valid. Here the caller sets the limits, so they must agree.
    for claim in claims:
        for uuid, amounts in claim.holding.allocations.items():
            for resource, inventory in inventories.get(uuid, {}).items():
                if resource in amounts and not inventory.allows(amounts[resource]):
                    raise _refusal(unit_breach(providers[uuid], resource, amounts[resource]))
    allocate(turn, claims, relabel=True)
    for uuid, wanted in inventories.items():
        set_inventories(turn, providers[uuid], wanted)


def _write(turn: Turn, claims: Sequence[Claim], relabel: bool) -> None:
    if (breach := write_consumers(turn, claims, relabel=relabel)) is not None:
        raise _refusal(breach)


def _refusal(breach: Breach) -> Conflict:
    """Never `placement.concurrent_update`: on that Nova asks again. On this it tries its next host."""
    return Conflict(f"Unable to allocate inventory: {_in_placements_words(breach)} {breach.detail}")


def _in_placements_words(breach: Breach) -> str:
    where = f"resource provider '{breach.provider}'"
    if breach.resource is None:
        return f"Unable to create allocation on {where}."
    if breach.cause == "inventory":
        return f"Inventory for '{breach.resource}' on {where} invalid."
    why = "The requested amount would violate inventory constraints." if breach.cause == "unit" else _NO_ROOM
    return f"Unable to create allocation for '{breach.resource}' on {where}. {why}"
