"""One seed of the queue: projects ask, book and cancel, while replicas crash and clocks step.

Then the faults end, and no VM finishes unless it is told to leave: evictions must die down, or they loop.
At last every VM finishes, and every request that still waits must be granted in its turn.
"""

import itertools
import json
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

from earmark import Conflict, InvalidInput, NotFound, Unavailable, limits
from earmark.core.actions import SYSTEM
from earmark.core.index import OutOfTime
from earmark.core.queue import waking
from tests.simulator.queue_book import QueueBook
from tests.simulator.replicas import Process, client_of
from tests.simulator.world import World
from tests.support.fleets import cards, vm

_ROOM = {"VCPU": 8, "T4": 3, "slots": 8}
_SHAPES = [vm(1, gpu="T4"), vm(2, gpu="T4", count=2), vm(4, gpu="T4", count=3), vm(5)]
_SHAPES += [vm(1, gpu="1g.5gb"), vm(2, gpu="3g.20gb")]
_PROJECTS = {"a": {"guarantee": {"T4": 2}}, "b": {"guarantee": {"T4": 2}, "weight": 2}, "c": {}}
_ASKERS, _CALLS = 3, 7
_GRACE_SECONDS = 3
_MOST_ROUNDS = 200
# Longer than any run of faults and steps of the clock, so that a booking has no excuse.
_BOOKED_SECONDS = 150
_QUIET_SECONDS, _PATIENCE_SECONDS = 8, 400


def _is_barred(request):
    """Whether it is firm, and needs cards that are guaranteed to other projects. It then waits for ever."""
    devices = [device for member in request.members for device in json.loads(member.spec).get("devices", ())]
    asked = sum(device.get("count", 1) for device in devices if device["profile"] == "T4")
    others = (project for name, project in _PROJECTS.items() if name != request.project)
    kept = sum(project.get("guarantee", {}).get("T4", 0) for project in others)
    return not request.preemptible and asked + kept > 2 * _ROOM["T4"]


class QueueWorld(World):
    def __init__(self, seed):
        super().__init__(seed)
        self.book = QueueBook(self, _ROOM, self._granted)
        self.database.observers[:] = [self.book.committed]
        self._acknowledged = set()
        self._names = (f"r{number}" for number in itertools.count())
        self._frozen = False

    def story(self):
        with patch.object(limits, "GRACE_SECONDS", _GRACE_SECONDS), self._bounded_rounds():
            admin = self._set_up()
            torment = self.background(self._torment)
            for asker in [self.background(self._ask) for _ in range(_ASKERS)]:
                self.wait(asker)
            self._calm = self._frozen = True
            self.lossiness = self.database.flakiness = 0.0
            self.wait(torment)
            self._until(lambda: self.now - self.book.evicted_at > _QUIET_SECONDS, "Evictions go on and on")
            self._frozen = False
            self._until(self._all_is_over, "Not every request was granted")
            self._check_the_end(admin)

    def _bounded_rounds(self):
        """Simulated time stands still within a turn, so no deadline would end a pass that goes in circles."""
        rounds = Counter()
        one_round = waking._round

        def counted(turn, front_only):
            rounds[turn] += 1
            if rounds[turn] > _MOST_ROUNDS:
                self.require(False, "A pass of the queue does not end")
                raise OutOfTime
            one_round(turn, front_only)

        return patch.object(waking, "_round", counted)

    def _set_up(self):
        self.replicas += [Process(self) for _ in range(self.chance.choice((2, 3)))]
        admin = client_of(self, SYSTEM)
        whole = cards(_ROOM["T4"], "T4", mode="passthrough")
        for name, its_cards in (("t1", whole), ("t2", whole), ("mig", cards(1, mode="mig"))):
            admin.put_host(name, {"resources": {"VCPU": _ROOM["VCPU"]}, "cards": its_cards})
        for name, project in _PROJECTS.items():
            admin.put_project(name, project)
        self.lossiness = self.chance.choice((0.0, 0.01, 0.03))
        self.database.flakiness = self.chance.choice((0.0, 0.005, 0.03))
        return admin

    def _torment(self):
        faults = [self._pause, self._crash, self._take_database_away, self._compact, self._step_clock]
        while self.sleep(self.chance.expovariate(0.7)) or not self._calm:
            fault = self.chance.choice(faults)
            self.count(fault.__name__.strip("_").replace("_", " "))
            fault(self.chance.choice((0.05, 0.5, 0.5, 4.0, 9.0)))

    def _step_clock(self, seconds):
        self.chance.choice(self.replicas).set_clock_off_by(self.chance.choice((-2, 2)) * seconds)

    def _ask(self):
        client = client_of(self, SYSTEM)
        for _ in range(_CALLS):
            self.sleep(self.chance.expovariate(1))
            name = next(self._names)
            # A booking's start can have passed by the time that it arrives.
            with suppress(Conflict, InvalidInput, NotFound, Unavailable):
                self.chance.choices((self._request, self._book, self._claim), (7, 2, 1))[0](client, name)

    def _request(self, client, name):
        spec = self._spec() | {"priority": self.chance.randrange(3)}
        if spec["preemptible"]:
            spec["requeue"] = self.odds(0.7)
        if self.odds(0.3):
            spec["duration"] = self.chance.uniform(2, 12)
        if self.odds(0.1):
            spec["deadline"] = self.replicas[0].now() + self.chance.uniform(3, 20)
        client.request(name, spec)
        self._acknowledged.add(name)
        if self.odds(0.15) and client.get_request(name, wait=1).state != "granted":
            client.cancel(name)
            self.count("cancelled")

    def _book(self, client, name):
        start = self.replicas[0].now() + self.chance.uniform(2, 20)
        client.request(
            name, self._spec() | {"preemptible": False, "start": start, "duration": _BOOKED_SECONDS}
        )
        self._acknowledged.add(name)
        self.count("bookings")

    def _claim(self, client, name):
        claim = client.claim(name, self.chance.choice(_SHAPES) | {"project": "c", "ttl": 5})
        self.background(self._live, [claim.uuid])

    def _spec(self):
        return {
            "claims": [self.chance.choice(_SHAPES)] * self.chance.choice((1, 1, 1, 2)),
            "project": self.chance.choice(list(_PROJECTS)),
            "preemptible": self.odds(0.65),
        }

    def _granted(self, claims):
        self.background(self._live, [claim.uuid for claim in claims])

    def _live(self, uuids):
        """The VMs of one grant start, run until they finish or are told to leave, and stop one by one."""
        client = client_of(self, SYSTEM)
        for uuid in uuids:
            self._insist(client.confirm, uuid)
        finish = self.now + self.chance.uniform(1, 10)
        while self.now < finish or self._frozen:
            claims = [self.book.claims.get(uuid) for uuid in uuids]
            if any(claim is None or claim.eviction for claim in claims):
                break
            self.sleep(0.5)
        for uuid in uuids:
            self.sleep(self.chance.choice((0, 0.2, 1, 1, 2 * _GRACE_SECONDS)))
            self._insist(client.release, uuid)

    def _insist(self, call, uuid):
        while uuid in self.book.claims:
            with suppress(Unavailable):
                with suppress(NotFound):
                    call(uuid)
                return

    def _all_is_over(self):
        return not self.book.claims and all(r.ended_at or _is_barred(r) for r in self.book.requests.values())

    def _until(self, condition, otherwise):
        deadline = self.now + _PATIENCE_SECONDS
        while not condition():
            left = {name: r.state for name, r in self.book.requests.items() if r.ended_at is None}
            self.require(self.now < deadline, f"{otherwise}: {left}")
            self.sleep(1)

    def _check_the_end(self, admin):
        lost = self._acknowledged - self.book.requests.keys()
        self.require(not lost, f"These requests were accepted, and are gone: {sorted(lost)}")
        for name, request in self.book.requests.items():
            was_granted = self.book.grants[name, request.serial] or request.granted_at is not None
            gave_up = request.state in ("cancelled", "expired")
            self.require(was_granted or gave_up or _is_barred(request), f"{name} never ran")
            self.require(not (was_granted and _is_barred(request)), f"{name} took what others are guaranteed")
        self._come_to_rest(admin)
