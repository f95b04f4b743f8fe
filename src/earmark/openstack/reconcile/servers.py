"""One server: what it should hold, how that differs from what it holds, and the repair."""

from collections.abc import Iterator

from msgspec.structs import replace

from earmark.core.findings.devices import describe
from earmark.core.findings.finding import Finding, Kind
from earmark.core.model import Allocations, Provider
from earmark.openstack.reconcile import leaks
from earmark.openstack.reconcile.amounts import beyond, lines, spread, summed, totals, union
from earmark.openstack.reconcile.attachments import attachment_findings, seen_allocations, uncounted_mdevs
from earmark.openstack.reconcile.choice import HostFacts, choose
from earmark.openstack.reconcile.cloud import Flavor, Server
from earmark.openstack.reconcile.cloud_index import CloudIndex
from earmark.openstack.reconcile.findings import Doubt, Rebind, Repair, Verdict, Write
from earmark.openstack.reconcile.server_demand import PORT_CLASS_PREFIX, demand_of_server, port_part

_BUSY_STATES = frozenset({"building", "resized", "soft-delete", "deleted"})


def judge_server(index: CloudIndex, server: Server) -> Verdict:
    if reason := why_skipped(index, server):
        return Verdict(server.uuid, server.name, server.node, skipped=reason)
    assert server.flavor is not None
    if server.node is None:
        return leaks.judge_hostless(index, server)
    root = index.root_of_node(server.node)
    if root is not None:
        return _Case(index, server, server.flavor, root).verdict()
    doubt = Doubt("node", f"Its node {server.node} has no provider.", "Start that node's compute service.")
    proof = f"Nova shows the server on {server.node}, which Placement does not have."
    finding = Finding(
        "missing", "It holds nothing on its host.", server.node, server.uuid, proof, doubt.needs
    )
    return Verdict(server.uuid, server.name, server.node, (finding,), doubt=doubt)


def why_skipped(index: CloudIndex, server: Server) -> str | None:
    cloud = index.cloud
    migrations = index.migrations.get(server.uuid, ())
    consumers = [index.consumer(uuid) for uuid in (server.uuid, *(m.uuid for m in migrations))]
    for consumer in consumers:
        if consumer.uuid in cloud.unsettled:
            return cloud.unsettled[consumer.uuid]
        if not consumer.allocations.keys() <= cloud.providers.keys():
            return "It holds a provider that could not be read."
    if server.task is not None or server.state in _BUSY_STATES:
        return f"It is {server.task or server.state}."
    if moving := next((migration for migration in migrations if migration.open), None):
        return f"Its {moving.type} {moving.uuid} is {moving.status}."
    if server.flavor is None:
        return "The token may not see its host or its flavor's extra specs."
    if server.host is not None and server.node is None:
        return f"Nova shows it on {server.host}, and names no node."
    if consumers[0].type is not None and not leaks.is_novas(consumers[0]):
        return f"Its consumer has the type {consumers[0].type}, which is not Nova's."
    return None


class _Case:
    """A server at rest on a known host.

    Its allocation falls into three: `home`, within reach of its host; `away`, on hosts where it is not;
    and `foreign`, on providers of no host, which someone else must have added.
    """

    def __init__(self, index: CloudIndex, server: Server, flavor: Flavor, root: str) -> None:
        self.index = index
        self.server = server
        self.flavor = flavor
        self.root = root
        self.host = index.name(root)
        self.consumer = index.consumer(server.uuid)
        self.holds = leaks.holds_of(index, server)
        self.reach = self._reach()
        here = {provider.uuid for provider in self.reach}
        self.home: Allocations = {}
        self.away: Allocations = {}
        self.foreign: Allocations = {}
        for uuid, amounts in self.consumer.allocations.items():
            provider = index.cloud.providers[uuid]
            elsewhere = self.away if provider.shares or index.is_compute(provider.root) else self.foreign
            (self.home if uuid in here else elsewhere)[uuid] = amounts
        self.held_here = union(self.home, {p: a for p, a in self._stranded().items() if p in here})
        self.wanted = demand_of_server(
            index.cloud, server, flavor, self.reach, totals(self.held_here or self.away)
        )
        self.asked = self.wanted.demand.resources
        self.domain = index.domains_of(server).get(root)
        self.seen = seen_allocations(index, root, self.domain, self.asked)

    def _reach(self) -> list[Provider]:
        """A sharing provider that it holds stays in reach unless it serves another host that it holds."""
        index = self.index
        held = self.consumer.allocations
        reach = index.reach(self.root)
        sharers = [p for uuid in held if (p := index.cloud.providers[uuid]).shares and p not in reach]
        if not sharers:
            return reach
        theirs = {p.uuid for root in leaks.roots_of(index, held) for p in index.reach(root)}
        return reach + [provider for provider in sharers if provider.uuid not in theirs]

    def _stranded(self) -> Allocations:
        """What a move took from the server here, and did not give back when it was undone."""
        failed = leaks.failed_moves(self.index, self.server)
        for migration, hold in self.holds:
            if migration in failed and migration.source == self.server.node:
                return hold.allocations
        return {}

    def verdict(self) -> Verdict:
        right: Allocations | None = None
        kept: Allocations = {}
        repair = None
        doubt = None
        try:
            fit = choose(self.wanted, self._facts())
            right = fit.allocations
            kept = self._unaccounted(fit.allocations)
            repair = self._repair(summed([*lines(right), *lines(kept)]), fit.providers)
            doubt = self._objection(right, repair)
        except Doubt as raised:
            doubt = self.wanted.blind or raised.with_traceback(None)
        if doubt is not None:
            repair = None
        frees = repair is not None and self._only_frees(repair)
        advice = str(doubt) if doubt else leaks.FREE_IT if frees else "`earmark heal` repairs it."
        findings = tuple(self._findings(right, kept, advice))
        kept = kept | self.foreign
        return Verdict(
            self.server.uuid, self.server.name, self.host, findings, repair, frees, doubt, kept=kept or None
        )

    def _facts(self) -> HostFacts:
        return HostFacts(
            self.host, self.root, self.reach, self.held_here, self.seen, self.index.cloud.preferred
        )

    def _unaccounted(self, right: Allocations) -> Allocations:
        """The surplus of each class that something unseen may have added, such as a port being attached."""
        held = totals(self.held_here)
        return summed(
            (provider, resource, amount)
            for provider, resource, amount in lines(beyond(self.held_here, right))
            if resource not in self.wanted.exact and held[resource] > self.asked.get(resource, 0)
        )

    def _repair(self, at_home: Allocations, providers: dict[str, str]) -> Repair | None:
        server = self.server
        before = self.consumer
        writes = [leaks.release(hold) for _, hold in self.holds]
        if (allocations := at_home | self.foreign) != before.allocations or self._is_misowned():
            after = replace(before, allocations=allocations, project=server.project, user=server.user)
            writes.insert(0, Write(before, after))
        rebinds = []
        for port in self.wanted.unbound:
            by_group = {part.name: providers[port_part(port, part.name)] for part in port.parts}
            rebinds.append(Rebind(port, by_group if port.grouped else by_group[port.parts[0].name]))
        return Repair(tuple(writes), tuple(rebinds)) if writes or rebinds else None

    def _is_misowned(self) -> bool:
        owner = (self.consumer.project, self.consumer.user)
        return owner[0] is not None and owner != (self.server.project, self.server.user)

    def _objection(self, right: Allocations, repair: Repair | None) -> Doubt | None:
        """Why a repair that seems right must still not be made."""
        if repair is None:
            return None
        if self.wanted.blind is not None:
            return self.wanted.blind
        gained = beyond(right, self.held_here)
        uncounted = uncounted_mdevs(self.index, self.root, self.domain, self.asked)
        if uncounted and any("_pci_" in self.index.name(p) and p not in self.seen for p in gained):
            why = f"No provider stands for its {describe(uncounted[0])} with a class that it asks for."
            return Doubt("device", why, "Check [devices] in that host's nova.conf.")
        if self.away or self.holds:
            freed = [self.away, *(hold.allocations for _, hold in self.holds)]
            return leaks.leak_doubt(self.index, self.server, self.root, freed)
        return None

    def _only_frees(self, repair: Repair) -> bool:
        own = [write.after for write in repair.writes if write.after.uuid == self.server.uuid]
        stays = all(after.allocations == self.home | self.foreign for after in own)
        return stays and not repair.rebinds and not self._is_misowned()

    def _findings(self, right: Allocations | None, kept: Allocations, advice: str) -> Iterator[Finding]:
        server = self.server
        uuid = server.uuid
        for kind, detail in self._differences(right):
            yield Finding(kind, detail, self.host, uuid, self._proof(), advice)
        if surplus := self._surprising(kept):
            detail = f"It holds {self.index.words(surplus)}, which nothing accounts for."
            repair = "It is kept. If it is not in use, remove it by hand."
            yield Finding("wrong_amount", detail, self.host, uuid, self._proof(), repair)
        yield from leaks.leak_findings(self.index, server, self.away, advice)
        if self._is_misowned():
            detail = f"It is charged to project {self.consumer.project} and user {self.consumer.user}."
            proof = f"Nova shows project {server.project} and user {server.user}."
            yield Finding("wrong_owner", detail, self.host, uuid, proof, advice)
        for port in self.wanted.unbound:
            detail = f"Its port {port.uuid} asks for resources, and names no provider of {self.host}."
            proof = f"Neutron shows binding:profile.allocation as {port.binding or 'empty'}."
            yield Finding("unbound_port", detail, self.host, uuid, proof, advice)
        if self.domain is not None:
            charged = self.home if right is None else union(right, kept)
            yield from attachment_findings(self.index, server, self.root, self.domain, charged)

    def _differences(self, right: Allocations | None) -> Iterator[tuple[Kind, str]]:
        if not self.home:
            yield "wrong_provider" if self.away else "missing", f"It holds nothing on {self.host}."
            return
        held = totals(self.home)
        differs = False
        for resource in sorted(self.asked.keys() | (held.keys() & self.wanted.exact)):
            has = held.get(resource, 0)
            wants = self.asked.get(resource, 0)
            kind: Kind
            if has < wants or (has > wants and resource in self.wanted.exact):
                kind = "wrong_amount" if has else "missing"
                detail = f"It holds {has} {resource}, not {wants}."
            elif right is not None and (lacking := spread(beyond(right, self.home), resource)):
                names = ", ".join(sorted(map(self.index.name, lacking)))
                kind = "wrong_provider"
                detail = f"Its {resource} belongs on {names}."
            else:
                continue
            differs = True
            yield kind, detail
        if right is None and not differs and not self.wanted.unbound:
            yield "wrong_provider", f"What it asks for does not bear out {self.index.words(self.home)}."

    def _surprising(self, kept: Allocations) -> Allocations:
        """PCI devices, skipped ports and facts that could not be read explain a surplus well enough."""
        if not kept or self.wanted.blind is not None:
            return {}
        has_pci = any(key == "pci_passthrough:alias" for key, _ in self.flavor.specs)
        return summed(
            (provider, resource, amount)
            for provider, resource, amount in lines(kept)
            if not self.index.cloud.skip_ports and (resource.startswith(PORT_CLASS_PREFIX) or not has_pci)
        )

    def _proof(self) -> str:
        asked = ", ".join(f"{resource} {amount}" for resource, amount in sorted(self.asked.items()))
        proof = (
            f"Nova shows it on {self.host} with the flavor {self.flavor.name}. In all it asks for {asked}."
        )
        if self.wanted.pins:
            names = ", ".join(sorted(set(map(self.index.name, self.wanted.pins.values()))))
            proof += f" Its ports and accelerators are bound to {names}."
        if self.seen:
            proof += f" The host shows {self.index.words(self.seen)}."
        return f"{proof} Placement has {self.index.words(self.consumer.allocations)}."
