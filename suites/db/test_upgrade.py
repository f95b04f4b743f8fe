"""A database that the last release is serving is migrated under it."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import earmark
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
