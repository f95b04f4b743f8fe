"""A client that threads share."""

from threading import Barrier

import httpx

from earmark.api.connections import Connections
from tests.support.fleets import race


def test_calls_in_flight_never_share_a_pool_and_later_calls_reuse_one(monkeypatch):
    all_in_flight = Barrier(8)

    def request(client, method, url):
        if url == "/together":
            all_in_flight.wait()
        return client

    monkeypatch.setattr(httpx.Client, "request", request)
    connections = Connections()
    pools, _ = race([lambda: connections.request("GET", "/together")] * 8)
    assert len(set(pools)) == 8
    assert connections.request("GET", "/alone") in pools
    connections.close()
    assert all(pool.is_closed for pool in pools)
