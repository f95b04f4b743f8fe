"""What Nova knows of a cloud, put into the terms of a plan or a capacity question."""

import re
from collections.abc import Iterable
from functools import cache

import msgspec
from msgspec.structs import replace

from earmark.core.actions.demands import filter_of, tests_of
from earmark.core.model import Demand
from earmark.core.rules.nova_hosts import ZONE_LABEL
from earmark.core.wire.claims import PartSpec, ShapeSpec
from earmark.core.wire.nova_plans import NovaCloud, NovaNode, NovaServer
from earmark.errors import InvalidInput, NotFound, did_you_mean
from earmark.openstack.compute.aggregates import AggregateRules
from earmark.openstack.compute.calls import Compute, Node
from earmark.openstack.reconcile.cloud import Flavor, Server
from earmark.openstack.reconcile.findings import Doubt
from earmark.openstack.reconcile.flavors import flavor_demand

_MIGRATES = ("active", "paused", "stopped")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Extra specs that Nova judges by facts which neither its API nor Placement shows.
_UNSEEN = {
    "NUMA cells and huge pages": ("hw:numa_", "hw:cpu_policy", "hw:mem_page_size"),
    "PCI aliases": ("pci_passthrough:alias",),
    "device profiles": ("accel:device_profile",),
    "host capabilities": ("capabilities:",),
}
# Stands in where a flavor cannot be read. A server moves with the amounts that it holds in any case.
_UNKNOWN_FLAVOR = Flavor("", vcpus=1, ram=1)
Properties = tuple[tuple[str, str], ...]


class Survey:
    """Nodes and aggregates are read once, when it is made."""

    def __init__(self, nova: Compute) -> None:
        self._nova = nova
        self.nodes = {node.name: node for node in nova.compute_nodes()}
        self._rules = AggregateRules(nova.aggregates(), {node.service for node in self.nodes.values()})
        self._unseen: set[str] = set()
        self._unread_images = 0
        self._shape_of = cache(self._shape)

    def nodes_named(self, names: Iterable[str]) -> list[Node]:
        """Each name is a node's name or uuid, or a compute service's, which stands for all its nodes."""
        found = []
        for name in names:
            nodes = [node for node in self.nodes.values() if name in (node.name, node.uuid, node.service)]
            if not nodes:
                raise NotFound(f"Nova has no compute host {name!r}.{did_you_mean(name, self.nodes)}")
            found += nodes
        return list(dict.fromkeys(found))

    def servers_on(self, nodes: list[Node] | None) -> list[Server]:
        """With no `nodes`, every server that is on one."""
        services = [None] if nodes is None else dict.fromkeys(node.service for node in nodes)
        names = self.nodes.keys() if nodes is None else {node.name for node in nodes}
        queries = ({"host": service} if service else None for service in services)
        listed = (each.server for query in queries for each in self._nova.servers(query))
        return [server for server in listed if server.node in names]

    def flavor_shape(self, name: str, project: str | None) -> ShapeSpec:
        """For a server that boots from an image with no properties."""
        flavor = self._nova.flavor(name)
        try:
            return self._shape(flavor, (), project)
        except Doubt as doubt:
            raise InvalidInput(str(doubt).removesuffix(doubt.needs).strip()) from None

    def cloud(self, servers: list[Server]) -> NovaCloud:
        """Call it after `flavor_shape`, which adds to the nodes' traits."""
        shapes: list[ShapeSpec] = []
        places: dict[bytes, int] = {}
        described = []
        for server in servers:
            node = self.nodes[server.node or ""]
            shape = self._server_shape(server, node)
            kind = msgspec.json.encode(shape)
            if kind not in places:
                places[kind] = len(shapes)
                shapes.append(shape)
            self._unread_images += server.image is None
            name = _CONTROL.sub(" ", server.name)
            why = _why_immovable(server, node)
            described.append(
                NovaServer(uuid=server.uuid, name=name, node=node.uuid, shape=places[kind], immovable=why)
            )
        nodes = [self._node(node) for node in self.nodes.values()]
        return NovaCloud(nodes=nodes, shapes=shapes, servers=described, groups=self._nova.group_specs())

    def notes(self) -> list[str]:
        """What Nova will judge, and Earmark could not."""
        notes = []
        if self._unseen:
            notes.append(
                f"Not checked, as only Nova's scheduler sees them: {', '.join(sorted(self._unseen))}."
            )
        if self._unread_images:
            notes.append(
                f"Nova does not show the images of some servers ({self._unread_images:,}), "
                "so the traits that those require were not checked."
            )
        return notes

    def _node(self, node: Node) -> NovaNode:
        return NovaNode(
            uuid=node.uuid,
            state="down" if not node.up else "up" if node.enabled else "cordoned",
            labels=_labels(node),
            traits=sorted(self._rules.traits[node.service]),
        )

    def _server_shape(self, server: Server, node: Node) -> ShapeSpec:
        """A rule of aggregates that its present host breaks is evidently not in force for it."""
        try:
            flavor = server.flavor or _UNKNOWN_FLAVOR
            shape = self._shape_of(flavor, server.image.properties if server.image else (), server.project)
        except Doubt:
            shape = self._shape_of(_UNKNOWN_FLAVOR, (), server.project)
        here = self._rules.traits[node.service]
        tests = [
            test
            for test in (*shape.traits, *self._rules.own_aggregates_test(server.project))
            if "aggregate:" not in test or filter_of([test]).accepts(here)
        ]
        return replace(shape, traits=tests, labels=_labels(node))

    def _shape(self, flavor: Flavor, properties: Properties, project: str | None) -> ShapeSpec:
        demand = flavor_demand(flavor, properties, False, True)
        for what, prefixes in _UNSEEN.items():
            if any(key.startswith(prefixes) and value != "shared" for key, value in flavor.specs):
                self._unseen.add(what)
        required = {trait for part in demand.parts for choice in part.traits.required for trait in choice}
        shape = _as_shape(demand)
        return replace(shape, traits=shape.traits + self._rules.tests(flavor, required, project))


def _labels(node: Node) -> dict[str, str]:
    """What a server's destination has in common with its source."""
    return {ZONE_LABEL: node.zone, "hypervisor_type": node.hypervisor}


def _as_shape(demand: Demand) -> ShapeSpec:
    parts = {
        part.name: PartSpec(resources=dict(part.resources), traits=tests_of(part.traits))
        for part in demand.parts
    }
    unnamed = parts.pop("", PartSpec())
    return ShapeSpec(resources=unnamed.resources, traits=unnamed.traits, parts=parts, isolate=demand.isolate)


def _why_immovable(server: Server, node: Node) -> str | None:
    if node.hypervisor == "ironic":
        return "It runs on a bare-metal node, and Nova migrates no such server."
    if not node.up:
        return "Its compute service is down. Once the host is fenced, evacuate it."
    if server.task is not None:
        return f"Nova is busy with it: {server.task}."
    if server.state not in _MIGRATES:
        return f"Nova migrates no server in the state {server.state}."
    return "Nova does not show its flavor." if server.flavor is None else None
