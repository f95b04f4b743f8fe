"""One seed: replicas, callers, hosts and faults, and the promises that must hold throughout.

First `earmark verify`'s callers race on scratch hosts while VMs come and go on others. Then, in some seeds,
the database loses its latest commits or a host falls silent. At last all is mended, and must come to rest.
"""

import logging
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import msgspec

from earmark import Conflict, NotFound, Unavailable, limits
from earmark.core.actions import SYSTEM
from earmark.core.model import Claim
from earmark.ledger.store.archive import Retention
from earmark.tools.verify.checker import Step, first_fault
from earmark.tools.verify.native import NativeTarget
from earmark.tools.verify.workload import Cell
from tests.simulator.database import Database
from tests.simulator.hosts import MOST, Machine, PowerCut, live
from tests.simulator.replicas import Process, client_of
from tests.simulator.scheduler import Broken, Scheduler

_CALLERS, _CALLS, _MOST_UNKNOWN = 4, 16, 4
_REST_SECONDS = 120


class HistoryFault(Broken):
    """What the checker of `earmark verify` found."""


class World(Scheduler):
    machine = Machine

    def __init__(self, seed):
        super().__init__(seed)
        self.tally, self.released, self.machines, self.replicas = Counter(), set(), {}, []
        self.database = Database(self, locking=self.odds(0.7))
        self.database.observers.append(self._committed)
        self.lossiness, self.went_back, self._calm, self._copies = 0.0, False, False, []

    def count(self, what):
        self.tally[what] += 1

    @property
    def is_calm(self):
        return self._calm

    def device_to_ask_for(self):
        return {"profile": self.chance.choice([*MOST])}

    def story(self):
        admin, others = self.race()
        if self.odds(0.3):
            self._go_back()
        if self.odds(0.05):
            self._fall_silent(admin)
        self._calm, self.lossiness, self.database.flakiness = True, 0.0, 0.0
        for other in others:
            self.wait(other)
        self._come_to_rest(admin)

    def race(self):
        """Returns an administrator's client, and the work that goes on until all is calm."""
        self.replicas += [Process(self) for _ in range(self.chance.choice((2, 3, 3)))]
        self.machines |= {name: self.machine(self, name) for name in ("gpu1", "gpu2")}
        admin, cell = client_of(self, SYSTEM), Cell("sim", self.chance)
        NativeTarget(admin).set_up(cell)
        self.lossiness = self.chance.choice((0.0, 0.01, 0.03))
        self.database.flakiness = self.chance.choice((0.0, 0.005, 0.03))
        others = [self.background(self._torment), *(self.background(self._own_vms, n) for n in "ab")]
        for caller in [self.background(self._call, cell) for _ in range(_CALLERS)]:
            self.wait(caller)
        self._check_history(cell, NativeTarget(admin))
        return admin, others

    def check_running(self):
        """Until its owner releases it, a VM that runs has its devices under a claim that cannot expire."""
        if self.went_back:
            return
        for machine in self.machines.values():
            for domain in machine.running.values():
                if domain.claim not in self.released:
                    body = self.database.records.get((Claim.kind, domain.claim), b"")
                    held = all(source.encode() in body for source in domain.sources)
                    self.require(
                        held and b'"expires_at"' not in body, f"{domain.name} runs without its claim"
                    )

    def _committed(self, commit):
        self.tally.update(event.action for event in commit.events if event.action == "expired")
        self.check_running()
        if self.odds(0.05):
            self._copies.append(self.database.copy())

    def _call(self, cell):
        target = NativeTarget(client_of(self, SYSTEM))
        for _ in range(_CALLS):
            if sum(step.answer.code == "unknown" for step in cell.history) < _MOST_UNKNOWN:
                # Callers tend to wake together.
                self.sleep(self.chance.choice((0, 0, 0.5 - self.now % 0.5)))
                self._perform(target, cell, cell.next_call())

    def _perform(self, target, cell, call):
        began = self.now
        answer = target.perform(cell, call)
        cell.record(Step(call, answer, began, self.now))
        self.count(f"answers: {answer.code}")
        return answer

    def _check_history(self, cell, target):
        for call in cell.last_calls():
            while self._perform(target, cell, call).code == "unknown":
                self.sleep(1)
        if (fault := first_fault(cell.hosts, cell.history)) is not None:
            self.fail(HistoryFault(f"{fault.why}, at {fault.step}"))

    def _own_vms(self, owner):
        client, serial = client_of(self, SYSTEM), 0
        while not self._calm:
            with suppress(Conflict, NotFound, Unavailable, PowerCut):
                live(self, client, f"vm-{owner}{(serial := serial + 1)}")
            self.sleep(self.chance.expovariate(1))

    def _torment(self):
        faults = [self._pause, self._pause, self._crash, self._take_database_away]
        faults += [self._compact, self._cut_off, self._reboot]
        while self.sleep(self.chance.expovariate(0.7)) or not self._calm:
            fault = self.chance.choice(faults)
            self.count(fault.__name__.strip("_").replace("_", " "))
            fault(self.chance.choice((0.05, 0.5, 0.5, 4.0, 9.0)))

    def _pause(self, seconds):
        self.chance.choice(self.replicas).pause(seconds)

    def _crash(self, seconds):
        at = self.chance.randrange(len(self.replicas))
        self.replicas[at].crash()
        self.sleep(seconds / 4)
        self.replicas[at] = Process(self)

    def _take_database_away(self, seconds):
        self.database.go_down()
        self.sleep(seconds)
        self.database.is_up = True

    def _compact(self, _):
        self.database.trim(self.now, Retention(0))

    def _cut_off(self, seconds):
        line = self.chance.choice([*self.machines.values()]).line
        line.cut += 1
        self.call_later(seconds, lambda: setattr(line, "cut", line.cut - 1))

    def _reboot(self, _):
        self.chance.choice([*self.machines.values()]).boot()

    def _go_back(self):
        if self._copies:
            self.count("restores")
            self.went_back = True
            self.database.go_back_to(self.chance.choice(self._copies))
            self.sleep(4)

    def _fall_silent(self, admin):
        """The host's VMs run on, and `check_running` sees to it that they keep their claims."""
        line = self.machines["gpu1"].line
        line.cut += 1
        self._calm, self.lossiness, self.database.flakiness = True, 0.0, 0.0
        self.sleep(limits.SILENT_SECONDS + 45)
        with suppress(NotFound):
            self.require(admin.get_host("gpu1").agent.silent, "gpu1 is cut off, and not silent")
            self.count("silences")
        line.cut -= 1

    def _come_to_rest(self, admin):
        deadline = self.now + _REST_SECONDS
        while unrest := self._unrest(admin):
            self.require(self.now < deadline, f"There is no rest: {unrest}")
            self.sleep(2)
        self.require(not admin.violations(), "A rule stands broken")
        for process in self.replicas:
            differs = self.wait(self.create_task(process.ledger.submit(self._differs_from_database, SYSTEM)))
            self.require(not differs, "A replica's memory is not what the database has")

    def _unrest(self, admin):
        """With every VM gone, each card holds what the books say: nothing, unless they went back."""
        if not all(process.is_ready for process in self.replicas):
            return "a replica has not started"
        try:
            for claim in self.database.of_kind(Claim):
                if claim.name.startswith("vm-"):
                    admin.release(claim.uuid)
            hosts = {name: admin.get_host(name) for name in self.machines}
        except (NotFound, Unavailable) as error:
            return error.detail
        for name, host in hosts.items():
            agent = host.agent
            booked = {r.address for r in agent.remnants if r.state == "foreign" and self.went_back}
            # A device that a restore brought back cannot be tried while a forgotten one is in its way.
            blocked = [r for r in agent.remnants if r.state == "quarantined" and booked]
            if any(node.busy_cpus or node.busy_huge_pages for node in host.free_on_nodes):
                return f"{name} has busy cores or pages"
            if agent.silent or agent.reconciling or len(booked) + len(blocked) < len(agent.remnants):
                return f"{name} is {agent}"
            if booked != set(self.machines[name].devices):
                return f"{name} has the devices {self.machines[name].devices}, and the books {booked}"
        return None

    def _differs_from_database(self, turn):
        if turn.revision != self.database.head.revision or turn.fleet.mark():
            return False
        held = {(record.kind, record.key): msgspec.json.encode(record) for record in turn.fleet.records()}
        return held != self.database.records


def simulate(seed, world_of=World):
    """Raises Broken, or returns the tally of what happened and the last commit's hash."""
    world, log = world_of(seed), logging.getLogger("earmark.ledger")

    def report(record):
        # The ledger survives its own bugs, and only logs them.
        if record.exc_info:
            world.fail(record.exc_info[1])

    with patch.object(log, "handle", report):
        world.play(world.story)
    return world.tally, world.database.head.hash
