"""Waves and drains, where the queue holds room on the hosts."""

import pytest

from tests.maintenance.racks import COMMANDS, add_racks, logged, run_vm, write_script
from tests.queue.asking import HIGH, HOUR, LOW, ask, broken
from tests.support.fleets import vm

FREELY = {"selector": "rack", "at_once": 6, "survive": None}


def book(memory, name, after, *claims):
    return ask(memory.client, name, *claims, start=memory.now + after, duration=HOUR)


def test_each_wave_leaves_room_for_a_booking(memory, fleet):
    add_racks(fleet)
    book(memory, "course", HOUR, vm(16), vm(16))
    answer = fleet.waves(FREELY)
    assert [len(wave.hosts) for wave in answer.waves] == [4, 2]
    for wave in answer.waves:
        for state in ("cordoned", "up"):
            for name in wave.hosts:
                fleet.update_host(name, state=state)
            assert broken(memory) == []


def test_a_booking_and_the_moves_do_not_count_on_the_same_room(memory, fleet):
    add_racks(fleet, hosts=1)
    run_vm(fleet, "web", "h1", 8)
    run_vm(fleet, "db", "h2", 4)
    fleet.update_host("h2", state="cordoned")
    book(memory, "course", HOUR, vm(8))
    fleet.update_host("h2", state="up")
    (blocked,) = fleet.waves({"hosts": ["h1"], "survive": None}).blocked
    assert (blocked.code, blocked.stuck[0].claim) == ("stuck", "web")
    assert "'course' needs h1" in fleet.plan({"goal": "drain", "hosts": ["h1"]}).notes[0]


@pytest.mark.parametrize(("back_within", "blocked"), [(3 * HOUR, [("h2", "booked")]), (HOUR, [])])
def test_a_host_stays_for_a_booking_only_if_it_may_not_be_back(memory, fleet, back_within, blocked):
    add_racks(fleet)
    book(memory, "course", 2 * HOUR, vm(host="h2"))
    answer = fleet.waves(FREELY | {"back_within": back_within})
    assert [(each.host, each.code) for each in answer.blocked] == blocked
    (words,) = [each.detail for each in answer.blocked] + answer.notes
    assert words.startswith("The booking 'course' needs h2")


def test_a_host_stays_while_others_are_evicted_from_it(fleet):
    add_racks(fleet)
    run_vm(fleet, "batch", "h1", 16, **LOW)
    assert ask(fleet, "urgent", vm(16, host="h1"), **HIGH).state == "preempting"
    (blocked,) = fleet.waves(FREELY).blocked
    assert blocked.detail == "The request 'urgent' is evicting others to start on h1."


def test_a_rollout_does_the_other_hosts_and_a_drain_warns(memory, fleet, earmark):
    add_racks(fleet, hosts=2)
    write_script()
    book(memory, "course", 2 * HOUR, vm(host="h2"))
    assert "'course' needs h2" in earmark(f"rollout run r --all {COMMANDS}", 1).err
    assert logged("update") == ["h1", "h3", "h4"]
    earmark(f"rollout run r --back-within 90m {COMMANDS}")
    assert (logged("update")[3:], broken(memory)) == (["h2"], [])
    assert "'course' needs h2" in earmark("drain h2 --exec true").err
