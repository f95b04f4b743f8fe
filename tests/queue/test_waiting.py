"""A request's life, the order of the line, and what may pass the first in it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import earmark
from earmark import Conflict, InvalidInput, NoFit, NotFound
from tests.queue.asking import (
    HOUR,
    LOW,
    MINUTE,
    ask,
    ask_and_run,
    broken,
    gpu_hosts,
    gpus,
    noticed,
    running,
    states,
)
from tests.support.fleets import add_hosts, card, cards, host, vm


def line(client):
    return [request.name for request in client.queue().requests]


def test_a_request_waits_and_is_granted_as_ordinary_claims(fleet):
    gpu_hosts(fleet, 2, 2)
    running(fleet, "old", gpus(1))
    waiting = ask(fleet, "job", gpus(2), gpus(2, name="named"), project="p", user="u", duration=HOUR)
    assert (waiting.state, waiting.place, waiting.names) == ("waiting", 1, ["job-1", "named"])
    assert ask(fleet, "job", gpus(2), gpus(2, name="named"), project="p", user="u", duration=HOUR) == waiting

    fleet.release("old")

    granted = fleet.get_request("job")
    assert (granted.state, granted.place, granted.why) == ("granted", None, None)
    claim = fleet.get_claim("named")
    assert (claim.state, claim.project, claim.user, claim.request) == ("held", "p", "u", "job")
    assert claim.ends_at == granted.granted_at + HOUR
    fleet.release("named")
    assert states(fleet) == {"job": "granted"}
    fleet.release("job-1")
    assert states(fleet) == {"job": "finished"}


def test_an_ended_request_is_kept_for_a_day_and_its_name_is_free(memory, fleet):
    gpu_hosts(fleet, 1)
    for name in ("again", "once"):
        ask(fleet, name, gpus(1))
        fleet.release(name)
    assert ask(fleet, "again", gpus(1)).state == "granted"
    memory.wait(24 * HOUR)
    assert states(fleet) == {"again": "granted"}


def test_names_are_kept_for_a_waiting_request(fleet):
    gpu_hosts(fleet, 1, 1)
    running(fleet, "old", gpus(1))
    ask(fleet, "job", gpus(1, name="vm"))
    for call, code in (
        (lambda: fleet.claim("vm", vm()), "claim_exists"),
        (lambda: ask(fleet, "other", vm(name="vm")), "claim_exists"),
        (lambda: ask(fleet, "other", vm(name="old")), "claim_exists"),
        (lambda: ask(fleet, "job", gpus(1, vcpu=2)), "request_exists"),
    ):
        with pytest.raises(Conflict) as refusal:
            call()
        assert refusal.value.code == code
    assert states(fleet) == {"job": "waiting"}


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"start": 2_000_000}, "duration"),
        ({"start": 5, "duration": 10}, "start"),
        ({"start": "tomorrow", "duration": 10}, "start"),
        ({"start": "2100-01-01T10:00:00", "duration": 10}, "start"),
        ({"start": 1.8e12, "duration": 10}, "start"),
        ({"deadline": 600}, "deadline"),
        ({"duration": 0}, "duration"),
        ({"project": "other"}, "project"),
        ({"start": 2_000_000, "duration": 10, "requeue": True}, "requeue"),
    ],
)
def test_bad_input_names_its_field(fleet, fields, field):
    gpu_hosts(fleet, 1)
    with pytest.raises(InvalidInput) as refusal:
        ask(fleet, "job", gpus(1, project="p"), **fields)
    assert (refusal.value.field, states(fleet)) == (field, {})


@pytest.mark.parametrize(
    "claims",
    [
        [gpus(9)],
        [gpus(5)] * 3,
        [vm(gpu="H100")],
        [gpus(1, labels={"rack": "none"})],
        [gpus(1, groups=["apart"])] * 3,
        [gpus(5, groups=["together"])] * 2,
        [{"devices": [{"min_memory_mb": 200_000}]}],
    ],
)
def test_what_the_empty_fleet_could_not_hold_is_refused_at_once(fleet, claims):
    gpu_hosts(fleet, 2)
    fleet.put_group("apart", {"policy": "anti-affinity"})
    fleet.put_group("together", {"policy": "affinity"})
    with pytest.raises(NoFit, match="Even the empty fleet"):
        ask(fleet, "job", *claims)


def test_a_request_waits_for_a_cordoned_host_and_holds_nothing_meanwhile(fleet):
    gpu_hosts(fleet, 2)
    fleet.update_host("h2", state="cordoned")
    assert ask(fleet, "job", gpus(8), gpus(8)).held == []
    fleet.claim("plain", gpus(1))
    fleet.release("plain")
    fleet.update_host("h2", state="up")
    assert states(fleet) == {"job": "granted"}


def test_the_order_is_guarantee_then_priority_then_share_then_age(fleet):
    gpu_hosts(fleet, 1)
    fleet.put_project("owed", {"guarantee": {"T4": 1}})
    fleet.put_project("heavy", {"weight": 10})
    running(fleet, "a", gpus(2, project="light"))
    running(fleet, "b", gpus(5, project="heavy"))
    fleet.update_host("h1", state="cordoned")
    ask(fleet, "largest share", gpus(1), project="light")
    ask(fleet, "over its guarantee", gpus(2), project="owed", priority=-1)
    ask(fleet, "weighty", gpus(1), project="heavy")
    ask(fleet, "older", gpus(1), project="new")
    ask(fleet, "younger", gpus(2), project="newer")
    ask(fleet, "urgent", gpus(1), project="light", priority=5)
    ask(fleet, "within", gpus(1), project="owed", priority=-1)

    expected = ["within", "urgent", "older", "younger", "weighty", "largest share", "over its guarantee"]
    assert line(fleet) == expected
    assert {request.name: request.place for request in fleet.requests()} == dict(
        zip(expected, range(1, 8), strict=True)
    )
    assert [each.name for each in fleet.get_request("younger").why.ahead] == expected[:3]
    assert [(each.name, each.place) for each in fleet.queue(project="light").requests] == [
        ("urgent", 2),
        ("largest share", 6),
    ]


def test_the_first_in_line_holds_what_comes_free_on_every_host_that_it_could_use(fleet):
    gpu_hosts(fleet, 3, 2)
    for n in range(6):
        running(fleet, f"vm{n}", gpus(1, host=f"h{n // 2 + 1}"))
    ask(fleet, "big", gpus(2))
    ask(fleet, "small", gpus(1))

    for name in ("vm0", "vm2", "vm4"):
        fleet.release(name)
        with pytest.raises(NoFit, match="first in line"):
            fleet.claim("plain", gpus(1, duration=1))
    assert (fleet.get_request("small").why.cause, fleet.capacity({"shape": gpus(1)}).count) == ("behind", 0)
    fleet.release("vm3")

    assert states(fleet) == {"big": "granted", "small": "granted"}
    assert fleet.get_claim("big").host == "h2"


def test_others_pass_on_room_that_the_first_cannot_use(fleet):
    gpu_hosts(fleet, 1, vcpu=16)
    fleet.put_host("small", host(cards=cards(2, "T4", mode="passthrough")))
    running(fleet, "old", gpus(1, host="h1"))
    ask(fleet, "big", gpus(8, vcpu=10))

    assert ask(fleet, "elsewhere", gpus(2)).claims[0].host == "small"
    assert fleet.claim("beside", vm(5, host="h1")).host == "h1"
    with pytest.raises(NoFit):
        fleet.claim("too much", vm(1, host="h1"))


def test_each_model_of_card_has_its_own_first_in_line(fleet):
    gpu_hosts(fleet, 1, 2)
    fleet.put_host("other", host(cards=cards(2, "L4", mode="passthrough")))
    running(fleet, "t4", gpus(1))
    running(fleet, "l4", vm(gpu="L4"))
    ask(fleet, "first", gpus(2))
    ask(fleet, "second", vm(gpu="L4", count=2))
    assert ask(fleet, "third", vm(gpu="L4")).state == "waiting"
    fleet.release("l4")
    assert states(fleet) == {"first": "waiting", "second": "granted", "third": "waiting"}


def test_those_that_end_in_time_pass_shortest_first_and_a_long_one_takes_only_what_is_spare(memory, fleet):
    gpu_hosts(fleet, 1)
    running(fleet, "long", gpus(5, duration=HOUR))
    running(fleet, "soon", gpus(3, duration=HOUR))
    ask(fleet, "big", gpus(7), duration=HOUR)
    for name, minutes in (("late", 61), ("50", 50), ("20", 20), ("40", 40)):
        ask(fleet, name, gpus(2), duration=minutes * MINUTE)
    ask(fleet, "endless", gpus(1))
    ask(fleet, "endless too", gpus(1))

    fleet.release("soon")
    assert [name for name, state in states(fleet).items() if state == "granted"] == ["20", "endless"]
    fleet.release("20")
    fleet.release("40")
    fleet.release("50")

    assert line(fleet) == ["big", "late", "endless too"]
    starts = [request.expected_start - memory.now for request in fleet.queue().requests]
    assert starts == [HOUR, 2 * HOUR, 2 * HOUR]
    assert fleet.claim("plain", gpus(2, duration=HOUR)).ends_at == memory.now + HOUR
    fleet.release("plain")
    fleet.release("long")
    assert states(fleet)["big"] == "granted"


def test_a_short_claim_passes_until_the_stated_ends_though_other_claims_have_none(fleet):
    gpu_hosts(fleet, 1)
    running(fleet, "endless", gpus(1))
    running(fleet, "stated", gpus(1, duration=HOUR))
    assert ask(fleet, "big", gpus(8)).expected_start is None
    assert ask(fleet, "short", gpus(1), duration=HOUR).state == "granted"
    assert ask(fleet, "long", gpus(1), duration=HOUR + 1).state == "waiting"


def test_a_user_whose_work_ends_early_passes_before_one_who_asks_for_less(memory, fleet):
    gpu_hosts(fleet, 1, 2)
    ask_and_run(fleet, "earlier", gpus(1), user="quick", duration=HOUR)
    memory.wait(MINUTE)
    fleet.release("earlier")
    running(fleet, "long", gpus(1, duration=2 * HOUR))
    running(fleet, "soon", gpus(1, duration=2 * HOUR))
    ask(fleet, "big", gpus(2))
    ask(fleet, "unknown", gpus(1), user="new", duration=30 * MINUTE)
    ask(fleet, "known", gpus(1), user="quick", duration=HOUR)
    ask(fleet, "too long", gpus(1), user="quick", duration=3 * HOUR)

    fleet.release("soon")

    assert line(fleet) == ["big", "unknown", "too long"]


def test_a_slice_passes_beside_the_slots_that_are_held(fleet):
    add_hosts(fleet, 1, host(cards=[card(mode="mig")]))
    ending = running(fleet, "ending", vm(gpu="4g.20gb", duration=HOUR))
    ask(fleet, "next", vm(gpu="4g.20gb"))
    assert (ending.devices[0].start, fleet.claim("beside", vm(gpu="3g.20gb")).devices[0].start) == (0, 4)


def test_a_request_by_need_takes_whichever_model_comes_free(fleet):
    gpu_hosts(fleet, 1, 2)
    fleet.put_host("other", host(cards=cards(2, "L4", mode="passthrough")))
    for n in range(2):
        running(fleet, f"t{n}", gpus(1))
        running(fleet, f"l{n}", vm(gpu="L4"))
    ask(fleet, "job", {"devices": [{"any_of": ["T4", "L4"], "count": 2}]})
    fleet.release("l0")
    with pytest.raises(NoFit, match="first in line"):
        fleet.claim("plain", vm(gpu="L4"))
    fleet.release("l1")
    assert fleet.get_claim("job").host == "other"


def test_a_request_that_its_limit_stops_holds_nothing(fleet):
    gpu_hosts(fleet, 1)
    fleet.put_project("p", {"limit": {"T4": 4}})
    running(fleet, "old", gpus(3, project="p"))
    stopped = ask(fleet, "job", gpus(4), project="p")
    assert (stopped.why.cause, stopped.held) == ("limit", [])
    assert ask(fleet, "other", gpus(4)).state == "granted"
    fleet.release("old")
    assert states(fleet)["job"] == "granted"


def test_the_first_in_line_lets_go_once_its_project_has_used_up_its_limit(fleet):
    gpu_hosts(fleet, 1)
    fleet.put_host("small", host(cards=cards(2, "T4", mode="passthrough")))
    fleet.put_project("p", {"limit": {"T4": 8}})
    running(fleet, "old", gpus(1, host="h1"))
    ask(fleet, "big", gpus(8), project="p")
    assert ask(fleet, "behind", gpus(4)).state == "waiting"
    fleet.claim("own", gpus(1, project="p"))
    assert states(fleet) == {"big": "waiting", "behind": "granted"}


def test_a_firm_request_that_guarantees_stop_holds_nothing(fleet):
    gpu_hosts(fleet, 1)
    fleet.put_project("owed", {"guarantee": {"T4": 6}})
    stopped = ask(fleet, "job", gpus(4), project="p")
    assert (stopped.why.cause, stopped.held) == ("guarantees", [])
    assert ask(fleet, "borrower", gpus(4), project="p", **LOW).state == "granted"
    fleet.put_project("owed", {"guarantee": {"T4": 4}})
    assert states(fleet)["job"] == "granted"


def test_cancelling_and_deadlines_free_what_was_held(memory, fleet):
    gpu_hosts(fleet, 1, 2)
    running(fleet, "old", gpus(1))
    ask(fleet, "cancelled", gpus(2))
    ask(fleet, "impatient", gpus(2), deadline=memory.now + 10)
    ask(fleet, "small", gpus(1))
    fleet.cancel("cancelled")
    fleet.cancel("cancelled")
    fleet.set_deadline("impatient", memory.now + 20)
    memory.wait(19)
    assert line(fleet) == ["impatient", "small"]
    memory.wait(1)
    assert states(fleet) == {"cancelled": "cancelled", "impatient": "expired", "small": "granted"}
    with pytest.raises(NotFound):
        fleet.cancel("unknown")


def test_cancelling_a_granted_request_frees_only_claims_that_never_started(fleet):
    gpu_hosts(fleet, 1)
    ask(fleet, "held", gpus(1))
    ask_and_run(fleet, "started", gpus(1))
    fleet.cancel("held")
    with pytest.raises(Conflict, match="Release its claims"):
        fleet.cancel("started")
    assert [claim.name for claim in fleet.claims()] == ["started"]


def test_a_request_whose_host_is_gone_fails_and_lets_the_next_in(fleet):
    gpu_hosts(fleet, 2)
    fleet.update_host("h2", state="down")
    ask(fleet, "job", gpus(1, host="h2"))
    fleet.delete_host("h2")
    request = fleet.get_request("job")
    assert (request.state, request.trouble.startswith("There is no host 'h2'")) == ("failed", True)


def test_the_end_of_a_duration_is_a_notice_and_silence_frees_nothing(memory, fleet):
    gpu_hosts(fleet, 1, 2)
    running(fleet, "vm", gpus(1, duration=HOUR, grace=30))
    fleet.claim("unstarted", gpus(1, duration=HOUR))
    ask(fleet, "next", gpus(2))
    memory.wait(HOUR)
    eviction = fleet.get_claim("vm").eviction
    assert (eviction.cause, eviction.by, eviction.deadline) == ("duration", None, memory.now + 30)
    assert ([claim.name for claim in fleet.claims()], broken(memory)) == (["vm"], [])
    memory.wait(30)
    assert (broken(memory), states(fleet)) == (["overstay"], {"next": "waiting"})
    fleet.release("vm")
    assert (broken(memory), states(fleet)) == ([], {"next": "granted"})


def test_a_duration_is_extended_where_that_delays_no_one(memory, fleet):
    gpu_hosts(fleet, 1, 2)
    ask_and_run(fleet, "job", gpus(1), duration=HOUR)
    running(fleet, "other", gpus(1, duration=3 * HOUR))
    ask(fleet, "next", gpus(2))
    memory.wait(HOUR)
    assert noticed(fleet) == {"job": None}

    assert fleet.extend_request("job", HOUR).duration == 2 * HOUR
    assert (noticed(fleet), fleet.extend_claim("job", HOUR).ends_at) == ({}, memory.now + 2 * HOUR)
    with pytest.raises(NoFit, match="first in line"):
        fleet.extend_request("job", 1)


def test_a_drain_leaves_the_room_that_is_held(fleet):
    gpu_hosts(fleet, 3)
    running(fleet, "leaving", gpus(2, host="h1"))
    running(fleet, "ending", gpus(1, host="h2", duration=HOUR))
    running(fleet, "staying", gpus(3, host="h3"))
    ask(fleet, "big", gpus(8))
    assert [move.to for move in fleet.plan({"goal": "drain", "hosts": ["h1"]}).moves] == ["h3"]
    with pytest.raises(NoFit, match="first in line"):
        fleet.move("leaving", {"host": "h2"})


def test_requests_outlive_a_restart_and_are_followed_by_long_poll_and_stream(tmp_path):
    with earmark.connect(tmp_path / "earmark.db") as client:
        gpu_hosts(client, 1, 2)
        running(client, "old", gpus(1))
        ask(client, "first", gpus(2))
        ask(client, "second", gpus(1))
    with earmark.connect(tmp_path / "earmark.db") as client, ThreadPoolExecutor(1) as pool:
        cursor = client.cursor()
        assert client.get_request("first", wait=0.01).state == "waiting"
        with pytest.raises(NoFit):
            client.claim("plain", gpus(1))
        poll = pool.submit(client.get_request, "first", wait=50)
        client.release("old")
        assert poll.result(30).state == "granted"
        (commit,) = client.changes(cursor)
        assert [(change.name, change.state) for change in commit.requests] == [("first", "granted")]
        assert [event.action for event in commit.events] == ["released", "claimed", "granted"]
