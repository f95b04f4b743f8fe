"""Filling a stock Placement service with Earmark's snapshot, through its API."""

from itertools import groupby

from msgspec.structs import asdict, replace

from earmark import limits
from earmark.core.model import Claim, Inventory, Provider
from earmark.errors import Conflict, InvalidInput
from earmark.openstack.placement import versions
from earmark.openstack.transfer.service import Service
from earmark.openstack.transfer.snapshot import CUSTOM, Snapshot, names_in_use

# Stock refuses an allocation that an inventory no longer has room for, so those go in under this one.
_BOUNDLESS = Inventory(limits.AMOUNT)
_CONSUMERS_IN_A_CALL = 50
_PATHS = {"trait": "/traits", "class": "/resource_classes"}


def export_snapshot(snapshot: Snapshot, service: Service, *, resuming: bool) -> None:
    """Afterwards `snapshot` is what the service should hold, and its notes say where that is not the same."""
    found = service.read()
    _check_target(snapshot, found, service, resuming)
    _fit_to_stock(snapshot, found, service)
    for vocabulary, names in snapshot.terms.items():
        for name in sorted(set(names) - set(found.terms[vocabulary])):
            service.call("PUT", f"{_PATHS[vocabulary]}/{name}")
    writer = _Writer(service, found, _strained(snapshot))
    from_the_top = sorted(
        snapshot.providers.values(), key=lambda provider: len(snapshot.lineage(provider.uuid))
    )
    # One writer, as stock loses races against itself over new aggregates, projects and users.
    service.each("Writing providers", writer.add_provider, from_the_top, threads=1)
    service.each("Writing consumers", writer.add_consumers, _batches(snapshot, found), threads=1)
    service.each("Restoring inventories", writer.restore, from_the_top, threads=1)


def _check_target(snapshot: Snapshot, found: Snapshot, service: Service, resuming: bool) -> None:
    if found.providers and not resuming:
        raise Conflict(
            f"{service.url} has {len(found.providers)} providers already. Export to an empty service, "
            "or add --resume to finish an export that was cut short.",
            code="not_empty",
        )
    foreign = (found.providers.keys() - snapshot.providers.keys()) | (
        found.consumers.keys() - snapshot.consumers.keys()
    )
    if foreign:
        raise Conflict(f"{service.url} has {min(foreign)}, which Earmark has not.", code="not_empty")


def _fit_to_stock(snapshot: Snapshot, found: Snapshot, service: Service) -> None:
    """Refuse, before anything is written, what stock has no words for."""
    for uuid, amounts in snapshot.usage().items():
        provider = snapshot.providers[uuid]
        if lost := {c: Inventory(n, reserved=n) for c, n in amounts.items() if c not in provider.inventories}:
            snapshot.providers[uuid] = replace(provider, inventories=provider.inventories | lost)
            snapshot.notes.append(
                f"{provider.name} has lost its {', '.join(lost)}: given as wholly reserved."
            )
    for provider in snapshot.providers.values():
        if len(provider.name) > limits.NAME_LENGTH:
            raise InvalidInput(f"Placement takes no name as long as {provider.name!r}.")
    in_use = names_in_use(snapshot.providers.values())
    for vocabulary, names in snapshot.terms.items():
        custom = {name for name in {*names, *in_use[vocabulary]} if name.startswith(CUSTOM)}
        if unknown := sorted(in_use[vocabulary] - custom - set(found.terms[vocabulary])):
            raise InvalidInput(
                f"{service.url} knows no {vocabulary} {', '.join(unknown)}, and takes only new names that "
                f"start with {CUSTOM}. Upgrade its os-traits and os-resource-classes, or rename those."
            )
        snapshot.terms[vocabulary] = sorted(custom)
    if service.version < versions.CONSUMER_TYPES:
        snapshot.consumers = {uuid: replace(c, consumer_type=None) for uuid, c in snapshot.consumers.items()}
        snapshot.notes.append("This Placement is too old to keep the types of consumers.")


def _strained(snapshot: Snapshot) -> set[tuple[str, str]]:
    """Each (provider, class) whose inventory would not admit the allocations that it has."""
    strained = set()
    for uuid, amounts in snapshot.usage().items():
        inventories = snapshot.providers[uuid].inventories
        strained |= {(uuid, name) for name, used in amounts.items() if used > inventories[name].capacity}
    for consumer in snapshot.consumers.values():
        for uuid, amounts in consumer.holding.allocations.items():
            inventories = snapshot.providers[uuid].inventories
            strained |= {(uuid, name) for name, n in amounts.items() if not inventories[name].allows(n)}
    return strained


def _batches(snapshot: Snapshot, found: Snapshot) -> list[list[Claim]]:
    """Those with no type apart, as only an older microversion can write them."""
    new = sorted((c for c in snapshot.consumers.values() if c.uuid not in found.consumers), key=_is_typed)
    kinds = [list(kind) for _, kind in groupby(new, _is_typed)]
    size = _CONSUMERS_IN_A_CALL
    return [kind[at : at + size] for kind in kinds for at in range(0, len(kind), size)]


def _is_typed(consumer: Claim) -> bool:
    return consumer.consumer_type is not None


class _Writer:
    def __init__(self, service: Service, found: Snapshot, strained: set[tuple[str, str]]) -> None:
        self._service = service
        self._found = found
        self._strained = strained

    def add_provider(self, provider: Provider) -> None:
        old = self._found.providers.get(provider.uuid)
        if old is None:
            body = {"uuid": provider.uuid, "name": provider.name, "parent_provider_uuid": provider.parent}
            generation = self._service.call("POST", "/resource_providers", body)["generation"]
            old = Provider(provider.uuid, provider.name, provider.root, generation=generation)
        inventories = {
            name: _BOUNDLESS if (provider.uuid, name) in self._strained else inventory
            for name, inventory in provider.inventories.items()
        }
        generation = old.generation
        if inventories != old.inventories:
            generation = self._put_inventories(provider.uuid, inventories, generation)
        for part in ("traits", "aggregates"):
            if set(names := getattr(provider, part)) != set(getattr(old, part)):
                generation = self._put(provider.uuid, part, names, generation)

    def add_consumers(self, consumers: list[Claim]) -> None:
        body = {
            consumer.uuid: {
                "allocations": {p: {"resources": held} for p, held in consumer.holding.allocations.items()},
                "project_id": consumer.project,
                "user_id": consumer.user,
                "consumer_generation": None,
                **({"consumer_type": consumer.consumer_type} if _is_typed(consumer) else {}),
            }
            for consumer in consumers
        }
        version = None if _is_typed(consumers[0]) else versions.CONSUMER_GENERATION
        self._service.call("POST", "/allocations", body, version=version)

    def restore(self, provider: Provider) -> None:
        if any((provider.uuid, name) in self._strained for name in provider.inventories):
            generation = self._service.call("GET", f"/resource_providers/{provider.uuid}")["generation"]
            self._put_inventories(provider.uuid, provider.inventories, generation)

    def _put_inventories(self, uuid: str, inventories: dict[str, Inventory], generation: int) -> int:
        return self._put(
            uuid, "inventories", {name: asdict(i) for name, i in inventories.items()}, generation
        )

    def _put(self, uuid: str, part: str, value: object, generation: int) -> int:
        body = {part: value, "resource_provider_generation": generation}
        answer = self._service.call("PUT", f"/resource_providers/{uuid}/{part}", body)
        return int(answer["resource_provider_generation"])
