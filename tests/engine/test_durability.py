"""Acknowledged means durable, and a failed write loses nothing."""

import itertools
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import earmark
from tests.support.fleets import add_hosts, cards, host, vm
from tests.support.servers import Server


def claim_until_killed(server, prefix, acknowledged, enough):
    with server.http() as http:
        for n in itertools.count():
            try:
                response = http.put(f"/v1/claims/{prefix}-{n}", json=vm(gpu="A40-1Q"))
            except httpx.TransportError:
                return
            acknowledged.append(response.raise_for_status().json())
            if len(acknowledged) >= 150:
                enough.set()


def test_sigkill_under_load_loses_no_acknowledged_claim(tmp_path):
    database, everything = tmp_path / "earmark.db", []
    with earmark.connect(database) as client:
        add_hosts(client, 50, host(1000, cards=cards(8, "A40")))
    for life in range(3):
        acknowledged, enough = [], threading.Event()
        with Server(database) as server, ThreadPoolExecutor(16) as pool:
            workers = [
                pool.submit(claim_until_killed, server, f"vm{life}-{n}", acknowledged, enough)
                for n in range(16)
            ]
            loaded = enough.wait(300)
            server.kill()
        assert loaded, [worker.result() for worker in workers]
        everything += acknowledged
        with earmark.connect(database) as client:
            stored = {
                claim.name: (claim.uuid, claim.host, claim.devices[0].uuid) for claim in client.claims()
            }
            assert client.violations() == []
        for claim in everything:
            assert stored[claim["name"]] == (claim["uuid"], claim["host"], claim["devices"][0]["uuid"])


def test_a_disk_that_takes_no_more_refuses_the_write_and_loses_nothing(tmp_path):
    database, granted = tmp_path / "earmark.db", []
    with Server(database) as server, server.http() as http:
        http.put("/v1/hosts/h1", json=host(10_000)).raise_for_status()
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
        while (response := http.put(f"/v1/claims/vm{len(granted)}", json=vm())).status_code == 201:
            granted.append(response.json()["name"])
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert granted
        assert http.get("/v1/hosts/h1").json()["used"]["VCPU"] == len(granted)

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        granted.append(http.put("/v1/claims/later", json=vm()).raise_for_status().json()["name"])
    with earmark.connect(database) as client:
        assert sorted(claim.name for claim in client.claims()) == sorted(granted)


def test_everything_comes_back_after_a_restart(tmp_path):
    def everything(client):
        return list(client.hosts()), list(client.claims()), list(client.groups()), client.history("a")

    with earmark.connect(tmp_path / "earmark.db") as client:
        add_hosts(client, 2, host(cards=cards(1, vfs=2), labels={"rack": "r1"}))
        client.put_group("g", {"policy": "affinity", "expect": {"members": 2}})
        client.claim("a", vm(gpu="A100-20C", groups=["g"], ttl=3600))
        client.move("a", {"resources": {"VCPU": 2}})
        before = everything(client)
    with earmark.connect(tmp_path / "earmark.db") as client:
        assert everything(client) == before
        assert client.claim("a", vm(gpu="A100-20C", groups=["g"], ttl=3600)) == before[1][0]


def test_history_says_who_did_what_and_outlives_the_claim(embedded):
    add_hosts(embedded, 2)
    embedded.claim("a", vm(host="h1"))
    for step in (embedded.start, embedded.confirm, embedded.move, embedded.revert_move, embedded.release):
        step("a")
    events = embedded.history("a")
    assert [e.action for e in events] == [
        "claimed",
        "starting",
        "confirmed",
        "moving",
        "reverted",
        "released",
    ]
    assert (events[0].detail, events[0].actor[:5]) == ("1 VCPU on h1", "local")
    assert embedded.history(events[0].claim) == events
    with pytest.raises(earmark.NotFound):
        embedded.history("never")
