"""Runs the commands on a FakeCloud, without the command line."""

from earmark.openstack.heal import runs
from earmark.openstack.heal.journal import Journal
from earmark.openstack.heal.reader import Reader
from earmark.openstack.heal.writer import CloudWriter, Rehearsal


class Operator:
    def __init__(self, cloud, folder):
        self.cloud = cloud
        self.journal = folder / "journal.jsonl"

    def audit(self, *evidence, delete=False, **options):
        reader = Reader(self.cloud, evidence)
        return runs.audit(reader, CloudWriter(reader, Journal(self.journal)) if delete else None, **options)

    def heal(self, *evidence, preferred=(), skip_ports=False, **options):
        reader = Reader(self.cloud, evidence, preferred=preferred, skip_ports=skip_ports)
        writer = Rehearsal(reader) if options.get("dry_run") else CloudWriter(reader, Journal(self.journal))
        return runs.heal(reader, writer, **options)

    def undo(self):
        reader = Reader(self.cloud)
        return runs.undo(
            reader, CloudWriter(reader, Journal(self.journal.with_name("undo.jsonl"))), self.journal
        )


def kinds(report):
    return sorted(finding.kind for finding in report.findings)


def doubts(report):
    return {each.verdict.uuid: str(each.verdict.doubt) for each in report.outcomes if each.verdict.doubt}
