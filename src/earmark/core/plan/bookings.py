"""What becomes of the room that the queue holds on hosts, when those are taken out of service."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from earmark.core.index import OutOfTime
from earmark.core.model import Fleet
from earmark.core.model.queue import Hold
from earmark.core.plan.sandbox import Sandbox
from earmark.core.queue.bookings import rebook
from earmark.core.queue.holding import hosts_stand
from earmark.core.rules.held.moments import holds_on


def cordon(box: Sandbox, roots: list[str]) -> list[Hold]:
    """Bookings are placed anew, as the queue would do at once. Returns the holds that lose their room.

    A request that is evicting is among those, as its victims would have left in vain.
    """
    fleet = box.fleet
    standing = [hold for hold in _promised(fleet, roots) if hosts_stand(fleet, hold)]
    for root in roots:
        if (record := fleet.host(root).record).state == "up":
            fleet.put(replace(record, state="cordoned"))
    return [hold for hold in standing if is_evicting(box, hold) or not rebook(box.turn, hold.request)]


def notes_on_drain(box: Sandbox, roots: list[str]) -> list[str]:
    """Who still needs these hosts after the moves, whether or not they are cordoned yet."""
    if _promised(box.fleet, roots):
        with box.trial(), suppress(OutOfTime):
            cordon(box, roots)
            return [why_needed(box, hold, roots) for hold in _promised(box.fleet, roots)]
    return []


def is_evicting(box: Sandbox, hold: Hold) -> bool:
    return hold.purpose == "victims" or hold.request in box.fleet.line.victims


def why_needed(box: Sandbox, hold: Hold, roots: Iterable[str]) -> str:
    hosts = ", ".join(sorted(box.fleet.host(root).name for root in set(roots).intersection(hold.roots)))
    if is_evicting(box, hold):
        return f"The request {hold.request!r} is evicting others to start on {hosts}."
    return f"The booking {hold.request!r} needs {hosts}, as no other host has room for that time."


def _promised(fleet: Fleet, roots: list[str]) -> list[Hold]:
    """The first in line is left out. It has been promised no time, and the hosts come back to it empty."""
    holds = {
        hold.request: hold for root in roots for hold in holds_on(fleet, root) if hold.purpose != "first"
    }
    return sorted(holds.values(), key=lambda hold: (hold.start, hold.request))
