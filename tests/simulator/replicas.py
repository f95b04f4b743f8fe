"""The real ledger and service as processes that pause and crash, and the real client across a bad network."""

import asyncio

import earmark.openstack.handlers  # noqa: F401
from earmark import Client, EarmarkError
from earmark.api.service.agents import watch_for_silence
from earmark.api.service.dispatch import dispatch
from earmark.client.failover import Failover, Unanswered, Unheard
from earmark.ledger import Ledger, Settings
from earmark.ledger.store.archive import Retention
from tests.simulator.database import Store


class Process:
    """One life of a replica. It is its ledger's Surroundings."""

    def __init__(self, world):
        self._world, self.is_ready, self._resumes_at, self._dead = world, False, 0.0, False
        self._skew = world.chance.uniform(-0.2, 0.2)
        settings = Settings(world.chance.choice((0.0, 2.0)), Retention(world.chance.choice((0, 5, 2000))))
        self.ledger = Ledger(Store(world.database, self), settings, self)
        self._calls = {}
        self._run(self._start())

    def now(self):
        return 1_800_000_000 + self._world.now + self._skew

    def set_clock_off_by(self, seconds):
        self._skew = seconds

    def stopwatch(self):
        # Now and then an operation seems slow, which ends its batch.
        return self._world.now + 0.06 * self._world.odds(0.05)

    def time_worked(self):
        return self._world.now

    def new_uuid(self):
        return self._world.new_uuid()

    async def in_order(self, work):
        return await self._world.spawn(work)

    aside = in_order

    def pause(self, seconds):
        self._resumes_at = self._world.now + seconds

    def hold_if_stopped(self):
        while self._dead or self._world.now < self._resumes_at:
            self._world.sleep(1e6 if self._dead else self._resumes_at - self._world.now + 1e-6)

    def crash(self):
        self._dead, self.is_ready = True, False
        for task in (*self._calls, *self.ledger._chores, *filter(None, [self.ledger._loop])):
            task.cancel()
        self.ledger.store.close()

    def receive(self, actor, request, reply):
        """`reply` is given the answer or the error."""
        if self._world.now < self._resumes_at:
            self._world.call_at(self._resumes_at + 1e-6, self.receive, actor, request, reply)
        elif self._dead:
            reply(Unanswered("The connection was reset."))
        else:
            self._run(self._serve(actor, request, reply))

    def _run(self, work):
        task = self._world.create_task(work)
        self._calls[task] = None
        task.add_done_callback(self._calls.pop)

    async def _start(self):
        while not self.is_ready:
            try:
                await self.ledger.start()
                self.is_ready = True
            except EarmarkError:
                await asyncio.sleep(0.5)
        watch_for_silence(self.ledger)

    async def _serve(self, actor, request, reply):
        try:
            reply(await dispatch(self.ledger, actor, request))
        except EarmarkError as error:
            reply(error)
        except asyncio.CancelledError:
            reply(Unanswered("The connection was reset."))
        except Exception as error:
            self._world.fail(error)


class Line(Failover):
    """A client's connections. While it is `cut`, nothing new gets through, though what is under way may."""

    def __init__(self, world, actor, timeout=12.0):
        order = world.chance.sample(range(len(world.replicas)), len(world.replicas))
        super().__init__(order, timeout)
        self._world, self._actor, self.cut = world, actor, False

    def now(self):
        return self._world.now

    def pause(self, seconds):
        self._world.sleep(seconds)

    def send_to(self, url, request, seconds):
        world, process, outcome = self._world, self._world.replicas[url], self._world.create_future()
        if self.cut or not process.is_ready:
            raise Unheard("The connection was refused.")

        def arrive(result):
            if not outcome.done():
                outcome.set_result(result)

        def reply(result):
            world.call_later(self._delay(), arrive, result)

        world.call_later(self._delay(), process.receive, self._actor, request, reply)
        timer = world.call_later(seconds, arrive, Unanswered("The call timed out."))
        result = world.wait(outcome)
        timer.cancel()
        if isinstance(result, Exception):
            raise result
        return result

    def _delay(self):
        world = self._world
        if world.odds(world.lossiness):
            world.count("lost and late messages")
            return world.chance.choice((0.3, 2.0, 5.5, 7.0, 15.0, 1e6))
        return world.chance.expovariate(300)


def client_of(world, actor):
    return Client(Line(world, actor))
