"""Simultaneous writes through real servers."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from tests.placement.face import consumer_body, uid
from tests.support.servers import Server

HEADERS = {
    "x-auth-token": "admin",
    "content-type": "application/json",
    "openstack-api-version": "placement 1.39",
}


class Line:
    """One connection. A call is sent apart from its answer, so that one thread can have two in flight."""

    def __init__(self, server):
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=300)
        self.close = self.connection.close

    def send(self, method, path, body=None):
        self.connection.request(method, path, body and json.dumps(body).encode(), HEADERS)
        return self

    def answer(self):
        response = self.connection.getresponse()
        return response.status, json.loads(response.read() or "null")

    def add(self, name, total):
        assert self.send("POST", "/resource_providers", {"name": name, "uuid": uid(name)}).answer()[0] == 200
        body = {"resource_class": "VGPU", "total": total}
        assert self.send("POST", f"/resource_providers/{uid(name)}/inventories", body).answer()[0] == 201

    def claim(self, consumer, name):
        return self.send("PUT", f"/allocations/{uid(consumer)}", consumer_body({name: {"VGPU": 1}}))

    def used(self, name):
        return self.send("GET", f"/resource_providers/{uid(name)}/usages").answer()[1]["usages"]["VGPU"]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """Two servers on one database."""
    database = tmp_path_factory.mktemp("placement") / "earmark.db"
    with Server(database) as one, Server(database) as other:
        yield one, other


@pytest.mark.parametrize(("second", "rounds"), [(0, 1000), (1, 100)], ids=["one server", "two servers"])
def test_of_two_simultaneous_claims_on_one_unit_exactly_one_wins(replicas, second, rounds):
    unit = f"unit{second}"
    with closing(Line(replicas[0])) as one, closing(Line(replicas[second])) as other:
        one.add(unit, 1)
        for _ in range(rounds):
            lines = {"a": one.claim(f"{unit}a", unit), "b": other.claim(f"{unit}b", unit)}
            by_status = {line.answer()[0]: name for name, line in lines.items()}
            assert by_status.keys() == {204, 409}
            assert one.send("DELETE", f"/allocations/{uid(unit + by_status[204])}").answer()[0] == 204
        assert one.used(unit) == 0


def test_parallel_claims_on_one_provider_never_see_a_conflict_c4(replicas):
    with closing(Line(replicas[0])) as line:
        line.add("hot", 1000)
    barrier = Barrier(200)

    def claim(n):
        with closing(Line(replicas[n % 2])) as line:
            barrier.wait()
            return line.claim(f"vm{n}", "hot").answer()[0]

    with ThreadPoolExecutor(200) as pool:
        assert list(pool.map(claim, range(200))) == [204] * 200
    with closing(Line(replicas[1])) as line:
        assert line.used("hot") == 200
