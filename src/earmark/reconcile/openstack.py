"""A whole cloud in, a verdict on each server and consumer out."""

from collections.abc import Iterator
from typing import NamedTuple

from earmark.model import Claim, Fleet, Holding
from earmark.reconcile.atlas import Atlas
from earmark.reconcile.attachments import describe, present, shared_devices
from earmark.reconcile.broken import broken_rules
from earmark.reconcile.cloud import Cloud, Consumer
from earmark.reconcile.findings import Finding, Verdict
from earmark.reconcile.leaks import judge_stray
from earmark.reconcile.servers import judge_server, why_skipped


class Audit(NamedTuple):
    """`verdicts` leaves out what is in order. `general` is about hosts and groups, and has no repair."""

    verdicts: list[Verdict]
    general: list[Finding]
    warnings: list[str]


def reconcile_cloud(cloud: Cloud) -> Audit:
    atlas = Atlas(cloud)
    notable = [v for v in _verdicts(atlas) if v.findings or v.skipped or v.doubt]
    general = list(broken_rules(_as_fleet(atlas)))
    for report in atlas.evidence.values():
        general += shared_devices(report, stopped_too=True)
    if not cloud.whole or cloud.gaps:
        return Audit(notable, general, [])
    return Audit(notable, [*general, *_strange_domains(atlas)], list(_unused_evidence(atlas)))


def judge_cloud(cloud: Cloud) -> list[Verdict]:
    """A verdict on every server, and on every consumer that belongs to none of them."""
    return list(_verdicts(Atlas(cloud)))


def as_claim(consumer: Consumer) -> Claim:
    return Claim(consumer.uuid, Holding(None, consumer.allocations), consumer_type=consumer.type)


def _verdicts(atlas: Atlas) -> Iterator[Verdict]:
    cloud = atlas.cloud
    for server in cloud.servers.values():
        yield judge_server(atlas, server)
    migrations = {migration.uuid: migration for migration in cloud.migrations}
    for uuid, consumer in cloud.consumers.items():
        migration = migrations.get(uuid)
        if consumer.allocations and (migration.server if migration else uuid) not in cloud.servers:
            yield judge_stray(atlas, consumer, migration)


def _as_fleet(atlas: Atlas) -> Fleet:
    """Capacity goes by the books. Groups go by where Nova shows each member that is at rest."""
    cloud = atlas.cloud
    claims = {uuid: as_claim(consumer) for uuid, consumer in cloud.consumers.items() if consumer.allocations}
    for group, members in cloud.groups:
        for server in filter(None, map(cloud.servers.get, members)):
            root = atlas.root_of_node(server.node)
            if root is not None and why_skipped(atlas, server) is None:
                holding = Holding(root, atlas.consumer(server.uuid).allocations)
                claims[server.uuid] = Claim(server.uuid, holding, groups=(group.name,))
    return Fleet.of([*cloud.providers.values(), *(group for group, _ in cloud.groups), *claims.values()])


def _strange_domains(atlas: Atlas) -> Iterator[Finding]:
    """Running domains with devices, on a host where Nova does not have them and the books show nothing."""
    cloud = atlas.cloud
    for root, report in atlas.evidence.items():
        for domain in report.domains:
            server = cloud.servers.get(domain.uuid)
            if server is not None and (
                atlas.root_of_node(server.node) == root
                or why_skipped(atlas, server)
                or root not in atlas.domains_of(server)
            ):
                continue
            roots = {
                p.root for uuid in atlas.consumer(domain.uuid).allocations if (p := cloud.providers.get(uuid))
            }
            if domain.running and (devices := present(domain)) and root not in roots:
                yield Finding(
                    "not_claimed",
                    f"{domain.name} has the {', '.join(map(describe, devices))}, and no allocation.",
                    atlas.name(root),
                    domain.uuid,
                    f"{report.host} shows it running, and Nova has no such server there.",
                    "Destroy the domain if it is a leftover, or else reserve its devices in the inventory.",
                )


def _unused_evidence(atlas: Atlas) -> Iterator[str]:
    used = {report.host for report in atlas.evidence.values()}
    for host in sorted({report.host for report in atlas.cloud.evidence} - used):
        yield f"The evidence from {host} was not used: no compute node has that name."
