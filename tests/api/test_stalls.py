"""No call stalls the others. Each test counts work, and none is timed."""

import asyncio
import contextlib
import json
from unittest.mock import Mock

import msgspec
import pytest
import uvicorn
from uvicorn.server import ServerState

import earmark
from earmark import limits
from earmark.api.http import respond
from earmark.api.service import HANDLERS, dispatch, survey
from earmark.core.actions import SYSTEM, hosts
from earmark.core.model import Group, Provider
from earmark.core.wire import decoding
from earmark.core.wire.changes import LIST_CHANGES
from earmark.core.wire.claims import LIST_CLAIMS, PUT_CLAIM
from earmark.core.wire.groups import LIST_GROUPS
from earmark.core.wire.hosts import LIST_HOSTS, PUT_HOST, HostSpec
from earmark.core.wire.route import Request
from earmark.ledger import Ledger
from earmark.ledger.store import Store
from earmark.server import protocol
from earmark.server.app import build_app
from earmark.server.options import Options
from tests.support.fleets import add_hosts, vm

BOUNDED = [route for route in HANDLERS if route.body is not None and route.most_values is not None]


def test_only_apply_takes_a_body_of_any_number_of_values():
    unbounded = {route.path for route in HANDLERS if route.most_values is None}
    assert unbounded == {"/v1/apply"}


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


def counted_strings():
    """A kind of string, and a list that grows by one each time that such a string is compared."""
    compared = []

    class Counted(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(self)
            return str.__eq__(self, other)

        def __lt__(self, other):
            compared.append(self)
            return str.__lt__(self, other)

    return Counted, compared


def test_a_wide_tree_is_viewed_without_comparing_each_provider_with_each(memory):
    counted, compared = counted_strings()
    memory.fleet.put(Provider("root", "wide", "root"))
    for n in range(200):
        memory.fleet.put(Provider(f"child{n}", f"child{n}", "root", counted("root")))
    assert len(memory.client.get_host("wide").children) == 200
    assert len(compared) < 5 * 200


def test_a_page_of_groups_does_not_sort_them_all(memory):
    counted, compared = counted_strings()
    for n in range(1000):
        name = f"g{n * 389 % 1000:03}"
        memory.fleet.groups[counted(name)] = Group(name, "affinity")
    page = json.loads(memory.send(Request(LIST_GROUPS, {}, {"limit": "2", "after": "g004"})).body)
    assert [group["name"] for group in page["groups"]] == ["g005", "g006"] and "after=g006" in page["next"]
    assert len(compared) < 2 * 1000


def test_a_page_of_a_huge_group_does_not_read_every_member(memory, fleet, monkeypatch):
    add_hosts(fleet, 1)
    fleet.put_group("g", {"policy": "affinity"})
    for n in reversed(range(10)):
        fleet.claim(f"vm{n}", vm(groups=["g"] if n % 2 else []))
    monkeypatch.setattr(limits, "PAGE_WORK", 4)

    class Unread(dict):
        def __iter__(self):
            pytest.fail("Every member was read")

    memory.fleet.members["g"] = Unread(memory.fleet.members["g"])
    assert len(json.loads(memory.send(Request(LIST_CLAIMS, {}, {"group": "g"})).body)["claims"]) == 2
    assert [claim.name for claim in fleet.claims(group="g")] == ["vm1", "vm3", "vm5", "vm7", "vm9"]


def test_a_page_counts_the_companions_that_each_moving_claim_lists(memory, fleet, monkeypatch):
    add_hosts(fleet, 2)
    fleet.put_group("g", {"policy": "affinity"})
    for n in range(10):
        fleet.claim(f"vm{n}", vm(groups=["g"]))
    fleet.move("vm0")
    monkeypatch.setattr(limits, "PAGE_WORK", 20)
    page = json.loads(memory.send(Request(LIST_CLAIMS, {}, {})).body)
    assert [len(claim["move"]["companions"]) for claim in page["claims"]] == [9, 9]
    assert len(list(fleet.claims())) == 10


@pytest.mark.parametrize(("most", "in_turns"), [(2, 0), (4, 1), (6, 2)])
def test_groups_past_a_turns_members_are_checked_on_a_copy(memory, fleet, monkeypatch, most, in_turns):
    add_hosts(fleet, 1)
    for group in "ab":
        fleet.put_group(group, {"policy": "anti-affinity", "hard": False})
        for n in range(3):
            fleet.claim(f"{group}{n}", vm(groups=[group]))
    monkeypatch.setattr(survey, "_MEMBERS_IN_TURN", most)
    live = []
    check = survey.group_violations
    monkeypatch.setattr(
        survey, "group_violations", lambda f, g: live.append(f is memory.fleet) or check(f, g)
    )
    for _ in range(2):
        assert [violation.group for violation in fleet.violations()] == ["a", "b"]
        assert (len(live), sum(live)) == (2, in_turns)
    fleet.put_group("a", {"policy": "affinity"})
    assert [violation.group for violation in fleet.violations()] == ["b"]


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


def test_a_reader_is_cut_off_only_once_it_takes_nothing_however_long_a_piece_takes_it():
    config = uvicorn.Config(sized, interface="asgi3", log_config=None, ws="none", proxy_headers=False)
    transport = Mock(**{"get_extra_info.return_value": None})
    connection = protocol.Http(config, ServerState(), {}, Mock())
    connection.connection_made(transport)
    connection.cycle = Mock(expected_content_length=0)
    connection.pause_writing()
    looks = limits.STALLED_SECONDS // protocol.LOOK_SECONDS
    for unread in [*range(100, 0, -1), *[1] * looks]:
        assert not transport.abort.called
        transport.get_write_buffer_size.return_value = unread
        connection._look(connection.cycle)
    assert transport.abort.called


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
