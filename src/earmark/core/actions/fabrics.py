"""Checking the fabric that a host is given."""

from collections.abc import Sequence

from earmark.core.model import Card, Fabric
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.core.wire.hosts import FabricSpec
from earmark.errors import invalid_field, listed


def fabric_from(spec: FabricSpec, cards: Sequence[Card]) -> Fabric | None:
    """A fabric with no sets is none."""
    known = {as_sysfs_spells(card.address): card.address for card in cards}
    sets = []
    for name, given in spec.sets.items():
        field = f"fabric.sets.{name}"
        addresses: list[str] = []
        for spelt in given:
            address = known.get(as_sysfs_spells(spelt))
            if address is None:
                has = f"Its cards are {listed(list(known.values()), 'and')}." if known else "It has no cards."
                raise invalid_field(field, f"The host has no card {spelt!r}. {has}")
            if address in addresses:
                raise invalid_field(field, f"The card {address} is given twice.")
            addresses.append(address)
        sets.append((name, tuple(addresses)))
    if spec.strict and not sets:
        raise invalid_field(
            "fabric.sets", "A strict fabric needs at least one set, or no VM could use its cards."
        )
    return Fabric(tuple(sets), spec.strict) if sets else None


def spec_of_fabric(fabric: Fabric | None, cards: Sequence[Card]) -> FabricSpec | None:
    """Without the sets that have lost a card, so that what is read can be written back."""
    present = {card.address for card in cards}
    sets = {name: list(some) for name, some in (fabric.sets if fabric else ()) if present.issuperset(some)}
    return FabricSpec(strict=fabric.strict, sets=sets) if fabric and sets else None
