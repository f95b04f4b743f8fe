"""Earmark works with the oldest release of each dependency that pyproject.toml allows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).parent / "uv"
# Between them, these use every dependency but the agent's.
TESTS = [
    "tests/api",
    "tests/cli",
    "tests/engine/test_groups.py",
    "tests/files",
    "tests/heal/test_commands.py",
    "tests/metrics",
    "tests/nova",
    "tests/openstack",
    "tests/placement/test_bad_input.py",
    "tests/replay",
    "tests/store",
    "suites/db/test_mysql_tls.py",
    "suites/db/test_servers.py::test_safe_settings_draw_no_warning",
]


@pytest.mark.timeout(3600)
@pytest.mark.skipif(not os.environ.get("FULL"), reason="It repeats much of `make test`: run it with FULL=1.")
def test_the_lower_bounds_of_the_dependencies_hold(tmp_path):
    python = tmp_path / "venv/bin/python"
    install = [UV, "pip", "install", "-q", "-p", python, "--compile-bytecode"]
    for command in (
        ["suites/db/setup"],
        [UV, "venv", "-q", "-p", sys.executable, tmp_path / "venv"],
        [*install, "--resolution=lowest-direct", "-e", ".[openstack,mysql,postgresql,plot]"],
        [*install, "pytest", "pytest-timeout", "hypothesis", "trustme"],
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "ignore", "--timeout=300", *TESTS],
    ):
        subprocess.run(command, cwd=ROOT, check=True)
