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
from earmark.ledger.fair_turns import Gate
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
