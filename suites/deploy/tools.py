"""Where the tools are, and how the commands that deploy/ would run in production are run here."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.databases import wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PROGRAMS = ROOT / ".cache/deploy/programs/bin"
PYTHON_TOOLS = ROOT / ".cache/deploy/python"
EARMARK = Path(sys.executable).with_name("earmark")
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(("EARMARK_", "OS_"))}


def run(*command, status=0, cwd=ROOT, **variables):
    """Returns all that it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=CLEAN | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout[-4000:]
    return done.stdout


@contextmanager
def serving(*command, port, cwd, **variables):
    """Until the block ends, and from when /healthz answers at this port."""
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=CLEAN | variables)

    def is_ready():
        assert process.poll() is None
        try:
            return status_of(port, "/healthz") == 200
        except httpx.TransportError:
            return False

    try:
        wait_until(is_ready, "the server")
        yield
    finally:
        process.terminate()
        process.wait()


def status_of(port, path, token=None):
    headers = {"X-Auth-Token": token} if token else {}
    return httpx.get(f"http://127.0.0.1:{port}{path}", headers=headers, trust_env=False).status_code
