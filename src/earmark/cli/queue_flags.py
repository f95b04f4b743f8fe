"""The flags for waiting, eviction and time, which `claim` and `book` share."""

import time
from datetime import datetime
from typing import Annotated, Any

from earmark.cli.flags import option, read, switch
from earmark.errors import InvalidInput
from earmark.files import amounts

WAITING = "Waiting and eviction"
# What a request states once for all its claims.
_OF_THE_REQUEST = ("project", "user", "priority", "preemptible", "duration")
# Any smaller number is more likely a mistake for `+N` than a moment in the 1970s.
_LEAST_TIMESTAMP = 1e9


Wait = Annotated[bool, switch("--wait", "If there is no room, wait in the queue until there is.", WAITING)]
Queue = Annotated[bool, switch("--queue", "Join the queue, and return at once.", WAITING)]
Priority = Annotated[int | None, option("--priority", "N", "Higher goes first. 0 by default.", WAITING)]
Preemptible = Annotated[bool, switch("--preemptible", "It may borrow idle room, and be evicted.", WAITING)]
Requeue = Annotated[bool, switch("--requeue", "After an eviction, wait in the queue again.", WAITING)]
Duration = Annotated[str | None, option("--duration", "TIME", "How long it is needed: 90m, 2d.", WAITING)]
Grace = Annotated[str | None, option("--grace", "TIME", "How long it needs to stop if evicted.", WAITING)]
Deadline = Annotated[
    str | None, option("--deadline", "WHEN", "Give up waiting then: +2h, or 2027-01-05T10:00.", WAITING)
]


def seconds_from(flag: str, text: str | None) -> float | None:
    return None if text is None else read(flag, text, amounts.seconds)


def moment_from(flag: str, text: str | None) -> float | None:
    return None if text is None else read(flag, text.strip(), _moment)


def _moment(text: str) -> float:
    """Seconds since 1970. A time with no zone is this machine's."""
    if text.casefold() == "now":
        return time.time()
    if text.startswith("+"):
        return time.time() + amounts.seconds(text)
    try:
        if text.replace(".", "", 1).isdecimal() and float(text) >= _LEAST_TIMESTAMP:
            return float(text)
        return datetime.fromisoformat(text.upper()).timestamp()
    except (ValueError, OverflowError, OSError):
        expected = "a time such as 2027-01-05T10:00, 2027-01-05T09:00Z or +2h"
        raise ValueError(f"Expected {expected}, and not {text[:60]!r}.") from None


def request_body(names: list[str], claim: dict[str, Any], **more: Any) -> dict[str, Any]:
    """A request for one claim of this shape under each name."""
    shape = {key: value for key, value in claim.items() if key not in _OF_THE_REQUEST}
    shared = {key: claim[key] for key in _OF_THE_REQUEST if key in claim}
    return {"claims": [shape | {"name": name} for name in names], **shared, **more}


def request_if_asked(
    names: list[str], claim: dict[str, Any], may_wait: bool, deadline: str | None, requeue: bool
) -> dict[str, Any] | None:
    """None for claims that are to be granted or refused at once."""
    if may_wait:
        return request_body(names, claim, deadline=moment_from("--deadline", deadline), requeue=requeue)
    if deadline is not None or requeue:
        raise InvalidInput("--deadline and --requeue go with --wait or --queue.")
    return None
