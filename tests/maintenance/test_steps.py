"""What the ledger itself holds a rollout to, whoever runs it."""

import pytest

from earmark import Conflict, limits
from earmark.core.model import Agent
from tests.maintenance.racks import run_vm
from tests.support.fleets import cards, host


@pytest.fixture
def step(fleet):
    fleet.put_host("h1", host(cards=cards(2)))
    fleet.enrol("h1", "r", runner="one")

    def take(*steps, rollout="r", **fields):
        """Returns the host's state, or the code of the refusal."""
        try:
            views = [fleet.take_step("h1", rollout, {"runner": "one", "step": s} | fields) for s in steps]
        except Conflict as refusal:
            return refusal.code
        return views[-1].state

    return take


def test_no_step_is_skipped_and_a_host_with_a_claim_is_not_updated(fleet, step):
    run_vm(fleet, "a", "h1")
    assert [step(each) for each in ("updating", "done", "draining")] == ["wrong_step"] * 2 + ["cordoned"]
    assert step("updating") == "host_in_use"
    fleet.release("a")
    fleet.update_host("h1", state="up")
    assert step("updating") == "host_in_use"
    assert step("draining", "updating", "checking", "done") == "up"
    assert step("draining") == "wrong_step"


def test_a_run_that_was_taken_over_can_do_no_more(fleet, step):
    step("draining")
    assert fleet.enrol("h1", "r", runner="two").rollouts["r"].step == "draining"
    assert step("updating") == "taken_over"


def test_two_rollouts_do_not_work_on_one_host(fleet, step):
    step("draining")
    fleet.enrol("h1", "other", runner="one")
    assert step("draining", rollout="other") == "in_rollout"
    assert step("done", rollout="other", force=True) == "cordoned"


@pytest.mark.parametrize("steps_before", [(), ("draining",)])
def test_an_operators_cordon_outlasts_the_rollout(fleet, step, steps_before):
    for each in steps_before:
        step(each)
    fleet.update_host("h1", state="cordoned", reason="Mine.")
    assert step("draining", "updating", "checking", "done") == "cordoned"
    assert fleet.get_host("h1").cordon.reason == "Mine."


def test_a_host_that_lost_a_card_or_its_agent_is_not_reopened(memory, fleet, step):
    step("draining", "updating", "checking")
    fleet.put_host("h1", host(cards=cards(1)))
    assert step("done") == "host_unwell"
    fleet.put_host("h1", host(cards=cards(2)))
    silent = Agent(fleet.get_host("h1").uuid, silent=True)
    memory.run(lambda turn: turn.fleet.put(silent))
    assert step("done") == "host_unwell"
    assert step("done", force=True) == "up"


def test_a_host_remembers_its_latest_rollouts(memory, fleet, step):
    for at in range(limits.ROLLOUTS_IN_HOST + 2):
        memory.wait(1)
        fleet.enrol("h1", f"r{at}", runner="one")
        step("done", rollout=f"r{at}", force=True)
    kept = fleet.get_host("h1").rollouts
    assert (len(kept), "r" in kept, "r2" in kept, "r3" in kept) == (
        limits.ROLLOUTS_IN_HOST,
        True,
        False,
        True,
    )
