"""Nova's own functional tests of vGPUs, unchanged, with Earmark as their Placement."""

import os
import subprocess

import pytest

from suites.openstack.clients.services import BIN, SUITE

# One each of booting, resizing, several types and live migration.
SUBSET = "VGPUTests.test_create_servers_with_vgpu$|VGPUTests.test_resize|specific_type|live_migrate_server$"


@pytest.mark.timeout(3600)
def test_novas_libvirt_vgpu_tests_pass():
    chosen = [] if os.environ.get("FULL") else ["-k", SUBSET]
    command = [
        BIN / "python",
        SUITE / "nova_functional.py",
        *chosen,
        "nova.tests.functional.libvirt.test_vgpu",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
