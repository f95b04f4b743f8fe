import time

import pytest

from earmark.cli import waiting

CARD = "--gpu A100-40C --host h1"


def test_claim_wait_prints_the_claim_once_another_has_left(earmark, fleet, monkeypatch):
    earmark(f"claim first {CARD} --duration 2h")
    get_request = fleet.get_request

    def first_leaves(name, *, wait=0):
        fleet.release("first")
        return get_request(name)

    monkeypatch.setattr(fleet, "get_request", first_leaves)
    ended = earmark(f"claim second {CARD} --wait --json")
    assert (ended.json["name"], ended.json["host"]) == ("second", "h1")
    assert "second is waiting, at place 1" in ended.err


def test_an_interrupted_wait_leaves_no_request_behind(earmark, fleet, monkeypatch):
    earmark(f"claim first {CARD}")

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(waiting, "_follow", interrupted)
    earmark(f"claim second {CARD} --wait", code=130)
    assert fleet.get_request("second").state == "cancelled"
    assert "cancelled" in earmark("queue --state cancelled").out


def test_the_queue_shows_order_and_victims_and_a_cancel_takes_the_notice_back(earmark):
    earmark(f"claim low {CARD} --preemptible --grace 10m")
    earmark("confirm low")
    earmark(f"claim patient {CARD} --queue --deadline +1h")
    assert "low on h1" in earmark(f"claim urgent {CARD} --wait --priority 5 --dry-run").out
    assert "Must leave" not in earmark("show low").out

    earmark(f"claim urgent {CARD} --queue --priority 5")
    rows = earmark("queue").rows[1:]
    assert [row[:3] for row in rows] == [["1", "urgent", "preempting"], ["2", "patient", "waiting"]]
    assert "for urgent" in earmark("show low").out
    assert earmark("queue patient --deadline never --json").json["deadline"] is None
    earmark("cancel urgent mistyped", code=3)
    earmark("cancel urgent")
    assert "Must leave" not in earmark("show low").out


def test_park_and_resume(earmark):
    earmark(f"claim desk {CARD} --vcpu 2")
    earmark("confirm desk")
    earmark("park desk")
    assert earmark("claims").rows[1][:2] == ["desk", "parked"]
    assert "<hostdev" in earmark("resume desk --wait --xml").out


def test_booking_and_finding_the_earliest_time(earmark):
    start = int(time.time()) + 86400
    assert earmark(f"book demo {CARD} --start {start} --duration 2h --json").json["state"] == "booked"
    earmark(f"book clash {CARD} --start {start + 60} --duration 1h", code=1)
    assert earmark("extend demo 1h --json").json["duration"] == 3 * 3600
    found = earmark(f"book clash {CARD} --start {start} --duration 1h --earliest --json").json
    assert (found["start"], found["hosts"]) == (start + 3 * 3600, ["h1"])
    assert earmark("queue").rows[1][:2] == ["demo", "booked"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("claim a --vcpu 1 --requeue", "go with --wait"),
        ("claim a --vcpu 1 --wait --deadline tomorrow", "--deadline: Expected a time such as"),
        ("book a --vcpu 1 --start 3600 --duration 1h", "--start: Expected a time such as"),
        ("book a --vcpu 1 --start +1h", "needs a --duration"),
        ("queue --wait", "need the name"),
    ],
)
def test_flags_that_make_no_sense_are_named(earmark, line, complaint):
    assert complaint in earmark(line, code=2).err
