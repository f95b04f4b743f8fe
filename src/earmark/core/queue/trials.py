"""Trying something on the fleet, and taking it back."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.index import Deadline, HostIndex, Mask
from earmark.core.model import Claim, Fleet
from earmark.core.model.request import ClaimRequest
from earmark.core.place import Placer, Progress
from earmark.errors import SearchLimit


@contextmanager
def trial(fleet: Fleet) -> Iterator[None]:
    """Whatever is written inside is undone, and does not wake the queue."""
    mark = fleet.mark()
    stirred = fleet.line.stirred
    try:
        yield
    finally:
        fleet.undo(mark)
        fleet.line.stirred = stirred


@contextmanager
def more_time(index: HostIndex, seconds: float) -> Iterator[None]:
    seconds_left = index.deadline.seconds_left
    with index.until(Deadline(lambda: seconds_left() + seconds)):
        yield


@contextmanager
def at_most(index: HostIndex, seconds: float) -> Iterator[None]:
    """For work that can be left undone, so that it does not use up the time of what follows."""
    seconds_left = index.deadline.seconds_left
    spared = max(seconds_left() - seconds, 0)
    with index.until(Deadline(lambda: seconds_left() - spared) if spared < math.inf else index.deadline):
        yield


def suppose_gone(index: HostIndex, claims: Iterable[Claim]) -> None:
    fleet = index.fleet
    for number, claim in enumerate(claims, 1):
        if claim.uuid in fleet.claims:
            fleet.remove(claim)
        if not number % 64:
            index.deadline.check()


def suppose_clean(fleet: Fleet, roots: Iterable[str]) -> None:
    """As if the agents had removed the devices that were released."""
    for root in roots if fleet.agents else ():
        if (agent := fleet.agents.get(root)) is not None and agent.remnants:
            fleet.put(replace(agent, remnants=tuple(r for r in agent.remnants if r.state != "cleaning")))


def try_to_place(
    turn: Turn, requests: Sequence[ClaimRequest], within: Mask | None = None, progress: Progress | None = None
) -> list[Claim] | None:
    """A search that gives up has found nothing."""
    masks = None if within is None else {request.claim.uuid: within for request in requests}
    with suppress(SearchLimit):
        return Placer(turn.index, turn.new_uuid, progress=progress).place(requests, within=masks)
    return None
