"""Twelve ways in which other schedulers have gone wrong, each from a public bug report."""

import pytest

import earmark
from earmark import NoFit
from tests.queue.asking import (
    HIGH,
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
from tests.support.fleets import add_hosts, card, host, race, vm


@pytest.fixture
def pair(tmp_path):
    with earmark.connect(tmp_path / "earmark.db") as one, earmark.connect(tmp_path / "earmark.db") as two:
        yield one, two


def test_two_requests_are_not_let_in_on_the_room_of_one_victim_s1(pair):
    one, two = pair
    gpu_hosts(one, 1, 6)
    for name in "ABC":
        one.put_project(name, {"guarantee": {"T4": 2}})
    for n in range(3):
        running(one, f"a{n}", gpus(2, project="A", **LOW))

    asked, _ = race(
        [
            lambda: ask(one, "b", gpus(2), project="B", **HIGH),
            lambda: ask(two, "c", gpus(2), project="C", **HIGH),
        ]
    )

    assert [request.state for request in asked] == ["preempting", "preempting"]
    victims = noticed(two)
    assert sorted(victims.values()) == ["b", "c"]
    for client, (victim, request) in zip(pair, victims.items(), strict=True):
        assert one.get_request(request).state == "preempting"
        client.release(victim)
        assert two.get_request(request).state == "granted"
    assert sorted(claim.project for claim in one.claims()) == ["A", "B", "C"]
    assert len({device.card for claim in one.claims() for device in claim.devices}) == 6


def test_no_one_is_evicted_where_the_request_would_still_not_fit_s2(fleet):
    gpu_hosts(fleet, 4)
    for h in range(1, 5):
        for n in range(8):
            running(fleet, f"vm{h}-{n}", gpus(1, host=f"h{h}", preemptible=n >= 6))

    request = ask(fleet, "big", gpus(8), **HIGH)

    assert (request.state, request.why.cause, noticed(fleet)) == ("waiting", "room", {})
    assert "8 T4" in request.why.detail


@pytest.mark.parametrize("is_low", [True, False])
def test_a_claim_that_holds_no_gpu_is_a_victim_too_s3(fleet, is_low):
    gpu_hosts(fleet, 1, vcpu=16)
    running(fleet, "cards", gpus(8, vcpu=4, **LOW))
    running(fleet, "cpus", vm(8, preemptible=is_low))

    ask(fleet, "big", gpus(8, vcpu=12), **HIGH)

    assert noticed(fleet) == ({"cards": "big", "cpus": "big"} if is_low else {})


def test_victims_are_chosen_by_slot_s4(fleet):
    add_hosts(fleet, 1, host(cards=[card(mode="mig")]))
    at = {fleet.claim(f"probe{n}", vm(gpu="1g.5gb")).devices[0].start: f"probe{n}" for n in range(7)}
    for start, probe in at.items():
        fleet.release(probe)
        assert (
            running(fleet, f"at{start}", vm(gpu="1g.5gb", preemptible=start != 1)).devices[0].start == start
        )

    ask(fleet, "big", vm(gpu="3g.20gb"), **HIGH)

    assert sorted(noticed(fleet)) == ["at4", "at5", "at6"]
    for name in noticed(fleet):
        fleet.release(name)
    assert fleet.get_claim("big").devices[0].start == 4


def test_one_victim_where_one_will_do_s5(fleet):
    add_hosts(fleet, 1, host(11))
    for n in range(11):
        running(fleet, f"vm{n}", vm(**LOW))

    ask(fleet, "small", vm(), **HIGH)

    assert noticed(fleet) == {"vm10": "small"}


def test_freed_room_is_held_while_the_other_victim_leaves_s6(memory, fleet):
    gpu_hosts(fleet, 1)
    running(fleet, "quick", gpus(4, **LOW))
    running(fleet, "slow", gpus(4, **LOW))
    ask(fleet, "big", gpus(8), **HIGH)

    fleet.release("quick")
    assert ask(fleet, "quick", gpus(4), **LOW).state == "waiting"
    with pytest.raises(NoFit, match="holds that room"):
        fleet.claim("plain", gpus(1, duration=1))
    memory.wait(60)
    assert (fleet.get_claim("slow").state, states(fleet)["big"]) == ("active", "preempting")
    fleet.release("slow")

    assert states(fleet) == {"big": "granted", "quick": "waiting"}
    assert [event.action for event in memory.events].count("evicting") == 2


def test_two_preemptors_do_not_count_on_one_victim_s7(fleet):
    gpu_hosts(fleet, 1, 6)
    for n in range(3):
        running(fleet, f"vm{n}", gpus(2, **LOW))

    ask(fleet, "early", gpus(4), **HIGH)
    ask(fleet, "late", gpus(4), **HIGH)

    assert noticed(fleet) == {"vm1": "early", "vm2": "early"}
    fleet.release("vm1")
    fleet.release("vm2")
    assert (states(fleet), noticed(fleet)) == ({"early": "granted", "late": "waiting"}, {})


def test_equals_never_evict_equals_s8(memory, fleet):
    gpu_hosts(fleet, 1, 6)
    for name in "AB":
        fleet.put_project(name, {"guarantee": {"T4": 3}})
    for n, project in enumerate("AAAAAC"):
        ask_and_run(fleet, f"vm{n}", gpus(1), project=project, requeue=True, **LOW)

    ask(fleet, "more", gpus(1), project="A", **LOW)

    for _ in range(5):
        memory.wait(HOUR)
    assert (states(fleet)["more"], noticed(fleet)) == ("waiting", {})


def test_small_work_does_not_starve_a_gang_s9(memory, fleet):
    gpu_hosts(fleet, 4)
    began = memory.now
    ends = {}
    for n in range(32):
        minutes = 60 - n * 57 // 31
        ends[running(fleet, f"old{n}", gpus(1, duration=minutes * MINUTE)).name] = minutes
    gang = ask(fleet, "gang", *[gpus(8)] * 4)
    assert gang.expected_start == began + HOUR

    for minute in range(1, 61):
        assert states(fleet)["gang"] == "waiting"
        memory.now += MINUTE
        for name in [name for name, end in ends.items() if end == minute]:
            fleet.release(name)
        if minute % 5 == 0:
            ask(fleet, f"long{minute}", gpus(1), duration=2 * HOUR)
            if ask(fleet, f"short{minute}", gpus(1), duration=10 * MINUTE).state == "granted":
                ends[fleet.confirm(f"short{minute}").name] = minute + 10

    granted = {r.name: (r.granted_at - began) / MINUTE for r in fleet.requests() if r.granted_at}
    assert granted == {"gang": 60} | {f"short{minute}": minute for minute in range(5, 51, 5)}


def test_fragmentation_is_told_as_such_and_a_move_mends_it_s10(fleet):
    gpu_hosts(fleet, 2)
    for name in "AB":
        fleet.put_project(name, {"guarantee": {"T4": 8}})
    for name in ("h1", "h2"):
        running(fleet, f"on-{name}", gpus(4, project="B", host=name))

    request = ask(fleet, "big", gpus(8), project="A")

    assert (request.state, request.why.cause, noticed(fleet)) == ("waiting", "fragmentation", {})
    (move,) = fleet.plan({"goal": "make-room", "claim": gpus(8, project="A")}).moves
    fleet.move(move.claim, {"host": move.to})
    fleet.confirm_move(move.claim)
    assert states(fleet) == {"big": "granted"}


def test_of_two_bookings_that_collide_one_stands_s11(pair):
    gpu_hosts(pair[0], 1, 1)
    when = {"start": "2100-01-01T10:00:00Z", "duration": 2 * HOUR}

    booked, refused = race([lambda n=n: ask(pair[n], "AB"[n], gpus(1), **when) for n in range(2)])

    assert ([request.state for request in booked], len(refused)) == (["booked"], 1)
    assert states(pair[0]) == states(pair[1]) == {booked[0].name: "booked"}


def test_use_beyond_a_lowered_limit_still_counts_s12(memory, fleet):
    gpu_hosts(fleet, 1)
    fleet.put_project("both", {"limit": {"T4": 4}})
    for name in "AB":
        fleet.put_project(name, {"parent": "both"})
    running(fleet, "a", gpus(4, project="A"))
    why = ask(fleet, "b", gpus(1), project="B").why
    assert (why.cause, why.project) == ("limit", "both")

    fleet.put_project("A", {"parent": "both", "limit": {"T4": 2}})

    assert (noticed(fleet), broken(memory), states(fleet)) == ({}, ["limit"], {"b": "waiting"})
    assert ask(fleet, "more", gpus(1), project="A").state == "waiting"
    assert fleet.claim("other", gpus(4)).host == "h1"
