"""Earmark beside tuned stock Placement on PostgreSQL: the same fleets, questions and machine.

Each fleet is written into stock's database, and Earmark imports it from there.
HOSTS=100 BENCH_SECONDS=2 makes a quick run.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import truediv
from pathlib import Path
from typing import NamedTuple

import msgspec
import psycopg
import uvloop

from bench import _varied
from bench._load import Connection, run_load
from earmark import Client
from suites.openstack.clients.services import SUITE, stock_placement
from tests.support.databases import Postgres
from tests.support.servers import Server

HOSTS = int(os.environ.get("HOSTS", "1000"))
SECONDS = int(os.environ.get("BENCH_SECONDS", "10"))
CLIENTS, ROUNDS, FEWEST_QUERIES, MOST_QUERIES = 64, 3, 5, 200
NATIVE_TARGET = 400
HEADERS = {"X-Auth-Token": "admin", "Accept": "application/json", "OpenStack-API-Version": "placement 1.39"}
# All that stock offers against wide trees, and a worker for each core.
TUNING = """
[placement]
max_allocation_candidates = 1000
allocation_candidates_generation_strategy = breadth-first
[workarounds]
optimize_for_wide_provider_trees = true
"""
NEW_SIZE_TARGET = 40
# What each host of the works below has in all.
_SIZED = {"VCPU": 64, "MEMORY_MB": 262144}
WORKERS = len(os.sched_getaffinity(0))


class Node(NamedTuple):
    totals: dict[str, int]
    children: tuple["Node", ...] = ()
    used: tuple[tuple[str, int], ...] = ()


class Work(NamedTuple):
    """A query with the fields {vcpu} and {memory} is never asked twice with one size."""

    title: str
    hosts: list[Node]
    query: str
    target: int


_NUMA = Node({"VCPU": 32, "MEMORY_MB": 131072}, (Node({"VGPU": 4}),) * 4)
FLAT = Work(
    f"{HOSTS} flat hosts",
    [Node({"VCPU": 64, "MEMORY_MB": 262144, "DISK_GB": 2000})] * HOSTS,
    "resources=VCPU:2,MEMORY_MB:4096,DISK_GB:20",
    50,
)
NESTED = Work(
    f"{HOSTS} nested hosts, two vGPUs under same_subtree",
    [Node({"DISK_GB": 2000}, (_NUMA, _NUMA))] * HOSTS,
    "group_policy=none&resources=DISK_GB:20&resources_CPU=VCPU:2,MEMORY_MB:4096"
    "&resources_G1=VGPU:1&resources_G2=VGPU:1&same_subtree=_CPU,_G1,_G2",
    100,
)
WIDE = Work(
    "8 of 8 on a wide host",
    [Node({"VCPU": 64, "MEMORY_MB": 262144}, (Node({"PGPU": 1}),) * 8)],
    "group_policy=none&resources=VCPU:1" + "".join(f"&resources{n}=PGPU:1" for n in range(1, 9)),
    100,
)


def varied(work: Work) -> Work:
    """The same trees, with CPUs and memory that all differ, and each provider partly used."""
    chance = random.Random(1)

    def changed(node: Node, like: dict[str, int]) -> Node:
        totals = {c: n * like.get(c, 1) // _SIZED.get(c, 1) for c, n in node.totals.items()}
        used = tuple((c, amount) for c, n in totals.items() if (amount := chance.randrange(n * 3 // 4 + 1)))
        return Node(totals, tuple(changed(child, like) for child in node.children), used)

    hosts = [changed(host, dict(zip(_SIZED, _varied.host_size(chance), strict=True))) for host in work.hosts]
    query = work.query.replace("VCPU:2,MEMORY_MB:4096", "VCPU:{vcpu},MEMORY_MB:{memory}")
    return Work(f"{work.title}, varied and partly used, a new size each time", hosts, query, NEW_SIZE_TARGET)


class _Candidate(msgspec.Struct):
    allocations: msgspec.Raw


class _Candidates(msgspec.Struct):
    """Left unparsed, so that the load generator takes little from the servers."""

    allocation_requests: list[msgspec.Raw]


def write_fleet(database: str, hosts: list[Node]) -> None:
    """Straight into stock's tables, which is far quicker than its API."""
    providers, inventories, allocations, consumers = [], [], [], []

    def add(node: Node, parent: int | None, root: int | None) -> None:
        number = len(providers) + 1
        providers.append((number, str(uuid.uuid4()), f"provider{number}", 1, root or number, parent))
        inventories.extend((number, classes[c], n, 0, 1, n, 1, 1.0) for c, n in node.totals.items())
        if node.used:
            consumers.append((str(uuid.uuid4()), 1, 1, 1))
            allocations.extend((number, consumers[-1][0], classes[c], n) for c, n in node.used)
        for child in node.children:
            add(child, number, root or number)

    with psycopg.connect(database, autocommit=True) as connection:
        classes = dict(connection.execute("SELECT name, id FROM resource_classes").fetchall())
        for host in hosts:
            add(host, None, None)
        for table in ("projects", "users"):
            connection.execute(f"INSERT INTO {table} (external_id) VALUES ('earlier')")
        for table, rows in {
            "resource_providers (id, uuid, name, generation, root_provider_id, "
            "parent_provider_id)": providers,
            "inventories (resource_provider_id, resource_class_id, total, reserved, min_unit, max_unit, "
            "step_size, allocation_ratio)": inventories,
            "consumers (uuid, project_id, user_id, generation)": consumers,
            "allocations (resource_provider_id, consumer_id, resource_class_id, used)": allocations,
        }.items():
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        connection.execute("UPDATE resource_providers SET created_at = now()")
        connection.execute("VACUUM ANALYZE")


@contextmanager
def side_by_side(postgres: Postgres, scratch: str, hosts: list[Node]) -> Iterator[dict[str, str]]:
    """The URL of each service, by name."""
    folder, database = Path(tempfile.mkdtemp(dir=scratch)).absolute(), postgres.new_database()
    with ExitStack() as stack:
        urls = {
            "stock": stack.enter_context(stock_placement(folder, database, workers=WORKERS, options=TUNING))
        }
        write_fleet(database, hosts)
        for name, own in (
            ("Earmark", folder / "earmark.db"),
            ("Earmark on PostgreSQL", postgres.new_database()),
        ):
            command = [sys.executable, "-m", "earmark", "import-placement", database, "--db", own]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            urls[name] = stack.enter_context(Server(own)).url
        yield urls


async def candidates(connection: Connection, query: str) -> tuple[float, list[msgspec.Raw]]:
    started = time.perf_counter()
    status, body = await connection.call("GET", f"/allocation_candidates?limit=1000&{query}")
    seconds = time.perf_counter() - started
    assert status == 200, body
    return seconds, msgspec.json.decode(body, type=_Candidates).allocation_requests


async def allocate(connection: Connection, consumer: uuid.UUID, candidate: msgspec.Raw) -> int:
    body = {
        "allocations": msgspec.json.decode(candidate, type=_Candidate).allocations,
        "project_id": "p", "user_id": "u", "consumer_generation": None, "consumer_type": "INSTANCE",
    }  # fmt: skip
    return (await connection.call("PUT", f"/allocations/{consumer}", msgspec.json.encode(body)))[0]


async def time_queries(url: str, work: Work) -> tuple[list[float], list[msgspec.Raw]]:
    """A claim follows each query and stays, so no two see one fleet. The wide host's must be released."""
    connection, times, chance = Connection(url, HEADERS), list[float](), random.Random(1)
    sizes = iter(_varied.request_sizes(chance))
    while len(times) < FEWEST_QUERIES or (len(times) < MOST_QUERIES and sum(times) < SECONDS):
        vcpu, memory = next(sizes)
        seconds, found = await candidates(connection, work.query.format(vcpu=vcpu, memory=memory))
        times.append(seconds)
        candidate = chance.choice(found)
        status = await allocate(connection, consumer := uuid.uuid4(), candidate)
        assert status == 204, (status, bytes(candidate))
        if work is WIDE:
            assert (await connection.call("DELETE", f"/allocations/{consumer}"))[0] == 204
    connection.close()
    return times, found


def compare_queries(urls: dict[str, str], work: Work) -> bool:
    print(f"Candidates, {work.title} (target {work.target}x)")
    medians, counts = {}, {}
    for name, url in urls.items():
        times, found = uvloop.run(time_queries(url, work))
        medians[name], counts[name] = statistics.median(times), len(found)
        distinct = {json.dumps(json.loads(bytes(each))["allocations"], sort_keys=True) for each in found}
        print(
            f"  {name}: {1000 * medians[name]:.1f} ms, {medians['stock'] / medians[name]:.0f}x; "
            f"the first {1000 * times[0]:.0f} ms; {len(found)} candidates, {len(distinct)} distinct"
        )
    assert "{vcpu}" in work.query or min(counts.values()) >= counts["stock"], counts
    return medians["stock"] / medians["Earmark"] >= work.target


def loop_rate(url: str) -> float:
    """What Nova does: ask for candidates, and try up to three."""

    async def schedule(connection: Connection, serial: int) -> bool:
        _, found = await candidates(connection, FLAT.query)
        for candidate in random.Random(serial).sample(found, min(3, len(found))):
            if await allocate(connection, uuid.uuid4(), candidate) == 204:
                return True
        return False

    return run_load([url], HEADERS, schedule, clients=CLIENTS, seconds=SECONDS).rate(True)


def compare_claims(urls: dict[str, str], postgres: Postgres, scratch: str) -> bool:
    """The machine's speed drifts, so each round has a rate of stock's own to be compared with."""
    print(f"Claims from {CLIENTS} clients on {HOSTS} hosts (target {NATIVE_TARGET}x for native claims)")
    rates: dict[str, list[float]] = defaultdict(list)
    for number in range(ROUNDS):
        databases = {
            "Earmark on PostgreSQL": postgres.new_database(),
            "Earmark": Path(scratch, f"{number}.db"),
        }
        for name, database in databases.items():
            with Server(database) as server, server.client() as client:
                rates[f"{name}, native"].append(native_rate(server, client))
        for name, url in urls.items():
            rates[f"{name}, candidates then claim"].append(loop_rate(url))
    stock = rates["stock, candidates then claim"]
    ratios = {name: sorted(map(truediv, rates[name], stock)) for name in rates}
    for name, times in ratios.items():
        print(
            f"  {name}: {statistics.median(rates[name]):.1f}/s, "
            f"{statistics.median(times):.0f}x ({times[0]:.0f} to {times[-1]:.0f})"
        )
    return statistics.median(ratios["Earmark, native"]) >= NATIVE_TARGET


def native_rate(server: Server, client: Client) -> float:
    """The same shape on the same hosts. It stops just before they are full."""
    totals = FLAT.hosts[0].totals
    client.apply({"hosts": [{"name": f"h{n}", "resources": totals} for n in range(HOSTS)]})
    body = msgspec.json.encode({"resources": {"VCPU": 2, "MEMORY_MB": 4096, "DISK_GB": 20}})

    async def claim(connection: Connection, serial: int) -> int:
        return (await connection.call("PUT", f"/v1/claims/vm{serial}", body, key=str(uuid.uuid4())))[0]

    room = HOSTS * totals["VCPU"] // 2
    load = run_load([server.url], HEADERS, claim, clients=CLIENTS, seconds=SECONDS, rounds=room)
    assert set(load.outcomes) == {201}, load.outcomes
    return load.rate(201)


def main() -> int:
    for setup in ("setup", "setup-clients"):
        subprocess.run([SUITE / setup], check=True)
    met = []
    with tempfile.TemporaryDirectory(dir=".") as scratch, Postgres(shared_buffers="512MB") as postgres:
        for work in (FLAT, NESTED, WIDE, varied(FLAT), varied(NESTED)):
            with side_by_side(postgres, scratch, work.hosts) as urls:
                met.append(compare_queries(urls, work))
                if work is FLAT:
                    met.append(compare_claims(urls, postgres, scratch))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
