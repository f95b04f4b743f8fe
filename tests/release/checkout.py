"""The last release, from git's history."""

import os
import subprocess
from pathlib import Path

RELEASE = "0143adcb819736961965f1602467f86a5ae0f994"


def check_out(folder):
    """Gives the environment in which Python has the release in place of today's code."""
    archive = ["git", "archive", RELEASE, "src", "tests/agent"]
    files = subprocess.run(archive, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    assert files.returncode == 0, f"This needs the history: try `git fetch --unshallow`. {files.stderr}"
    subprocess.run(["tar", "-x"], cwd=folder, input=files.stdout, check=True)
    return os.environ | {"PYTHONPATH": f"{folder}/src:{folder}"}
