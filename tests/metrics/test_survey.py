"""The survey is kept up by increments. It must always equal one made from nothing."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from earmark import EarmarkError
from earmark.api.service import survey as surveying
from earmark.api.service.survey import Survey
from earmark.core.actions import Turn
from earmark.core.index import HostIndex
from earmark.core.model import Fleet
from earmark.core.rules import violations
from tests.support.fleets import add_hosts, cards, host, vm


def advance(memory):
    return memory.run(lambda turn: turn.index.companion(Survey).advance(turn))


def disturb(memory, dice):
    client, name = memory.client, f"vm{dice.randrange(12)}"
    at, group, rack = f"h{dice.randrange(6)}", f"g{dice.randrange(2)}", {"rack": f"r{dice.randrange(2)}"}
    rule = {"policy": dice.choice(["affinity", "anti-affinity"]), "scope": dice.choice(["host", "rack"])}

    def seen_and_undone(turn):
        for claim in list(turn.fleet.claims.values()):
            turn.fleet.remove(claim)
        turn.index.companion(Survey).advance(turn)

    steps = [
        lambda: client.put_host(at, host(dice.choice([1, 8]), cards=cards(dice.randrange(3)), labels=rack)),
        lambda: client.update_host(at, state=dice.choice(["up", "up", "down"]), labels=rack),
        lambda: client.delete_host(at),
        lambda: client.put_group(group, rule),
        lambda: client.delete_group(group),
        lambda: client.claim(name, vm(2, gpu=dice.choice([None, "A100-10C", "A100-20C"]))),
        lambda: client.join(name, group, force=True),
        lambda: client.leave(name, group),
        lambda: client.move(name),
        lambda: client.confirm_move(name),
        lambda: client.release(name),
        lambda: memory.run(seen_and_undone, dry_run=True),
        lambda: advance(memory),
    ]
    with suppress(EarmarkError):
        dice.choices(steps, [3, 1, 3, 2, 1, 4, 4, 1, 1, 1, 2, 1, 3])[0]()


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_a_fresh_one_whatever_happens_between_its_turns(memory, monkeypatch, seed):
    monkeypatch.setattr(surveying, "_VISITS", 2)
    dice, broken = random.Random(seed), 0
    for _ in range(30):
        for _ in range(10):
            disturb(memory, dice)
        while not advance(memory):
            disturb(memory, dice)
        kept, index = memory.index.companion(Survey), HostIndex(Fleet.of(memory.fleet.records()))
        fresh = Survey(index)
        while not fresh.advance(Turn(index, 0, memory.actor, memory.new_uuid)):
            pass
        assert kept.totals == fresh.totals
        assert set(kept.tiles) == set(memory.fleet.trees)
        assert kept.totals.claims.total() == len(memory.fleet.claims)
        assert Counter(v.claims for v in kept.violations()) == Counter(
            v.claims for v in violations(index.fleet)
        )
        broken += len(kept.violations())
    assert broken


def test_a_turn_visits_few_hosts_and_only_those_that_changed(memory, fleet, monkeypatch):
    add_hosts(fleet, 50)
    visited, tile = [], surveying._tile
    monkeypatch.setattr(surveying, "_VISITS", 20)
    monkeypatch.setattr(surveying, "_tile", lambda *given: visited.append(given[1].name) or tile(*given))
    assert not advance(memory)
    assert len(visited) == 20
    while not advance(memory):
        pass
    visited.clear()
    fleet.claim("a", vm(host="h7"))
    assert advance(memory)
    assert visited == ["h7"]


def test_it_finishes_on_a_fleet_that_changes_faster_than_a_turn_can_follow(memory, fleet, monkeypatch):
    monkeypatch.setattr(surveying, "_VISITS", 2)
    for turn in range(100):
        add_hosts(fleet, 5, host(turn + 1))
        if advance(memory):
            break
    assert turn < 99
    assert memory.index.companion(Survey).totals.capacity["VCPU"] == 5 * (turn + 1)
