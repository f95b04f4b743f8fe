"""`earmark verify` against a real server."""

import itertools
import random
import signal
import threading

import pytest

import earmark
from earmark.tools.verify.native import NativeTarget
from earmark.tools.verify.workload import CLASS, Cell
from tests.store.helpers import command
from tests.support.fleets import add_hosts, vm
from tests.support.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("verify") / "earmark.db", auth="token") as running:
        with running.client() as client:
            add_hosts(client, 1)
            client.claim("real", vm())
        yield running


@pytest.fixture(autouse=True)
def token(server, monkeypatch):
    monkeypatch.setenv("EARMARK_TOKEN", server.token)


def books(server):
    with server.client() as client, server.http() as http:
        headers = {"OpenStack-API-Version": "placement 1.28"}
        declared = http.get(f"/resource_classes/{CLASS}", headers=headers).is_success
        return list(client.hosts()), list(client.claims()), list(client.groups()), client.models(), declared


@pytest.mark.parametrize(("asked", "api"), [("auto", "native"), ("placement", "placement")])
def test_a_run_is_granted_and_refused_and_leaves_nothing(server, capsys, asked, api):
    before = books(server)
    code, found = command(capsys, "verify", "--url", server.url, "--api", asked, "--calls", 300)
    assert (code, found["api"], found["faults"]) == (0, api, [])
    assert found["answers"]["ok"] > 50 < found["calls"] and found["answers"]["no_fit"] > 0
    assert books(server) == before


def test_clean_removes_what_a_killed_run_left(server, capsys):
    before, cell = books(server), Cell("killed", random.Random(1))
    with server.client() as client:
        NativeTarget(client).set_up(cell)
        assert NativeTarget(client).perform(cell, cell._new_claim()).code == "ok"
    assert command(capsys, "verify", "--url", server.url, "--clean") == (0, {"removed": 3})
    assert books(server) == before


def test_no_real_request_lands_on_a_scratch_host(fleet):
    NativeTarget(fleet).set_up(Cell("alone", random.Random(1)))
    for spec in (vm(), {"resources": {"MEMORY_MB": 1}}, {"devices": [{"profile": "A100-20C"}]}):
        with pytest.raises(earmark.NoFit):
            fleet.claim("real", spec)


def test_a_wrong_token_is_not_taken_for_an_outage(server, capsys, monkeypatch):
    monkeypatch.setenv("EARMARK_TOKEN", "wrong")
    assert command(capsys, "verify", "--url", server.url)[0] == 5


def test_an_answer_that_no_call_should_get_is_a_fault(server, capsys, monkeypatch):
    def fail(*_):
        raise earmark.EarmarkError("The call failed.")

    before = books(server)
    monkeypatch.setattr(earmark.Client, "move", fail)
    code, found = command(capsys, "verify", "--url", server.url, "--calls", 5000)
    assert (code, found["faults"][0]["why"]) == (1, "wrong answer: internal_error: The call failed")
    assert books(server) == before


def test_an_interrupt_ends_the_race_whichever_thread_gets_it(server, capsys, monkeypatch):
    perform = NativeTarget.perform
    calls = itertools.count()

    def interrupting(*args):
        if next(calls) == 30:
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        return perform(*args)

    monkeypatch.setattr(NativeTarget, "perform", interrupting)
    code, found = command(capsys, "verify", "--url", server.url, "--callers", 1, "--calls", 20_000)
    assert (code, found["faults"]) == (0, [])
    assert found["calls"] < 20_000
