"""Who may evict whom, and what becomes of a notice."""

import pytest

from earmark import NoFit
from tests.queue.asking import (
    HIGH,
    HOUR,
    LOW,
    ask,
    ask_and_run,
    broken,
    gpu_hosts,
    gpus,
    noticed,
    running,
    states,
)
from tests.support.fleets import add_hosts, cards, host, vm


def test_a_notice_says_who_why_and_by_when(memory, fleet):
    gpu_hosts(fleet, 1, 1)
    victim = running(fleet, "vm", gpus(1, grace=45, **LOW))
    with pytest.raises(NoFit):
        fleet.claim("plain", gpus(1, **HIGH))
    request = ask(fleet, "urgent", gpus(1), project="p", **HIGH)

    eviction = fleet.get_claim("vm").eviction
    assert (eviction.by, eviction.project, eviction.cause) == ("urgent", "p", "priority")
    assert eviction.deadline == request.expected_start == memory.now + 45
    assert [device.card for held in request.held for device in held.devices] == [victim.devices[0].card]


def test_a_dry_run_shows_the_victims_and_touches_no_one(fleet):
    gpu_hosts(fleet, 1, 2)
    running(fleet, "running", gpus(1, **LOW))
    fleet.claim("unstarted", gpus(1, **LOW))
    preview = ask(fleet, "urgent", gpus(2), dry_run=True, **HIGH)
    assert (preview.state, sorted(victim.name for victim in preview.victims)) == (
        "preempting",
        ["running", "unstarted"],
    )
    assert (len(list(fleet.claims())), noticed(fleet), states(fleet)) == (2, {}, {})


def test_a_victim_that_is_only_held_goes_at_once(fleet):
    gpu_hosts(fleet, 1, 1)
    fleet.claim("unstarted", gpus(1, **LOW))
    request = ask(fleet, "urgent", gpus(1), **HIGH)
    assert (request.state, [victim.name for victim in request.victims]) == ("granted", ["unstarted"])


@pytest.mark.parametrize("spare_hosts", [0, 6], ids=["few claims", "many claims"])
def test_the_lowest_priority_goes_first_then_the_fewest_then_the_youngest(memory, fleet, spare_hosts):
    gpu_hosts(fleet, 4 + spare_hosts, 2)
    for name, count, priority, at in (
        ("older", 2, 1, 1),
        ("younger", 2, 1, 2),
        ("pair a", 1, 1, 3),
        ("pair b", 1, 1, 3),
        ("higher", 2, 2, 4),
    ):
        memory.wait(1)
        running(fleet, name, gpus(count, host=f"h{at}", priority=priority, **LOW))
    for n in range(2 * spare_hosts):
        running(fleet, f"vm{n}", gpus(1, priority=3, **LOW))
    for n in range(4):
        ask(fleet, f"r{n}", gpus(2), **HIGH)
    assert noticed(fleet) == {"younger": "r0", "older": "r1", "pair a": "r2", "pair b": "r2", "higher": "r3"}


def test_a_project_takes_its_guarantee_back_whatever_the_priority_and_no_more(fleet):
    gpu_hosts(fleet, 1, 6)
    for name in "AB":
        fleet.put_project(name, {"guarantee": {"T4": 3}})
    for n in range(6):
        running(fleet, f"a{n}", gpus(1, project="A", priority=50, **LOW))
    for n in range(4):
        ask(fleet, f"b{n}", gpus(1), project="B", **LOW)
    assert sorted(noticed(fleet).values()) == ["b0", "b1", "b2"]
    assert fleet.get_claim("a5").eviction.cause == "guarantee"


def test_a_claim_within_its_guarantee_yields_only_to_its_own_project(fleet):
    gpu_hosts(fleet, 1, 4)
    fleet.put_project("A", {"guarantee": {"T4": 3}})
    for n in range(4):
        running(fleet, f"a{n}", gpus(1, project="A", **LOW))
    ask(fleet, "stranger", gpus(2), project="B", **HIGH, **LOW)
    assert noticed(fleet) == {}
    fleet.cancel("stranger")
    ask(fleet, "own", gpus(2), project="A", **HIGH)
    assert noticed(fleet) == {"a2": "own", "a3": "own"}


def test_a_parents_guarantee_shields_its_children_from_others_but_not_from_each_other(fleet):
    gpu_hosts(fleet, 1, 2)
    fleet.put_project("lab", {"guarantee": {"T4": 2}})
    fleet.put_project("one", {"parent": "lab", "guarantee": {"T4": 1}})
    fleet.put_project("two", {"parent": "lab"})
    for n in range(2):
        running(fleet, f"vm{n}", gpus(1, project="two", **LOW))
    ask(fleet, "stranger", gpus(1), project="other", **HIGH, **LOW)
    ask(fleet, "sibling", gpus(1), project="one")
    assert noticed(fleet) == {"vm1": "sibling"}


@pytest.mark.parametrize("others", [0, 12], ids=["few claims", "many claims"])
def test_a_victim_on_another_host_makes_room_under_a_limit(fleet, others):
    gpu_hosts(fleet, 2)
    fleet.put_project("p", {"limit": {"T4": 8}})
    running(fleet, "own", gpus(2, project="p", host="h2", **LOW))
    for n in range(others):
        running(fleet, f"vm{n}", vm(**LOW))
    ask(fleet, "urgent", gpus(7, host="h1"), project="p", **HIGH)
    assert noticed(fleet) == {"own": "urgent"}
    with pytest.raises(NoFit, match="quota"):
        fleet.claim("sneak", gpus(2, project="p", host="h2"))
    fleet.release("own")
    assert states(fleet) == {"urgent": "granted"}


@pytest.mark.parametrize("others", [0, 12], ids=["few claims", "many claims"])
def test_a_rival_in_the_rack_is_a_victim_and_its_seat_is_held(fleet, others):
    add_hosts(fleet, 2, host(labels={"rack": "r1"}))
    fleet.put_group("db", {"policy": "anti-affinity", "scope": "rack"})
    running(fleet, "rival", vm(groups=["db"], host="h2", **LOW))
    running(fleet, "filler", vm(64, host="h1", **LOW))
    for n in range(others):
        running(fleet, f"vm{n}", vm(**LOW))
    ask(fleet, "urgent", vm(groups=["db"], host="h1"), **HIGH)
    assert noticed(fleet) == {"rival": "urgent", "filler": "urgent"}
    fleet.release("rival")
    with pytest.raises(NoFit, match="group 'db'"):
        fleet.claim("rival", vm(groups=["db"]))
    fleet.release("filler")
    assert states(fleet) == {"urgent": "granted"}


def test_a_gang_goes_as_a_whole_and_can_wait_again_with_its_age(fleet):
    gpu_hosts(fleet, 2, 2)
    ask_and_run(fleet, "gang", gpus(2), gpus(2), requeue=True, **LOW)
    uuids = [claim.uuid for claim in fleet.claims()]
    ask(fleet, "later", gpus(2), gpus(2), **LOW)
    ask(fleet, "urgent", gpus(1), **HIGH)
    assert noticed(fleet) == {"gang-1": "urgent", "gang-2": "urgent"}

    fleet.release("gang-1")
    fleet.release("gang-2")

    gang = fleet.get_request("gang")
    assert (gang.state, gang.place, gang.evictions) == ("waiting", 1, 1)
    fleet.release("urgent")
    assert [claim.uuid for claim in fleet.get_request("gang").claims] == uuids


@pytest.mark.parametrize("first", ["gang-1", "gang-2"])
@pytest.mark.parametrize("tie", ["request", "group"])
def test_the_rest_of_a_gang_goes_though_the_room_of_one_was_enough(fleet, tie, first):
    gpu_hosts(fleet, 1, 2)
    if tie == "request":
        ask_and_run(fleet, "gang", gpus(1), gpus(1), **LOW)
    else:
        fleet.put_group("together", {"policy": "affinity"})
        for name in ("gang-1", "gang-2"):
            running(fleet, name, gpus(1, groups=["together"], **LOW))
    ask(fleet, "urgent", gpus(1), **HIGH)

    fleet.release(first)

    (other,) = {"gang-1", "gang-2"} - {first}
    assert noticed(fleet) == {other: "urgent"}
    fleet.release(other)
    assert states(fleet)["urgent"] == "granted"


def test_a_gang_that_is_still_whole_is_reprieved(fleet):
    gpu_hosts(fleet, 1, 3)
    ask_and_run(fleet, "gang", gpus(1), gpus(1), **LOW)
    running(fleet, "firm", gpus(1))
    ask(fleet, "urgent", gpus(1), **HIGH)
    fleet.release("firm")
    assert (states(fleet)["urgent"], noticed(fleet)) == ("granted", {})


def test_a_request_that_was_evicted_says_so(fleet):
    gpu_hosts(fleet, 1, 1)
    ask_and_run(fleet, "low", gpus(1), **LOW)
    ask(fleet, "urgent", gpus(1), **HIGH)
    fleet.release("low")
    assert states(fleet) == {"low": "evicted", "urgent": "granted"}


def test_a_gang_clears_whole_hosts_in_one_rack(fleet):
    for n in range(6):
        fleet.put_host(f"h{n}", host(cards=cards(4, "T4", mode="passthrough"), labels={"rack": f"r{n % 3}"}))
        for m in range(4):
            running(fleet, f"vm{n}-{m}", gpus(1, host=f"h{n}", preemptible=(n, m) not in ((5, 0), (1, 0))))
    fleet.put_group("rack", {"policy": "affinity", "scope": "rack"})
    ask(fleet, "gang", *[gpus(4, groups=["rack"])] * 2, **HIGH)
    assert sorted(noticed(fleet)) == [f"vm{n}-{m}" for n in (0, 3) for m in range(4)]


@pytest.mark.parametrize("ending", ["cancelled", "expired", "granted"])
def test_notices_are_taken_back_when_the_room_is_no_longer_needed(memory, fleet, ending):
    gpu_hosts(fleet, 2, 1)
    ask_and_run(fleet, "low", gpus(1), **LOW)
    running(fleet, "firm", gpus(1))
    ask(fleet, "urgent", gpus(1), deadline=memory.now + 10, **HIGH)
    assert noticed(fleet) == {"low": "urgent"}

    {
        "cancelled": lambda: fleet.cancel("urgent"),
        "expired": lambda: memory.wait(10),
        "granted": lambda: fleet.release("firm"),
    }[ending]()

    assert noticed(fleet) == {}
    fleet.release("low")
    assert states(fleet) == {"low": "finished", "urgent": ending}


def test_one_that_overstays_is_a_violation_and_the_request_looks_elsewhere(memory, fleet):
    gpu_hosts(fleet, 2, 1)
    running(fleet, "other", gpus(1, priority=1, **LOW))
    running(fleet, "deaf", gpus(1, **LOW))
    ask(fleet, "urgent", gpus(1), **HIGH)
    memory.wait(119)
    assert (noticed(fleet), broken(memory)) == ({"deaf": "urgent"}, [])
    memory.wait(1)
    assert (noticed(fleet), broken(memory)) == ({"deaf": "urgent", "other": "urgent"}, ["overstay"])
    assert fleet.plan({"goal": "repair"}).stuck == []
    fleet.release("other")
    assert (states(fleet), broken(memory)) == ({"urgent": "granted"}, ["overstay"])


def test_with_nowhere_else_to_go_a_request_waits_on_for_the_one_that_overstays(memory, fleet):
    gpu_hosts(fleet, 1, 2)
    running(fleet, "deaf", gpus(1, **LOW))
    ask(fleet, "urgent", gpus(2), **HIGH)
    memory.wait(HOUR)
    with pytest.raises(NoFit):
        fleet.claim("plain", gpus(1))
    fleet.release("deaf")
    assert states(fleet) == {"urgent": "granted"}


def test_a_preemptor_whose_host_fails_reprieves_its_victim_and_looks_elsewhere(fleet):
    gpu_hosts(fleet, 2, 1)
    running(fleet, "older", gpus(1, **LOW))
    first = running(fleet, "younger", gpus(1, priority=-1, **LOW))
    ask(fleet, "urgent", gpus(1), **HIGH)
    fleet.update_host(first.host, state="down")
    assert noticed(fleet) == {"older": "urgent"}


def test_no_one_is_evicted_for_room_that_anothers_victim_leaves_over(fleet):
    gpu_hosts(fleet, 2)
    running(fleet, "spared", gpus(8, priority=1, **LOW))
    running(fleet, "large", gpus(8, **LOW))
    ask(fleet, "one", gpus(4), **HIGH)
    ask(fleet, "two", gpus(4), **HIGH)
    assert noticed(fleet) == {"large": "one"}
    fleet.release("large")
    assert (states(fleet), noticed(fleet)) == ({"one": "granted", "two": "granted"}, {})
