"""A whole cloud in, a verdict on each server and consumer out."""

from collections.abc import Iterator
from typing import NamedTuple

from earmark.core.findings.broken import broken_rules
from earmark.core.findings.devices import describe, present, shared_devices
from earmark.core.findings.finding import Finding
from earmark.core.model import Claim, Fleet, Holding
from earmark.openstack.reconcile.cloud import Cloud, Consumer
from earmark.openstack.reconcile.cloud_index import CloudIndex
from earmark.openstack.reconcile.findings import Verdict
from earmark.openstack.reconcile.leaks import judge_stray
from earmark.openstack.reconcile.servers import judge_server, why_skipped


class Audit(NamedTuple):
    """`verdicts` leaves out what is in order. `general` is about hosts and groups, and has no repair."""

    verdicts: list[Verdict]
    general: list[Finding]
    warnings: list[str]


def reconcile_cloud(cloud: Cloud) -> Audit:
    index = CloudIndex(cloud)
    notable = [v for v in _verdicts(index) if v.findings or v.skipped or v.doubt]
    general = list(broken_rules(_as_fleet(index)))
    for report in index.evidence.values():
        general += shared_devices(report, stopped_too=True)
    if not cloud.whole or cloud.gaps:
        return Audit(notable, general, [])
    return Audit(notable, [*general, *_strange_domains(index)], list(_unused_evidence(index)))


def judge_cloud(cloud: Cloud) -> list[Verdict]:
    """A verdict on every server, and on every consumer that belongs to none of them."""
    return list(_verdicts(CloudIndex(cloud)))


def as_claim(consumer: Consumer) -> Claim:
    return Claim(consumer.uuid, Holding(None, consumer.allocations), consumer_type=consumer.type)


def _verdicts(index: CloudIndex) -> Iterator[Verdict]:
    cloud = index.cloud
    for server in cloud.servers.values():
        yield judge_server(index, server)
    migrations = {migration.uuid: migration for migration in cloud.migrations}
    for uuid, consumer in cloud.consumers.items():
        migration = migrations.get(uuid)
        if consumer.allocations and (migration.server if migration else uuid) not in cloud.servers:
            yield judge_stray(index, consumer, migration)


def _as_fleet(index: CloudIndex) -> Fleet:
    """Capacity goes by the allocations. Groups go by where Nova shows each member that is at rest."""
    cloud = index.cloud
    claims = {uuid: as_claim(consumer) for uuid, consumer in cloud.consumers.items() if consumer.allocations}
    for group, members in cloud.groups:
        for server in filter(None, map(cloud.servers.get, members)):
            root = index.root_of_node(server.node)
            if root is not None and why_skipped(index, server) is None:
                holding = Holding(root, index.consumer(server.uuid).allocations)
                claims[server.uuid] = Claim(server.uuid, holding, groups=(group.name,))
    return Fleet.of([*cloud.providers.values(), *(group for group, _ in cloud.groups), *claims.values()])


def _strange_domains(index: CloudIndex) -> Iterator[Finding]:
    """Running domains with devices, on a host where Nova does not have them and they hold nothing."""
    cloud = index.cloud
    for root, report in index.evidence.items():
        for domain in report.domains:
            server = cloud.servers.get(domain.uuid)
            if server is not None and (
                index.root_of_node(server.node) == root
                or why_skipped(index, server)
                or root not in index.domains_of(server)
            ):
                continue
            roots = {
                p.root for uuid in index.consumer(domain.uuid).allocations if (p := cloud.providers.get(uuid))
            }
            if domain.running and (devices := present(domain)) and root not in roots:
                yield Finding(
                    "not_claimed",
                    f"{domain.name} has the {', '.join(map(describe, devices))}, and no allocation.",
                    index.name(root),
                    domain.uuid,
                    f"{report.host} shows it running, and Nova has no such server there.",
                    "Destroy the domain if it is a leftover, or else reserve its devices in the inventory.",
                )


def _unused_evidence(index: CloudIndex) -> Iterator[str]:
    used = {report.host for report in index.evidence.values()}
    for host in sorted({report.host for report in index.cloud.evidence} - used):
        yield f"The evidence from {host} was not used: no compute node has that name."
