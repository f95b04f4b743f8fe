"""Durable claims over HTTP: one vGPU and an anti-affinity group each, from 64 clients, on 10,000 hosts."""

import sys
import tempfile
import uuid
from pathlib import Path

import msgspec

from bench._load import Connection, Load, peak_megabytes, run_load
from earmark import Client
from tests.support.fleets import cards, host, vm
from tests.support.servers import Server

HOSTS, GROUPS, CLIENTS, SECONDS = 10_000, 5000, 64, 20
TARGET_RATE, TARGET_MEGABYTES = 600, 500


def fill(client: Client, hosts: int = HOSTS) -> None:
    """Hosts with four A100s of 16 VFs, and the groups that `claim` uses."""
    spec = host(128, 1 << 20, cards=cards(4, vfs=16))
    for first in range(0, hosts, 1000):
        client.apply({"hosts": [{"name": f"h{n}", **spec} for n in range(first, min(first + 1000, hosts))]})
    client.apply({"groups": [{"name": f"g{n}", "policy": "anti-affinity"} for n in range(GROUPS)]})


async def claim(connection: Connection, serial: int) -> int:
    """Sixteen claims in a row share a group, so that members race each other. Each has a retry key."""
    body = msgspec.json.encode(vm(4, 16384, "A100-5C", groups=[f"g{serial // 16 % GROUPS}"]))
    status, _ = await connection.call("PUT", f"/v1/claims/vm-{serial}", body, key=str(uuid.uuid4()))
    return status


def claim_load(servers: list[Server], seconds: float = SECONDS) -> Load:
    urls, headers = [server.url for server in servers], {"X-Auth-Token": servers[0].token}
    run_load(urls, headers, claim, clients=CLIENTS, seconds=1)
    load = run_load(urls, headers, claim, clients=CLIENTS, seconds=seconds)
    assert set(load.outcomes) == {201}, load.outcomes
    return load


def main() -> int:
    # Not the default temporary directory, which may be in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(dir=".") as scratch,
        Server(Path(scratch, "bench.db"), auth="token") as server,
        server.client() as client,
    ):
        fill(client)
        load = claim_load([server])
        megabytes = peak_megabytes(server.process.pid)
        assert client.violations() == []
    rate = load.rate(201)
    print(f"Claims on {HOSTS} hosts: {rate:.0f}/s (target {TARGET_RATE}), {load.outcomes[201]} in all")
    print(f"  median {load.median_ms:.0f} ms, p99 {load.p99_ms:.0f} ms")
    print(f"  peak memory {megabytes:.0f} MB (target under {TARGET_MEGABYTES})")
    return int(rate < TARGET_RATE or megabytes >= TARGET_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
