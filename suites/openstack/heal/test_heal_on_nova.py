"""Runs functional/heal_scenarios.py in Nova's environment, on stock Placement and on Earmark."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PYTHON = HERE.parents[2] / ".cache/openstack/bin/python"
EVERY_SCENARIO = ("Nested", "Leaks", "GroupedPorts", "Arithmetic")
IN_CI = {"stock": ("Nested", "Arithmetic"), "earmark": ("Nested", "Leaks", "GroupedPorts")}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("placement", IN_CI)
def test_nova_is_healed(placement):
    scenarios = EVERY_SCENARIO if os.environ.get("FULL") else IN_CI[placement]
    command = [PYTHON, HERE.parent / "nova_functional.py", "--path", HERE / "functional"]
    command += ["--stock"] * (placement == "stock") + [f"heal_scenarios.{name}" for name in scenarios]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert f"{len(scenarios)} passed, 0 FAILED" in done.stdout, done.stdout
