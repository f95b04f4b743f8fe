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


@pytest.mark.skipif(not os.environ.get("FULL"), reason="setup-oldest installs that Nova only with FULL=1.")
@pytest.mark.parametrize("module", ["mdev_cases", "vf_cases", "filter_cases"])
def test_inside_the_oldest_nova_on_python_3_9(module):
    runner = [ENVIRONMENT.with_name("openstack-oldest") / "bin/python", HERE.parent / "nova_functional.py"]
    subprocess.run([*runner, "--path", HERE / "functional", module], check=True)
