"""Room that is booked for a time."""

import pytest

from earmark import Conflict, NoFit, OverQuota
from tests.queue.asking import HOUR, LOW, ask, ask_and_run, broken, gpu_hosts, gpus, noticed, running, states
from tests.support.fleets import add_hosts, card, host, vm


@pytest.fixture
def book(memory, fleet):
    """Books from one hour to another, counted from the start of the test."""
    began = memory.now

    def book(name, start, end, *claims, **fields):
        return ask(fleet, name, *claims, start=began + start * HOUR, duration=(end - start) * HOUR, **fields)

    return book


def test_a_booking_is_granted_at_its_start_and_ends_on_time(memory, fleet, book):
    gpu_hosts(fleet, 1, 1)
    booking = book("b", 1, 2, gpus(1))
    assert (booking.state, booking.why.cause, booking.expected_start) == ("booked", "start", booking.start)
    memory.wait(HOUR - 1)
    assert states(fleet) == {"b": "booked"}
    memory.wait(5)
    assert fleet.confirm("b").ends_at == booking.start + HOUR
    memory.wait(HOUR)
    assert noticed(fleet) == {"b": None}


def test_back_to_back_is_no_overlap(memory, fleet, book):
    gpu_hosts(fleet, 1, 1)
    for name, start in (("second", 2), ("first", 1), ("third", 3)):
        book(name, start, start + 1, gpus(1))
    for start, end in ((0.5, 1.001), (3.999, 5), (0.5, 5), (2.25, 2.5)):
        with pytest.raises(NoFit):
            book("more", start, end, gpus(1))
    for name in ("first", "second", "third"):
        memory.wait(HOUR)
        assert [claim.name for claim in fleet.claims()] == [name]


def test_whole_cards_are_not_tied_down_before_their_time(fleet, book):
    gpu_hosts(fleet, 1, 2)
    book("a", 1, 3, gpus(1))
    book("b", 2, 4, gpus(1))
    fleet.cancel("a")
    book("c", 1, 2, gpus(1))
    assert book("across", 1, 4, gpus(1)).state == "booked"


def test_it_is_proven_against_firm_claims_that_will_still_be_there(fleet, book):
    gpu_hosts(fleet, 1, 3)
    running(fleet, "endless", gpus(1))
    running(fleet, "ending", gpus(1, duration=2 * HOUR))
    running(fleet, "borrower", gpus(1, **LOW))
    for start, count in ((1, 2), (2, 3)):
        with pytest.raises(NoFit):
            book("b", start, start + 1, gpus(count))
    assert book("b", 2, 3, gpus(2)).state == "booked"


def test_its_room_goes_only_to_claims_that_end_in_time_or_borrow(fleet, book):
    gpu_hosts(fleet, 1, 4)
    book("b", 1, 2, gpus(3))
    assert fleet.capacity({"shape": gpus(1)}).count == 1
    fleet.claim("spare", gpus(1))
    for fields in ({}, {"duration": HOUR + 1}):
        with pytest.raises(NoFit, match="booked"):
            fleet.claim("firm", gpus(1, **fields))
    assert ask(fleet, "waits", gpus(1), priority=100).state == "waiting"
    fleet.cancel("waits")
    fleet.claim("short", gpus(1, duration=HOUR))
    fleet.claim("borrower", gpus(2, **LOW))
    with pytest.raises(NoFit, match="booked"):
        fleet.extend_claim("short", 1)


def test_a_slice_is_booked_by_its_slots(memory, fleet, book):
    add_hosts(fleet, 1, host(cards=[card(mode="mig")]))
    book("b", 1, 2, vm(gpu="4g.20gb"))
    assert sorted(fleet.claim(f"vm{n}", vm(gpu="1g.5gb")).devices[0].start for n in range(3)) == [4, 5, 6]
    with pytest.raises(NoFit, match="booked"):
        fleet.claim("more", vm(gpu="1g.5gb"))
    memory.wait(HOUR)
    assert states(fleet) == {"b": "granted"}


@pytest.mark.parametrize("borrows_first", [True, False])
def test_a_borrower_that_is_slow_to_stop_is_told_sooner(memory, fleet, book, borrows_first):
    gpu_hosts(fleet, 1, 1)
    steps = [lambda: book("b", 1, 2, gpus(1)), lambda: running(fleet, "slow", gpus(1, grace=900, **LOW))]
    for step in reversed(steps) if borrows_first else steps:
        step()
    memory.wait(HOUR - 901)
    assert noticed(fleet) == {}
    memory.wait(1)
    assert fleet.get_claim("slow").eviction.deadline == fleet.get_request("b").start


def test_booked_room_is_lent_though_the_first_in_line_is_to_have_it_next(memory, fleet, book):
    gpu_hosts(fleet, 1, 2)
    book("b", 1, 2, gpus(2))
    assert ask(fleet, "next", gpus(2)).expected_start == memory.now + 2 * HOUR
    fleet.release(fleet.claim("short", gpus(2, duration=HOUR)).name)
    running(fleet, "plain", gpus(1, **LOW))
    ask_and_run(fleet, "asked", gpus(1), **LOW)
    assert fleet.get_request("next").expected_start == memory.now + 2 * HOUR
    memory.wait(HOUR - 120)
    assert noticed(fleet) == {"plain": "b", "asked": "b"}
    fleet.release("plain")
    fleet.release("asked")
    memory.wait(120)
    assert states(fleet)["b"] == "granted"
    memory.wait(HOUR)
    assert states(fleet)["next"] == "granted"


def test_nothing_is_lent_that_could_outstay_the_booking_and_delay_the_first(fleet, book):
    gpu_hosts(fleet, 1, 2)
    book("b", 1, 2, gpus(1))
    ask(fleet, "next", gpus(2))
    with pytest.raises(NoFit, match="first in line"):
        fleet.claim("borrower", gpus(1, **LOW))


def test_as_few_borrowers_as_will_do_are_told_in_time(memory, fleet, book):
    gpu_hosts(fleet, 1, 4)
    book("a", 1, 2, gpus(1))
    book("b", 1, 2, gpus(2))
    for n in range(3):
        running(fleet, f"vm{n}", gpus(1, priority=n, **LOW))
    memory.wait(HOUR - 121)
    assert noticed(fleet) == {}
    memory.wait(1)
    assert noticed(fleet) == {"vm0": "b", "vm1": "b"}
    assert fleet.get_claim("vm0").eviction.deadline == memory.now + 120
    fleet.release("vm0")
    memory.wait(120)
    assert sorted(states(fleet).values()) == ["granted", "preempting"]
    with pytest.raises(NoFit):
        fleet.claim("late", gpus(1, **LOW))
    fleet.release("vm1")
    assert states(fleet) == {"a": "granted", "b": "granted"}


def test_a_borrower_that_never_started_stays_until_the_last_moment(memory, fleet, book):
    gpu_hosts(fleet, 1, 1)
    book("b", 1, 2, gpus(1))
    fleet.claim("borrower", gpus(1, **LOW))
    memory.wait(HOUR - 1)
    assert [claim.name for claim in fleet.claims()] == ["borrower"]
    memory.wait(1)
    assert [claim.name for claim in fleet.claims()] == ["b"]


def test_no_borrower_is_evicted_while_another_host_is_free(memory, fleet, book):
    gpu_hosts(fleet, 2, 1)
    (held,) = book("b", 1, 2, gpus(1)).held
    running(fleet, "borrower", gpus(1, host=held.host, **LOW))
    memory.wait(HOUR - 60)
    memory.wait(60)
    assert (states(fleet), noticed(fleet)) == ({"b": "granted"}, {})


def test_it_is_placed_anew_when_its_host_fails_or_else_is_a_violation(memory, fleet, book):
    gpu_hosts(fleet, 2, 1)
    (first,) = book("b", 1, 2, gpus(1)).held
    fleet.update_host(first.host, state="down")
    (second,) = fleet.get_request("b").held
    assert (second.host != first.host, broken(memory)) == (True, [])
    fleet.delete_host(second.host)
    assert broken(memory) == ["booking"]
    fleet.update_host(first.host, state="up")
    assert broken(memory) == []
    fleet.update_host(first.host, state="down")
    memory.wait(HOUR)
    memory.wait(HOUR)
    assert (states(fleet), broken(memory)) == ({"b": "expired"}, [])


def test_it_holds_its_projects_quota_too(memory, fleet, book):
    gpu_hosts(fleet, 2)
    fleet.put_project("p", {"limit": {"T4": 4}})
    running(fleet, "ending", gpus(2, project="p", duration=HOUR))
    book("b", 1, 2, gpus(3), project="p")
    with pytest.raises(OverQuota):
        book("c", 0.5, 3, gpus(2), project="p")
    with pytest.raises(NoFit, match="quota"):
        fleet.claim("firm", gpus(2, project="p"))
    assert (
        fleet.earliest({"claims": [gpus(2)], "project": "p", "duration": 2 * HOUR}).start
        == memory.now + 2 * HOUR
    )
    running(fleet, "borrower", gpus(2, project="p", host="h2", **LOW))
    memory.wait(HOUR)
    fleet.release("ending")
    assert noticed(fleet) == {"borrower": "b"}
    fleet.release("borrower")
    assert states(fleet) == {"b": "granted"}


def test_it_cannot_take_what_others_are_guaranteed(fleet, book):
    gpu_hosts(fleet, 1)
    fleet.put_project("owed", {"guarantee": {"T4": 6}})
    with pytest.raises(OverQuota):
        book("b", 1, 2, gpus(3), project="p")
    assert book("b", 1, 2, gpus(6), project="owed").state == "booked"


def test_the_earliest_time_is_one_that_can_be_booked(memory, fleet, book):
    gpu_hosts(fleet, 2, 2)
    running(fleet, "endless", gpus(1, host="h1"))
    running(fleet, "ending", gpus(1, host="h2", duration=HOUR))
    book("b", 2, 3, gpus(2))

    def earliest(hours, count=2, **fields):
        found = fleet.earliest({"claims": [gpus(count)], "duration": hours * HOUR, **fields})
        assert ask(fleet, "try", gpus(count), start=found.start, duration=hours * HOUR, dry_run=True)
        return (found.start - memory.now) / HOUR

    assert [earliest(1), earliest(2), earliest(9, 1), earliest(1, start=memory.now + 1.5 * HOUR)] == [
        1,
        3,
        0,
        3,
    ]
    assert fleet.earliest({"claims": [gpus(2), gpus(2)], "duration": HOUR}).start is None


def test_a_booking_is_extended_only_up_to_the_next(fleet, book):
    gpu_hosts(fleet, 1, 1)
    book("a", 1, 2, gpus(1))
    book("b", 3, 4, gpus(1))
    assert fleet.extend_request("a", HOUR).duration == 2 * HOUR
    with pytest.raises(NoFit):
        fleet.extend_request("a", 1)
    assert [(each.name, each.duration) for each in fleet.queue().bookings] == [("a", 2 * HOUR), ("b", HOUR)]


def test_a_drain_does_not_use_booked_room(fleet, book):
    gpu_hosts(fleet, 2, 1)
    running(fleet, "vm", gpus(1, host="h1"))
    book("b", 1, 2, gpus(1))
    plan = fleet.plan({"goal": "drain", "hosts": ["h1"]})
    assert (plan.moves, [reason.cause for reason in plan.stuck[0].reasons if reason.cause == "held"]) == (
        [],
        ["held"],
    )


def test_a_preemptor_borrows_booked_room_until_the_booking_is_near(memory, fleet, book):
    gpu_hosts(fleet, 1, 1)
    book("b", 1, 2, gpus(1))
    running(fleet, "lowest", gpus(1, grace=HOUR / 3, **LOW))
    memory.wait(HOUR / 2)
    assert (ask(fleet, "higher", gpus(1), priority=1, **LOW).state, broken(memory)) == ("preempting", [])
    memory.wait(HOUR / 4)
    fleet.release("lowest")
    memory.wait(HOUR / 4)
    assert states(fleet)["b"] == "granted"


def test_a_near_booking_leaves_alone_a_preemptor_that_is_not_in_its_way(memory, fleet, book):
    add_hosts(fleet, 1, host(cards=[card(mode="mig")]))
    book("b", 1, 2, vm(gpu="4g.20gb"))
    fleet.claim("unstarted", vm(gpu="4g.20gb", priority=5, ttl=2 * HOUR, **LOW))
    running(fleet, "lowest", vm(gpu="1g.5gb", **LOW))
    memory.wait(HOUR - 60)

    ask(fleet, "higher", vm(gpu="3g.20gb"), priority=1, **LOW)

    assert noticed(fleet) == {"lowest": "higher"}
    assert "reprieved" not in [event.action for event in memory.events]


def test_a_victim_does_not_come_back_to_the_room_of_a_booking_that_is_near(memory, fleet, book):
    gpu_hosts(fleet, 1, 1)
    book("b", 1, 2, gpus(1))
    ask_and_run(fleet, "borrower", gpus(1), requeue=True, **LOW)
    memory.wait(HOUR - 60)
    fleet.release("borrower")
    assert states(fleet) == {"b": "booked", "borrower": "waiting"}


def test_a_booked_host_is_not_emptied_and_a_booked_group_is_not_deleted(fleet, book):
    gpu_hosts(fleet, 2)
    fleet.put_group("g", {"policy": "anti-affinity"})
    running(fleet, "small", gpus(1, host="h1"))
    running(fleet, "large", gpus(2, host="h2"))
    book("b", 1, 2, gpus(1, host="h1", groups=["g"]))
    assert [(move.claim, move.to) for move in fleet.plan({"goal": "consolidate"}).moves] == [("large", "h1")]
    with pytest.raises(Conflict, match="Room is held"):
        fleet.delete_group("g")


def test_its_slots_are_kept_though_a_claim_overstays_in_one_of_them(memory, fleet, book):
    add_hosts(fleet, 1, host(cards=[card(mode="mig")]))
    assert running(fleet, "deaf", vm(gpu="1g.5gb", duration=60)).devices[0].start >= 4
    for name, profile in (("low slots", "4g.20gb"), ("high slots", "3g.20gb")):
        book(name, 1, 2, vm(gpu=profile))
    for _ in range(4):
        memory.wait(HOUR / 4)
    with pytest.raises(NoFit):
        fleet.claim("firm", vm(gpu="1g.5gb"))
    assert states(fleet) == {"low slots": "granted", "high slots": "waiting"}
    fleet.release("deaf")
    assert states(fleet)["high slots"] == "granted"
