"""What was written against release 0143adc keeps working. The release itself comes from git's history."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release import program, surface
from tests.release.checkout import check_out
from tests.support.servers import Server

HERE = Path(__file__).parent
CLAIMS_LEFT = ["db-1", "db-2", "fits", "loose", "old"]


@pytest.fixture(scope="module")
def with_release(tmp_path_factory):
    """Runs Python with the release in place of today's code, and gives what it printed."""
    folder = tmp_path_factory.mktemp("release")
    environment = check_out(folder)

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    assert run("-c", "import earmark; print(earmark.__file__)").startswith(str(folder))
    return run


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "earmark.db", auth="token") as running:
        yield running


def test_a_program_of_the_release_runs_embedded(tmp_path):
    assert program.main(tmp_path / "earmark.db") == CLAIMS_LEFT


def test_a_program_of_the_release_runs_over_http(server):
    assert program.main(server.url, server.token) == CLAIMS_LEFT


def test_the_released_client_and_agent_work_with_this_server(with_release, tmp_path):
    with Server(tmp_path / "earmark.db", auth="token") as server:
        with server.client() as client:
            # The program lists tokens, and does not know this role.
            client.create_token("a-member", "member", project="vision")
        assert with_release(HERE / "program.py", server.url, server.token).split() == CLAIMS_LEFT
        served = with_release(HERE / "agent_program.py", server.url, server.token, tmp_path)
    assert served.splitlines() == ["classic 4", "sriov 2", "vendor 4"]


def test_every_name_signature_route_command_and_flag_of_the_release_remains(server, with_release):
    then = json.loads(with_release(HERE / "surface.py"))
    with server.http() as http:
        now = surface.describe(http.get("/v1/openapi.json").json())
    samples = {
        "earmark.Client.claim takes spec as argument 2",
        "earmark.agent.drivers.FoundCard takes vfs",
        "earmark host add --label, repeated",
        "PUT /v1/claims/{name} <- $.policy = spread",
        "GET /v1/hosts/{name} -> 200 $.agent.remnants[] always has state",
        "earmark apply --kind hosts",
        "error code claim_exists",
    }
    assert samples <= set(then["offers"])
    # The schema is that of any device, but a group that expects a device with no profile is refused.
    always_true = " $.expect.devices[] always has profile", " $.groups[].expect.devices[] always has profile"
    assert (
        sorted(line for line in set(then["offers"]) - now["offers"] if not line.endswith(always_true)) == []
    )
    assert added(then["requires"], now["requires"]) == {}
    # A released client refuses an answer with a value that it does not know.
    # It is told of a member's token only if it asks for one, which takes a key that it cannot send.
    assert added(then["choices"], now["choices"]) == {"POST /v1/tokens -> 201 $.role": {"member"}}


def added(then, now):
    return {name: more for name, known in then.items() if (more := now[name] - set(known))}
