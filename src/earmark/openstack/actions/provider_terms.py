"""The names of traits and resource classes: OpenStack's standard ones, and those that someone declared."""

from collections.abc import Iterable
from typing import Literal, TypeVar

import os_resource_classes
import os_traits
from msgspec.structs import replace

from earmark import limits
from earmark.core.actions.turn import Turn
from earmark.core.cards.bound import with_bindings
from earmark.core.model import Claim, Fleet, Holding, Term
from earmark.errors import Conflict, InvalidInput

Vocabulary = Literal["trait", "class"]
T = TypeVar("T")

# name -> its place in a listing
_STANDARD: dict[Vocabulary, dict[str, int]] = {
    "trait": {name: place for place, name in enumerate(sorted(os_traits.get_traits()))},
    "class": {name: place for place, name in enumerate(os_resource_classes.STANDARDS)},
}


def _declared(fleet: Fleet, vocabulary: Vocabulary, name: str) -> Term | None:
    return fleet.terms.get(Term(vocabulary, name).key)


def is_known(fleet: Fleet, vocabulary: Vocabulary, name: str) -> bool:
    return name in _STANDARD[vocabulary] or _declared(fleet, vocabulary, name) is not None


def unknown_traits(fleet: Fleet, names: Iterable[str]) -> str:
    """Those that are not known, listed for an error."""
    return ", ".join(sorted({name for name in names if not is_known(fleet, "trait", name)}))


def in_order(vocabulary: Vocabulary, names: Iterable[str]) -> list[str]:
    """The standard names come first."""
    standard = _STANDARD[vocabulary]
    return sorted(names, key=lambda name: (standard.get(name, len(standard)), name))


def all_names(fleet: Fleet, vocabulary: Vocabulary) -> list[str]:
    """The standard names, then the others from the oldest on."""
    declared = sorted((t.updated_at, t.name) for t in fleet.terms.values() if t.vocabulary == vocabulary)
    return list(dict.fromkeys([*_STANDARD[vocabulary], *(name for _, name in declared)]))


def declare(turn: Turn, vocabulary: Vocabulary, name: str) -> bool:
    """Whether the name is new."""
    if is_known(turn.fleet, vocabulary, name):
        return False
    turn.fleet.put(Term(vocabulary, name, turn.now))
    return True


def delete_trait(turn: Turn, name: str) -> None:
    term = _declared(turn.fleet, "trait", name)
    if term is None:
        raise InvalidInput(f"Cannot delete standard trait {name}.")
    if any(name in provider.traits for provider in turn.fleet.providers.values()):
        raise Conflict(f"The trait {name} is in use by a resource provider.")
    turn.fleet.remove(term)


def delete_class(turn: Turn, name: str) -> None:
    term = _declared(turn.fleet, "class", name)
    failure = "Error in delete resource class"
    if term is None:
        raise InvalidInput(f"{failure}: Cannot delete standard resource class {name}.")
    if any(name in provider.inventories for provider in turn.fleet.providers.values()):
        raise Conflict(f"{failure}: Cannot delete resource class {name}. Class is in use in inventory.")
    turn.fleet.remove(term)


def rename_class(turn: Turn, old: str, new: str) -> None:
    """Inventories, allocations and card bindings follow. No amount moves, so no rule is asked."""
    fleet = turn.fleet
    term = _declared(fleet, "class", old)
    if term is None:
        raise InvalidInput(f"Cannot update standard resource class {old}")
    if new == old:
        return
    if is_known(fleet, "class", new):
        raise Conflict(f"Resource class already exists: {new}")

    def renamed(by_class: dict[str, T]) -> dict[str, T]:
        return {new if name == old else name: value for name, value in by_class.items()}

    providers = [p for p in fleet.providers.values() if old in p.inventories or old in fleet.usage(p.uuid)]
    if sum(1 + len(fleet.holders.get(p.uuid, ())) for p in providers) > limits.RENAMED_RECORDS:
        raise Conflict(f"Over {limits.RENAMED_RECORDS} providers and allocations would change with {old}.")
    claims: dict[str, Claim] = {}
    for provider in providers:
        holders = {uuid: fleet.claims[uuid] for uuid in fleet.holders.get(provider.uuid, ())}
        if fleet.host(provider.root).record.native or any(claim.native for claim in holders.values()):
            raise Conflict(
                f"{provider.name} has {old} through Earmark's own API, so the class keeps its name."
            )
        claims |= holders
    fleet.remove(term)
    fleet.put(replace(term, name=new))
    for provider in providers:
        fleet.put(replace(provider, inventories=renamed(provider.inventories)))
    for claim in claims.values():
        allocations = {uuid: renamed(amounts) for uuid, amounts in claim.holding.allocations.items()}
        fleet.put(replace(claim, holding=Holding(None, allocations)))
    for bound in list(fleet.bound.values()):
        fleet.put(with_bindings(bound, lambda b: replace(b, resource=new) if b.resource == old else b))
