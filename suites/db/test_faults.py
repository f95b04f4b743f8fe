"""Three replicas under `earmark verify`, while things break. They also race to make their tables."""

import os

import pytest

from suites.db import faults
from suites.db.deployment import Deployment
from suites.db.relay import WAYS, Relay
from tests.support.databases import Postgres
from tests.support.sabotage import SAFEGUARDS

ROUNDS = 3 if os.environ.get("FULL") else 1


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_replicas_are_killed_and_paused_the_database_crashes_and_commits_are_cut(request, kind):
    server = request.getfixturevalue(kind)
    url = server.new_database()
    with Relay(server.port, b"earmark-verify") as relay, Deployment([url, url, relay.url(url)]) as deployment:
        deployment.verify()
        deployment.go_on()
        for round_ in range(ROUNDS):
            faults.cut_commits(deployment, relay)
            faults.pause_a_replica(deployment, round_)
            faults.kill_a_replica(deployment, (round_ + 1) % 3)
            faults.crash_the_database(deployment, server)
        deployment.finish()
        assert set(relay.cuts) == set(WAYS)


def test_a_synchronous_standby_is_promoted():
    with Postgres() as primary, Postgres(primary) as standby:
        url = primary.new_database().replace(
            f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/"
        )
        with Deployment([url] * 3) as deployment:
            deployment.verify()
            deployment.go_on(150)
            primary.kill()
            standby.promote()
            deployment.go_on(150)
            deployment.finish()


def test_a_galera_node_is_killed_while_each_replica_writes_to_another(galera):
    database = galera.new_database()
    with Deployment([galera.url(database, first) for first in range(3)]) as deployment:
        deployment.verify()
        deployment.go_on(150)
        for node in galera.nodes[:ROUNDS]:
            faults.kill_a_node(deployment, galera, node)
        deployment.finish()


def test_the_placement_api_holds_through_a_kill_and_a_crash(postgres):
    with Deployment([postgres.new_database()] * 2) as deployment:
        deployment.verify("--api", "placement")
        deployment.go_on()
        faults.kill_a_replica(deployment, 0)
        faults.crash_the_database(deployment, postgres)
        assert "contended" not in deployment.finish()["answers"]


@pytest.mark.parametrize("safeguard", SAFEGUARDS[:3])
def test_verify_fails_without(postgres, tmp_path, safeguard):
    broken = {"module": "tests.support.sabotage", "env": os.environ | {"SABOTAGE": safeguard}}
    with Deployment([postgres.new_database()] * 2, **broken) as deployment:
        deployment.verify("--calls", 20_000, "--history", tmp_path / "history")
        code, found = deployment.verdict(interrupt=False)
    assert code == 1, found
    assert not found["faults"][0]["why"].startswith("undecided")
    assert (tmp_path / "history").stat().st_size
