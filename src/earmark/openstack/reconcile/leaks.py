"""Allocations that nothing uses: those of deleted servers, of finished moves, and on hosts that were left."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from earmark.core.findings.finding import Finding, Kind
from earmark.core.model import Allocations
from earmark.openstack.reconcile.cloud import Consumer, Migration, Server
from earmark.openstack.reconcile.cloud_index import CloudIndex
from earmark.openstack.reconcile.findings import Doubt, Repair, Verdict, Write, ask_for_evidence
from earmark.openstack.reconcile.server_demand import CORE_CLASSES

_NOVA_TYPES = frozenset({"INSTANCE", "MIGRATION"})
# An untyped consumer is taken for Nova's only if it holds one of these, as in `nova-manage placement audit`.
_NOVA_CLASSES = CORE_CLASSES | {
    "VGPU",
    "MEM_ENCRYPTION_CONTEXT",
    "NET_BW_EGR_KILOBIT_PER_SEC",
    "NET_BW_IGR_KILOBIT_PER_SEC",
}
_UNDONE = frozenset({"cancelled", "error", "failed", "reverted"})
FREE_IT = "`earmark audit --delete` frees it."


def is_novas(consumer: Consumer) -> bool:
    if consumer.type is not None:
        return consumer.type in _NOVA_TYPES
    return any(_NOVA_CLASSES.intersection(amounts) for amounts in consumer.allocations.values())


def release(consumer: Consumer) -> Write:
    return Write(consumer, Consumer(consumer.uuid, {}, None, consumer.project, consumer.user, consumer.type))


def roots_of(index: CloudIndex, allocations: Allocations) -> list[str]:
    providers = (index.cloud.providers.get(uuid) for uuid in allocations)
    return sorted({provider.root for provider in providers if provider and not provider.shares})


def judge_stray(index: CloudIndex, consumer: Consumer, migration: Migration | None) -> Verdict:
    """A consumer that no listed server owns."""
    cloud = index.cloud
    uuid = consumer.uuid
    if not is_novas(consumer):
        return Verdict(uuid, skipped="It is not Nova's.")
    if uuid in cloud.unsettled:
        return Verdict(uuid, skipped=cloud.unsettled[uuid])
    if migration is not None and migration.open:
        return Verdict(uuid, skipped=f"It is a {migration.type} under way.")
    if (migration.server if migration else uuid) not in cloud.absent:
        return Verdict(uuid, skipped="Nova did not list it, and does not say that it is gone.")
    proof = "Nova lists no such server or migration, and answers 404 for its uuid."
    if migration is not None:
        proof = f"It is a {migration.type} that is {migration.status}, and Nova answers 404 for its server."
    return _orphan(index, consumer, None, proof)


def judge_hostless(index: CloudIndex, server: Server) -> Verdict:
    consumer = index.consumer(server.uuid)
    holds = [hold for _, hold in holds_of(index, server)]
    if not consumer.allocations and not holds:
        return Verdict(server.uuid, server.name)
    if server.state not in ("shelved_offloaded", "error"):
        return Verdict(server.uuid, server.name, skipped=f"It is {server.state}, and on no host.")
    proof = f"Nova shows the server as {server.state}, on no host and in no task."
    first, *rest = [each for each in (consumer, *holds) if each.allocations]
    return _orphan(index, first, server, proof, rest)


def _orphan(
    index: CloudIndex, consumer: Consumer, server: Server | None, proof: str, others: Iterable[Consumer] = ()
) -> Verdict:
    uuid, name = (server.uuid, server.name) if server else (consumer.uuid, None)
    consumers = [consumer, *others]
    doubt = running_on(index, uuid, index.sightings.get(uuid, {})) or blindness(index)
    findings = []
    for each in consumers:
        host = ", ".join(map(index.name, roots_of(index, each.allocations))) or None
        detail = f"Nothing uses its {index.words(each.allocations)}."
        findings.append(Finding("orphaned", detail, host, each.uuid, proof, str(doubt or FREE_IT)))
    repair = None if doubt else Repair(tuple(map(release, consumers)))
    return Verdict(uuid, name, findings[0].host, tuple(findings), repair, frees=doubt is None, doubt=doubt)


def blindness(index: CloudIndex) -> Doubt | None:
    gaps = index.cloud.gaps
    return Doubt("view", gaps[0], "Nothing is freed until the whole cloud can be seen.") if gaps else None


def running_on(index: CloudIndex, uuid: str, roots: Iterable[str]) -> Doubt | None:
    """A doubt, if one of these hosts shows the server running. Even an old report counts against freeing."""
    for root in roots:
        domain = index.sightings.get(uuid, {}).get(root)
        if domain is not None and domain.running:
            why = f"{index.name(root)} shows its domain {domain.name} running."
            return Doubt("allocation", why, "Find out why. If the domain has gone since, take new evidence.")
    return None


def holds_of(index: CloudIndex, server: Server) -> list[tuple[Migration, Consumer]]:
    """The server's migrations that still hold something."""
    pairs = (
        (migration, index.consumer(migration.uuid)) for migration in index.migrations.get(server.uuid, ())
    )
    return [(migration, hold) for migration, hold in pairs if hold.allocations and is_novas(hold)]


def failed_moves(index: CloudIndex, server: Server) -> list[Migration]:
    """Those since it last moved, the newest first. A retry that fails too settles nothing about the first."""
    return list(takewhile(lambda move: move.status in _UNDONE, index.migrations.get(server.uuid, ())))


def leak_doubt(index: CloudIndex, server: Server, home: str, freed: list[Allocations]) -> Doubt | None:
    """Why what the server seems to have left behind must stay for now."""
    roots = {root for allocations in freed for root in roots_of(index, allocations)} - {home}
    if doubt := running_on(index, server.uuid, sorted(roots)):
        return doubt
    attempts = failed_moves(index, server)
    if roots and any((m.type, m.status) == ("live-migration", "error") and m.destination for m in attempts):
        # The guest may have crossed over before the failure, while Nova still shows the source.
        domain = index.domains_of(server).get(home)
        if domain is None or not domain.running:
            needs = ask_for_evidence(index.name(home))
            return Doubt("allocation", "Its live migration failed, so it may run at either end.", needs)
    return blindness(index)


def leak_findings(index: CloudIndex, server: Server, away: Allocations, repair: str) -> Iterator[Finding]:
    """For what finished migrations hold, and for what the server holds `away` from its host."""
    lives = f"Nova shows the server on {server.node}, in no task"
    for migration, hold in holds_of(index, server):
        detail = f"Its {migration.type} {hold.uuid} still holds {index.words(hold.allocations)}."
        proof = f"{lives}, and that {migration.type} as {migration.status}."
        yield Finding("leaked_by_migration", detail, migration.source, hold.uuid, proof, repair)
    if not away:
        return
    roots = roots_of(index, away)
    kind: Kind = "wrong_provider"
    proof = f"{lives}."
    for migration in index.migrations.get(server.uuid, ()):
        if any(index.root_of_node(node) in roots for node in (migration.source, migration.destination)):
            kind = "leaked_by_evacuation" if migration.type == "evacuation" else "leaked_by_migration"
            proof = f"{lives}, and its {migration.type} {migration.uuid} as {migration.status}."
            break
    host = ", ".join(map(index.name, roots)) or None
    detail = f"It holds {index.words(away)}, away from its host."
    yield Finding(kind, detail, host, server.uuid, proof, repair)
