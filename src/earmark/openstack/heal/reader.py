"""Gathers the facts: for the whole cloud by page and by provider, or afresh for a few servers.

A cloud is not read at one instant, so the order matters. Nova records a task or a migration before it
touches Placement. What is read from Nova after Placement therefore explains any allocation in flux.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from earmark.core.model import Evidence, Provider
from earmark.openstack.heal import cyborg, neutron
from earmark.openstack.heal.api import Api, CloudError, NoEndpoint
from earmark.openstack.heal.disks import Disks
from earmark.openstack.heal.nova import Listed, Nova
from earmark.openstack.heal.placement import PLACEHOLDER, Placement, Share
from earmark.openstack.reconcile.amounts import totals
from earmark.openstack.reconcile.cloud import Cloud, Consumer, Migration
from earmark.openstack.reconcile.leaks import is_novas

T = TypeVar("T")
R = TypeVar("R")
# The stage, how much of it is done, and its size if that is known.
Progress = Callable[[str, int, int | None], None]

# As many calls at once as the HTTP session keeps connections for.
_THREADS = 8
_CHANGED = "It changed while the cloud was being read."


class Reader:
    """`failures` collects what could not be read. Each one stops all freeing for the rest of the run."""

    def __init__(
        self,
        api: Api,
        evidence: Sequence[Evidence] = (),
        *,
        preferred: Iterable[str] = (),
        skip_ports: bool = False,
        progress: Progress = lambda stage, done, total: None,
    ) -> None:
        self.api = api
        self.nova = Nova(api)
        self.placement = Placement(api)
        self.progress = progress
        self.failures: list[CloudError] = []
        self.warnings: list[str] = []
        self.providers: dict[str, Provider] = {}
        self._current: set[str] = set()  # the providers that `tree` need not describe again
        self._disks = Disks(api, self.nova)
        self._evidence = list(evidence)
        self.preferred = frozenset(preferred)
        self._skip_ports = skip_ports

    @cached_property
    def nodes(self) -> dict[str, str]:
        """Nova fails this call while any cell is down. Roots are then found by their names."""
        with self._noting_failure():
            return self.nova.nodes()
        return {}

    def survey(self, *, every_owner: bool = False) -> Cloud:
        """Owners are compared only if a placeholder is in use, or with `every_owner`."""
        self.check_cells()
        cloud = self._blank()
        listed = self._list_servers()
        cloud.servers = {server.uuid: server for server in self._disks.complete_all(list(listed.values()))}
        self._read_books(cloud, self.placement.providers())
        self._read_attachments(cloud, None)
        with self._noting_failure():
            cloud.migrations = self.nova.migrations()
        with self._noting_failure():
            for each in self.nova.recent_servers():
                first = listed.get(each.server.uuid)
                if first is not None and first.server != each.server:
                    cloud.unsettled[each.server.uuid] = _CHANGED
        self._read_strays(cloud)
        with self._noting_failure():
            self._read_owners(cloud, every_owner)
        try:
            cloud.groups = self.nova.groups()
        except CloudError as error:
            self.warnings.append(f"Server groups were not checked. {error}")
        self.check_cells()
        cloud.whole = True
        cloud.gaps = self.gaps()
        return cloud

    def look(self, uuids: Iterable[str]) -> Cloud:
        """These servers or consumers as they are now. Raises CloudError."""
        cloud = self._blank()
        for uuid in uuids:
            cloud.consumers[uuid] = self.placement.consumer(uuid)
            found = self.nova.server(uuid)
            migration = self._migrations.get(uuid) if found is None else None
            if migration is not None:
                cloud.consumers[migration.server] = self.placement.consumer(migration.server)
                found = self.nova.server(migration.server)
            if found is None:
                cloud.absent.add(migration.server if migration else uuid)
                cloud.migrations += [migration] if migration else []
            elif found.server.uuid not in cloud.servers:
                self._add_server(cloud, found)
        self._add_trees(cloud)
        cloud.gaps = self.gaps()
        return cloud

    def forget(self) -> None:
        """Read migrations and inventories anew, so that a second judgement owes nothing to the first."""
        vars(self).pop("_migrations", None)
        self._current.clear()

    def consumers_on(self, providers: Iterable[Provider]) -> dict[str, Consumer]:
        """What each consumer holds of these providers."""
        cloud = Cloud()
        for provider in providers:
            _add_shares(cloud, provider.uuid, self.placement.shares_of(provider.uuid))
        return cloud.consumers

    def check_cells(self) -> None:
        with self._noting_failure():
            if down := self.nova.hosts_in_down_cells():
                raise CloudError("compute", f"The cell of {down[0]} is down.")

    def gaps(self) -> list[str]:
        has_nodes = bool(self.nodes)
        gaps = [failure.detail for failure in self.failures]
        if not self.nova.shows_down_cells:
            gaps.append("Nova's API is older than 2.69, and does not show a cell that is down.")
        if not has_nodes:
            gaps.append("Nova shows no compute node, so it may not be the Nova that uses this Placement.")
        return gaps

    def _blank(self) -> Cloud:
        return Cloud(
            nodes=self.nodes, evidence=self._evidence, preferred=self.preferred, skip_ports=self._skip_ports
        )

    @cached_property
    def _migrations(self) -> dict[str, Migration]:
        """Nova cannot be asked for one migration by its uuid."""
        return {migration.uuid: migration for migration in self.nova.migrations()}

    def _list_servers(self) -> dict[str, Listed]:
        listed: dict[str, Listed] = {}
        with self._noting_failure():
            for each in self.nova.servers():
                listed[each.server.uuid] = each
                self.progress("Listing servers", len(listed), None)
            if any(each.server.flavor is None for each in listed.values()):
                raise CloudError("compute", "Nova hides the host or the extra specs of some servers.")
        return listed

    def _read_books(self, cloud: Cloud, providers: list[Provider]) -> None:
        sizes = Counter(provider.root for provider in providers)
        _ = self.placement.sharers  # read once, before the threads start

        def read(provider: Provider) -> tuple[Provider, dict[str, Share]]:
            described = self.placement.describe(provider, nested=sizes[provider.root] > 1)
            return described, self.placement.shares_of(provider.uuid) if described.inventories else {}

        unread: set[str] = set()
        for provider, found in self._each("Reading providers", read, providers):
            if not isinstance(found, CloudError):
                cloud.providers[provider.uuid] = found[0]
                _add_shares(cloud, provider.uuid, found[1])
            elif found.answer != 404:  # Nova removes and adds the providers of VFs all the time.
                self._note(found)
                unread.add(provider.root)
        cloud.providers = {uuid: p for uuid, p in cloud.providers.items() if p.root not in unread}
        self.providers |= cloud.providers
        lost_sharer = any(provider.root in unread for provider in self.placement.sharers)
        roots = {provider.name: provider.uuid for provider in providers} | self.nodes
        for server in cloud.servers.values() if unread else ():
            if lost_sharer or roots.get(server.node or "") in unread:
                cloud.unsettled[server.uuid] = "The providers of its host could not be read."

    def _read_attachments(self, cloud: Cloud, server: str | None) -> None:
        """The ports and accelerators of one server, or of all."""
        if not self._skip_ports and cloud.ports is not None:
            try:
                for device, port in neutron.ports(self.api, server):
                    if device in cloud.servers:
                        cloud.ports.setdefault(device, []).extend([port] if port else [])
            except NoEndpoint:
                pass  # A server that has an address all the same is then in doubt.
            except CloudError as error:
                self._note(error)
                cloud.ports = None
        flavors = {each.flavor for each in cloud.servers.values() if each.flavor}
        if cloud.accelerators is not None and (
            any("accel:device_profile" in dict(flavor.specs) for flavor in flavors)
            or any(port.device_profile for ports in (cloud.ports or {}).values() for port in ports)
        ):
            try:
                cloud.device_profiles = cloud.device_profiles or cyborg.device_profiles(self.api)
                cloud.accelerators |= cyborg.accelerators(self.api, server)
            except CloudError as error:
                self._note(error)
                cloud.accelerators = None

    def _read_strays(self, cloud: Cloud) -> None:
        """Ask about each consumer that no listed server owns: listings omit soft-deleted and new ones."""
        servers = {migration.uuid: migration.server for migration in cloud.migrations}
        strays = [uuid for uuid in cloud.consumers if servers.get(uuid, uuid) not in cloud.servers]
        if any(failure.service == "compute" for failure in self.failures):
            cloud.unsettled |= dict.fromkeys(strays, "Nova could not be read in full.")
            return

        def ask(uuid: str) -> tuple[Consumer, Listed | None]:
            consumer = self.placement.consumer(uuid)
            return consumer, self.nova.server(servers.get(uuid, uuid)) if is_novas(consumer) else None

        for uuid, found in self._each("Asking about unlisted consumers", ask, strays):
            if isinstance(found, CloudError):
                self._note(found)
                continue
            cloud.consumers[uuid], listed = found
            if listed is not None:
                cloud.unsettled[uuid] = f"Nova did not list its server, which is {listed.server.state}."
            elif is_novas(cloud.consumers[uuid]):
                cloud.absent.add(servers.get(uuid, uuid))

    def _read_owners(self, cloud: Cloud, every_owner: bool) -> None:
        """A provider's listing shows no owners. Totals by owner show where consumers must be read."""
        if not every_owner and not self.placement.usage(PLACEHOLDER):
            return
        owned: dict[tuple[str, str], list[Consumer]] = {}
        for server in cloud.servers.values():
            if server.uuid in cloud.consumers and server.project:
                owned.setdefault((server.project, server.user), []).append(cloud.consumers[server.uuid])
        suspects: list[Consumer] = []
        for owner, usage in self._each("Comparing owners", lambda o: self.placement.usage(*o), list(owned)):
            if isinstance(usage, CloudError):
                raise usage
            if Counter(usage) != sum((Counter(totals(c.allocations)) for c in owned[owner]), Counter()):
                suspects += owned[owner]
        for first, again in self._each("Reading owners", lambda c: self.placement.consumer(c.uuid), suspects):
            if isinstance(again, CloudError):
                raise again
            cloud.consumers[first.uuid] = again
            if again.generation != first.generation:
                cloud.unsettled[first.uuid] = _CHANGED

    def _add_server(self, cloud: Cloud, found: Listed) -> None:
        uuid = found.server.uuid
        cloud.servers[uuid] = self._disks.complete(found)
        migrations = self.nova.migrations(uuid)
        cloud.migrations += migrations
        cloud.consumers |= {
            migration.uuid: self.placement.consumer(migration.uuid) for migration in migrations
        }
        self._read_attachments(cloud, uuid)

    def _add_trees(self, cloud: Cloud) -> None:
        """The trees of the servers' hosts, of whatever they hold, and of the sharing providers."""
        wanted = [
            self.nodes.get(server.node or "") or self._root_named(server.node)
            for server in cloud.servers.values()
        ]
        wanted += [uuid for consumer in cloud.consumers.values() for uuid in consumer.allocations]
        wanted += [provider.uuid for provider in self.placement.sharers]
        for uuid in filter(None, wanted):
            if uuid not in cloud.providers:
                cloud.providers |= {provider.uuid: provider for provider in self.tree(uuid)}

    def tree(self, uuid: str) -> list[Provider]:
        """Which providers it has is read each time. Their inventories are kept until `forget`."""
        providers = self.placement.providers({"in_tree": uuid})
        for provider in providers:
            if provider.uuid not in self._current:
                self.providers[provider.uuid] = self.placement.describe(provider, nested=len(providers) > 1)
                # Nova makes a provider first, and gives it its inventory afterwards.
                if self.providers[provider.uuid].inventories:
                    self._current.add(provider.uuid)
        return [self.providers[provider.uuid] for provider in providers]

    def _root_named(self, node: str | None) -> str | None:
        found = self.placement.providers({"name": node}) if node else []
        return found[0].uuid if found else None

    def _each(self, stage: str, read: Callable[[T], R], items: list[T]) -> Iterator[tuple[T, R | CloudError]]:
        def attempt(item: T) -> R | CloudError:
            try:
                return read(item)
            except CloudError as error:
                return error

        pool = ThreadPoolExecutor(_THREADS)
        try:
            for done, pair in enumerate(zip(items, pool.map(attempt, items), strict=True), 1):
                self.progress(stage, done, len(items))
                yield pair
        finally:
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except CloudError as error:
            self._note(error)

    def _note(self, error: CloudError) -> None:
        if all(error.detail != failure.detail for failure in self.failures):
            self.failures.append(error)


def _add_shares(cloud: Cloud, provider: str, shares: dict[str, Share]) -> None:
    for uuid, share in shares.items():
        known = cloud.consumers.get(uuid)
        if known is not None and known.generation != share.consumer_generation:
            cloud.unsettled[uuid] = _CHANGED
        allocations = (known.allocations if known else {}) | {provider: share.resources}
        cloud.consumers[uuid] = Consumer(uuid, allocations, share.consumer_generation)
