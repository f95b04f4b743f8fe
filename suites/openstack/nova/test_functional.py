"""Nova's in-process cloud, with the plug-in installed and a new Earmark for each case."""

import os
import subprocess

import pytest

from suites.openstack.nova.cloud import ENVIRONMENT, HERE

pytestmark = pytest.mark.timeout(7200)

# What to load, and which of it CI runs.
CASES = {
    "mdev_cases": r"f1$|Earmarked.test_(hard_reboot|live_migration)",
    "vf_cases": r"f4$",
    "filter_cases": r"\.Filtered.*(_vf|f3)|forced|Silent",
    "novas_own": r"V264.*(affinity_rules|same_host)|TestAntiAffinityLiveMigration",
    "nova.tests.functional.test_server_group": r"V264.*(boot_servers_with_affinity$|anti_affinity_violation)",
}


@pytest.mark.parametrize("module", CASES)
def test_inside_nova(module):
    subset = "" if os.environ.get("FULL") else CASES[module]
    runner = [ENVIRONMENT / "bin/python", HERE.parent / "nova_functional.py"]
    subprocess.run([*runner, "--path", HERE / "functional", "-k", subset, module], check=True)
