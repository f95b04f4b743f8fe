"""The commit loop when things go wrong around it. The simulator has the races."""

import asyncio
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from earmark import Unavailable, limits
from earmark.core.actions import SYSTEM
from earmark.core.model import Agent, Group
from earmark.ledger import Ledger
from earmark.ledger.store import Store, StoreError
from tests.store.helpers import opened


def put(name, **fields):
    return lambda turn: turn.fleet.put(Group(name, "affinity", **fields))


def names(turn):
    return sorted(turn.fleet.groups)


def with_ledger(database, work, settings=None):
    async def run():
        ledger = Ledger(Store.open(database), settings)
        await ledger.start()
        try:
            return await work(ledger)
        finally:
            await ledger.close()

    return asyncio.run(run())


async def together(ledger, *actions):
    return await asyncio.gather(
        *(ledger.submit(action, SYSTEM) for action in actions), return_exceptions=True
    )


def test_a_record_that_cannot_be_written_fails_only_its_own_call(database):
    async def work(ledger):
        return await together(ledger, put("a"), put("bad", scope=object()), put("b"), names)

    first, bad, last, listed = with_ledger(database, work)
    assert (first, type(bad), last, listed) == (None, TypeError, None, ["a", "b"])


def test_while_writes_fail_reads_are_served_and_see_none_of_them(database):
    async def work(ledger):
        with patch.object(ledger.store.session, "move_head", side_effect=StoreError("The disk is full.")):
            return await together(ledger, put("a"), names, put("b"))

    first, listed, last = with_ledger(database, work)
    assert (type(first), listed, type(last)) == (StoreError, [], StoreError)


def test_past_the_limit_of_the_queue_a_call_is_told_to_come_back(database, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_OPERATIONS", 2)

    async def work(ledger):
        return await together(ledger, put("a"), put("b"), put("c")), await ledger.submit(names, SYSTEM)

    (*_, refused), listed = with_ledger(database, work)
    assert (refused.status, refused.code, listed) == (503, "overloaded", ["a", "b"])


def test_closing_finishes_what_is_queued_even_if_its_caller_has_gone(database):
    async def work(ledger):
        calls = [asyncio.create_task(ledger.submit(put(name), SYSTEM)) for name in "ab"]
        await asyncio.sleep(0)
        calls[0].cancel()
        return ledger

    closed = with_ledger(database, work)
    with pytest.raises(Unavailable, match="shutting down"):
        asyncio.run(closed.submit(names, SYSTEM))
    with opened(database) as store:
        assert sorted(record.key for record in store.load()[1]) == ["a", "b"]


def test_when_the_database_has_lost_commits_hosts_must_reconcile_first(database):
    async def work(ledger):
        await ledger.submit(lambda turn: turn.fleet.put(Agent("h1")), SYSTEM)
        ledger.head = ledger.head._replace(revision=9)
        return await ledger.submit(lambda turn: turn.fleet.agents["h1"], SYSTEM)

    assert with_ledger(database, work) == replace(Agent("h1"), reconciling=True)
