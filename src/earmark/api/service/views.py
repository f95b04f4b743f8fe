"""Records as callers see them."""

from msgspec import convert
from msgspec.structs import asdict

from earmark.api.service.asked import asked_for, fabric_set, landings
from earmark.api.service.topology import guest_of, nic_views, node_views, topology_spec
from earmark.core.actions.demands import tests_of
from earmark.core.actions.fabrics import spec_of_fabric
from earmark.core.cards.bound import available_on, claims_on_card
from earmark.core.model import (
    Agent,
    Allocations,
    Card,
    CardModel,
    Claim,
    Device,
    Event,
    Fleet,
    Group,
    Host,
    Inventory,
    Layout,
    Provider,
)
from earmark.core.model.claims import Eviction
from earmark.core.model.demand import summed
from earmark.core.model.maintenance import Cordon
from earmark.core.wire.cards import CardStatusView, CordonView
from earmark.core.wire.catalogue import LayoutSpec, ModelView, ProfileSpec
from earmark.core.wire.claims import ClaimView, DeviceView, EventView, EvictionView, MoveView, OverrideSpec
from earmark.core.wire.fields import DeviceSpec
from earmark.core.wire.groups import ExpectSpec, GroupView
from earmark.core.wire.hosts import (
    AgentView,
    CardView,
    ChildSpec,
    HostView,
    InventorySpec,
    RemnantView,
    RolloutEntryView,
)


def claim_view(fleet: Fleet, claim: Claim) -> ClaimView:
    hosts = fleet.hosts_of(claim)
    override = (claim.move and claim.move.override) or claim.override
    home = next((host for host in hosts if host.uuid not in claim.left), None)
    return ClaimView(
        name=claim.label,
        uuid=claim.uuid,
        owner="native" if claim.native else "placement",
        state=claim.state,
        host=home.name if home else None,
        resources=summed(claim.holding.allocations.values()),
        groups=list(claim.groups),
        partitions=dict(claim.partitions),
        devices=[device_view(device) for device in claim.holding.devices],
        allocations=_by_name(fleet, claim.holding.allocations),
        move=_move_view(fleet, claim),
        override=OverrideSpec(groups=list(override.groups), reason=override.reason) if override else None,
        project=claim.project,
        created_at=claim.created_at,
        expires_at=claim.expires_at,
        asked=None if claim.demand is None else asked_for(claim.demand),
        parts=landings(fleet, claim.holding) if claim.holding.parts else {},
        fabric_set=fabric_set(fleet, claim.holding) if fleet.fabrics else None,
        guest=guest_of(home, claim.holding),
        nics=nic_views(home, claim.holding, claim.demand),
        user=claim.user,
        tags=dict(claim.tags),
        parked_at=claim.parked.at if claim.parked else None,
        preemptible=claim.preemptible,
        priority=claim.priority,
        ends_at=claim.ends_at,
        request=claim.request,
        eviction=_eviction_view(claim.eviction) if claim.eviction else None,
    )


def _eviction_view(eviction: Eviction) -> EvictionView:
    return EvictionView(
        by=eviction.request,
        project=eviction.project,
        cause=eviction.cause,
        why=eviction.why,
        at=eviction.at,
        deadline=eviction.deadline,
        overdue=eviction.overdue,
    )


def event_view(event: Event) -> EventView:
    return convert(event, EventView, from_attributes=True)


def device_view(device: Device) -> DeviceView:
    return DeviceView(**asdict(device))


def _move_view(fleet: Fleet, claim: Claim) -> MoveView | None:
    if claim.move is None:
        return None
    holding = claim.move.holding
    target = fleet.host(holding.host or "")
    return MoveView(
        id=claim.move.id,
        host=target.name,
        resources=summed(holding.allocations.values()),
        devices=[device_view(device) for device in holding.devices],
        allocations=_by_name(fleet, holding.allocations),
        asked=asked_for(claim.move.demand),
        parts=landings(fleet, holding),
        fabric_set=fabric_set(fleet, holding),
        guest=guest_of(target, holding),
        nics=nic_views(target, holding, claim.move.demand),
        companions=sorted(
            fleet.claims[uuid].label for uuid in fleet.moves[claim.move.id] if uuid != claim.uuid
        ),
    )


def _by_name(fleet: Fleet, allocations: Allocations) -> Allocations:
    return {fleet.providers[uuid].name: amounts for uuid, amounts in allocations.items()}


def host_view(fleet: Fleet, host: Host) -> HostView:
    children: dict[str | None, list[Provider]] = {}
    for provider in host.providers:
        children.setdefault(provider.parent, []).append(provider)
    top = _child_spec(host, host.root, children)
    capacity = summed(
        {c: inventory.capacity for c, inventory in p.inventories.items()} for p in host.providers
    )
    room = available_on(fleet, host)
    topology = host.record.topology
    by_node = topology.totals() if topology else {}
    return HostView(
        name=host.name,
        uuid=host.uuid,
        owner="native" if host.record.native else "placement",
        state=host.record.state,
        resources={name: held for name, held in top.resources.items() if name not in by_node},
        labels=host.labels,
        traits=top.traits,
        aggregates=top.aggregates,
        cards=[card_spec(fleet, host, card) for card in host.cards],
        children=top.children,
        capacity=capacity,
        used=dict.fromkeys(capacity, 0) | summed(dict(fleet.usage(p.uuid)) for p in host.providers),
        available=room if host.closed is None else dict.fromkeys(room, 0),
        agent=_agent_view(host.agent) if host.agent else None,
        topology=topology_spec(topology) if topology else None,
        free_on_nodes=node_views(fleet, host),
        iommu_groups=[list(group) for group in host.record.iommu_groups],
        fabric=spec_of_fabric(host.record.fabric, host.cards),
        projects=list(host.record.projects),
        out_of_service=[card_status_view(fleet, host, card) for card in host.cards if card.closed],
        cordon=_cordon_view(host.record.cordon),
        rollouts={
            name: RolloutEntryView(step=entry.step, at=entry.at, failure=entry.failure)
            for name, entry in host.record.rollouts.items()
        },
    )


def card_status_view(fleet: Fleet, host: Host, card: Card) -> CardStatusView:
    return CardStatusView(
        host=host.name,
        address=card.address,
        model=card.model,
        mode=card.mode,
        state=card.status.state,
        reason=card.status.reason,
        ordered_mode=card.status.ordered,
        claims=sorted(claim.label for claim in claims_on_card(fleet, host, card.address)),
        cordon=_cordon_view(card.status.cordon),
    )


def _cordon_view(cordon: Cordon | None) -> CordonView | None:
    return None if cordon is None else CordonView(**asdict(cordon))


def _short_name(host: Host, provider: Provider) -> str:
    return provider.name.removeprefix(f"{host.name}/")


def _child_spec(host: Host, provider: Provider, children: dict[str | None, list[Provider]]) -> ChildSpec:
    return ChildSpec(
        resources={
            resource: held.total if held == Inventory(held.total) else InventorySpec(**asdict(held))
            for resource, held in provider.inventories.items()
        },
        traits=list(provider.traits),
        aggregates=list(provider.aggregates),
        children={
            _short_name(host, p): _child_spec(host, p, children) for p in children.get(provider.uuid, ())
        },
    )


def card_spec(fleet: Fleet, host: Host | None, card: Card) -> CardView:
    vfs = card.vfs or (() if card.mode == "vf" else None)
    return CardView(
        address=card.address,
        model=card.model,
        mode=card.mode,
        vfs=None if vfs is None else list(vfs),
        caps=dict(card.caps),
        profiles=None if card.profiles is None else list(card.profiles),
        lock=card.lock,
        provider=_short_name(host, fleet.providers[card.provider]) if host and card.provider else None,
        layout=layout_spec(card.layout) if card.layout else None,
        attach=card.attach,
    )


def _agent_view(agent: Agent) -> AgentView:
    remnants = [
        RemnantView(**asdict(r.device), state=r.state, claim=r.claim, reason=r.reason) for r in agent.remnants
    ]
    return AgentView(
        boot_id=agent.boot_id,
        silent=agent.silent,
        reconciling=agent.reconciling,
        waiting=agent.waiting,
        remnants=remnants,
    )


def layout_spec(layout: Layout) -> LayoutSpec:
    profiles = {
        p.name: ProfileSpec(size=p.size, starts=list(p.starts) or None, max=p.max) for p in layout.profiles
    }
    return LayoutSpec(slots=layout.slots, profiles=profiles, lock=layout.lock, pooled=layout.pooled)


def model_view(model: CardModel) -> ModelView:
    modes = {mode: layout_spec(layout) for mode, layout in model.layouts.items()}
    return ModelView(name=model.name, modes=modes, built_in=model.built_in)


def group_view(fleet: Fleet, group: Group) -> GroupView:
    expect = None
    if group.expect is not None:
        devices = [DeviceSpec(profile=profile, count=count) for profile, count in group.expect.devices]
        expect = ExpectSpec(
            members=group.expect.members or None, resources=dict(group.expect.resources), devices=devices
        )
    return GroupView(
        name=group.name,
        policy=group.policy,
        hard=group.hard,
        scope=group.scope,
        max_per_domain=group.max_per_domain,
        labels=dict(group.labels),
        traits=tests_of(group.traits),
        expect=expect,
        tightest=list(group.tightest),
        size=len(fleet.members.get(group.name, ())),
        project=group.project,
    )
