"""Every API case in the installed openstack-placement package, against `earmark serve`."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from earmark.openstack.placement.policy import RULES
from tests.support.servers import Server

HERE = Path(__file__).parent
FILES, CASES = 79, 1316
# No HTTP library sends this, and no HTTP server passes it on. The last test here sends it by hand.
MALFORMED = ("basic-http", "bad content length not int")

OLD_DEFAULTS = "[oslo_policy]\nenforce_new_defaults = false\n"
# What a file's fixture would have configured in Placement.
CONFIGS = {
    "SecureRBACPolicyFixture": "[oslo_policy]\nenforce_new_defaults = true\n",
    "OpenPolicyFixture": OLD_DEFAULTS + "policy_file = {folder}/open.yaml\n",
    "CORSFixture": OLD_DEFAULTS
    + "[cors]\nallowed_origin = http://valid.example.com\nallow_headers = openstack-api-version\n",
    "any other fixture": OLD_DEFAULTS,
}


@pytest.fixture(scope="module")
def files_by_fixture(openstack_python):
    paths = openstack_python.parents[1].glob("lib/*/site-packages/placement/tests/functional/gabbits/*.yaml")
    groups = {name: {} for name in CONFIGS}
    for path in sorted(paths):
        cases = yaml.load(path.read_text(), yaml.CSafeLoader)
        groups.get(cases["fixtures"][0], groups["any other fixture"])[path] = len(cases["tests"])
    counts = [count for files in groups.values() for count in files.values()]
    assert (len(counts), sum(counts)) == (FILES, CASES)
    return groups


@pytest.mark.parametrize("fixture", CONFIGS)
def test_placements_own_cases_pass(fixture, files_by_fixture, openstack_python, tmp_path):
    files, results = files_by_fixture[fixture], tmp_path / "results.json"
    (tmp_path / "open.yaml").write_text(yaml.safe_dump(dict.fromkeys(RULES, "@")))
    (tmp_path / "placement.conf").write_text(CONFIGS[fixture].format(folder=tmp_path))
    with Server(tmp_path / "earmark.db", "--config-file", tmp_path / "placement.conf") as server:
        subprocess.run([openstack_python, HERE / "gabbi_runner.py", server.url, results, *files], check=True)
    ran = [(file, *case) for file, cases in json.loads(results.read_text()).items() for case in cases]
    assert len(ran) == sum(files.values()) > 0
    failures = [
        f"{file}: {name}\n{trouble}" for file, name, trouble in ran if trouble and (file, name) != MALFORMED
    ]
    assert not failures, "\n\n".join(failures)


def test_a_malformed_content_length_is_a_400(running):
    address = running[1].http.base_url
    with socket.create_connection((address.host, address.port), timeout=300) as connection:
        connection.sendall(b"POST /resource_providers HTTP/1.1\r\nHost: here\r\nContent-Length: many\r\n\r\n")
        assert connection.makefile("rb").readline().split()[1] == b"400"
