"""Planning with what Nova knows, which is first laid over the planner's copy of the fleet."""

from collections.abc import Iterable

from msgspec.structs import replace

from earmark.core import plan
from earmark.core.actions.demands import demand_of
from earmark.core.model import Claim, Demand, Filter, Fleet, Part
from earmark.core.plan import consumers
from earmark.core.plan.naming import roots_of
from earmark.core.rules.groups import ties_of
from earmark.core.wire.capacity import Capacity, Resilience
from earmark.core.wire.nova_plans import (
    NovaCapacitySpec,
    NovaCloud,
    NovaNode,
    NovaPlanSpec,
    NovaResilienceSpec,
    NovaServer,
)
from earmark.core.wire.plans import Plan, Stuck
from earmark.errors import invalid_field
from earmark.openstack.actions.server_groups import load_groups

_UNLISTED = "Nova shows no such server on this host. `earmark audit` tells whether it is a leak."
_AFFINE = "Nova's scheduler lets no member of a hard affinity group leave the group's host."
_UNALLOCATED = "It holds no allocation on its host, so its size is not known. Run `earmark heal`."


def plan_for_nova(box: plan.Sandbox, spec: NovaPlanSpec) -> Plan:
    overlay = _Overlay(box, spec.cloud, migrating=True)
    result = plan.plan(box, spec)
    for move in result.moves:
        if move.uuid in overlay.servers:
            move.claim = overlay.servers[move.uuid].name or move.uuid
    overlay.explain(result.stuck)
    if spec.goal == "drain":
        result.stuck += overlay.unallocated_on(set(roots_of(box, spec.hosts, spec.selector)))
    result.notes = overlay.notes()
    return result


def capacity_for_nova(box: plan.Sandbox, spec: NovaCapacitySpec) -> Capacity:
    overlay = _Overlay(box, spec.cloud, migrating=False)
    result = plan.capacity(box, spec)
    overlay.explain(result.displaced)
    result.notes = overlay.notes()
    return result


def resilience_for_nova(box: plan.Sandbox, spec: NovaResilienceSpec) -> Resilience:
    overlay = _Overlay(box, spec.cloud, migrating=False)
    result = plan.resilience(box, spec)
    overlay.explain([*result.displaced, *(entry for failure in result.failures for entry in failure.stuck)])
    result.notes = overlay.notes()
    return result


class _Overlay:
    """Unless `migrating`, moves are evacuations, which a server's state does not stand in the way of."""

    def __init__(self, box: plan.Sandbox, cloud: NovaCloud, *, migrating: bool) -> None:
        self._fleet = box.fleet
        self.servers = {server.uuid: server for server in cloud.servers}
        self._why_kept: dict[str, str] = {}
        self._unallocated: list[NovaServer] = []
        self._put_nodes({node.uuid: node for node in cloud.nodes})
        load_groups(box.turn, cloud.groups)
        demands = [demand_of(shape) for shape in cloud.shapes]
        for server in self.servers.values():
            if server.shape >= len(demands):
                detail = f"{server.uuid} has the shape {server.shape}, which `shapes` lacks."
                raise invalid_field("cloud.servers", detail)
            self._put_server(server, demands[server.shape], migrating)
        for claim in self._fleet.claims.values():
            if claim.uuid not in self.servers:
                self._why_kept[claim.uuid] = _UNLISTED
        box.kept.update(self._why_kept)

    def explain(self, stuck: Iterable[Stuck]) -> None:
        """Call servers by their names, and say what keeps those that Nova would not move."""
        entries = list(stuck)
        named = {entry.claim: self._label(entry.claim) for entry in entries if entry.claim in self.servers}
        for entry in entries:
            if entry.code == "kept" and entry.claim in self._why_kept:
                entry.detail = self._why_kept[entry.claim]
            # A detail may also quote an earlier entry.
            for quoted in entry.detail.split("'"):
                if quoted in named:
                    entry.detail = entry.detail.replace(quoted, self.servers[quoted].name or quoted)
            entry.claim = named.get(entry.claim or "", entry.claim)

    def unallocated_on(self, roots: set[str]) -> list[Stuck]:
        return [
            Stuck(
                claim=self._label(server.uuid),
                host=self._fleet.providers[server.node].name,
                code="kept",
                detail=_UNALLOCATED,
            )
            for server in self._unallocated
            if server.node in roots
        ]

    def notes(self) -> list[str]:
        if not self._unallocated:
            return []
        return [
            f"Some servers ({len(self._unallocated):,}) hold no allocation on their hosts, which therefore "
            "have less room than is counted here. Run `earmark heal`."
        ]

    def _label(self, uuid: str) -> str:
        """Nova's names are not unique."""
        return f"{self.servers[uuid].name} ({uuid})".lstrip()

    def _put_nodes(self, nodes: dict[str, NovaNode]) -> None:
        for host in list(self._fleet.hosts()):
            if host.root.shares:
                continue
            node = nodes.get(host.uuid) or NovaNode(uuid=host.uuid, state="down")
            state = node.state if host.record.state == "up" else host.record.state
            labels = host.labels | node.labels
            # A fleet with any native host would be asked about those alone.
            self._fleet.put(replace(host.record, native=False, state=state, labels=labels))
            if node.traits:
                self._fleet.put(replace(host.root, traits=(*host.root.traits, *node.traits)))

    def _put_server(self, server: NovaServer, asked: Demand, migrating: bool) -> None:
        fleet = self._fleet
        claim = fleet.claims.get(server.uuid)
        if claim is not None and claim.native:
            raise invalid_field("cloud.servers", f"{server.uuid} is a native claim.")
        if claim is not None and consumers.is_migrating(fleet, claim):
            return
        if claim is None or fleet.hosts_of(claim)[0].uuid != server.node:
            # While Nova moves a server, its allocation is at the other end.
            if not server.immovable:
                self._unallocated.append(server)
            self._why_kept[server.uuid] = server.immovable or _UNALLOCATED
        elif migrating and server.immovable:
            self._why_kept[server.uuid] = server.immovable
        elif ties_of(fleet, claim.groups):
            self._why_kept[server.uuid] = _AFFINE
        else:
            fleet.put(_movable(fleet, claim, asked))


def _movable(fleet: Fleet, claim: Claim, asked: Demand) -> Claim:
    """The amounts that it holds, with the traits and labels that its flavor, image and zone ask for."""
    host = fleet.hosts_of(claim)[0]
    movable = consumers.with_demand(fleet, claim, host, knows_flavor=True)
    assert movable.demand is not None
    parts = movable.demand.parts
    on_host = _joined(movable.demand.traits, Filter((), asked.traits.forbidden))
    held = [fleet.providers[uuid] for uuid in claim.holding.allocations]
    for wanted in asked.parts:
        traits = wanted.traits if wanted.name else asked.traits
        parts = tuple(_narrowed(part, wanted, Filter((), traits.forbidden)) for part in parts)
        for choice in traits.required:
            # A trait is asked of the kind of provider that has it now: a child's, or else the host's.
            children = [p for p in held if p.uuid != host.uuid and not set(choice).isdisjoint(p.traits)]
            if not children or not set(choice).isdisjoint(host.root.traits):
                on_host = _joined(on_host, Filter((choice,)))
                continue
            classes = Part("", tuple(claim.holding.allocations[children[0].uuid].items()))
            parts = tuple(_narrowed(part, classes, Filter((choice,))) for part in parts)
    demand = replace(movable.demand, parts=parts, traits=on_host, labels=asked.labels)
    return replace(movable, demand=demand)


def _narrowed(part: Part, wanted: Part, traits: Filter) -> Part:
    """The part with these traits, if it holds any class of `wanted`."""
    if not traits or dict(part.resources).keys().isdisjoint(dict(wanted.resources)):
        return part
    return replace(part, traits=_joined(part.traits, traits))


def _joined(one: Filter, other: Filter) -> Filter:
    required = dict.fromkeys((*one.required, *other.required))
    return Filter(tuple(required), tuple(dict.fromkeys((*one.forbidden, *other.forbidden))))
