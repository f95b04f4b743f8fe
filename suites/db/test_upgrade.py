"""A database is migrated while the last release serves it, or while another process migrates it too."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from sqlalchemy import Engine, event

import earmark
from earmark.ledger.store import Store
from earmark.ledger.store.schema import MIGRATION
from tests.release.checkout import check_out
from tests.support.databases import wait_until
from tests.support.fleets import host, vm
from tests.support.servers import Server

CLIENTS = 4
SPEC = vm(project="p")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("release"))


def claim_until_refused(server, names, granted):
    with server.http() as http:
        while True:
            name = f"vm-{next(names)}"
            answer = http.put(f"/v1/claims/{name}", json=SPEC)
            if answer.status_code != httpx.codes.CREATED:
                return answer.json()
            granted.append(name)


def test_every_claim_that_the_release_granted_is_kept_and_counted(database, release):
    granted = []
    names = itertools.count()
    with ThreadPoolExecutor(CLIENTS) as pool, Server(database, env=release) as old:
        old.client().put_host("h", host(10**6))
        claimers = [pool.submit(claim_until_refused, old, names, granted) for _ in range(CLIENTS)]
        wait_until(lambda: len(granted) > 20, "The release granted nothing")
        with earmark.connect(database) as new:
            for claimer in claimers:
                assert claimer.result(60)["status"] == 503
            assert sorted(claim.name for claim in new.claims()) == sorted(granted)
            assert new.put_project("p").used == {"VCPU": len(granted)}
            assert new.claim(granted[0], SPEC).name == granted[0]
            new.release(granted[0])
            assert len(new.usage("claim").usage) == len(granted)


@pytest.mark.parametrize("step", ["INSERT INTO earmark_version", "UPDATE earmark_version"])
def test_a_migration_that_another_node_overtakes_ends_well(galera, step):
    """Galera has no lock for the whole cluster."""
    database = galera.new_database()
    rival = [sys.executable, "-m", "earmark", "group", "add", "g", "affinity"]
    overtaken = []

    def overtake(connection, cursor, statement, *_):
        if statement.startswith(step) and not overtaken:
            overtaken.append(subprocess.run([*rival, "--db", galera.url(database, 1)], timeout=120))

    event.listen(Engine, "before_cursor_execute", overtake)
    try:
        with earmark.connect(galera.url(database, 0)) as client:
            assert [process.returncode for process in overtaken] == [0]
            assert [group.name for group in client.groups()] == ["g"]
    finally:
        event.remove(Engine, "before_cursor_execute", overtake)


def test_a_step_that_was_recorded_twice_does_not_stop_the_next(database):
    with closing(Store.open(database)) as store, store.backend.transaction(writing=True) as connection:
        connection.exec_driver_sql("UPDATE earmark_version SET version_num = '0002'")
        connection.exec_driver_sql("INSERT INTO earmark_version VALUES ('0001')")
    with closing(Store.open(database)) as store, store.backend.transaction(writing=False) as connection:
        assert connection.exec_driver_sql("SELECT * FROM earmark_version").all() == [(MIGRATION,)]


def opens(database):
    with closing(Store.open(database)):
        return Store.exists(database)


@pytest.mark.parametrize("look", [Store.exists, opens])
def test_a_database_that_is_made_during_the_first_look_at_it_opens(database, look):
    """MySQL refuses to read a table that is newer than the reader's snapshot."""
    rival = [sys.executable, "-m", "earmark", "group", "add", "g", "affinity", "--db", database]
    made = []

    def make(connection, cursor, statement, *_):
        if statement.startswith(("BEGIN", "START TRANSACTION")) and not made:
            made.append(subprocess.run(rival, timeout=120))

    event.listen(Engine, "after_cursor_execute", make)
    try:
        assert look(database)
    finally:
        event.remove(Engine, "after_cursor_execute", make)
    assert [process.returncode for process in made] == [0]
