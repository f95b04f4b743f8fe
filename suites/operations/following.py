"""Following a page of the manual as a reader would, by running its `console` blocks.

A command must succeed, unless the page shows what it prints. That must then match, but for the widths of
columns. `...` stands for any text within a line, and by itself for any number of lines.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import NamedTuple

from earmark.cli.app import run
from tests.support.databases import wait_until

ROOT = Path(__file__).parents[2]
_NEEDS_A_SHELL = re.compile(r"[|&<>$*]")
# Starting Python for each command takes most of the time, so only a full run does that.
_IS_FULL = bool(os.environ.get("FULL"))


class Step(NamedTuple):
    command: str
    shown: list[str]


def steps_in(text):
    for block in re.findall(r"^```console\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        for part in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = part.splitlines()
            yield Step(command, shown)


def sections_of(page):
    """The text below each heading."""
    _, *parts = re.split(r"^##+ (.*)\n", (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _squeezed(lines):
    return [" ".join(line.split()) for line in lines if line.strip()]


def _pattern(shown):
    lines = (
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in _squeezed(shown)
    )
    return "".join(lines)


class Reader:
    """Sits in an empty directory that has the examples. Its variables last from one command to the next."""

    def __init__(self, folder, monkeypatch, capfd):
        self._monkeypatch = monkeypatch
        self._capfd = capfd
        self._servers = []
        (folder / "examples").symlink_to(ROOT / "examples")
        monkeypatch.chdir(folder)
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        monkeypatch.setenv("PYTHONUNBUFFERED", "1")
        for name in [name for name in os.environ if name.startswith(("EARMARK_", "OS_"))]:
            monkeypatch.delenv(name)

    def follow(self, steps):
        steps = list(steps)
        assert steps
        for command, shown in steps:
            status, printed = self.run(command)
            lines = "".join(f"{line}\n" for line in _squeezed(printed.splitlines()))
            is_as_shown = re.fullmatch(_pattern(shown), lines) if shown else status == 0
            assert is_as_shown, f"$ {command}\nended with {status}, and printed:\n{printed}"

    def run(self, command):
        if command.startswith("export "):
            for pair in shlex.split(command)[1:]:
                self._monkeypatch.setenv(*pair.split("=", 1))
            return 0, ""
        if command.endswith(" &"):
            return self._serve(shlex.split(command)[:-1])
        if command.startswith("earmark ") and not (_IS_FULL or _NEEDS_A_SHELL.search(command)):
            return self._run_here(shlex.split(command)[1:])
        words = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        return done.returncode, done.stdout

    def leave(self):
        for server in self._servers:
            server.terminate()
            server.wait()

    def _serve(self, words):
        log = Path("server.log")
        with log.open("w") as file:
            server = subprocess.Popen(words, stdout=file, stderr=file)
        self._servers.append(server)
        wait_until(lambda: server.poll() is not None or "Listening on" in log.read_text(), "the server")
        return server.poll() or 0, log.read_text()

    def _run_here(self, words):
        """Both streams go to one, so that their lines are in the order in which a terminal shows them."""
        self._capfd.readouterr()
        errors = os.dup(2)
        os.dup2(1, 2)
        try:
            with redirect_stderr(sys.stdout):
                run(words)
        except SystemExit as end:
            return end.code, self._capfd.readouterr().out
        finally:
            os.dup2(errors, 2)
            os.close(errors)
        raise AssertionError("A command ends by exiting")
