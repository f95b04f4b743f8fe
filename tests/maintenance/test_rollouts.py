"""`earmark rollout`."""

from pathlib import Path

import pytest

from tests.maintenance.racks import COMMANDS, add_racks, logged, run_vm, states, steps, write_script
from tests.support.fleets import host, vm

RUN = f"rollout run r -l rack=r1 {COMMANDS}"
RACK = ["h1", "h3", "h5"]


@pytest.fixture(autouse=True)
def racks(earmark, fleet):
    add_racks(fleet)
    for name in RACK:
        run_vm(fleet, f"on-{name}", name)
    write_script()


def test_each_host_is_emptied_changed_checked_and_reopened_once(earmark, fleet):
    assert earmark("rollout plan -l rack=r1 --at-once 2").rows[1:] == [
        ["1", "2", "h1,", "h3"],
        ["2", "1", "h5"],
    ]
    assert "[3/3] h5: done" in earmark(RUN).out
    assert [words[:2] for words in logged()[:3]] == [["move", "on-h1"], ["update", "h1"], ["check", "h1"]]
    earmark(RUN)
    assert (logged("update"), states(fleet), steps(fleet)) == (RACK, {}, dict.fromkeys(RACK, "done"))
    assert earmark("rollout list").rows[1] == ["r", "0", "0", "0", "0", "3", "0"]
    earmark("rollout forget r")
    earmark("rollout status r", 3)


def test_a_failed_command_stops_the_rollout_and_is_run_again_only_when_asked(earmark, fleet):
    Path("fail-update-h1").touch()
    [first, *_] = earmark(f"{RUN} --reason 'Driver 580' --json", 1).json["hosts"]
    assert (first["step"], first["failure"]) == ("updating", "Its command ended with status 3.")
    assert (states(fleet), fleet.get_host("h1").cordon.reason) == ({"h1": "cordoned"}, "Driver 580")
    Path("fail-update-h1").unlink()
    assert "--retry" in earmark(RUN, 1).out
    assert logged("update") == []
    earmark(f"rollout run r {COMMANDS} --retry")
    assert (logged("update"), states(fleet)) == (RACK, {})


def test_a_rollout_goes_on_past_as_many_failures_as_it_is_allowed(earmark, fleet):
    Path("fail-check-h1").touch()
    earmark(f"{RUN} --max-failures 1 --check-timeout 1", 1)
    assert steps(fleet) == {"h1": "checking", "h3": "done", "h5": "done"}
    earmark("rollout done r h1 h2", 3)
    earmark("rollout done r h1")
    assert (logged("update"), states(fleet)) == (RACK, {})


def test_a_check_is_asked_until_the_host_is_well(earmark, fleet):
    Path("then-check-h1").write_text("echo Still booting; exit 1")
    earmark(f"{RUN} --logs logs")
    assert (logged("check"), Path("logs/h1.log").read_text()) == (["h1", *RACK], "Still booting\n")


def test_a_host_whose_vm_did_not_move_is_not_changed(earmark, fleet):
    Path("fail-move-on-h1").touch()
    assert "h3 was stopped while draining" in earmark(f"{RUN} --at-once 2", 1).out
    assert (logged(), list(states(fleet)), fleet.get_claim("on-h1").move) == ([], ["h1", "h3"], None)
    Path("fail-move-on-h1").unlink()
    earmark(RUN)
    assert logged("update") == RACK


def test_a_host_that_has_the_change_is_not_even_drained(earmark):
    Path("has-h3").touch()
    earmark(f"{RUN} --done-if './do has'")
    assert (logged("update"), logged("move")) == (["h1", "h5"], ["on-h1", "on-h5"])


def test_a_claim_that_arrives_before_the_cordon_is_moved_too(earmark, fleet, monkeypatch):
    waves = fleet.waves

    def then_a_claim(spec):
        answer = waves(spec)
        monkeypatch.setattr(fleet, "waves", waves)
        run_vm(fleet, "late", "h1")
        return answer

    monkeypatch.setattr(fleet, "waves", then_a_claim)
    earmark(RUN)
    assert [words[1] for words in logged()[:3]] == ["on-h1", "late", "h1"]


def test_a_host_that_cannot_be_emptied_is_left_in_service(earmark, fleet):
    fleet.update_host("h3", labels={"disk": "fast"})
    run_vm(fleet, "bound", "h3", labels={"disk": "fast"})
    assert "bound is stuck on h3" in earmark(RUN, 1).err
    assert (logged("update"), states(fleet)) == (["h1", "h5"], {})
    earmark(f"{RUN} --relax-label disk")
    assert logged("update") == ["h1", "h5", "h3"]


def test_a_signal_lets_the_command_end_and_starts_no_other(earmark, fleet):
    Path("then-update-h1").write_text("kill -TERM $PPID; : >went-on")
    earmark(RUN, 143)
    assert (Path("went-on").exists(), logged("update"), states(fleet)) == (True, ["h1"], {})
    earmark(RUN)
    assert logged("update") == RACK


@pytest.mark.parametrize(
    ("words", "code"),
    [("", 2), ("h1 --all", 2), ("h1 h9", 3), ("h1 --keep nope", 3), ("h1 --done-if 'true {vm}'", 2)],
)
def test_a_mistake_changes_nothing(earmark, fleet, words, code):
    earmark(f"rollout run r {COMMANDS} {words}", code)
    assert steps(fleet) == {}


def test_quotas_dedicated_hosts_requests_and_bookings_outlast_a_rollout(earmark, fleet, memory):
    fleet.put_project("p", {"limit": {"VCPU": 4}})
    fleet.put_project("other", {})
    fleet.update_host("h2", projects=["other"])
    run_vm(fleet, "at-the-limit", "h1", project="p")
    fleet.request("booked", {"claims": [vm(16)], "start": memory.now + 3600, "duration": 3600})
    fleet.request("waits", {"claims": [vm(14, labels={"rack": "r1"})]})
    earmark(f"rollout run r --all {COMMANDS}")
    assert "h2" not in [words[3] for words in logged() if words[0] == "move"]
    assert [fleet.get_request(name).state for name in ("booked", "waits")] == ["booked", "granted"]
    assert (len(logged("update")), states(fleet), fleet.violations()) == (6, {}, [])


def test_a_booking_that_needs_a_host_gets_it_back_before_any_vm_does(earmark, fleet, memory):
    fleet.put_host("h7", host(64, labels={"rack": "r1"}))
    fleet.request("booked", {"claims": [vm(64)], "start": memory.now + 3600, "duration": 3600})
    earmark(f"{RUN} --back-within 30m")
    booking = fleet.get_request("booked")
    assert (logged("update")[0], booking.trouble, [each.host for each in booking.held]) == (
        "h7",
        None,
        ["h7"],
    )
    assert fleet.violations() == []
