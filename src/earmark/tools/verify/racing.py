"""A run: lanes side by side, each of which fills one cell after another with racing callers and checks it."""

import itertools
import math
import random
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

from earmark.errors import Conflict, EarmarkError, Forbidden, Unauthorized, Unavailable
from earmark.tools.verify.checker import Fault, Step, first_fault
from earmark.tools.verify.model import Answer, RacedCall
from earmark.tools.verify.workload import PREFIX, Cell

T = TypeVar("T")
# The checker's work doubles with each caller in a cell.
CALLERS_IN_A_CELL = 6
_CALLS_IN_A_CELL = 1000
# A cell ends early with this many outcomes unknown, which keeps it checkable however long an outage lasts.
_UNKNOWNS_IN_A_CELL = 4
_OUTAGE_SECONDS = 120.0
_PAUSE_SECONDS = 0.5


class Target(Protocol):
    """One caller's way to an API."""

    def set_up(self, cell: Cell) -> None:
        """Make the cell's hosts. Doing so again is harmless."""

    def perform(self, cell: Cell, call: RacedCall) -> Answer:
        """Raises an EarmarkError for an answer that the model has no word for."""

    def clean_up(self, prefix: str = PREFIX) -> int:
        """Remove the scratch hosts whose names begin so, and all that is on them. Returns how many."""

    def close(self) -> None: ...


@dataclass
class Verdict:
    """`answers` counts each code. `histories` are those of the cells with a fault."""

    answers: Counter[str] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)
    histories: list[list[Step]] = field(default_factory=list)

    @property
    def calls(self) -> int:
        return self.answers.total()


class Race:
    """`targets` gives the callers of one cell. A run ends after `calls`, after `seconds`, or on `stop`."""

    def __init__(
        self,
        targets: Callable[[int], list[Target]],
        *,
        native: bool,
        callers: int = 12,
        calls: float = math.inf,
        seconds: float = math.inf,
    ) -> None:
        self.verdict = Verdict()
        self.stop = threading.Event()
        self._targets = targets
        self._native = native
        self._callers = callers
        self._calls_left = calls
        self._deadline = time.monotonic() + seconds
        self._name = secrets.token_hex(4)
        self._serials = itertools.count()
        self._lock = threading.Lock()

    def run(self) -> Verdict:
        lanes = math.ceil(self._callers / CALLERS_IN_A_CELL)
        with closing(self._targets(1)[0]) as target:
            # A wrong address or token is reported at once, and not waited out like an outage.
            target.clean_up(PREFIX + self._name)
            try:
                self._together([(self._callers + lane) // lanes for lane in range(lanes)], self._lane)
            finally:
                self._clean_up(target, PREFIX + self._name)
        return self.verdict

    def _together(self, each: list[T], work: Callable[[T], None]) -> None:
        def guarded(item: T) -> None:
            try:
                work(item)
            except BaseException:
                self.stop.set()
                raise

        with ThreadPoolExecutor(len(each)) as pool:
            try:
                futures = [pool.submit(guarded, item) for item in each]
                # The kernel may hand a signal to any thread. Its handler runs only once this one wakes.
                while wait(futures, _PAUSE_SECONDS).not_done:
                    pass
                for future in futures:
                    future.result()
            except KeyboardInterrupt:
                self.stop.set()
                raise

    def _is_over(self) -> bool:
        return self.stop.is_set() or self._calls_left <= 0 or time.monotonic() > self._deadline

    def _lane(self, callers: int) -> None:
        while not self._is_over():
            with ExitStack() as stack:
                targets = [stack.enter_context(closing(target)) for target in self._targets(callers)]
                self._fill(targets)

    def _fill(self, targets: list[Target]) -> None:
        cell = Cell(f"{self._name}-{next(self._serials)}", random.Random(), native=self._native)
        first = targets[0]
        answers = Counter[str]()

        def race(target: Target) -> None:
            while len(cell.history) < _CALLS_IN_A_CELL and answers["unknown"] < _UNKNOWNS_IN_A_CELL:
                with self._lock:
                    if self._is_over():
                        return
                    self._calls_left -= 1
                    call = cell.next_call()
                answers[self._perform(target, cell, call).code] += 1

        def look(call: RacedCall) -> None:
            if not self.verdict.faults and self._perform(first, cell, call).code == "unknown":
                raise Unavailable("The service does not answer, so the history cannot be finished.")

        _patiently(lambda: first.set_up(cell))
        self._together(targets, race)
        for call in cell.last_calls():
            _patiently(partial(look, call))
        if not self.verdict.faults and (fault := first_fault(cell.hosts, cell.history)) is not None:
            self._found(fault, cell)
        self._clean_up(first, f"{cell.name}-")

    def _perform(self, target: Target, cell: Cell, call: RacedCall) -> Answer:
        began = time.monotonic()
        why = None
        try:
            answer = target.perform(cell, call)
        except (Unauthorized, Forbidden):
            raise
        except EarmarkError as error:
            answer = Answer("unknown")
            why = f"wrong answer: {error.code}: {error.detail.rstrip('.')}"
        step = Step(call, answer, began, time.monotonic())
        with self._lock:
            cell.record(step)
            self.verdict.answers[answer.code] += 1
            if why is not None and not self.verdict.faults:
                self._found(Fault(step, why), cell)
        return answer

    def _found(self, fault: Fault, cell: Cell) -> None:
        self.verdict.faults.append(fault)
        self.verdict.histories.append(cell.history)
        self.stop.set()

    def _clean_up(self, target: Target, prefix: str) -> None:
        """A service that has broken a promise may fail at this too, which must not hide the fault."""
        if self.verdict.faults:
            with suppress(EarmarkError):
                target.clean_up(prefix)
        else:
            # A claim whose outcome was unknown may land while its host is being removed.
            _patiently(partial(target.clean_up, prefix), Conflict)


def _patiently(work: Callable[[], T], also: type[EarmarkError] = Unavailable) -> T:
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return work()
        except (Unavailable, also):
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE_SECONDS)
