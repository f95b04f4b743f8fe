"""One copy of what many records have in common. It halves the memory of a large fleet."""

from functools import lru_cache
from sys import intern

from msgspec.structs import force_setattr

from earmark.core.model.cards import Card, Device
from earmark.core.model.claims import Claim
from earmark.core.model.demand import Amounts, shared
from earmark.core.model.host_records import HostRecord
from earmark.core.model.providers import Inventory, Provider
from earmark.core.model.record import Record
from earmark.core.model.topology import shared_topology

_KEPT = 8192


def share_parts(record: Record | None) -> None:
    """Swap the parts of a record that was just decoded, and that no one else has yet, for equal ones."""
    if type(record) is Claim:
        _share_claim(record)
    elif type(record) is Provider:
        force_setattr(record, "uuid", intern(record.uuid))
        force_setattr(record, "root", intern(record.root))
        force_setattr(record, "inventories", _inventories(tuple(record.inventories.items())))
    elif type(record) is HostRecord:
        force_setattr(record, "uuid", intern(record.uuid))
        force_setattr(record, "cards", _cards(record.cards))
        if record.topology is not None:
            force_setattr(record, "topology", shared_topology(record.topology))


@lru_cache(maxsize=_KEPT)
def shared_card(card: Card) -> Card:
    return card


@lru_cache(maxsize=_KEPT)
def shared_text(text: str) -> str:
    """For text of endless variety, as Python 3.12 never frees what is interned."""
    return text


def _share_claim(claim: Claim) -> None:
    holding = claim.holding
    allocations = {}
    for uuid, some in holding.allocations.items():
        allocations[intern(uuid)] = shared_amounts(tuple(some.items()))
    force_setattr(holding, "allocations", allocations)
    if holding.host is not None and claim.demand is not None:
        force_setattr(holding, "host", intern(holding.host))
        force_setattr(claim, "demand", shared(claim.demand))
        force_setattr(claim, "fingerprint", shared_text(claim.fingerprint))
    for device in holding.devices:
        _share_device(device)


def _share_device(device: Device) -> None:
    force_setattr(device, "profile", intern(device.profile))
    force_setattr(device, "card", intern(device.card))


@lru_cache(maxsize=_KEPT)
def _cards(cards: tuple[Card, ...]) -> tuple[Card, ...]:
    return tuple(map(shared_card, cards))


@lru_cache(maxsize=_KEPT)
def shared_amounts(amounts: Amounts) -> dict[str, int]:
    return dict(amounts)


@lru_cache(maxsize=_KEPT)
def _inventories(inventories: tuple[tuple[str, Inventory], ...]) -> dict[str, Inventory]:
    return dict(inventories)
