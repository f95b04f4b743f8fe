"""Random use of a small, varied fleet. After every step the queue must be at rest, and its promises kept."""

import itertools
import os
import random
from collections import Counter
from contextlib import suppress

import msgspec
import pytest

from earmark import Conflict, InvalidInput, NotFound
from earmark.core.actions import SYSTEM, Turn
from earmark.core.index import Deadline, HostIndex
from earmark.core.model import Fleet
from earmark.core.queue import submit, wake
from earmark.core.queue.agenda import agenda_of
from earmark.core.queue.holding import hosts_stand
from earmark.core.queue.waking import search_aside
from earmark.core.wire.queue import RequestSpec
from tests.queue.asking import ask, broken
from tests.support.fleets import card, cards, host, vm
from tests.support.memory import MemoryLedger

SEEDS = int(os.environ.get("SEEDS", 300 if os.environ.get("FULL") else 1))
STEPS = 70
HOSTS = {
    "whole 1": host(16, cards=cards(4, "T4", mode="passthrough"), labels={"rack": "r1"}),
    "whole 2": host(12, cards=cards(4, "T4", mode="passthrough"), labels={"rack": "r2"}),
    "mig": host(16, cards=[card(mode="mig")], labels={"rack": "r1"}),
    "equal": host(8, cards=cards(2, "L4"), labels={"rack": "r2"}),
}
DEVICES = [
    *({"profile": "T4", "count": count} for count in (1, 1, 2, 3, 4)),
    *({"profile": profile} for profile in ("1g.5gb", "2g.10gb", "3g.20gb", "4g.20gb", "L4-12Q", "L4-6Q")),
    {"any_of": ["L4-12Q", "T4"]},
]


class Walk:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.memory = MemoryLedger()
        self.client = client = self.memory.client
        self.names = (f"n{number}" for number in range(10_000))
        for name, spec in HOSTS.items():
            client.put_host(name, spec)
        client.put_group("apart", {"policy": "anti-affinity", "scope": self.dice.choice(("host", "rack"))})
        if seed % 2:
            client.put_project("top", {"limit": {"GPU": 8}})
            client.put_project("a", {"parent": "top", "guarantee": {"T4": 3}})
            client.put_project("b", {"parent": "top", "limit": {"T4": 4}, "weight": 2})

    def shape(self):
        dice = self.dice
        devices = [dice.choice(DEVICES)] if dice.random() < 0.85 else []
        return vm(dice.randint(1, 6), devices=devices, groups=["apart"] * (dice.random() < 0.1))

    def terms(self):
        dice = self.dice
        duration = dice.choice((None, 300, 600, 1200, 3600))
        return {
            "project": dice.choice("abc"),
            "priority": dice.randint(0, 2),
            "preemptible": dice.random() < 0.5,
            "duration": duration,
        }

    def step(self):
        dice = self.dice
        client = self.client
        fleet = self.memory.fleet
        claims = [claim.name for claim in fleet.claims.values()] or ["none"]
        pending = [name for name, request in fleet.requests.items() if request.is_pending]
        members = [self.shape() for _ in range(dice.choice((1, 1, 1, 2)))]
        booked = {"start": self.memory.now + dice.choice((60, 300, 900)), "duration": dice.choice((300, 900))}
        steps = [
            *[lambda: ask(client, next(self.names), *members, requeue=dice.random() < 0.5, **self.terms())]
            * 4,
            lambda: ask(client, next(self.names), *members, project=dice.choice("abc"), **booked),
            lambda: ask(client, next(self.names), *members, dry_run=True, **self.terms()),
            *[lambda: client.claim(next(self.names), self.shape() | self.terms())] * 2,
            *[lambda: self.let_time_pass(dice.choice((30, 60, 150, 300)))] * 3,
            lambda: pending and client.cancel(dice.choice(pending)),
            lambda: fleet.claims and client.release(dice.choice(claims)),
            lambda: fleet.claims and client.extend_claim(dice.choice(claims), 300),
            lambda: fleet.claims and client.confirm_move(client.move(dice.choice(claims)).name),
        ]
        with suppress(Conflict, InvalidInput):
            dice.choice(steps)()
        for claim in [
            claim for claim in fleet.claims.values() if claim.state == "held" and dice.random() < 0.7
        ]:
            if claim.uuid in fleet.claims:
                client.confirm(claim.name)

    def let_time_pass(self, seconds):
        """Everyone who is told to leave does so, half a minute later at most."""
        for _ in range(seconds // 30):
            self.leave_as_told()
            self.memory.wait(30)
        self.leave_as_told()

    def leave_as_told(self):
        fleet = self.memory.fleet
        while fleet.line.noticed:
            self.client.release(next(iter(fleet.line.noticed)))

    def check(self):
        memory = self.memory
        fleet = memory.fleet
        assert broken(memory) == []
        for name, request in fleet.requests.items():
            hold = fleet.holds.get(name)
            assert hold is None or request.is_pending
            assert hold is None or hosts_stand(fleet, hold)
            assert request.state != "expired", "no booking is missed"
            assert (request.state == "granted") == (name in fleet.line.granted)
        for name, uuids in fleet.line.victims.items():
            gangs = [fleet.claims[uuid].eviction.gang for uuid in uuids]
            are_broken_up = all(gang and gangs.count(gang) < gang[1] for gang in gangs)
            assert fleet.requests[name].is_pending or are_broken_up, "no eviction is in vain"
        self.check_that_another_replica_agrees()

    def check_that_another_replica_agrees(self):
        """One that knows nothing but the records finds nothing to grant, and soon nothing to change."""
        records = self.memory.fleet.records()
        self.dice.shuffle(records)
        fresh = HostIndex(Fleet.of(records))
        fresh.fleet.line.stirred = True
        turn = Turn(fresh, self.memory.now, SYSTEM, self.memory.new_uuid)
        wake(turn)
        assert [(event.name, event.action) for event in turn.events] == []
        fresh.fleet.settle()
        fresh.fleet.line.stirred = True
        turn.now += 0.001
        wake(turn)
        assert [change.key for change in fresh.fleet.changes()] == []


@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
def test_the_queue_keeps_its_promises_and_grants_everything_in_the_end(seed):
    walk = Walk(seed)
    fleet = walk.memory.fleet
    for _ in range(STEPS):
        walk.step()
        walk.check()
    for _ in range(200):
        for name in [claim.name for claim in fleet.claims.values()]:
            with suppress(NotFound):
                walk.client.release(name)
        walk.let_time_pass(30)
        if not any(request.is_pending for request in fleet.requests.values()):
            break
    left = [walk.client.get_request(name) for name, request in fleet.requests.items() if request.is_pending]
    assert {request.why.cause for request in left} <= {"limit", "guarantees"}
    grants = Counter(event.claim for event in walk.memory.events if event.action == "granted")
    for request in fleet.requests.values():
        assert grants[request.members[0].uuid] <= request.evictions + 1


def test_a_pass_that_is_cut_short_again_and_again_comes_to_the_same_end():
    def outcome(checks):
        memory = MemoryLedger()
        client = memory.client
        for n in range(6):
            client.put_host(f"h{n}", HOSTS["whole 1"])
            for m in range(4):
                client.claim(
                    f"vm{n}-{m}", vm(gpu="T4", host=f"h{n}", preemptible=n < 2, duration=1000 + 10 * n + m)
                )
        client.put_host("new", HOSTS["whole 1"])
        turn = Turn(memory.index, memory.now, SYSTEM, memory.new_uuid)
        for n in range(12):
            body = {"claims": [vm(gpu="T4", count=1 + n % 4)], "priority": int(n < 6), "duration": 500}
            submit(turn, f"r{n}", msgspec.convert(body, RequestSpec))
        agenda = agenda_of(memory.index)
        passes = 0
        is_done = False
        while not is_done:
            left = itertools.count(checks, -1)
            with memory.index.until(Deadline(lambda left=left: next(left))):
                is_done = wake(turn)
            for name in list(agenda.slow):
                copy = Turn(memory.index.copy_for(memory.fleet.copy()), memory.now, SYSTEM, memory.new_uuid)
                agenda.searched(memory.fleet, name, search_aside(copy, name))
                is_done = False
            passes += 1
        return {name: request.state for name, request in memory.fleet.requests.items()}, passes

    whole, one = outcome(10**9)
    pieces, many = outcome(60)
    assert (pieces, one, many > 2) == (whole, 1, True)
