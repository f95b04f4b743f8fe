"""The files of a timed replay, in any order: logs of jobs, and descriptions of the fleet and its projects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from earmark import limits
from earmark.core.wire.apply import ApplySpec
from earmark.errors import InvalidInput, TooLarge
from earmark.files.description import Description
from earmark.files.text import STANDARD_INPUT, Place, name_of, read_text
from earmark.tools.replay.timed import job_table, swf
from earmark.tools.replay.timed.jobs import JobLog

_LINES_SEARCHED = 64
_DOCUMENTS = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class TimedTrace:
    """`located` adds the file and line to the ledger's complaint about `fleet`."""

    fleet: ApplySpec
    log: JobLog
    located: Callable[[InvalidInput], InvalidInput] = lambda error: error


def is_job_log(path: Path, encoding: str | None = None) -> bool:
    """What can be read only once, such as a pipe, is not looked into."""
    if not path.is_file() or path.suffix.lower() in _DOCUMENTS:
        return False
    lines = _opening(read_text(path, encoding))
    return _is_swf(path, lines) or job_table.is_job_table(lines)


def read_timed_trace(paths: Sequence[Path], encoding: str | None = None) -> TimedTrace:
    """Standard input is taken for a log."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidInput("A file is named twice.")
    description = Description(encoding)
    logs = []
    for path in paths:
        if str(path) == STANDARD_INPUT or path.is_fifo() or is_job_log(path, encoding):
            logs.append(_read_log(path, encoding))
        else:
            for _ in description.read(path):
                pass
    return TimedTrace(description.spec, _as_one(logs), description.located)


def _opening(text: str) -> list[str]:
    return text.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]


def _is_swf(path: Path, lines: list[str]) -> bool:
    return ".swf" in map(str.lower, path.suffixes) or swf.is_swf(lines)


def _read_log(path: Path, encoding: str | None) -> JobLog:
    text = read_text(path, encoding)
    file = name_of(path)
    if _is_swf(path, _opening(text)):
        log = swf.read(text, file)
    else:
        project = "default" if str(path) == STANDARD_INPUT else Path(path.name.removesuffix(".gz")).stem
        log = job_table.read(text, file, project)
    if not log.jobs:
        raise Place(file).error("There is no job here that ran.")
    return log


def _as_one(logs: list[JobLog]) -> JobLog:
    """In order of submission, and then as the files were given."""
    if not logs:
        raise InvalidInput(
            "None of these files is a log of jobs: one in the Standard Workload Format, "
            "or a table with the columns submission_time, duration and num_gpu. "
            "To replay requests without times, give two files: the hosts, and then the requests."
        )
    if len({log.unit for log in logs}) > 1:
        raise InvalidInput("Some of these logs count processors and some count GPUs. Replay them apart.")
    jobs = sorted((job for log in logs for job in log.jobs), key=lambda job: job.submitted)
    if len(jobs) > limits.REPLAY_REQUESTS:
        raise TooLarge(f"A replay takes at most {limits.REPLAY_REQUESTS:,} jobs.")
    machine = max(log.machine or 0 for log in logs)
    return JobLog(logs[0].unit, jobs, sum(log.skipped for log in logs), machine or None)
