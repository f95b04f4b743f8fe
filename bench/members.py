"""How long another team and an administrator wait, while one member floods the server in each way it can.

Run it as `python -m bench.members [HOSTS [SECONDS]]`, where HOSTS is a multiple of 1000.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench._fleets import build
from bench._load import Connection, run_load
from tests.support.fleets import vm
from tests.support.servers import Server

HOSTS = 1000
SECONDS = 6
CLIENTS = 200
TARGET_WAIT_MS = 250


def floods() -> dict[str, tuple[str, str, object]]:
    chance = random.Random(1)
    batch = [vm(chance.randint(1, 60), chance.randint(1, 200) * 1024, name=f"b{n}") for n in range(1000)]
    return {
        "claims": ("PUT", "/v1/claims/c{serial}", vm()),
        "refusals": ("PUT", "/v1/claims/large", vm(100_000)),
        "batches": ("POST", "/v1/claims?dry_run=true", {"claims": batch}),
        "bad bodies": ("POST", "/v1/claims", {"claims": [*batch[1:], {"name": 7}]}),
        "lists": ("GET", "/v1/claims", None),
        "capacity": ("POST", "/v1/capacity", {"shape": vm(1, 512)}),
        "accounts": ("GET", "/v1/usage?by=claim", None),
    }


def flood(url: str, token: str, kind: str, seconds: int) -> dict[object, int]:
    """It runs in a process of its own. Calls that are still waiting at the end are given up."""
    method, path, data = floods()[kind]
    body = b"" if data is None else json.dumps(data).encode()
    ends = time.monotonic() + seconds

    async def call(connection: Connection, serial: int) -> object:
        asking = asyncio.create_task(connection.call(method, path.format(serial=serial), body))
        await asyncio.wait([asking], timeout=max(ends - time.monotonic(), 0) + 0.1)
        if asking.done():
            return asking.result()[0]
        connection.close()
        asking.cancel()
        return "given up"

    return dict(run_load([url], {"X-Auth-Token": token}, call, clients=CLIENTS, seconds=seconds).outcomes)


def longest_wait_ms(server: Server, kind: str, seconds: int) -> tuple[float, dict[object, int]]:
    with server.client() as admin:
        loud = admin.create_token(f"loud-{kind}", "member", project="loud").secret
        token = admin.create_token(f"quiet-{kind}", "member", project="quiet").secret
        with server.client(token) as quiet, ProcessPoolExecutor(1) as pool:
            flooding = pool.submit(flood, server.url, loud, kind, seconds)
            waits = []
            while not flooding.done():
                for client in (quiet, admin):
                    began = time.perf_counter()
                    claim = client.claim("probe", vm())
                    waits.append(time.perf_counter() - began)
                    client.release(claim.uuid)
            return 1000 * max(waits), flooding.result()


def main(hosts: int = HOSTS, seconds: int = SECONDS) -> int:
    worst = 0.0
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        database = Path(scratch, "members.db")
        build(database, hosts)
        for kind in floods():
            # A new server each time, so that no flood is still being served during the next.
            with Server(database, auth="token") as server:
                wait, outcomes = longest_wait_ms(server, kind, seconds)
                assert 500 not in outcomes, server.log
                server.kill()
            print(f"A flood of {kind}: others waited {wait:.0f} ms (target {TARGET_WAIT_MS}). {outcomes}")
            worst = max(worst, wait)
    return int(worst > TARGET_WAIT_MS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
