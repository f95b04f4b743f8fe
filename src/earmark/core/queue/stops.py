"""Whether it is a quota that stops a request, and not a lack of room. Such a request holds nothing."""

from collections.abc import Iterable, Sequence
from itertools import islice, product

from earmark.core.actions.turn import Turn
from earmark.core.model import Fleet
from earmark.core.model.projects import lineage, subtree
from earmark.core.model.queue import QueuedRequest
from earmark.core.queue.asks import Ask
from earmark.core.queue.rights import Asked, Shares
from earmark.core.quota import Charge, Overrun
from earmark.core.rules.held.quota import held_overrun

_CHOICES_TRIED = 16


def stopping_quota(turn: Turn, request: QueuedRequest, asks: Sequence[Ask]) -> Overrun | None:
    """The bound that stops it, whichever devices it takes."""
    if not turn.fleet.projects:
        return None
    shares = Shares(turn.fleet)
    overrun = None
    for demands in islice(product(*(ask.demands for ask in asks)), _CHOICES_TRIED):
        asked = shares.asked_by(zip(demands, (ask.count for ask in asks), strict=True))
        if (overrun := _stop(turn, shares, request, asked)) is None:
            return None
    return overrun


def under_its_limits(fleet: Fleet, request: QueuedRequest) -> Iterable[str]:
    """The projects whose claims count against a limit that binds this request."""
    records = map(fleet.projects.get, lineage(fleet.projects, request.project))
    limited = [project.name for project in records if project is not None and project.limit]
    return subtree(fleet.subprojects, limited[-1]) if limited else ()


def _stop(turn: Turn, shares: Shares, request: QueuedRequest, asked: Asked) -> Overrun | None:
    overrun = shares.overrun(request.project, request.preemptible, asked)
    if overrun is None:
        until = turn.now + (request.duration or float("inf"))
        # As a borrower, it is bound by limits alone.
        return held_overrun(turn.fleet, Charge(request.project, False, asked.amounts), until)
    if overrun.project is not None:
        return overrun
    # Where firm claims fill the fleet, it is room that it lacks, and it has to gather that like any other.
    top = shares.usage.of(None)
    is_full = top.firm(overrun.key) + asked.amounts[overrun.key] > overrun.limit
    could_ever = top.idle_below.get(overrun.key, 0) + overrun.asked <= overrun.limit
    return None if is_full and could_ever else overrun
