"""The real service on a fleet in memory, with a clock that the test sets. There is no database or thread."""

import asyncio
import itertools
import math
import traceback
import uuid
from types import SimpleNamespace

import earmark.openstack.handlers  # noqa: F401
from earmark import Client
from earmark.api.service import dispatch
from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.lifecycle import expire_due
from earmark.core.index import HostIndex
from earmark.core.model import Fleet
from earmark.core.queue import wake
from earmark.ledger import Settings, Timers
from earmark.ledger.batch import Operation
from earmark.ledger.fair_turns import FairTurns


class MemoryLedger:
    """Stands in for both the ledger and the transport, for handlers that need only their turn."""

    def __init__(self):
        self.fleet = Fleet()
        self.index = HostIndex(self.fleet)
        self.now = 1_000_000.0
        self.actor = SYSTEM
        self.events = []
        self._serials = itertools.count(1)
        self.client = Client(self)
        self.around = self
        self.settings = Settings(timers=Timers(first_search=math.inf))
        self.plans = self.searches = SimpleNamespace(run=self.on_a_copy, is_at_hand=lambda: False)
        self.fair = FairTurns(lambda: self.now, lambda: 0.0)
        self.further_turns = asyncio.Lock()

    def new_uuid(self):
        return str(uuid.UUID(int=next(self._serials), version=4))

    def run(self, action, actor=SYSTEM, dry_run=False):
        operation = Operation(action, actor, dry_run=dry_run)
        self.events += operation.run(Turn(self.index, self.now, actor, self.new_uuid))
        waking = Operation(wake, SYSTEM)
        self.events += waking.run(Turn(self.index, self.now, SYSTEM, self.new_uuid))
        assert waking.error is None, traceback.print_exception(waking.error)
        self.fleet.settle()
        if operation.error is not None:
            raise operation.error
        return operation.result

    def wait(self, seconds):
        self.now += seconds
        self.run(expire_due)

    async def submit(self, action, actor, *, retry=None, dry_run=False, may_run_ahead=False):
        return self.run(action, actor, dry_run)

    def stopwatch(self):
        return 0.0

    def time_worked(self):
        return 0.0

    async def on_a_copy(self, work, seconds):
        return work(self.index.copy_for(self.fleet.copy()))

    async def aside(self, work):
        return work()

    def send(self, request):
        try:
            dispatch(self, self.actor, request).send(None)
        except StopIteration as done:
            return done.value
        raise AssertionError("This route needs a real ledger")

    def close(self):
        pass
