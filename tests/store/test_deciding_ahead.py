"""The next batch is begun during a commit, and stands only if that one does."""

import asyncio
import threading
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

import earmark
from earmark.api.service.dispatch import dispatch
from earmark.core.actions import SYSTEM
from earmark.core.wire.claims import PUT_CLAIM, RELEASE_CLAIM, START_CLAIM
from earmark.core.wire.route import Request
from earmark.ledger import Settings, Timers
from earmark.ledger.store import StoreError
from tests.store.test_ledger import names, put, with_ledger
from tests.support.fleets import host, vm

# No batch ends for lack of time, and no poll comes between the calls.
UNHURRIED = Settings(timers=Timers(batch=60, first_search=60, poll=3600))


async def let_the_loop_run():
    for _ in range(10):
        await asyncio.sleep(0)


@asynccontextmanager
async def commit_under_way(ledger, action, failure=None):
    """The commit of `action` reaches the database when the block ends."""
    may_go = threading.Event()
    confirm = ledger.store.confirm

    def held(base, commit, keys, **options):
        may_go.wait(60)
        if failure is not None and commit is not None:
            raise failure
        return confirm(base, commit, keys, **options)

    with patch.object(ledger.store, "confirm", held):
        first = asyncio.create_task(ledger.submit(action, SYSTEM))
        await let_the_loop_run()
        try:
            yield first
        finally:
            may_go.set()
            await asyncio.wait([first])


async def comes(ledger, action, may_run_ahead=True):
    task = asyncio.create_task(ledger.submit(action, SYSTEM, may_run_ahead=may_run_ahead))
    await let_the_loop_run()
    return task


def watching(seen):
    def look(turn):
        seen.append((names(turn), turn.revision))
        return names(turn)

    return look


def test_a_call_is_decided_during_the_commit_before_it_and_answered_after_its_own(database):
    seen = []

    async def work(ledger):
        start = ledger.head
        async with commit_under_way(ledger, put("a")):
            second = await comes(ledger, put("b"))
            third = await comes(ledger, watching(seen))
            assert seen == [(["a", "b"], 1)]
            assert not second.done()
        listed = await third
        missed = await ledger.around.in_order(lambda: ledger.store.missed(start))
        return listed, [[change.key for change in changes] for _, changes in missed.commits]

    assert with_ledger(database, work, UNHURRIED) == (["a", "b"], [["a"], ["b"]])
    assert len(seen) == 1


def test_a_call_that_may_not_run_ahead_waits_and_is_not_overtaken(database):
    seen = []

    async def work(ledger):
        async with commit_under_way(ledger, put("a")):
            second = await comes(ledger, put("b"), may_run_ahead=False)
            third = await comes(ledger, watching(seen))
            assert seen == []
        return await asyncio.gather(second, third)

    assert with_ledger(database, work, UNHURRIED) == [None, ["a", "b"]]


def test_it_is_decided_again_when_another_process_commits_first(database):
    seen = []

    def add_other():
        with earmark.connect(database) as other:
            other.put_group("other", {"policy": "affinity"})

    async def work(ledger):
        async with commit_under_way(ledger, put("a")):
            second = await comes(ledger, watching(seen))
            await asyncio.to_thread(add_other)
        return await second

    assert with_ledger(database, work, UNHURRIED) == ["a", "other"]
    assert [groups for groups, _ in seen] == [["a"], ["a", "other"]]


def test_it_sees_nothing_of_a_commit_that_fails(database):
    seen = []

    async def work(ledger):
        async with commit_under_way(ledger, put("a"), StoreError("The disk is full.")) as first:
            second = await comes(ledger, watching(seen))
        with pytest.raises(StoreError):
            await first
        return await second

    assert with_ledger(database, work, UNHURRIED) == []
    assert seen == [(["a"], 1), ([], 0)]


@pytest.mark.parametrize("is_started", [True, False])
def test_only_a_claim_that_is_really_due_to_expire_stops_it(database, is_started):
    seen = []
    with earmark.connect(database) as client:
        client.put_host("h", host(4))
        client.claim("vm", vm(ttl=1000))

    async def work(ledger):
        if is_started:
            await dispatch(ledger, SYSTEM, Request(START_CLAIM, {"name": "vm"}, {}))
        with patch.object(ledger.around, "now", return_value=ledger.around.now()) as now:
            async with commit_under_way(ledger, put("a")):
                now.return_value += 2000
                second = await comes(ledger, watching(seen))
                ran_ahead = bool(seen)
            await second
        return ran_ahead, len(ledger.fleet.claims)

    assert with_ledger(database, work, UNHURRIED) == (is_started, int(is_started))


def test_a_claim_that_comes_and_goes_within_a_batch_has_its_history_and_its_account(database):
    with earmark.connect(database) as client:
        client.put_host("h", host(4))

    async def call(ledger, route, body=b""):
        task = asyncio.create_task(dispatch(ledger, SYSTEM, Request(route, {"name": "vm"}, {}, body)))
        await let_the_loop_run()
        return task

    async def work(ledger):
        with patch.object(ledger.around, "now", return_value=ledger.around.now() - 3600) as now:
            async with commit_under_way(ledger, put("a")):
                claimed = await call(ledger, PUT_CLAIM, b'{"resources": {"VCPU": 2}}')
                now.return_value += 1800
                released = await call(ledger, RELEASE_CLAIM)
            await asyncio.gather(claimed, released)
        return ledger.head.revision

    assert with_ledger(database, work, UNHURRIED) == 3
    with earmark.connect(database) as client:
        assert [event.action for event in client.history("vm")] == ["claimed", "released"]
        assert [row.hours["VCPU"] for row in client.usage("claim").usage] == [1]
