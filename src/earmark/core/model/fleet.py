"""The whole fleet in memory: the records, and the indexes that follow from them."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, Protocol

from earmark.core.model.access import Token
from earmark.core.model.cards import BoundCards, CardModel, Device
from earmark.core.model.census import Census
from earmark.core.model.claims import Claim
from earmark.core.model.evidence import Evidence
from earmark.core.model.groups import Group
from earmark.core.model.host import Host
from earmark.core.model.host_records import Agent, HostRecord
from earmark.core.model.line import Line
from earmark.core.model.memberships import Membership, Suggestion
from earmark.core.model.names import Names
from earmark.core.model.projects import Project
from earmark.core.model.providers import Provider, Term
from earmark.core.model.queue import Hold, QueuedRequest, RunTimes
from earmark.core.model.record import Record
from earmark.core.model.tables import Tables

# Dicts stand in for sets wherever order could reach a decision, so that a seed replays exactly.
Index = dict[str, dict[str, None]]
_NOTHING: Mapping[str, Any] = {}
_STALE_EXPIRIES = 256
_COPIED_INDEXES = (
    "trees",
    "holders",
    "members",
    "enrolled",
    "project_claims",
    "subprojects",
    "dedicated",
    "moves",
    "used",
    "devices",
)


class Follower(Protocol):
    def changed(self, kind: str, old: Any, new: Any) -> None:
        """Hear of a write or an undo. The other records may be in mid-change."""


class Fleet(Tables):
    """Read the tables and indexes freely. Write only through `put` and `remove`."""

    def __init__(self) -> None:
        super().__init__()
        self.providers = self.table(Provider)
        self.host_records = self.table(HostRecord)
        self.agents = self.table(Agent)
        self.claims = self.table(Claim)
        self.groups = self.table(Group)
        self.models = self.table(CardModel)
        self.bound = self.table(BoundCards)
        self.evidence = self.table(Evidence)
        self.memberships = self.table(Membership)
        self.suggestions = self.table(Suggestion)
        self.terms = self.table(Term)
        self.tokens = self.table(Token)
        self.projects = self.table(Project)
        self.requests = self.table(QueuedRequest)
        self.holds = self.table(Hold)
        self.run_times = self.table(RunTimes)

        self.provider_names = Names()
        self.claim_names = Names()
        self.project_names = Names()
        self.trees: Index = {}  # root -> its providers, itself included
        self.sharers: dict[str, None] = {}  # the sharing providers
        self.fabrics: dict[str, None] = {}  # the roots that have a fabric
        self.holders: Index = {}  # provider -> claims that draw on it, or name it as their host
        self.members: Index = {}  # group -> claims
        self.enrolled: Index = {}  # group -> Nova instances, placed or not
        self.project_claims: Index = {}  # project -> its own claims
        self.subprojects: Index = {}  # project -> its children
        self.dedicated: Index = {}  # project -> the roots that are kept for it
        self.moves: Index = {}  # move id -> claims
        self.used: dict[str, dict[str, int]] = {}  # provider -> class -> amount
        self.devices: dict[str, dict[str, tuple[Device, ...]]] = {}  # root -> card -> what claims hold
        self.expiries: list[tuple[float, str]] = []  # a heap, which may hold stale entries
        self.line = Line()

        # Roots whose usage changed, or (True) their records. The search's host index takes and clears them.
        self.touched: dict[str, bool] = {}
        # The use of quotas, once anyone has asked for it.
        self.follower: Follower | None = None
        self._hosts: dict[str, Host] = {}
        self._censuses: dict[str, Census] = {}

    def host(self, root: str) -> Host:
        host = self._hosts.get(root)
        if host is None:
            top = self.providers[root]
            tree = sorted((self.providers[uuid] for uuid in self.trees[root]), key=lambda p: p.name)
            host = self._hosts[root] = Host(
                top, tuple(tree), self.host_records.get(root), self.agents.get(root), self.bound.get(top.name)
            )
        return host

    def hosts(self) -> Iterator[Host]:
        return (self.host(root) for root in self.trees)

    def host_named(self, name: str) -> Host | None:
        uuid = self.provider_names.uuids.get(name)
        return self.host(uuid) if uuid is not None and uuid in self.trees else None

    def hosts_of(self, claim: Claim) -> list[Host]:
        """The hosts that a claim is on. A provider that only lends to it is none of them."""
        if claim.holding.host is not None:
            roots = claim.hosts
        else:
            drawn_on = (self.providers.get(uuid) for uuid in claim.holding.allocations)
            roots = tuple({provider.root: None for provider in drawn_on if provider and not provider.shares})
        return [self.host(root) for root in roots if root in self.trees.get(root, ())]

    def claim_named(self, name_or_uuid: str) -> Claim | None:
        """A uuid wins over a name, so that no name can stand in for another claim's uuid."""
        return self.claims.get(name_or_uuid) or self.claims.get(self.claim_names.uuids.get(name_or_uuid, ""))

    def claims_on(self, root: str) -> list[Claim]:
        """Every claim that draws on a tree, or has it at either end."""
        uuids = {uuid: None for node in self.trees.get(root, ()) for uuid in self.holders.get(node, ())}
        return [self.claims[uuid] for uuid in uuids]

    def devices_on(self, root: str) -> Iterator[Device]:
        """The devices that claims hold on a host."""
        return chain.from_iterable(self.devices.get(root, _NOTHING).values())

    def usage(self, provider: str) -> Mapping[str, int]:
        return self.used.get(provider, _NOTHING)

    def free(self, provider: Provider, resource: str) -> int:
        inventory = provider.inventories.get(resource)
        if inventory is None:
            return 0
        used = self.used.get(provider.uuid)
        left = inventory.capacity - (used.get(resource, 0) if used else 0)
        return left if left > 0 else 0

    def census(self, group: Group) -> Census:
        census = self._censuses.get(group.name)
        if census is None:
            census = self._censuses[group.name] = Census(group)
            for uuid in self.members.get(group.name, ()):
                census.add(self.claims[uuid], self.hosts_of(self.claims[uuid]))
        return census

    @classmethod
    def of(cls, records: list[Record]) -> "Fleet":
        fleet = cls()
        fleet.load(records)
        return fleet

    def load(self, records: list[Record]) -> None:
        for record in records:
            self.install(record.kind, record.key, record)

    def copy(self) -> "Fleet":
        """Ten times faster than `Fleet.of`, but it must run on the loop, as it reads the indexes."""
        twin = Fleet()
        for kind, table in self._tables.items():
            twin._tables[kind].update(table)
        for name in _COPIED_INDEXES:
            setattr(twin, name, {key: inner.copy() for key, inner in getattr(self, name).items()})
        twin.provider_names.uuids = self.provider_names.uuids.copy()
        twin.claim_names.uuids = self.claim_names.uuids.copy()
        twin.project_names.uuids = self.project_names.uuids.copy()
        twin.fabrics = self.fabrics.copy()
        twin.sharers = self.sharers.copy()
        twin.line = self.line.copy()
        twin.expiries = self.expiries.copy()
        return twin

    def _reindex(self, kind: str, old: Any, new: Any) -> None:
        reindex = _REINDEX.get(kind)
        if reindex is not None:
            reindex(self, old, new)
        if self.follower is not None:
            self.follower.changed(kind, old, new)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        if old is not None:
            self._count(old, -1, _unlink)
            self.claim_names.discard(old.label, old.uuid)
            for group in old.groups:
                if group in self._censuses:
                    self._censuses[group].discard(old)
        if new is not None:
            self._count(new, 1, _link)
            self.claim_names.add(new.label, new.uuid)
            for group in new.groups:
                if group in self._censuses:
                    self._censuses[group].add(new, self.hosts_of(new))
            if new.expires_at is not None:
                self._expect_expiry(new.expires_at, new.uuid)
        if self.line.follows_claims or (new is not None and (new.preemptible or new.ends_at or new.request)):
            self.line.claim_changed(old, new)

    def _request_changed(self, old: QueuedRequest | None, new: QueuedRequest | None) -> None:
        self.line.request_changed(old, new)

    def _hold_changed(self, old: Hold | None, new: Hold | None) -> None:
        for root in self.line.hold_changed(old, new):
            self.touched.setdefault(root, False)

    def _expect_expiry(self, due: float, uuid: str) -> None:
        heapq.heappush(self.expiries, (due, uuid))
        # A claim that was started, released or only tried leaves its entry, which may not be due for a year.
        if len(self.expiries) > 2 * len(self.claims) + _STALE_EXPIRIES:
            claims = self.claims.values()
            self.expiries = sorted((c.expires_at, c.uuid) for c in claims if c.expires_at is not None)

    def _count(self, claim: Claim, sign: int, link: Callable[[Index, str, str], None]) -> None:
        uuid = claim.uuid
        for provider, amounts in claim.charges.items():
            used = self.used.setdefault(provider, {})
            for resource, amount in amounts.items():
                total = used[resource] = used.get(resource, 0) + sign * amount
                if not total:
                    del used[resource]
            if not used:
                del self.used[provider]
            link(self.holders, provider, uuid)
            if provider in self.providers:
                self.touched.setdefault(self.providers[provider].root, False)
        for host in claim.hosts:
            link(self.holders, host, uuid)
            self.touched.setdefault(host, False)
            for device in claim.devices_on(host):
                self._count_device(host, device, sign)
        for group in claim.groups:
            link(self.members, group, uuid)
        if claim.project is not None:
            link(self.project_claims, claim.project, uuid)
        if claim.move is not None:
            link(self.moves, claim.move.id, uuid)

    def _count_device(self, host: str, device: Device, sign: int) -> None:
        cards = self.devices.setdefault(host, {})
        held = cards.get(device.card, ())
        if sign > 0:
            cards[device.card] = (*held, device)
        elif len(held) > 1:
            at = held.index(device)
            cards[device.card] = held[:at] + held[at + 1 :]
        else:
            del cards[device.card]
            if not cards:
                del self.devices[host]
        if host in self._hosts:
            self._hosts[host].load = None

    def _provider_changed(self, old: Provider | None, new: Provider | None) -> None:
        if old is not None:
            _unlink(self.trees, old.root, old.uuid)
            self.provider_names.discard(old.name, old.uuid)
            self.sharers.pop(old.uuid, None)
            self._forget_host(old.root)
        if new is not None:
            _link(self.trees, new.root, new.uuid)
            self.provider_names.add(new.name, new.uuid)
            if new.shares:
                self.sharers[new.uuid] = None
            self._forget_host(new.root)
        if old is None or new is None or (old.root, old.shares) != (new.root, new.shares):
            self._forget_censuses(old or new)

    def _host_changed(self, old: HostRecord | None, new: HostRecord | None) -> None:
        host = old or new
        if host is not None:
            self.fabrics.pop(host.uuid, None)
            if new is not None and new.fabric is not None:
                self.fabrics[host.uuid] = None
            self._forget_host(host.uuid)
            self._forget_censuses(self.providers.get(host.uuid))
        for record, link in ((old, _unlink), (new, _link)):
            if record is not None:
                for project in record.projects:
                    link(self.dedicated, project, record.uuid)

    def _project_changed(self, old: Project | None, new: Project | None) -> None:
        self.line.rules_changed()
        if old is not None:
            self.project_names.discard(old.name, old.name)
            if old.parent is not None:
                _unlink(self.subprojects, old.parent, old.name)
        if new is not None:
            self.project_names.add(new.name, new.name)
            if new.parent is not None:
                _link(self.subprojects, new.parent, new.name)

    def _agent_changed(self, old: Agent | None, new: Agent | None) -> None:
        for agent in filter(None, (old, new)):
            self._forget_host(agent.host)

    def _bound_changed(self, old: BoundCards | None, new: BoundCards | None) -> None:
        for bound in filter(None, (old, new)):
            if bound.host in self.provider_names.uuids:
                self._forget_host(self.provider_names.uuids[bound.host])

    def _group_changed(self, old: Group | None, new: Group | None) -> None:
        self.line.rules_changed()
        for group in filter(None, (old, new)):
            self._censuses.pop(group.name, None)

    def _membership_changed(self, old: Membership | None, new: Membership | None) -> None:
        for membership, link in ((old, _unlink), (new, _link)):
            if membership is not None and membership.group is not None:
                link(self.enrolled, membership.group, membership.instance)

    def _model_changed(self, old: CardModel | None, new: CardModel | None) -> None:
        names = {model.name for model in (old, new) if model is not None}
        for root, host in list(self._hosts.items()):
            if host.bound is not None or any(card.model in names for card in host.cards):
                self._forget_host(root)

    def _forget_host(self, root: str) -> None:
        self._hosts.pop(root, None)
        self.touched[root] = True
        self.line.hosts_changed()

    def _forget_censuses(self, provider: Provider | None) -> None:
        """Have the groups with a member on this provider, or in its tree, counted afresh."""
        if provider is None or not self._censuses:
            return
        for node in (provider.uuid, *self.trees.get(provider.uuid, ())):
            for uuid in self.holders.get(node, ()):
                for group in self.claims[uuid].groups:
                    self._censuses.pop(group, None)


_REINDEX: dict[str, Callable[[Fleet, Any, Any], None]] = {
    Claim.kind: Fleet._claim_changed,
    Provider.kind: Fleet._provider_changed,
    HostRecord.kind: Fleet._host_changed,
    Agent.kind: Fleet._agent_changed,
    BoundCards.kind: Fleet._bound_changed,
    Group.kind: Fleet._group_changed,
    Membership.kind: Fleet._membership_changed,
    CardModel.kind: Fleet._model_changed,
    QueuedRequest.kind: Fleet._request_changed,
    Hold.kind: Fleet._hold_changed,
    Project.kind: Fleet._project_changed,
}


def _link(index: Index, key: str, member: str) -> None:
    index.setdefault(key, {})[member] = None


def _unlink(index: Index, key: str, member: str) -> None:
    members = index.get(key)
    if members is not None:
        members.pop(member, None)
        if not members:
            del index[key]
