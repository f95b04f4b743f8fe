"""A host's IOMMU groups. Each offers at most one of its functions, so the card rule keeps it to one VM."""

from collections.abc import Collection, Sequence

from earmark.core.cards.states import addresses_of
from earmark.core.model import Card, Device, HostRecord
from earmark.core.model.iommu import attached_with
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.errors import invalid_field


def iommu_groups_from(written: list[list[str]], cards: Sequence[Card]) -> tuple[tuple[str, ...], ...]:
    offered = _offered(cards)
    divided = {card.address for card in cards if card.mode != "passthrough"}
    seen = set[str]()
    groups = []
    for at, members in enumerate(written):
        field = f"iommu_groups[{at}]"
        group = sorted(map(as_sysfs_spells, members))
        for address in group:
            if address in seen:
                raise invalid_field(field, f"The address {address} is given twice.")
            if address in divided:
                detail = f"Card {address} is divided among VMs, so it cannot go whole to one."
                raise invalid_field(field, detail)
            seen.add(address)
        rivals = [address for address in group if address in offered]
        if len(rivals) > 1:
            raise invalid_field(
                field,
                f"{rivals[0]} and {rivals[1]} can only go to one VM, and both are offered. "
                "List one of them under `cards`, and its claim gets the whole group.",
            )
        if len(group) > 1:
            groups.append(tuple(group))
    return tuple(sorted(groups))


def check_groups_are_held_whole(host: HostRecord, held: Collection[Device], field: str) -> None:
    """Whoever has any function of a group must have the one that is offered, or that would go to another."""
    free = _offered(host.cards) - {device.address for device in held}
    for device in held:
        for offered in free.intersection(attached_with(host.iommu_groups, device.address)):
            raise invalid_field(
                field,
                f"A claim would have {device.address} while {offered}, of the same IOMMU group, is "
                "on offer. The function that a claim has must be the one that its group offers.",
            )


def _offered(cards: Sequence[Card]) -> set[str]:
    return {address for card in cards if card.profiles != () for address in addresses_of(card) or ()}
