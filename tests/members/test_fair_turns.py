"""The order in which calls are served, with no clock in it."""

import asyncio

import pytest

from earmark import limits
from earmark.api.service import dispatch
from earmark.core.actions import SYSTEM
from earmark.core.model import Principal
from earmark.core.wire.claims import LIST_CLAIMS
from earmark.core.wire.route import Request
from earmark.errors import TooManyCalls
from earmark.ledger.fair_turns import Gate, TurnGate
from tests.support.faces import Faces


def member(project):
    return Principal("someone", "member", project=project)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    with Faces(tmp_path_factory.mktemp("fair") / "earmark.db") as running:
        yield running


def test_a_flood_from_one_project_keeps_no_one_else_waiting(faces):
    served = []

    async def flood():
        actors = [member("loud")] * 100 + [member("quiet"), SYSTEM]
        await asyncio.gather(*(faces.ledger.submit(lambda t: served.append(t.actor), a) for a in actors))

    faces.run(flood())
    assert len(served) == 102
    assert {member("quiet"), SYSTEM} <= set(served[:4])


def test_calls_past_a_projects_share_are_refused_and_no_one_elses(faces):
    async def flood():
        actors = [member("loud")] * (limits.MEMBER_CALLS + 5) + [member("quiet")]
        calls = (
            dispatch(faces.ledger, actor, Request(LIST_CLAIMS, {}, {"limit": "0"})) for actor in actors[8:]
        )
        first = (dispatch(faces.ledger, actor, Request(LIST_CLAIMS, {}, {})) for actor in actors[:8])
        return await asyncio.gather(*first, *calls, return_exceptions=True)

    refused = [isinstance(outcome, TooManyCalls) for outcome in faces.run(flood())]
    assert refused == [False] * limits.MEMBER_CALLS + [True] * 5 + [False]


def test_projects_take_a_shared_seat_in_turn_and_a_caller_that_leaves_frees_its_place():
    gate = Gate(1, together=1, longest=3)
    order = []

    async def work(project):
        async with gate.passed(project):
            order.append(project)
            await asyncio.sleep(0)

    async def run():
        tasks = [asyncio.create_task(work(project)) for project in "aaabbbc"]
        await asyncio.sleep(0)
        tasks[4].cancel()
        await asyncio.wait(tasks)
        await asyncio.gather(*map(work, "bbb"))

    asyncio.run(run())
    assert "".join(order) == "abcaba" + "bbb"


class Queue:
    """Stands in for the ledger's queue. A turn of a project whose name begins with `slow` takes 50 ms."""

    def __init__(self):
        self.now = 0.0
        self.waiting = []
        self.gate = TurnGate(lambda: self.now, lambda: self.now)

    def send(self, project):
        def action(turn):
            self.now += 0.05 * project.startswith("slow")

        def enqueue(timed):
            future = asyncio.get_running_loop().create_future()
            self.waiting.append((project, timed, future))
            return future

        return asyncio.create_task(self.gate.run(project, action, enqueue))

    async def serve(self):
        """Give a turn to each that is let in, and say whose they were."""
        for _ in range(10):
            await asyncio.sleep(0)
        batch = self.waiting
        self.waiting = []
        for _, timed, future in batch:
            future.set_result(timed(None))
        return [project for project, _, _ in batch]


def test_many_projects_with_slow_turns_put_only_one_ahead_of_others_until_they_have_rested():
    slow = [f"slow-{number}" for number in range(4)]

    async def run():
        queue = Queue()
        calls = [queue.send(project) for project in slow * 3]
        assert await queue.serve() == slow * 2
        for project in slow:
            calls.append(queue.send("quick"))
            assert sorted(await queue.serve()) == ["quick", project]
        queue.now += 3
        calls += map(queue.send, slow)
        assert await queue.serve() == slow
        await asyncio.gather(*calls)

    asyncio.run(run())


def test_a_caller_that_hangs_up_keeps_its_place_until_its_turn_is_over():
    async def run():
        queue = Queue()
        calls = []
        for _ in range(20):
            calls.append(queue.send("impatient"))
            await asyncio.sleep(0)
            calls[-1].cancel()
            await asyncio.sleep(0)
        assert await queue.serve() == ["impatient"] * 2
        await asyncio.wait(calls)
        assert all(call.cancelled() for call in calls)

    asyncio.run(run())
