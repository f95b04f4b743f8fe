"""Records as callers see them."""

from msgspec.structs import asdict

from earmark.actions.demands import tests_of
from earmark.model import (
    Agent,
    Allocations,
    Card,
    CardModel,
    Claim,
    Device,
    Fleet,
    Group,
    Inventory,
    Layout,
    Provider,
    Site,
)
from earmark.model.demand import summed
from earmark.rules.bound import BoundSite
from earmark.rules.cards import available, card_states
from earmark.wire.catalogue import LayoutSpec, ModelView, ProfileSpec
from earmark.wire.claims import ClaimView, DeviceView, MoveView, OverrideSpec
from earmark.wire.fields import DeviceSpec
from earmark.wire.groups import ExpectSpec, GroupView
from earmark.wire.hosts import AgentView, CardView, ChildSpec, HostView, InventorySpec, RemnantView


def claim_view(fleet: Fleet, claim: Claim) -> ClaimView:
    sites, override = fleet.sites_of(claim), claim.override
    home = next((site for site in sites if site.uuid not in claim.left), None)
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
    )


def device_view(device: Device) -> DeviceView:
    return DeviceView(**asdict(device))


def _move_view(fleet: Fleet, claim: Claim) -> MoveView | None:
    if claim.move is None:
        return None
    holding = claim.move.holding
    return MoveView(
        id=claim.move.id,
        host=fleet.providers[holding.host or ""].name,
        resources=summed(holding.allocations.values()),
        devices=[device_view(device) for device in holding.devices],
        allocations=_by_name(fleet, holding.allocations),
        companions=sorted(
            fleet.claims[uuid].label for uuid in fleet.moves[claim.move.id] if uuid != claim.uuid
        ),
    )


def _by_name(fleet: Fleet, allocations: Allocations) -> Allocations:
    return {fleet.providers[uuid].name: amounts for uuid, amounts in allocations.items()}


def host_view(fleet: Fleet, site: Site) -> HostView:
    top = _child_spec(site, site.root)
    capacity = summed(
        {c: inventory.capacity for c, inventory in p.inventories.items()} for p in site.providers
    )
    room = available(card_states(fleet, site)) | (BoundSite(fleet, site).available() if site.bound else {})
    return HostView(
        name=site.name,
        uuid=site.uuid,
        owner="native" if site.host.native else "placement",
        state=site.host.state,
        resources=top.resources,
        labels=site.labels,
        traits=top.traits,
        aggregates=top.aggregates,
        cards=[card_spec(fleet, site, card) for card in site.all_cards],
        children=top.children,
        capacity=capacity,
        used=dict.fromkeys(capacity, 0) | summed(dict(fleet.usage(p.uuid)) for p in site.providers),
        available=room if site.closed is None else dict.fromkeys(room, 0),
        agent=_agent_view(site.agent) if site.agent else None,
    )


def _short_name(site: Site, provider: Provider) -> str:
    return provider.name.removeprefix(f"{site.name}/")


def _child_spec(site: Site, provider: Provider) -> ChildSpec:
    return ChildSpec(
        resources={
            resource: held.total if held == Inventory(held.total) else InventorySpec(**asdict(held))
            for resource, held in provider.inventories.items()
        },
        traits=list(provider.traits),
        aggregates=list(provider.aggregates),
        children={
            _short_name(site, p): _child_spec(site, p) for p in site.providers if p.parent == provider.uuid
        },
    )


def card_spec(fleet: Fleet, site: Site | None, card: Card) -> CardView:
    vfs = card.vfs or (() if card.mode == "vf" else None)
    return CardView(
        address=card.address,
        model=card.model,
        mode=card.mode,
        vfs=None if vfs is None else list(vfs),
        caps=dict(card.caps),
        profiles=None if card.profiles is None else list(card.profiles),
        lock=card.lock,
        provider=_short_name(site, fleet.providers[card.provider]) if site and card.provider else None,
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
        size=len(fleet.members.get(group.name, ())),
    )
