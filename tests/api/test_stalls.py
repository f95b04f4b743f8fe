"""No call stalls the others. Each test counts work, and none is timed."""

import asyncio
import contextlib
import json

import msgspec
import pytest
import uvicorn
from uvicorn.server import ServerState

import earmark
from earmark import limits
from earmark.api.http import respond
from earmark.api.service import HANDLERS, dispatch
from earmark.core.actions import SYSTEM, hosts
from earmark.core.wire import decoding
from earmark.core.wire.changes import LIST_CHANGES
from earmark.core.wire.claims import PUT_CLAIM
from earmark.core.wire.hosts import LIST_HOSTS, PUT_HOST, HostSpec
from earmark.core.wire.route import Request
from earmark.ledger import Ledger
from earmark.ledger.store import Store
from earmark.server import protocol
from earmark.server.app import build_app
from earmark.server.options import Options
from tests.support.fleets import add_hosts

BOUNDED = [route for route in HANDLERS if route.body is not None and route.most_values is not None]


def test_only_bulk_loads_take_a_body_of_any_number_of_values():
    unbounded = {route.path for route in HANDLERS if route.most_values is None}
    assert unbounded == {"/v1/apply", "/v1/nova/groups"}


@pytest.mark.parametrize("route", BOUNDED, ids=lambda route: f"{route.method} {route.path}")
def test_a_body_of_too_many_values_is_refused_unread(memory, monkeypatch, route):
    monkeypatch.setattr(decoding.msgspec.json, "decode", lambda *_, **__: pytest.fail("It was parsed"))
    with pytest.raises(earmark.TooLarge, match=f"{route.most_values} values"):
        memory.send(Request(route, {}, {}, b"[" + b"0," * route.most_values + b"0]"))


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"children": {f"c{n}": {} for n in range(limits.PROVIDERS_IN_HOST)}}, "1024 providers"),
        ({"traits": [f"CUSTOM_{n}" for n in range(limits.NAMES_IN_HOST)]}, "20000 traits"),
    ],
)
def test_a_host_that_is_too_large_is_refused_before_it_is_built(fleet, monkeypatch, more, words):
    monkeypatch.setattr(hosts, "_provider", lambda *_: pytest.fail("It was built"))
    with pytest.raises(earmark.InvalidInput, match=words):
        fleet.put_host("h", {"resources": {"VCPU": 1}, **more})


def test_a_deep_fault_is_found_without_reading_the_body_once_for_each_level(monkeypatch):
    child = {"traits": [7]}
    for _ in range(40):
        child = {"children": {"c": child}}
    convert = msgspec.convert
    read = []
    monkeypatch.setattr(msgspec, "convert", lambda data, *a, **k: read.append(data) or convert(data, *a, **k))
    with pytest.raises(earmark.InvalidInput, match=r"traits\[0\]: Expected str, got int"):
        decoding.decode(json.dumps(child).encode(), HostSpec)
    assert sum(isinstance(data, dict) and "children" in data for data in read) <= 2


@pytest.mark.parametrize("label", [None, "rack=none"])
def test_a_page_ends_early_when_it_has_cost_a_turn_and_the_rest_follows(memory, monkeypatch, label):
    add_hosts(memory.client, 7)
    monkeypatch.setattr(limits, "PAGE_WORK", 3)
    page = json.loads(memory.send(Request(LIST_HOSTS, {}, {"label": label} if label else {})).body)
    assert len(page["hosts"]) <= 3 and page["next"] is not None
    listed = [host.name for host in memory.client.hosts(label=label)]
    assert listed == ([] if label else [f"h{n}" for n in range(1, 8)])


@contextlib.asynccontextmanager
async def ledger_in(folder):
    ledger = Ledger(Store.open(str(folder / "earmark.db")))
    await ledger.start()
    try:
        await dispatch(ledger, SYSTEM, Request(PUT_HOST, {"name": "h"}, {}, b'{"resources": {"VCPU": 8}}'))
        yield ledger
    finally:
        await ledger.close()


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.001)


def count_waits(ledger):
    """The list grows by one for each long poll, and says how it ended."""
    waits = []
    wait = ledger.watch.wait

    async def waiting(*args, **options):
        at = len(waits)
        waits.append("waiting")
        try:
            await wait(*args, **options)
        except asyncio.CancelledError:
            waits[at] = "cancelled"
            raise

    ledger.watch.wait = waiting
    return waits


def test_a_commit_is_read_once_for_all_its_followers(tmp_path):
    async def run():
        async with ledger_in(tmp_path) as ledger:
            waits = count_waits(ledger)
            reads = []
            read = ledger.store.archive.commits_after
            ledger.store.archive.commits_after = lambda *args: reads.append(args) or read(*args)
            cursor = json.loads((await dispatch(ledger, SYSTEM, Request(LIST_CHANGES, {}, {}))).body)[
                "cursor"
            ]
            follow = Request(LIST_CHANGES, {}, {"after": cursor, "wait": "50"})
            followers = asyncio.gather(*(dispatch(ledger, SYSTEM, follow) for _ in range(50)))
            await until(lambda: len(waits) == 50)
            await dispatch(
                ledger, SYSTEM, Request(PUT_CLAIM, {"name": "a"}, {}, b'{"resources": {"VCPU": 1}}')
            )
            return {answer.body for answer in await followers}, reads

    (body,), reads = asyncio.run(run())
    assert [changed["name"] for changed in json.loads(body)["commits"][0]["changed"]][-1] == "a"
    assert len(reads) == 1


@contextlib.asynccontextmanager
async def serving(app):
    """Earmark's protocol on loopback. It gives a way to connect, and the open connections."""
    state = ServerState()
    config = uvicorn.Config(app, interface="asgi3", log_config=None, ws="none", proxy_headers=False)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: protocol.Http(config, state, {}), "127.0.0.1", 0)
    writers = []

    async def connect(request):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writers.append(writer)
        writer.write(request)
        return reader, writer

    try:
        yield connect, state.connections
    finally:
        for writer in writers:
            writer.transport.abort()
        server.close()
        await until(lambda: not state.connections)


def get(path, *fields):
    return "\r\n".join([f"GET {path} HTTP/1.1", "Host: x", "X-Auth-Token: admin", *fields, "", ""]).encode()


async def sized(scope, receive, send):
    await respond(send, 200, bytes(int(scope["path"][1:])))


@pytest.mark.parametrize(
    "path", ["/v1/changes?after={cursor}&wait=50", "/ui/data/fleet?since={revision}&wait=50"]
)
def test_a_call_that_changes_nothing_is_cancelled_when_its_caller_leaves(tmp_path, path):
    async def run():
        async with ledger_in(tmp_path) as ledger:
            waits = count_waits(ledger)
            revision, digest = ledger.head
            async with serving(build_app(ledger, Options("db", auth="noauth2"))) as (connect, _):
                _, writer = await connect(get(path.format(cursor=f"{revision}-{digest}", revision=revision)))
                await until(lambda: waits)
                writer.close()
                await asyncio.wait_for(until(lambda: waits != ["waiting"]), 40)
            return waits

    assert asyncio.run(run()) == ["cancelled"]


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (get("/2", "Cookie: " + "a" * (limits.HEAD_BYTES - 100)), b"200 OK"),
        (get("/2", "Cookie: " + "a" * limits.HEAD_BYTES), b"headers are over the limit"),
        (get("/2", *["A: b"] * (limits.HEAD_BYTES // 6)), b"headers are over the limit"),
        (b"GET /" + b"a" * limits.HEAD_BYTES, b"headers are over the limit"),
        (get("/2") * (limits.PIPELINED_REQUESTS + 2), b"requests are waiting"),
    ],
    ids=["within", "one header", "many headers", "a URL with no end", "a pipeline"],
)
def test_what_comes_before_a_body_is_bounded(sent, words):
    async def run():
        async with serving(sized) as (connect, _):
            reader, _ = await connect(sent)
            return await reader.read(1000)

    assert words in asyncio.run(run())


@pytest.mark.parametrize(
    "sent",
    [get(f"/{32 << 20}"), b"GET /2 HTTP/1.1\r\nHo"],
    ids=["stops reading", "stops writing"],
)
def test_a_caller_that_stops_is_cut_off(monkeypatch, sent):
    monkeypatch.setattr(protocol, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.05)

    async def run():
        async with serving(sized) as (connect, connections):
            idle, _ = await connect(get("/2"))
            await idle.readuntil(b"\0\0")
            kept = set(connections)
            await connect(sent)
            await until(lambda: len(connections) == 2)
            await until(lambda: len(connections) < 2)
            return connections == kept

    assert asyncio.run(run())


def test_slow_readers_hold_a_bounded_amount_between_them(monkeypatch):
    monkeypatch.setattr(protocol, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(limits, "STALLED_SECONDS", 10**6)
    monkeypatch.setattr(limits, "SLOW_BYTES", 100 << 20)

    async def run():
        async with serving(sized) as (connect, connections):
            for _ in range(4):
                reader, _ = await connect(get(f"/{48 << 20}"))
                await reader.readline()
            await until(lambda: len(connections) <= 2)
            await asyncio.sleep(0.05)
            return len(connections)

    assert asyncio.run(run()) == 2
