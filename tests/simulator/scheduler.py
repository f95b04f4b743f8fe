"""One thread, one clock and one source of chance, for coroutines and for blocking code alike.

Time passes only when everything is waiting, so a minute of a fleet's life takes a fraction of a second.
"""

import asyncio
import random
import uuid

from greenlet import getcurrent, greenlet


class Broken(AssertionError):
    """A promise did not hold."""


class Scheduler(asyncio.BaseEventLoop):
    def __init__(self, seed):
        super().__init__()
        self.chance, self.now, self.failures = random.Random(seed), 0.0, []
        self._selector, self._blocked = self, {}
        self.set_exception_handler(lambda _, context: self.fail(context.get("exception")))

    def time(self):
        return self.now

    def select(self, timeout):
        if timeout is None:
            raise Broken("Everything waits, and nothing will ever wake it")
        self.now += timeout
        return ()

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def odds(self, probability):
        return self.chance.random() < probability

    def new_uuid(self):
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))

    def fail(self, error):
        """End the run, even from within code that would catch an exception."""
        if error is not None:
            self.failures.append(error)
            self.stop()

    def require(self, condition, what):
        if not condition:
            self.fail(Broken(f"At {self.now:.3f} s: {what}"))

    def spawn(self, work, *arguments):
        """Run blocking code, which blocks through `wait` and `sleep`. Returns the future of its result."""
        future = self.create_future()

        def run():
            try:
                result = work(*arguments)
            except Exception as error:
                if not future.done():
                    future.set_exception(error)
            else:
                if not future.done():
                    future.set_result(result)

        self.call_soon(lambda: greenlet(run).switch())
        return future

    def background(self, work, *arguments):
        """Spawn what must never raise."""
        future = self.spawn(work, *arguments)
        future.add_done_callback(lambda _: self.fail(future.exception()))
        return future

    def wait(self, future):
        if not future.done():
            waiter = getcurrent()
            future.add_done_callback(lambda _: waiter.switch())
            self._block(waiter)
        return future.result()

    def sleep(self, seconds):
        waiter = getcurrent()
        self.call_later(seconds, waiter.switch)
        self._block(waiter)

    def play(self, work):
        """Run `work` to its end, or raise the first failure."""
        self.background(work).add_done_callback(lambda _: self.stop())
        try:
            self.run_forever()
        finally:
            failures = list(self.failures)
            self._abandon_the_rest()
        if failures:
            raise failures[0]

    def _block(self, waiter):
        self._blocked[waiter] = None
        try:
            waiter.parent.switch()
        finally:
            del self._blocked[waiter]

    def _abandon_the_rest(self):
        """The collector cannot free a greenlet that is blocked."""
        while self._blocked:
            next(iter(self._blocked)).throw()
        self._ready.clear()
        self._scheduled.clear()
        for task in asyncio.all_tasks(self):
            task.get_coro().close()
        self.close()
