"""The queue in the commit loop: between the calls of one batch, on a timer, and beyond one turn."""

import asyncio
import threading

import msgspec

from earmark import NoFit
from earmark.api.service import dispatch
from earmark.core.actions import SYSTEM
from earmark.core.index import NO_DEADLINE, OutOfTime
from earmark.core.queue.forecast import Forecaster
from earmark.core.queue.victims import VictimSearch
from earmark.core.wire import claims, hosts, queue
from earmark.core.wire.route import Request
from earmark.ledger import Ledger, Settings, Timers
from earmark.ledger.store import Store
from tests.queue.asking import HIGH, HOUR, LOW, gpus
from tests.support.fleets import cards, host

LATER = 4_000_000_000


def with_a_ledger(tmp_path, story, **timers):
    """`story` is given a function that makes one call, on two hosts of two cards."""

    async def run():
        store = Store.open(str(tmp_path / "earmark.db"))
        ledger = Ledger(store, Settings(timers=Timers(**timers)))
        await ledger.start()

        async def call(route, name, body=None, **query):
            encoded = b"" if body is None else msgspec.json.encode(body)
            answer = await dispatch(ledger, SYSTEM, Request(route, {"name": name}, query, encoded))
            return msgspec.json.decode(answer.body or b"null")

        try:
            for name in ("h1", "h2"):
                await call(hosts.PUT_HOST, name, host(cards=cards(2, "T4", mode="passthrough")))
            return await asyncio.wait_for(story(call), 100)
        finally:
            await ledger.close()

    return asyncio.run(run())


def test_a_claim_in_the_same_batch_as_a_release_does_not_take_the_room(tmp_path):
    async def story(call):
        await call(claims.PUT_CLAIM, "soon", gpus(2, duration=HOUR))
        await call(claims.PUT_CLAIM, "late", gpus(2, duration=9 * HOUR))
        await call(queue.PUT_REQUEST, "job", {"claims": [gpus(2)]})
        calls = [call(claims.RELEASE_CLAIM, "late"), call(claims.PUT_CLAIM, "plain", gpus(1))]
        _, plain = await asyncio.gather(*calls, return_exceptions=True)
        return type(plain), (await call(queue.GET_REQUEST, "job"))["state"]

    assert with_a_ledger(tmp_path, story, batch=60, waking=60) == (NoFit, "granted")


def test_the_end_of_a_duration_wakes_the_queue_with_no_call(tmp_path):
    async def story(call):
        await call(queue.PUT_REQUEST, "short", {"claims": [gpus(2)] * 2, "duration": 0.2})
        await call(queue.PUT_REQUEST, "next", {"claims": [gpus(2)]})
        return (await call(queue.GET_REQUEST, "next", wait="50"))["state"]

    assert with_a_ledger(tmp_path, story, poll=1000) == "granted"


def test_a_search_that_outlasts_its_turns_is_made_on_a_copy(tmp_path, monkeypatch):
    """Here the searches for victims and for a booking are always out of time, except on a copy."""
    searched = []

    def too_slow(real):
        def search(self, *arguments, **options):
            index = getattr(self, "_index", None) or self._turn.index
            if threading.current_thread() is not threading.main_thread():
                searched.append(real.__name__)
            elif index.deadline is not NO_DEADLINE:
                raise OutOfTime
            return real(self, *arguments, **options)

        return search

    async def story(call):
        for name in ("a", "b"):
            await call(claims.PUT_CLAIM, name, gpus(2, **LOW))
        monkeypatch.setattr(VictimSearch, "cheapest", too_slow(VictimSearch.cheapest))
        monkeypatch.setattr(Forecaster, "place_at", too_slow(Forecaster.place_at))
        booking = await call(
            queue.PUT_REQUEST, "booking", {"claims": [gpus(1)] * 2, "start": LATER, "duration": HOUR}
        )
        await call(queue.PUT_REQUEST, "gang", {"claims": [gpus(2)] * 2, "duration": HOUR, **HIGH})
        return booking["state"], (await call(queue.GET_REQUEST, "gang", wait="50"))["state"]

    assert with_a_ledger(tmp_path, story) == ("booked", "granted")
    assert {"cheapest", "place_at"} <= set(searched)
