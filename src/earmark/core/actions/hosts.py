"""Native hosts. What a host says of its hardware always applies, whatever is claimed on it."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import asdict, replace

from earmark import limits
from earmark.core.actions.cards import as_reported, as_written, as_written_over_an_agents
from earmark.core.actions.catalogue import card_from
from earmark.core.actions.claims import owned_by_placement
from earmark.core.actions.fabrics import fabric_from
from earmark.core.actions.iommu_groups import check_groups_are_held_whole, iommu_groups_from
from earmark.core.actions.moves import end_move
from earmark.core.actions.topology import topology_from, with_node_totals, with_places_of
from earmark.core.actions.turn import Turn
from earmark.core.model import Card, Host, HostRecord, HostState, Inventory, Provider, Term
from earmark.core.model.maintenance import Cordon
from earmark.core.wire.geometry import as_sysfs_spells
from earmark.core.wire.hosts import ChildSpec, HostPatch, HostSpec, InventorySpec
from earmark.errors import Conflict, InvalidInput, did_you_mean, invalid_field

_CUSTOM = "CUSTOM_"


def put_host(turn: Turn, name: str, spec: HostSpec, *, unread: Collection[str] | None = None) -> Host:
    """An agent's report gives `unread`: the cards that it could not describe, which stay as they were."""
    fleet = turn.fleet
    taken = fleet.provider_names.uuids.get(name)
    old = fleet.host_records.get(taken or "")
    if taken is not None and not (old and old.native):
        raise owned_by_placement(f"Provider {name!r}")
    _check_size(spec)
    root = taken or turn.new_uuid()
    providers = {"": _provider(Provider(root, name, root), spec, "")}
    for child, provider in _children(turn, providers[""], providers[""], spec.children, "children", 1):
        if providers.setdefault(child, provider) is not provider:
            raise invalid_field("children", f"Two providers of the host are named {child!r}.")
    host = old or HostRecord(root, native=True)
    cards = _cards(turn, spec, providers)
    groups = iommu_groups_from(spec.iommu_groups, cards)
    topology = topology_from(spec.topology, cards) if spec.topology else None
    uuids = {provider.uuid for provider in providers.values()}
    if unread is not None or turn.actor.role == "host":
        cards = as_reported(fleet, host, cards, unread or (), uuids)
        topology = with_places_of(topology, host.topology, cards)
    elif root in fleet.agents:
        cards = as_written_over_an_agents(turn, host.cards, cards, spec.cards, uuids)
        groups = groups or host.iommu_groups
        topology = with_places_of(topology or host.topology, host.topology, cards)
    else:
        cards = as_written(turn, host.cards, cards, spec.cards)
    # An agent cannot see the bridges of cards that are on vfio-pci, so an operator may have declared them.
    if spec.fabric is not None:
        host = replace(host, fabric=fabric_from(spec.fabric, cards))
    elif unread is None and turn.actor.role != "host" and root not in fleet.agents:
        host = replace(host, fabric=None)
    host = replace(host, cards=cards, iommu_groups=groups, topology=topology)
    providers[""] = with_node_totals(topology, providers)
    # An agent reports such a card as foreign instead.
    if host.iommu_groups and turn.actor.role != "host" and root not in fleet.agents:
        check_groups_are_held_whole(host, list(fleet.devices_on(root)), field="iommu_groups")
    _write_tree(turn, root, list(providers.values()))
    # An agent never changes what an operator set.
    if spec.projects is not None and unread is None and turn.actor.role != "host":
        host = _kept_for(host, spec.projects)
    if spec.labels is not None and (old is None or turn.actor.role != "host"):
        host = replace(host, labels=dict(sorted(spec.labels.items())))
    if old is None or turn.actor.role != "host":
        _put_in_state(turn, host, spec.state, spec.reason)
    else:
        fleet.put(host)
    return fleet.host(root)


def patch_host(turn: Turn, host: Host, patch: HostPatch) -> Host:
    """Labels and state are Earmark's own, so a Placement-owned host has them too."""
    merged = {**host.labels, **patch.labels}
    labels = {key: value for key, value in sorted(merged.items()) if value is not None}
    if len(labels) > limits.LABELS:
        raise invalid_field("labels", f"A host has at most {limits.LABELS} labels.")
    record = host.record if patch.projects is None else _kept_for(host.record, patch.projects)
    _put_in_state(turn, replace(record, labels=labels), patch.state, patch.reason)
    return turn.fleet.host(host.uuid)


def delete_host(turn: Turn, host: Host) -> None:
    """Removing a host that is down confirms the moves away from it, as they can never be reverted."""
    fleet = turn.fleet
    if not host.record.native:
        raise owned_by_placement(f"Host {host.name!r}")
    for uuid in [claim.uuid for claim in fleet.claims_on(host.uuid) if host.record.state == "down"]:
        claim = fleet.claims[uuid]
        if claim.move is not None and claim.holding.host == host.uuid != claim.move.holding.host:
            end_move(turn, claim, confirm=True)
    if claims := fleet.claims_on(host.uuid):
        names = ", ".join(sorted(claim.label for claim in claims)[:5]) + (", ..." if len(claims) > 5 else "")
        raise Conflict(f"{host.name} still has claims: {names}. Move or release them.", code="host_in_use")
    for record in (fleet.agents.get(host.uuid), fleet.evidence.get(host.name), host.record, *host.providers):
        if record is not None:
            fleet.remove(record)


def _put_in_state(turn: Turn, host: HostRecord, state: HostState | None, reason: str | None = None) -> None:
    """Write the host. Without a `state` or a `reason`, it keeps the one that it has."""
    turn.fleet.put(replace(host, state=state or host.state, cordon=_cordon(turn, host, state, reason)))
    agent = turn.fleet.agents.get(host.uuid)
    if state == "down" and agent is not None:
        # What is freed on a host that is down may still exist there when it returns.
        turn.fleet.put(replace(agent, reconciling=True))


def _cordon(turn: Turn, host: HostRecord, state: HostState | None, reason: str | None) -> Cordon | None:
    """Saying the same again changes nothing, except that an operator takes a rollout's cordon over."""
    old = host.cordon
    if (state or host.state) == "up":
        if reason:
            raise invalid_field("reason", "A reason goes with the state cordoned or down.")
        return None
    if state is None and reason is None:
        return old
    old_reason = old.reason if old else ""
    if state in (None, host.state) and reason in (None, old_reason) and not (old and old.rollout):
        return old
    return Cordon(turn.actor.name, turn.now, old_reason if reason is None else reason)


def _kept_for(host: HostRecord, projects: Collection[str]) -> HostRecord:
    if projects and not host.native:
        raise Conflict(
            "Nova asks for hosts without naming the project, so one of its own cannot be kept for any here. "
            "Use its aggregates with `filter_tenant_id`.",
            code="owned_by_placement",
        )
    return replace(host, projects=tuple(sorted(set(projects))))


def _check_size(spec: HostSpec) -> None:
    providers: list[HostSpec | ChildSpec] = [spec]
    for provider in providers:
        providers += provider.children.values()
        if len(providers) > limits.PROVIDERS_IN_HOST:
            raise invalid_field("children", f"A host has at most {limits.PROVIDERS_IN_HOST} providers.")
    names = sum(len(p.resources) + len(p.traits) + len(p.aggregates) for p in providers)
    for card in spec.cards:
        names += len(card.vfs or ()) + len(card.caps) + len(card.profiles or ())
        names += len(card.layout.profiles) if card.layout else 0
    if names > limits.NAMES_IN_HOST:
        raise InvalidInput(
            f"A host has at most {limits.NAMES_IN_HOST} traits, aggregates, classes, VFs and profiles in all."
        )


def _provider(provider: Provider, spec: HostSpec | ChildSpec, field: str) -> Provider:
    inventories = {}
    for resource, given in sorted(spec.resources.items()):
        inventory = Inventory(**asdict(given)) if isinstance(given, InventorySpec) else Inventory(given)
        where = f"{field}resources.{resource}"
        if inventory.reserved > inventory.total:
            raise invalid_field(where, "`reserved` is more than `total`.")
        if inventory.min_unit > inventory.max_unit:
            raise invalid_field(where, "`min_unit` is more than `max_unit`.")
        if inventory.total:
            inventories[resource] = inventory
    traits = tuple(sorted(set(spec.traits)))
    aggregates = tuple(sorted(set(spec.aggregates)))
    return replace(provider, inventories=inventories, traits=traits, aggregates=aggregates)


def _children(
    turn: Turn, root: Provider, parent: Provider, specs: Mapping[str, ChildSpec], field: str, depth: int
) -> Iterator[tuple[str, Provider]]:
    if specs and depth >= limits.TREE_DEPTH:
        raise invalid_field(field, f"A host's tree is at most {limits.TREE_DEPTH} deep.")
    for child, spec in specs.items():
        name = f"{root.name}/{child}"
        uuid = turn.fleet.provider_names.uuids.get(name)
        if uuid is not None and turn.fleet.providers[uuid].root != root.uuid:
            raise owned_by_placement(f"Provider {name!r}")
        provider = _provider(
            Provider(uuid or turn.new_uuid(), name, root.uuid, parent.uuid), spec, f"{field}.{child}."
        )
        yield child, provider
        yield from _children(turn, root, provider, spec.children, f"{field}.{child}.children", depth + 1)


def _cards(turn: Turn, spec: HostSpec, providers: Mapping[str, Provider]) -> tuple[Card, ...]:
    cards = []
    addresses = set[str]()
    for at, card in enumerate(spec.cards):
        field = f"cards[{at}]"
        for address in map(as_sysfs_spells, (card.address, *(card.vfs or ()))):
            if address in addresses:
                raise invalid_field(field, f"The address {address} is given twice.")
            addresses.add(address)
        if card.provider is not None and card.provider not in providers:
            detail = f"The host has no child {card.provider!r}.{did_you_mean(card.provider, providers)}"
            raise invalid_field(f"{field}.provider", detail)
        cards.append(card_from(turn.fleet, card, field, card.provider and providers[card.provider].uuid))
    return tuple(cards)


def _write_tree(turn: Turn, root: str, providers: list[Provider]) -> None:
    fleet = turn.fleet
    listed = {provider.uuid for provider in providers}
    for gone in [fleet.providers[uuid] for uuid in fleet.trees.get(root, ()) if uuid not in listed]:
        if gone.uuid in fleet.holders:
            # Its claims stay, and show as over capacity.
            providers.append(Provider(gone.uuid, gone.name, root, root))
        else:
            fleet.remove(gone)
    for provider in providers:
        old = fleet.providers.get(provider.uuid)
        if old is None or replace(old, generation=0, updated_at=0.0) != provider:
            fleet.put(replace(provider, generation=old.generation + 1 if old else 0, updated_at=turn.now))
            _declare_terms(turn, provider)


def _declare_terms(turn: Turn, provider: Provider) -> None:
    """So that the Placement API knows the custom names too."""
    terms = [Term("class", name, turn.now) for name in provider.inventories if name.startswith(_CUSTOM)]
    terms += [Term("trait", name, turn.now) for name in provider.traits if name.startswith(_CUSTOM)]
    for term in terms:
        if term.key not in turn.fleet.terms:
            turn.fleet.put(term)
