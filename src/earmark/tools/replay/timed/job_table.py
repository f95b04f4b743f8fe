"""GPU jobs as a table: the columns of Microsoft's ITP traces, and a few more for an operator's own log."""

import re

from earmark import limits
from earmark.errors import InvalidInput
from earmark.files import amounts
from earmark.files.tables import Row, parse_table
from earmark.files.text import Faults
from earmark.tools.replay.timed.jobs import Job, JobLog
from earmark.tools.replay.trace import amount

_REQUIRED = ("submission_time", "duration", "num_gpu")
_COLUMNS = (*_REQUIRED, "job_id", "time_limit", "project", "user", "priority", "preemptible")
_MINUS = re.compile(r"[-\u2212]\s*(?=\d)")


def is_job_table(lines: list[str]) -> bool:
    return any(map(_is_header, lines))


def _is_header(line: str) -> bool:
    try:
        headings = parse_table(line, "", _COLUMNS).headings
    except InvalidInput:
        return False
    return "submission_time" in headings or {"job_id", "duration"} <= headings.keys()


def read(text: str, file: str, project: str) -> JobLog:
    """`project` is for the rows that name none."""
    table = parse_table(text, file, _COLUMNS)
    table.require(*_REQUIRED)
    log = JobLog("GPU")
    faults = Faults()
    for row in table.rows:
        with faults.noting():
            job = _job(row, project)
            if job.size:
                log.jobs.append(job)
            else:
                log.skipped += 1
    faults.raise_any()
    return log


def _job(row: Row, project: str) -> Job:
    return Job(
        name=row["job_id"] or f"line-{row.line}",
        place=row.place(),
        submitted=row.read("submission_time", amounts.seconds),
        runs=row.read("duration", amounts.seconds),
        size=amount(row, "num_gpu", most=limits.DEVICES_IN_BATCH),
        stated=row.read("time_limit", amounts.seconds, 0.0) or None,
        project=row["project"] or project,
        user=row["user"] or None,
        priority=row.read("priority", _signed, 0),
        preemptible=row.truth("preemptible") if row["preemptible"] else None,
    )


def _signed(text: str, *, decimal: str | None) -> int:
    minus = _MINUS.match(text)
    value = amounts.whole_number(text[minus.end() :] if minus else text, decimal=decimal)
    return -value if minus else value
