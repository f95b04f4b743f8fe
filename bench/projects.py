"""The rate of durable claims under 10,000 projects four deep, against the same claims with none declared.

Every project has a limit and a guarantee. The two servers take turns, so both meet the same machine.
SCALE=0.1 makes it all smaller.
"""

import os
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import msgspec

from bench._load import Connection, run_load
from bench.claims import CLIENTS, GROUPS, HOSTS, fill
from tests.support.fleets import vm
from tests.support.servers import Server

SCALE = float(os.environ.get("SCALE", "1"))
# How many there are at each depth.
LEVELS = [max(round(count * SCALE), 1) for count in (10, 90, 900, 9000)]
TURNS = 5
SECONDS = max(4 * SCALE, 1)
TARGET = 0.85


def projects() -> list[dict]:
    made = []
    for depth, count in enumerate(LEVELS):
        # A quarter of the fleet's cards are guaranteed, and no limit is reached.
        guarantee = {"GPU": HOSTS * SCALE // count}
        limit = {"GPU": 10**6, "A100-40GB": 10**6, "VCPU": 10**8}
        for number in range(count):
            parent = f"p{depth - 1}-{number % LEVELS[depth - 1]}" if depth else None
            made.append(
                {"name": f"p{depth}-{number}", "parent": parent, "guarantee": guarantee, "limit": limit}
            )
    return made


async def claim(connection: Connection, serial: int) -> int:
    project = f"p{len(LEVELS) - 1}-{serial * 7919 % LEVELS[-1]}"
    spec = vm(4, 16384, "A100-5C", groups=[f"g{serial // 16 % GROUPS}"], project=project)
    status, _ = await connection.call(
        "PUT", f"/v1/claims/vm-{serial}", msgspec.json.encode(spec), str(uuid.uuid4())
    )
    return status


def rate(server: Server, seconds: float) -> float:
    load = run_load([server.url], {"X-Auth-Token": server.token}, claim, clients=CLIENTS, seconds=seconds)
    assert set(load.outcomes) == {201}, load.outcomes
    return load.rate(201)


def main() -> int:
    with tempfile.TemporaryDirectory(dir=".") as scratch, ExitStack() as stack:
        servers = []
        for name, declared in (("none", []), ("many", projects())):
            servers.append(server := stack.enter_context(Server(Path(scratch, f"{name}.db"), auth="token")))
            with server.client() as client:
                fill(client, round(HOSTS * SCALE))
                client.apply({"projects": declared})
            rate(server, 1)
        turns = [[rate(server, SECONDS) for server in servers] for _ in range(TURNS)]
    without, under = (sum(rates) / TURNS for rates in zip(*turns, strict=True))
    print(f"Claims with no project declared: {without:.0f}/s")
    print(f"Under {sum(LEVELS)} projects: {under:.0f}/s, or {under / without:.0%} (target {TARGET:.0%})")
    return int(under / without < TARGET)


if __name__ == "__main__":
    sys.exit(main())
