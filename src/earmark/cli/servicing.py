"""The work on one host that has been emptied: the operator's command, and then the checks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from earmark.cli.programs import Command, Programs
from earmark.cli.rollout_progress import RolloutProgress
from earmark.errors import Conflict

_CUT_OFF = (
    "Its command was started and is not known to have succeeded. Once that has ended, run the rollout with "
    "--retry, or with --done-if, or finish the host yourself and run `earmark rollout done`."
)
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10.0


def host_command(flag: str, text: str) -> Command:
    return Command(flag, text, ("host", "rollout"), ("host",))


@dataclass(frozen=True)
class Procedure:
    """What the operator wants done on each host. `done_if` succeeds on a host that has the change."""

    update: Command
    check: Command | None = None
    done_if: Command | None = None
    check_seconds: float = 600.0
    retry: bool = False
    logs: Path | None = None


class Servicing:
    """Each method is for one host, and several threads may call them at once."""

    def __init__(self, progress: RolloutProgress, programs: Programs, procedure: Procedure) -> None:
        self._progress = progress
        self._programs = programs
        self._procedure = procedure

    def skip_if_done(self, host: str) -> None:
        if not self._programs.interrupted and self._has_the_change(host):
            self._progress.step(host, "done", force=True, remark="It has the change already.")

    def begin(self, host: str) -> None:
        """The step is on record before the command starts, so no command is ever run twice unawares."""
        if self._programs.interrupted:
            return
        try:
            self._progress.step(host, "updating")
        except Conflict as error:
            if error.code != "host_in_use":
                raise
            self._progress.fail(host, error.detail)
            return
        if failure := self._failure_of(self._procedure.update, host, "Its command"):
            self._progress.fail(host, failure)
        else:
            self._check(host)

    def resume(self, host: str) -> None:
        if self._progress.steps[host] == "checking" or self._has_the_change(host):
            self._check(host)
        elif self._procedure.retry:
            self.begin(host)
        else:
            self._progress.fail(host, _CUT_OFF)

    def _check(self, host: str) -> None:
        """A host that has been restarted takes a while to be well, so it is asked until time is up."""
        self._progress.step(host, "checking")
        deadline = time.monotonic() + self._procedure.check_seconds
        pause = _FIRST_PAUSE_SECONDS
        while failure := self._reopen_if_well(host):
            if self._programs.interrupted:
                return
            if time.monotonic() + pause > deadline:
                self._progress.fail(host, failure)
                return
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _reopen_if_well(self, host: str) -> str | None:
        check = self._procedure.check
        if check and (failure := self._failure_of(check, host, "Its check", is_question=True)):
            return failure
        try:
            self._progress.step(host, "done")
        except Conflict as error:
            if error.code != "host_unwell":
                raise
            return error.detail
        return None

    def _has_the_change(self, host: str) -> bool:
        done_if = self._procedure.done_if
        return done_if is not None and not self._failure_of(done_if, host, "It", is_question=True)

    def _failure_of(self, command: Command, host: str, subject: str, *, is_question: bool = False) -> str:
        """Only a question has a time limit. To kill an update halfway could ruin the host."""
        values = {"host": host, "rollout": self._progress.rollout}
        timeout = self._procedure.check_seconds if is_question else None
        try:
            with self._log_of(host) as log:
                status = self._programs.run(command, values, log=log, timeout=timeout)
        except OSError as error:
            return f"{subject} did not start: {error}."
        if status < 0:
            return f"{subject} was ended by signal {-status}."
        return f"{subject} ended with status {status}." if status else ""

    @contextmanager
    def _log_of(self, host: str) -> Iterator[IO[bytes] | None]:
        if self._procedure.logs is None:
            yield None
        else:
            with (self._procedure.logs / f"{host}.log").open("ab") as log:
                yield log
