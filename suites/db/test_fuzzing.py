"""schemathesis over the native API's own description, on a server with a small fleet in PostgreSQL."""

import os
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

import earmark.openstack.handlers  # noqa: F401
from earmark.api.service import HANDLERS
from tests.support.fleets import add_hosts, cards, host, vm
from tests.support.servers import Server

EXAMPLES = 100 if os.environ.get("FULL") else 5
CLAIMS = [f"vm{n}" for n in range(30)]
# Names that exist, so that calls get past "not found". A long poll is kept short.
CONFIG = """
[parameters]
"query.wait" = 0
"path.group" = "db"

[dictionaries.names]
values = ["h1", "h2", "vm", "db", "A100-40GB"]

[generation.dictionaries]
string = { dictionary = "names", probability = 0.3 }

[dictionaries.claims]
values = CLAIMS

[[operations]]
include-path-regex = "^/v1/claims/"
parameters = { "path.name" = { dictionary = "claims", probability = 0.9 } }
"""


@pytest.mark.timeout(3600)
def test_no_call_is_answered_with_a_500(postgres, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG.replace("CLAIMS", str(CLAIMS)))
    with Server(postgres.new_database()) as server, server.client() as client:
        add_hosts(client, 2, host(cards=cards(1, vfs=4)))
        client.put_group("db", {"policy": "anti-affinity"})
        client.claim("vm", vm(gpu="A100-20C", groups=["db"]))
        client.claim_all({"name": name, **vm()} for name in CLAIMS)
        command = [
            Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/v1/openapi.json",
            "--url", server.url, "--header", "X-Auth-Token: admin", "--checks", "not_a_server_error",
            "--phases", "examples,coverage,fuzzing" if os.environ.get("FULL") else "fuzzing",
            "--max-examples", str(EXAMPLES), "--seed", "1", "--generation-database", "none",
            "--suppress-health-check", "all", "--request-timeout", "120", "--max-redirects", "0",
            "--report-junit-path", "report.xml",
        ]  # fmt: skip
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(done.stdout[-3000:])
        assert done.returncode == 0, done.stdout + done.stderr + server.log
        assert "Traceback" not in server.log, server.log
    assert len(ET.parse(tmp_path / "report.xml").findall(".//testcase")) >= len(HANDLERS)
