"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, and -1 for "unknown"."""

import math
import re

from earmark import limits
from earmark.files.text import Faults, Place
from earmark.tools.replay.timed.jobs import Job, JobLog

_FIELDS = 18
# Counted from 0, where the format's own description counts from 1.
_NUMBER, _SUBMITTED, _RUNS, _GIVEN, _ASKED, _STATED, _STATUS, _USER, _GROUP = 0, 1, 3, 4, 7, 8, 10, 11, 12
# A job that was swapped out has a line for each stretch, beside the line that sums them up.
_STRETCHES = (2, 3, 4)
_MACHINE = re.compile(r"^\s*;\s*Max(Procs|Nodes)\s*:\s*([0-9]{1,9})\b", re.MULTILINE | re.IGNORECASE)
_OPENING = re.compile(r"\s*(?:;\s*(?:Version|Computer|Max\w+)\s*:|(?:-?[0-9.]+[ \t]+){17}-?[0-9])")


def is_swf(lines: list[str]) -> bool:
    return any(map(_OPENING.match, lines))


def read(text: str, file: str) -> JobLog:
    sizes = {what.lower(): int(size) for what, size in _MACHINE.findall(text)}
    log = JobLog("VCPU", machine=sizes.get("procs") or sizes.get("nodes"))
    faults = Faults()
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition(";")[0].split():
            with faults.noting():
                _add(log, words, Place(file, number))
    faults.raise_any()
    return log


def _add(log: JobLog, words: list[str], place: Place) -> None:
    if len(words) != _FIELDS:
        raise place.error(f"A job has {_FIELDS} numbers, and this line has {len(words)}.")
    values = [_number(word, at, place) for at, word in enumerate(words)]
    if values[_STATUS] in _STRETCHES:
        return
    size = values[_ASKED] if values[_ASKED] > 0 else values[_GIVEN]
    if size <= 0 or values[_RUNS] < 0 or values[_SUBMITTED] < 0:
        log.skipped += 1
        return
    if size != int(size) or size > limits.AMOUNT:
        raise place.error(f"{size:g} is not a number of processors.")
    log.jobs.append(
        Job(
            name=words[_NUMBER],
            place=place,
            submitted=values[_SUBMITTED],
            runs=values[_RUNS],
            size=int(size),
            stated=values[_STATED] if values[_STATED] > 0 else None,
            project=f"group-{values[_GROUP]:.0f}" if values[_GROUP] >= 0 else None,
            user=f"user-{values[_USER]:.0f}" if values[_USER] >= 0 else None,
        )
    )


def _number(word: str, at: int, place: Place) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise place._replace(field=f"field {at + 1}").error(f"Expected a number, and not {word[:60]!r}.")
    return value
