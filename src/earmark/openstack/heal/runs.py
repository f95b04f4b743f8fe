"""The three runs: audit, heal and undo. Their exit codes are those of `nova-manage placement`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from earmark.core.findings.finding import Finding
from earmark.core.model import Provider
from earmark.errors import InvalidInput
from earmark.openstack.heal import exits, neutron
from earmark.openstack.heal.api import CloudError
from earmark.openstack.heal.journal import Intent, changes_in
from earmark.openstack.heal.mending import Mender, RepairResult, as_found
from earmark.openstack.heal.reader import Reader
from earmark.openstack.heal.writer import NEEDS_SERVICE_ROLE, Stuck, Writer, same
from earmark.openstack.reconcile.cloud import Cloud, Port
from earmark.openstack.reconcile.findings import LEAKS, Rebind, Repair, Verdict, Write
from earmark.openstack.reconcile.openstack import judge_cloud, reconcile_cloud

_DOUBT_CODES = {"node": exits.NO_NODE, "device": exits.DEVICE_IN_DOUBT, "ports": exits.PORTS_UNREAD}


@dataclass
class Report:
    """`checked` counts servers, or a journal's changes. `general` is about hosts and groups."""

    checked: int
    outcomes: list[RepairResult]
    general: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    code: int = 0

    @property
    def findings(self) -> list[Finding]:
        return [finding for outcome in self.outcomes for finding in outcome.verdict.findings] + self.general


def audit(
    reader: Reader, writer: Writer | None, provider: str | None = None, *, strict: bool = False
) -> Report:
    """With a `writer`, free what nothing uses."""
    report = _report(reader.survey() if provider is None else _around_provider(reader, provider))
    if writer is not None:
        mender = Mender(reader, writer, lambda verdict: verdict.frees)
        mender.mend([outcome.verdict for outcome in report.outcomes if outcome.verdict.frees])
        report.outcomes = [mender.outcomes.get(each.verdict.uuid, each) for each in report.outcomes]
    left = [each.verdict for each in report.outcomes if each.status != "repaired"]
    standing = [finding for verdict in left for finding in verdict.findings] + report.general
    if reader.failures or any(outcome.error for outcome in report.outcomes):
        report.code = exits.AUDIT_FAILED
    elif any(verdict.frees for verdict in left) or any(strict or f.kind in LEAKS for f in standing):
        report.code = exits.AUDIT_FOUND
    elif len(left) < len(report.outcomes):
        report.code = exits.AUDIT_DELETED
    return report


def heal(
    reader: Reader,
    writer: Writer,
    *,
    instance: str | None = None,
    hosts: Collection[str] = (),
    most: int | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> Report:
    """Repair the servers that are on a host. Orphans are left to `audit`."""
    for provider in sorted(reader.preferred):
        _provider(reader, provider)
    cloud = reader.survey(every_owner=True) if instance is None else _around_server(reader, instance)
    for host in hosts:
        if host not in cloud.nodes and not any(server.host == host for server in cloud.servers.values()):
            raise InvalidInput(f"Nova has no compute node named {host!r}, and no server on such a host.")
    chosen = {uuid for uuid, s in cloud.servers.items() if not hosts or s.host in hosts or s.node in hosts}
    report = _report(cloud)
    report.checked = len(chosen)
    report.general = []
    report.outcomes = [outcome for outcome in report.outcomes if outcome.verdict.uuid in chosen]
    if instance is not None and not report.outcomes:
        report.outcomes = [as_found(verdict) for verdict in judge_cloud(cloud) if verdict.uuid in chosen]
    damaged = [each.verdict for each in report.outcomes if each.verdict.repair or each.verdict.doubt]
    if _ports_are_forbidden(writer, [verdict.repair for verdict in damaged if verdict.repair]):
        return _stopped_for_ports(report)
    mender = Mender(reader, writer, lambda verdict: True, most)
    mender.mend([verdict for verdict in damaged if cloud.servers[verdict.uuid].node is not None])
    report.outcomes = [mender.outcomes.get(each.verdict.uuid, each) for each in report.outcomes]
    report.code = _heal_code(reader, report.outcomes, mender.is_spent, force=force, dry_run=dry_run)
    return report


def undo(reader: Reader, writer: Writer, journal: Path, *, dry_run: bool = False) -> Report:
    """Reverse each change, the newest first, where nothing has changed on top of it."""
    changes = changes_in(journal)[::-1]
    if _ports_are_forbidden(writer, [change.repair for change in changes]):
        return _stopped_for_ports(Report(len(changes), []))
    outcomes = []
    for done, change in enumerate(changes, 1):
        outcomes.append(_reverse(reader, writer, change))
        reader.progress("Undoing", done, len(changes))
    return Report(
        len(changes), outcomes, code=_heal_code(reader, outcomes, False, force=False, dry_run=dry_run)
    )


def _ports_are_forbidden(writer: Writer, repairs: list[Repair]) -> bool:
    ports = [rebind.port.uuid for repair in repairs for rebind in repair.rebinds]
    try:
        return bool(ports) and not writer.may_rebind(ports[0])
    except CloudError:
        return False  # Each repair meets the same failure, and reports it.


def _stopped_for_ports(report: Report) -> Report:
    report.warnings.append(f"Nothing was changed, as Neutron refuses this token. {NEEDS_SERVICE_ROLE}")
    report.code = exits.PORTS_UNWRITTEN
    return report


def _report(cloud: Cloud) -> Report:
    found = reconcile_cloud(cloud)
    return Report(len(cloud.servers), list(map(as_found, found.verdicts)), found.general, found.warnings)


def _around_server(reader: Reader, instance: str) -> Cloud:
    try:
        uuid = str(UUID(instance))
    except ValueError:
        raise InvalidInput(f"{instance!r} is not the UUID of a server.") from None
    cloud = reader.look([uuid])
    if uuid not in cloud.servers:
        raise InvalidInput(f"Nova has no server {uuid}.")
    if cloud.servers[uuid].flavor is None:
        detail = (
            f"Nova does not show the host and the flavor of {uuid}: its cell is down, or the token may not."
        )
        reader.failures.append(CloudError("compute", detail))
    return cloud


def _provider(reader: Reader, given: str) -> Provider:
    try:
        query = {"uuid": str(UUID(given))}
    except ValueError:
        query = {"name": given}
    providers = reader.placement.providers(query)
    if not providers:
        raise InvalidInput(f"Placement has no provider {given!r}.")
    return providers[0]


def _around_provider(reader: Reader, given: str) -> Cloud:
    """The consumers of one provider, and for a root also the servers that Nova shows there."""
    provider = _provider(reader, given)
    reader.check_cells()
    uuids = list(reader.consumers_on([provider]))
    nodes = [node for node, root in reader.nodes.items() if root == provider.uuid]
    # Also for a child: the listing is what shows that the token sees every project.
    listed = [each.server for each in reader.nova.servers({"node": nodes[0] if nodes else provider.name})]
    cloud = reader.look(dict.fromkeys(uuids + [server.uuid for server in listed if server.node in nodes]))
    cloud.absent -= {server.uuid for server in listed}
    return cloud


def _reverse(reader: Reader, writer: Writer, change: Intent) -> RepairResult:
    repair = change.repair
    uuid = next(iter([*change.servers, *(write.after.uuid for write in repair.writes)]), "")
    verdict = Verdict(uuid)
    try:
        back = _inverse(reader, repair)
        if not back.writes and not back.rebinds:
            return RepairResult(verdict, "right")
        for server in filter(None, (reader.nova.server(each) for each in change.servers)):
            if server.server.task is not None:
                raise CloudError("compute", f"Its server is {server.server.task}. Try again later.", 409)
        for write in back.writes:
            for provider in (
                write.before.allocations | write.after.allocations
            ).keys() - reader.providers.keys():
                reader.tree(provider)  # for their names
        verdict = Verdict(uuid, repair=back)
        writer.make(change.servers, back)
    except CloudError as error:
        return RepairResult(verdict, "failed", error)
    return RepairResult(verdict, "repaired")


def _inverse(reader: Reader, repair: Repair) -> Repair:
    writes = []
    rebinds = []
    for write in repair.writes:
        now = reader.placement.consumer(write.after.uuid)
        if not same(now, write.before):
            if not same(now, write.after):
                raise CloudError(
                    "placement", f"The allocation of {now.uuid} has changed since, and is kept.", 409
                )
            writes.append(Write(now, write.before))
    for rebind in repair.rebinds:
        if neutron.binding_of(reader.api, rebind.port.uuid) == rebind.after:
            rebinds.append(Rebind(Port(rebind.port.uuid, binding=rebind.after), rebind.port.binding))
    return Repair(tuple(writes), tuple(rebinds))


def _heal_code(
    reader: Reader, outcomes: list[RepairResult], spent: bool, *, force: bool, dry_run: bool
) -> int:
    by_service = {
        "network": exits.PORTS_UNREAD,
        "placement": exits.NOT_WRITTEN,
        "accelerator": exits.DEVICE_IN_DOUBT,
    }
    codes = {by_service.get(failure.service, exits.UNEXPECTED) for failure in reader.failures}
    for outcome in outcomes:
        if isinstance(outcome.error, Stuck):
            codes.add(exits.PORTS_STUCK)
        elif outcome.error is not None:
            codes.add(exits.PORTS_UNWRITTEN if outcome.error.service == "network" else exits.NOT_WRITTEN)
        elif outcome.verdict.doubt is not None:
            codes.add(_DOUBT_CODES.get(outcome.verdict.doubt.about, exits.NOT_WRITTEN))
    # A script calls again while it gets 1. A doubt, which no further call settles, must not stop it early.
    if spent and not dry_run and exits.PORTS_STUCK not in codes:
        return exits.MORE_REMAIN
    if codes:
        return min(codes, key=exits.GRAVEST_FIRST.index)
    done = ("repaired", "right", "found") if force else ("repaired",)
    return 0 if not dry_run and any(outcome.status in done for outcome in outcomes) else exits.NOTHING_DONE
