"""Running an operator's commands, with no shell, and passing signals on to them."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import IO

from earmark.cli.common import catching_signals
from earmark.errors import invalid_field

_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_STANDARD_ERROR = 2


class Command:
    """It is split into words once. Values are put inside words, and no shell ever reads them.

    It may use `fields` as placeholders. One that uses none is given `usual` as its last arguments.
    """

    def __init__(self, flag: str, text: str, fields: Sequence[str], usual: Sequence[str]) -> None:
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise invalid_field(flag, f"{error}.") from None
        if not words or shutil.which(words[0]) is None:
            raise invalid_field(flag, f"There is no program {''.join(words[:1])!r}.")
        names = {name for word in words for name in _PLACEHOLDER.findall(word)}
        if unknown := sorted(names - set(fields)):
            known = ", ".join(f"{{{name}}}" for name in fields)
            raise invalid_field(flag, f"{{{unknown[0]}}} is not one of {known}.")
        self._words = words if names else [*words, *(f"{{{name}}}" for name in usual)]

    def words(self, values: Mapping[str, str]) -> list[str]:
        """Raises OSError, like a program that cannot be started, if a value would be read as an option."""
        words = [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words]
        for at, (word, template) in enumerate(zip(words, self._words, strict=True)):
            if word.startswith("-") and not template.startswith("-") and "--" not in self._words[:at]:
                raise OSError(f"{word!r} would be read as an option. Put -- before it in the command")
        return words


class Programs:
    """The commands that are running. Several threads may each run one.

    With `on_first_signal`, the first SIGINT or SIGTERM lets them end, and only a second reaches them.
    """

    def __init__(self, on_first_signal: Callable[[], None] | None = None) -> None:
        self.interrupted: int | None = None
        self._passed_on: int | None = None
        self._on_first_signal = on_first_signal
        self._is_patient = on_first_signal is not None
        self._running: set[subprocess.Popen[bytes]] = set()

    def run(
        self,
        command: Command,
        values: Mapping[str, str],
        *,
        log: IO[bytes] | None = None,
        timeout: float | None = None,
    ) -> int:
        """The exit status, negative after a signal. Raises OSError if the command did not start."""
        environment = os.environ | {f"EARMARK_{name.upper()}": value for name, value in values.items()}
        sys.stdout.flush()
        process = subprocess.Popen(
            command.words(values),
            env=environment,
            stdin=subprocess.DEVNULL if self._is_patient else None,
            # Standard output is kept for the report.
            stdout=log or _STANDARD_ERROR,
            stderr=log,
            # Otherwise the terminal would give Ctrl-C to the command as well.
            start_new_session=self._is_patient,
        )
        self._running.add(process)
        try:
            if self._passed_on:
                self._signal(process, self._passed_on)
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._signal(process, signal.SIGKILL)
            return process.wait()
        finally:
            self._running.discard(process)

    def interruptible(self) -> AbstractContextManager[object]:
        """Inside, a signal sets `interrupted`, and it is for the caller to start nothing more."""
        return catching_signals(self._note)

    def _note(self, number: int, _: object) -> None:
        is_first = self.interrupted is None
        self.interrupted = number
        if is_first and self._on_first_signal is not None:
            self._on_first_signal()
            return
        self._passed_on = number
        for process in list(self._running):
            self._signal(process, number)

    def _signal(self, process: subprocess.Popen[bytes], number: int) -> None:
        if not self._is_patient:
            process.send_signal(number)
        elif process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    @property
    def were_signalled(self) -> bool:
        """If so, a command that failed may have been cut off halfway."""
        return self._passed_on is not None
