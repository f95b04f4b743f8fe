"""One run on an OpenStack cloud, from connecting to printing its report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from earmark.openstack.heal import journal
from earmark.openstack.heal.api import connect
from earmark.openstack.heal.evidence import read_evidence
from earmark.openstack.heal.reader import Progress, Reader
from earmark.openstack.heal.runs import Report
from earmark.openstack.heal.show import Display, plain
from earmark.openstack.heal.writer import CloudWriter, Rehearsal, Writer


@dataclass
class Session:
    """The report goes to `out`, or with `print_json` there. Progress and warnings go to `err`."""

    out: Console
    err: Console
    print_json: Callable[[Any], None] | None
    cloud: str | None
    evidence: Sequence[Path] = ()
    journal_path: Path | None = None
    preferred: Sequence[str] = ()
    skip_ports: bool = False
    dry_run: bool = False
    verbose: bool = False

    def run(self, work: Callable[[Reader, Writer], Report]) -> int:
        """Returns the exit code."""
        evidence = read_evidence(self.evidence)
        record = journal.Journal(self.journal_path or journal.default_path())
        try:
            with _progress(self.err) as progress:
                reader = Reader(
                    connect(self.cloud),
                    evidence,
                    preferred=self.preferred,
                    skip_ports=self.skip_ports,
                    progress=progress,
                )
                report = work(reader, Rehearsal(reader) if self.dry_run else CloudWriter(reader, record))
            self._print(reader, report, record)
        finally:
            if record.used:  # Also after an interrupt, when it is needed most.
                self.err.print(plain(f"To reverse this run: earmark heal --undo {record.path}"))
        return report.code

    def _print(self, reader: Reader, report: Report, record: journal.Journal) -> None:
        display = Display(report, reader.providers, dry_run=self.dry_run)
        errors = [failure.detail for failure in reader.failures]
        warnings = report.warnings + reader.warnings
        if self.print_json is None:
            display.show(self.out, verbose=self.verbose)
        else:
            path = str(record.path) if record.used else None
            self.print_json(
                display.as_data()
                | {"errors": errors, "warnings": warnings, "journal": path, "exit_code": report.code}
            )
        for line in warnings:
            self.err.print(plain(f"earmark: {line}"))
        for line in errors:
            self.err.print(plain(f"earmark: The report is incomplete. {line}"))


@contextmanager
def _progress(console: Console) -> Iterator[Progress]:
    """A bar for each stage, on a terminal only."""
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    tasks: dict[str, TaskID] = {}
    with Bars(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:

        def advance(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done)

        yield advance
