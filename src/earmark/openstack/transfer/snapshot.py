"""All that a Placement service knows, in Earmark's records, and how two such sets differ."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import asdict, replace

from earmark.core.model import Claim, Fleet, Holding, Provider
from earmark.errors import InvalidInput
from earmark.openstack.actions.provider_terms import Vocabulary
from earmark.openstack.placement.routing import NOBODY

CUSTOM = "CUSTOM_"
Owner = Literal["placement", "anyone"]


@dataclass
class Snapshot:
    """`terms` has every name of a trait or class. `notes` says what was passed over, and why."""

    providers: dict[str, Provider] = field(default_factory=dict)
    consumers: dict[str, Claim] = field(default_factory=dict)
    terms: dict[Vocabulary, list[str]] = field(default_factory=lambda: {"trait": [], "class": []})
    notes: list[str] = field(default_factory=list)

    def lineage(self, uuid: str) -> list[str]:
        """A provider and those above it, the root last."""
        line = [uuid]
        while (parent := self.providers[line[-1]].parent) is not None:
            if parent in line or parent not in self.providers:
                fault = "is its own ancestor" if parent in line else f"has the unknown parent {parent}"
                raise InvalidInput(f"Provider {self.providers[line[-1]].name!r} {fault}.")
            line.append(parent)
        return line

    def set_roots(self) -> None:
        """From the parents, as old databases have rows with no root or a wrong one."""
        self.providers = {uuid: replace(p, root=self.lineage(uuid)[-1]) for uuid, p in self.providers.items()}

    def usage(self) -> Mapping[str, Mapping[str, int]]:
        used: dict[str, Counter[str]] = {}
        for consumer in self.consumers.values():
            for uuid, amounts in consumer.holding.allocations.items():
                used.setdefault(uuid, Counter()).update(amounts)
        return used

    def over_capacity(self) -> list[str]:
        found = []
        for uuid, amounts in self.usage().items():
            provider = self.providers[uuid]
            capacity = {name: inventory.capacity for name, inventory in provider.inventories.items()}
            found += [provider.name] * any(used > capacity.get(name, 0) for name, used in amounts.items())
        return sorted(found)


def snapshot_of(fleet: Fleet, owner: Owner) -> Snapshot:
    """The fleet as its Placement API shows it, with or without the native hosts and claims."""
    snapshot = Snapshot()
    for provider in fleet.providers.values():
        if owner == "anyone" or not fleet.host(provider.root).record.native:
            snapshot.providers[provider.uuid] = provider
    for claim in fleet.claims.values():
        if owner == "anyone" or not claim.native:
            snapshot.consumers[claim.uuid] = replace(
                claim,
                holding=Holding(None, claim.charges),
                project=claim.project or NOBODY,
                user=claim.user or NOBODY,
            )
    for term in fleet.terms.values():
        snapshot.terms[term.vocabulary].append(term.name)
    return snapshot


def names_in_use(providers: Collection[Provider]) -> dict[Vocabulary, set[str]]:
    return {
        "trait": {trait for provider in providers for trait in provider.traits},
        "class": {name for provider in providers for name in provider.inventories},
    }


def differences(
    one: Snapshot, other: Snapshot, names: tuple[str, str], *, generations: bool
) -> Iterator[str]:
    """Standard names are left out, as they only follow the version of a library."""
    providers = {uuid: provider.name for uuid, provider in (other.providers | one.providers).items()}
    first, second = (_facts(snapshot, providers, generations) for snapshot in (one, other))
    for subject in first | second:
        if subject not in first or subject not in second:
            yield f"{subject} is only in {names[subject not in first]}."
        elif first[subject] != second[subject]:
            for key in first[subject] | second[subject]:
                if (here := first[subject].get(key)) != (there := second[subject].get(key)):
                    yield f"{subject}: {key} is {here} in {names[0]}, and {there} in {names[1]}."


def _facts(snapshot: Snapshot, names: Mapping[str, str], generations: bool) -> dict[str, dict[str, object]]:
    facts: dict[str, dict[str, object]] = {}
    for vocabulary, terms in snapshot.terms.items():
        facts |= {f"{vocabulary.capitalize()} {name}": {} for name in terms if name.startswith(CUSTOM)}
    for uuid, provider in snapshot.providers.items():
        facts[f"Provider {names[uuid]!r} ({uuid})"] = {
            "the name": provider.name,
            "the parent": provider.parent,
            "the generation": provider.generation if generations else None,
            "the set of traits": sorted(provider.traits),
            "the set of aggregates": sorted(provider.aggregates),
            **{f"the inventory of {name}": asdict(held) for name, held in provider.inventories.items()},
        }
    for uuid, consumer in snapshot.consumers.items():
        held = consumer.holding.allocations.items()
        facts[f"Consumer {uuid}"] = {
            "the project": consumer.project,
            "the user": consumer.user,
            "the type": consumer.consumer_type,
            "the generation": consumer.generation if generations else None,
            **{f"the allocation on {names.get(provider, provider)!r}": amounts for provider, amounts in held},
        }
    return facts
