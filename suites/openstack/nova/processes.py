"""Starts servers on loopback, and stops them all again."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

PATIENCE_SECONDS = 400


class Processes:
    """Each has a name, a log in `folder`, and a process group of its own."""

    def __init__(self, folder: Path):
        self.folder, self._running = folder, {}

    def start(self, name, *command, env=None):
        with (self.folder / f"{name}.log").open("a") as log:
            self._running[name] = subprocess.Popen(
                [str(word) for word in command],
                env={**os.environ, **(env or {})},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def run(self, name, *command, **options):
        self.start(name, *command, **options)
        status = self._running[name].wait(PATIENCE_SECONDS)
        del self._running[name]
        assert status == 0, f"{name} failed:\n{self.log(name)[-4000:]}"

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait_for(self, what, condition):
        """Return the condition's first true value. Fail at once if a server has died."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            for name, process in self._running.items():
                assert process.poll() is None, f"{name} has stopped:\n{self.log(name)[-4000:]}"
            assert time.monotonic() < deadline, f"Gave up waiting for {what}"
            time.sleep(0.3)
        return value

    def stop(self, name):
        process = self._running.pop(name)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def stop_all(self):
        for name in reversed(list(self._running)):
            self.stop(name)
