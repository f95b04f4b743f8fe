"""Allocations that nothing uses: those of deleted servers, of finished moves, and on hosts that were left."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from earmark.model import Allocations
from earmark.reconcile.atlas import Atlas
from earmark.reconcile.cloud import Consumer, Migration, Server
from earmark.reconcile.findings import Doubt, Finding, Kind, Repair, Verdict, Write, ask_for_evidence
from earmark.reconcile.needs import CORE_CLASSES

_NOVA_TYPES = frozenset({"INSTANCE", "MIGRATION"})
# An untyped consumer is taken for Nova's only if it holds one of these, as in `nova-manage placement audit`.
_NOVA_CLASSES = CORE_CLASSES | {
    "VGPU", "MEM_ENCRYPTION_CONTEXT", "NET_BW_EGR_KILOBIT_PER_SEC", "NET_BW_IGR_KILOBIT_PER_SEC",
}  # fmt: skip
_UNDONE = frozenset({"cancelled", "error", "failed", "reverted"})
FREE_IT = "`earmark audit --delete` frees it."


def is_novas(consumer: Consumer) -> bool:
    if consumer.type is not None:
        return consumer.type in _NOVA_TYPES
    return any(_NOVA_CLASSES.intersection(amounts) for amounts in consumer.allocations.values())


def release(consumer: Consumer) -> Write:
    return Write(consumer, Consumer(consumer.uuid, {}, None, consumer.project, consumer.user, consumer.type))


def roots_of(atlas: Atlas, allocations: Allocations) -> list[str]:
    providers = (atlas.cloud.providers.get(uuid) for uuid in allocations)
    return sorted({provider.root for provider in providers if provider and not provider.shares})


def judge_stray(atlas: Atlas, consumer: Consumer, migration: Migration | None) -> Verdict:
    """A consumer that no listed server owns."""
    cloud, uuid = atlas.cloud, consumer.uuid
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
    return _orphan(atlas, consumer, None, proof)


def judge_hostless(atlas: Atlas, server: Server) -> Verdict:
    consumer = atlas.consumer(server.uuid)
    holds = [hold for _, hold in holds_of(atlas, server)]
    if not consumer.allocations and not holds:
        return Verdict(server.uuid, server.name)
    if server.state not in ("shelved_offloaded", "error"):
        return Verdict(server.uuid, server.name, skipped=f"It is {server.state}, and on no host.")
    proof = f"Nova shows the server as {server.state}, on no host and in no task."
    first, *rest = [each for each in (consumer, *holds) if each.allocations]
    return _orphan(atlas, first, server, proof, rest)


def _orphan(
    atlas: Atlas, consumer: Consumer, server: Server | None, proof: str, others: Iterable[Consumer] = ()
) -> Verdict:
    uuid, name = (server.uuid, server.name) if server else (consumer.uuid, None)
    consumers = [consumer, *others]
    doubt = running_on(atlas, uuid, atlas.sightings.get(uuid, {})) or blindness(atlas)
    findings = []
    for each in consumers:
        host = ", ".join(map(atlas.name, roots_of(atlas, each.allocations))) or None
        detail = f"Nothing uses its {atlas.words(each.allocations)}."
        findings.append(Finding("orphaned", detail, host, each.uuid, proof, str(doubt or FREE_IT)))
    repair = None if doubt else Repair(tuple(map(release, consumers)))
    return Verdict(uuid, name, findings[0].host, tuple(findings), repair, frees=doubt is None, doubt=doubt)


def blindness(atlas: Atlas) -> Doubt | None:
    gaps = atlas.cloud.gaps
    return Doubt("view", gaps[0], "Nothing is freed until the whole cloud can be seen.") if gaps else None


def running_on(atlas: Atlas, uuid: str, roots: Iterable[str]) -> Doubt | None:
    """A doubt, if one of these hosts shows the server running. Even an old report counts against freeing."""
    for root in roots:
        domain = atlas.sightings.get(uuid, {}).get(root)
        if domain is not None and domain.running:
            why = f"{atlas.name(root)} shows its domain {domain.name} running."
            return Doubt("allocation", why, "Find out why. If the domain has gone since, take new evidence.")
    return None


def holds_of(atlas: Atlas, server: Server) -> list[tuple[Migration, Consumer]]:
    """The server's migrations that still hold something."""
    pairs = (
        (migration, atlas.consumer(migration.uuid)) for migration in atlas.migrations.get(server.uuid, ())
    )
    return [(migration, hold) for migration, hold in pairs if hold.allocations and is_novas(hold)]


def failed_moves(atlas: Atlas, server: Server) -> list[Migration]:
    """Those since it last moved, the newest first. A retry that fails too settles nothing about the first."""
    return list(takewhile(lambda move: move.status in _UNDONE, atlas.migrations.get(server.uuid, ())))


def leak_doubt(atlas: Atlas, server: Server, home: str, freed: list[Allocations]) -> Doubt | None:
    """Why what the server seems to have left behind must stay for now."""
    roots = {root for allocations in freed for root in roots_of(atlas, allocations)} - {home}
    if doubt := running_on(atlas, server.uuid, sorted(roots)):
        return doubt
    attempts = failed_moves(atlas, server)
    if roots and any((m.type, m.status) == ("live-migration", "error") and m.destination for m in attempts):
        # The guest may have crossed over before the failure, while Nova still shows the source.
        domain = atlas.domains_of(server).get(home)
        if domain is None or not domain.running:
            needs = ask_for_evidence(atlas.name(home))
            return Doubt("allocation", "Its live migration failed, so it may run at either end.", needs)
    return blindness(atlas)


def leak_findings(atlas: Atlas, server: Server, away: Allocations, repair: str) -> Iterator[Finding]:
    """For what finished migrations hold, and for what the server holds `away` from its host."""
    lives = f"Nova shows the server on {server.node}, in no task"
    for migration, hold in holds_of(atlas, server):
        detail = f"Its {migration.type} {hold.uuid} still holds {atlas.words(hold.allocations)}."
        proof = f"{lives}, and that {migration.type} as {migration.status}."
        yield Finding("leaked_by_migration", detail, migration.source, hold.uuid, proof, repair)
    if not away:
        return
    roots = roots_of(atlas, away)
    kind: Kind = "wrong_provider"
    proof = f"{lives}."
    for migration in atlas.migrations.get(server.uuid, ()):
        if any(atlas.root_of_node(node) in roots for node in (migration.source, migration.destination)):
            kind = "leaked_by_evacuation" if migration.type == "evacuation" else "leaked_by_migration"
            proof = f"{lives}, and its {migration.type} {migration.uuid} as {migration.status}."
            break
    host = ", ".join(map(atlas.name, roots)) or None
    detail = f"It holds {atlas.words(away)}, away from its host."
    yield Finding(kind, detail, host, server.uuid, proof, repair)
