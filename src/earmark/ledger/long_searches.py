"""An operation whose search outlasts its turn goes on in more short turns, and then on a copy of the fleet.

What it finds along the way holds nothing. The turn that commits takes each place again through `rules.take`,
and looks for another where the fleet has moved.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from earmark import limits
from earmark.core.actions import Turn
from earmark.core.fit.budget import out_of_steps
from earmark.core.index import NO_DEADLINE, Deadline, HostIndex, OutOfTime
from earmark.core.model import Principal
from earmark.core.place import GREEDY_STAGE, Progress
from earmark.core.quota.usage import count_some, is_being_counted
from earmark.errors import EarmarkError
from earmark.ledger.batch import Retry
from earmark.ledger.ledger import Ledger

T = TypeVar("T")
_FURTHER_TURNS = 8
_SEARCHES_ASIDE = 3
# About this many places are taken again in the time that it takes to find one.
_RETAKEN_FOR_ONE_FOUND = 5


class _Reached(NamedTuple):
    """How far a search has come. One that got further compares as greater."""

    claims: int
    stage: int
    places: int
    lessons: int


class TimedOperation(Generic[T]):
    """`decide` gives what `Ledger.submit` would, and no turn of it searches for long."""

    def __init__(
        self,
        ledger: Ledger,
        action: Callable[[Turn], T],
        actor: Principal,
        retry: Retry | None = None,
        dry_run: bool = False,
    ) -> None:
        self._ledger = ledger
        self._action = action
        self._actor = actor
        self._retry = retry
        self._dry_run = dry_run
        self._progress = Progress()
        self._last_turn: float | None = None
        self._seconds = ledger.settings.timers.first_search
        self._began = 0.0
        self._ends: float | None = None
        self._error: EarmarkError | None = None

    async def decide(self) -> T:
        try:
            return await self._submit()
        except OutOfTime:
            self._seconds = self._ledger.settings.timers.further_search
        async with self._ledger.fair.searches.passed(self._actor.project):
            return await self._go_on()

    async def _go_on(self) -> T:
        # The first quota has all claims counted, which a copy of the fleet could not do for this one.
        while is_being_counted(self._ledger.fleet):
            await self._ledger.submit(lambda turn: count_some(turn.fleet), self._actor)
        for searches in range(_SEARCHES_ASIDE + 1):
            with suppress(OutOfTime):
                return await self._further_turns()
            if searches < _SEARCHES_ASIDE:
                await self._search_aside()
            else:
                self._error = out_of_steps()
            if self._error is not None:
                break
        # A refusal has its turn too, as a retry must find it, or the grant that overtook it.
        return await self._submit()

    async def _further_turns(self) -> T:
        """For as long as each gets further. One search at a time takes them, so others wait for only one."""
        async with self._ledger.further_turns:
            for _ in range(_FURTHER_TURNS):
                # Those who waited for the last turn are answered before the next one begins.
                await self._ledger.submit(lambda turn: None, self._actor)
                before = self._reached()
                with suppress(OutOfTime):
                    return await self._submit()
                if self._reached() <= before or self._is_quicker_aside(before):
                    break
        raise OutOfTime

    def _reached(self) -> _Reached:
        progress = self._progress
        return _Reached(len(progress.batch), progress.stage, len(progress.places), self._ledger.index.lessons)

    def _is_quicker_aside(self, before: _Reached) -> bool:
        """A turn cannot keep a half-solved program, and begins by taking again the places found so far."""
        found = len(self._progress.places) - before.places
        is_wasteful = self._progress.stage > GREEDY_STAGE or found * _RETAKEN_FOR_ONE_FOUND < before.places
        return is_wasteful and self._ledger.searches.is_at_hand()

    async def _search_aside(self) -> None:
        """A refusal on the copy stands, as the copy is the fleet at a moment within the call."""

        def search(index: HostIndex) -> None:
            turn = Turn(index, self._last_turn or 0.0, self._actor, self._ledger.around.new_uuid)
            turn.progress = self._progress
            turn.learns = False
            self._action(turn)

        self._progress.keeps_result = True
        project = self._actor.project
        seconds = limits.SEARCH_SECONDS if project is None else limits.MEMBER_SEARCH_SECONDS
        try:
            async with self._ledger.fair.copies.passed(project):
                await self._ledger.searches.run(search, seconds)
        except OutOfTime:
            self._error = out_of_steps()
        except EarmarkError as error:
            self._error = error
        self._progress.keeps_result = False

    def _submit(self) -> Awaitable[T]:
        return self._ledger.submit(
            self._at_its_turn, self._actor, retry=self._retry, dry_run=self._dry_run, may_run_ahead=True
        )

    def _at_its_turn(self, turn: Turn) -> T:
        if self._error is not None:
            raise self._error
        turn.progress = self._progress
        turn.learns &= self._last_turn is None
        self._last_turn = turn.now
        self._began = self._ledger.around.stopwatch()
        self._ends = None
        index = turn.index
        index.deadline = Deadline(self._seconds_left)
        try:
            return self._action(turn)
        finally:
            index.deadline = NO_DEADLINE

    def _seconds_left(self) -> float:
        """Reading the time worked is a system call, so it waits until a search asks, as few do."""
        around = self._ledger.around
        worked = around.time_worked()
        if self._ends is None:
            # The stopwatch also ran while others had the CPU, so it may not use up the whole turn.
            self._ends = worked + self._seconds - min(around.stopwatch() - self._began, self._seconds / 2)
        return self._ends - worked
