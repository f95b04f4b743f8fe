"""Work that outlasts its turn, on a real ledger whose clock for work the test drives."""

import asyncio
import itertools
import threading
from functools import partial

import msgspec
import pytest

from earmark import NoFit, SearchLimit, limits
from earmark.core.actions import SYSTEM
from earmark.core.index import OutOfTime
from earmark.core.wire.claims import CLAIM_BATCH
from earmark.core.wire.route import Request
from earmark.ledger import copies, long_searches
from earmark.ledger.long_searches import TimedOperation
from tests.engine.planted import faults_in, planted
from tests.support.faces import Faces
from tests.support.fleets import add_hosts, host, vm

POOL = "00000000-0000-4000-8000-000000000001"


@pytest.fixture
def faces(tmp_path, monkeypatch):
    """Each look at the clock costs 10 ms, so a turn gets a few steps done and a search soon goes aside."""
    monkeypatch.setattr(long_searches, "_FURTHER_TURNS", 3)
    with Faces(tmp_path / "earmark.db") as faces:
        faces.ledger.around.time_worked = itertools.count(0, 0.01).__next__
        yield faces


@pytest.fixture
def aside(faces, monkeypatch):
    """Functions to call after each search on a copy, while its caller is yet to commit."""
    run, after = faces.ledger.searches.run, []

    async def watched(work, seconds):
        try:
            return await run(work, seconds)
        finally:
            if after:
                await asyncio.to_thread(after.pop(0))

    monkeypatch.setattr(faces.ledger.searches, "run", watched)
    return after


def batch(count, size=1, **fields):
    return [{"name": f"c{n}", **vm(size, **fields)} for n in range(count)]


@pytest.mark.parametrize("copied_on_the_loop", [0, 10_000], ids=["large fleet", "small fleet"])
@pytest.mark.parametrize("seed", [2, 3, 5])
def test_a_gang_that_takes_many_turns_is_granted(faces, monkeypatch, seed, copied_on_the_loop):
    monkeypatch.setattr(copies, "_COPIED_ON_THE_LOOP", copied_on_the_loop)
    gang = planted(seed, 40)
    faces.client.apply(gang.fleet)
    assert faults_in(gang, faces.client.claim_all(gang.claims)) == []
    assert faces.client.violations() == []


@pytest.mark.parametrize(("count", "copied"), [(24, False), (200, True)])
def test_the_fleet_is_copied_only_once_turns_mostly_retake_places(faces, aside, monkeypatch, count, copied):
    monkeypatch.setattr(long_searches, "_FURTHER_TURNS", count)
    add_hosts(faces.client, 1, host(count))
    searches = []
    aside.append(lambda: searches.append("aside"))
    assert len(faces.client.claim_all(batch(count))) == count
    assert bool(searches) == copied


def test_room_that_others_took_meanwhile_is_found_elsewhere(faces, aside):
    add_hosts(faces.client, 41, host(1))
    aside.append(lambda: faces.client.claim("rival", vm(host="h40")))
    granted = faces.client.claim_all(batch(40))
    assert {claim.host for claim in granted} == {f"h{n}" for n in range(1, 42)} - {"h40"}
    assert aside == []


def test_a_host_that_changed_meanwhile_is_judged_again(faces, aside):
    add_hosts(faces.client, 41, host(1, aggregates=[POOL]))
    aside.append(lambda: faces.client.put_host("h40", host(1)))
    assert "h40" not in {claim.host for claim in faces.client.claim_all(batch(40, aggregates=[POOL]))}


def test_a_batch_that_no_longer_fits_is_refused_whole(faces, aside):
    add_hosts(faces.client, 40, host(1))
    aside.append(lambda: faces.client.claim("rival", vm()))
    with pytest.raises(NoFit):
        faces.client.claim_all(batch(40))
    assert [claim.name for claim in faces.client.claims()] == ["rival"]


def test_a_search_that_runs_out_of_time_is_undecided_and_takes_nothing(faces, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_SECONDS", 0)
    add_hosts(faces.client, 40, host(1))
    with pytest.raises(SearchLimit):
        faces.client.claim_all(batch(40))
    assert list(faces.client.claims()) == []


def test_a_retry_of_a_long_search_gets_the_same_answer(faces):
    add_hosts(faces.client, 40, host(1))
    body = msgspec.json.encode({"claims": batch(40)})
    request = Request(CLAIM_BATCH, {}, {}, body, "key")
    first = faces.send(request)
    faces.client.release("c0")
    assert faces.send(request) == first
    assert len(list(faces.client.claims())) == 39


def test_a_gang_moves_over_many_turns(faces):
    for n in range(60):
        faces.client.put_host(f"h{n}", host(1, labels={"rack": f"r{n // 30}"}))
    faces.client.put_group("rack", {"policy": "affinity", "scope": "rack"})
    faces.client.claim_all(batch(30, groups=["rack"]))
    assert len(faces.client.move("c0").move.companions) == 29


def test_a_companion_that_was_resized_meanwhile_moves_at_its_new_size(faces, aside):
    for n in range(60):
        faces.client.put_host(f"h{n}", host(3, labels={"rack": f"r{n // 30}"}))
    faces.client.put_group("rack", {"policy": "affinity", "scope": "rack"})
    faces.client.claim_all(batch(30, 2, groups=["rack"]))

    def resize():
        faces.client.move("c7", {"resources": {"VCPU": 3}})
        faces.client.confirm_move("c7")

    aside.append(resize)
    faces.client.move("c0")
    assert faces.client.get_claim("c7").move.resources == {"VCPU": 3}


def test_a_copy_has_only_what_was_committed_and_follows_it(faces):
    add_hosts(faces.client, 1, host(4))
    ledger = faces.ledger

    def names(index):
        return sorted(claim.name for claim in index.fleet.claims.values())

    async def while_a_release_is_uncommitted():
        ledger.fleet.remove(ledger.fleet.claim_named("a"))
        asking = asyncio.ensure_future(ledger.plans.run(names, 60))
        asyncio.get_running_loop().call_soon(ledger.fleet.undo)
        return await asking

    faces.client.claim("a", vm())
    assert faces.run(while_a_release_is_uncommitted()) == ["a"]
    faces.client.claim("b", vm(2))
    assert faces.client.capacity({"shape": vm(), "add_like": {"h1": 1}}).count == 5
    assert faces.client.capacity({"shape": vm()}).count == 1


def test_a_plan_ends_when_its_caller_leaves(faces):
    began, ended = threading.Event(), threading.Event()

    def endless(index):
        began.set()
        while index.deadline.seconds_left() > 0:
            ended.wait(0.01)
        ended.set()

    asking = faces.start(faces.ledger.plans.run(endless, 3600))
    began.wait()
    # Another question does not wait for it.
    assert faces.client.capacity({"shape": vm()}).count == 0
    asking.cancel()
    assert ended.wait(300)


def test_at_its_deadline_a_question_gives_the_best_answer_so_far(faces, monkeypatch):
    add_hosts(faces.client, 2, host(4))
    faces.client.claim("a", vm(host="h1"))
    monkeypatch.setattr(limits, "PLAN_SECONDS", 0)
    drain = faces.client.plan({"goal": "drain", "hosts": ["h1"]})
    assert (drain.complete, [entry.code for entry in drain.stuck]) == (False, ["search_limit"])
    assert not faces.client.plan({"goal": "balance"}).complete
    assert not faces.client.capacity({"shape": vm()}).exact
    assert faces.client.resilience().survives is None


def test_a_call_that_comes_during_a_long_turn_is_answered_before_the_next(faces):
    ledger = faces.ledger
    happened = []
    others = []

    async def other():
        await ledger.submit(lambda turn: None, SYSTEM)
        happened.append("answer")

    def search(turn):
        happened.append("turn")
        if len(others) < 3:
            others.append(asyncio.create_task(other()))
            turn.index.lessons += 1
            raise OutOfTime

    faces.run(TimedOperation(ledger, search, SYSTEM).decide())
    assert happened == ["turn", "answer"] * 3 + ["turn"]


def test_a_copy_that_is_always_in_use_does_not_keep_the_names_of_all_requests(faces, monkeypatch):
    monkeypatch.setattr(copies, "_MOST_LITTER", 3)
    add_hosts(faces.client, 1, host(1))
    faces.client.claim("full", vm())
    plans = faces.ledger.plans
    noted = []
    for n in range(20):
        faces.client.request(f"r{n}", {"claims": [vm()]})
        noted.append(faces.run(plans.run(lambda index: len(index.fleet.line.changed), 60)))
        faces.run(faces.ledger.submit(partial(forget, f"r{n}"), SYSTEM))
        faces.run(plans.drop_unused())
    assert 3 < max(noted) <= 5


def forget(name, turn):
    turn.fleet.remove(turn.fleet.requests[name])
