"""The lookups that judging a cloud needs, each built once."""

from collections import Counter
from functools import cached_property

from earmark.core.findings.addresses import Addresses
from earmark.core.model import Allocations, Evidence, Provider, SeenDevice, SeenDomain
from earmark.openstack.reconcile.amounts import in_words
from earmark.openstack.reconcile.cloud import Cloud, Consumer, Migration, Server


class CloudIndex:
    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.trees: dict[str, list[Provider]] = {}
        for provider in cloud.providers.values():
            self.trees.setdefault(provider.root, []).append(provider)
        self.migrations: dict[str, list[Migration]] = {}
        for migration in cloud.migrations:
            self.migrations.setdefault(migration.server, []).append(migration)
        self._named_roots = {p.name: p.uuid for p in cloud.providers.values() if p.parent is None}
        self._node_roots = set(cloud.nodes.values())
        self._sharers = [provider for provider in cloud.providers.values() if provider.shares]
        self._addresses: dict[str, Addresses] = {}

    def name(self, provider: str) -> str:
        return self.cloud.providers[provider].name if provider in self.cloud.providers else provider

    def words(self, allocations: Allocations) -> str:
        return in_words(allocations, self.name)

    def consumer(self, uuid: str) -> Consumer:
        return self.cloud.consumers.get(uuid) or Consumer(uuid)

    def provider_of(self, root: str, device: SeenDevice) -> Provider | None:
        if root not in self._addresses:
            self._addresses[root] = Addresses(self.trees[root])
        return self._addresses[root].provider_of(device)

    def root_of_node(self, node: str | None) -> str | None:
        root = self.cloud.nodes.get(node or "") or self._named_roots.get(node or "")
        return root if root in self.cloud.providers else None

    def is_compute(self, root: str) -> bool:
        """Whether a root is a compute node, or once was."""
        return root in self._node_roots or any(
            "MEMORY_MB" in provider.inventories and not provider.shares for provider in self.trees[root]
        )

    def reach(self, root: str) -> list[Provider]:
        """A host's tree, and the providers that share with it."""
        tree = self.trees[root]
        if not self._sharers:
            return tree
        aggregates = {aggregate for provider in tree for aggregate in provider.aggregates}
        return tree + [p for p in self._sharers if p.root != root and aggregates.intersection(p.aggregates)]

    @cached_property
    def evidence(self) -> dict[str, Evidence]:
        """The newest report of each root. A host may go by its node's name, its service's, or a short one."""
        if not self.cloud.evidence:
            return {}
        roots = self._named_roots | self.cloud.nodes
        for server in self.cloud.servers.values():
            if server.host and server.node in roots and server.host not in roots:
                roots[server.host] = roots[server.node]
        shortened = {(_short(name), root) for name, root in roots.items()}
        counts = Counter(name for name, _ in shortened)
        by_short_name = {name: root for name, root in shortened if counts[name] == 1}
        undotted = {name.lower(): root for name, root in roots.items() if "." not in name}
        found = {}
        for report in sorted(self.cloud.evidence, key=lambda report: report.taken_at):
            # Two full names that differ are two hosts, whatever they start with.
            loosely = undotted if "." in report.host else by_short_name
            root = roots.get(report.host) or loosely.get(_short(report.host))
            if root in self.trees:
                found[root] = report
        return found

    @cached_property
    def sightings(self) -> dict[str, dict[str, SeenDomain]]:
        """server uuid -> root -> its domain there"""
        seen: dict[str, dict[str, SeenDomain]] = {}
        for root, report in self.evidence.items():
            for domain in report.domains:
                seen.setdefault(domain.uuid, {})[root] = domain
        return seen

    def domains_of(self, server: Server) -> dict[str, SeenDomain]:
        """By root. A report from before the server's last change says nothing about it."""
        seen = self.sightings.get(server.uuid, {})
        return {root: seen[root] for root in seen if self.evidence[root].taken_at >= server.updated}


def _short(name: str) -> str:
    return name.partition(".")[0].lower()
