"""Requests and bookings as people read them."""

from collections.abc import Sequence

from earmark.cli.common import print_json
from earmark.cli.printing import amounts_text, print_fields, print_table, time_text
from earmark.core.wire.queue import AheadView, HeldView, RequestView, VictimView

_HIDDEN = "another project's"
_SPANS = (("d", 86400), ("h", 3600), ("m", 60))
_NAMES_SHOWN = 10


def span_text(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = next((span for span in _SPANS if seconds >= span[1]), ("s", 1))
    return f"{round(seconds / size, 1):g}{unit}"


def print_request(request: RequestView, as_json: bool = False) -> None:
    if as_json:
        print_json(request)
        return
    why = request.why
    print_fields(
        {
            "Request": request.name,
            "State": request.state,
            "Place": request.place,
            "Why": why and why.detail,
            "Ahead": why and _some([_ahead_text(other) for other in why.ahead]),
            "Trouble": request.trouble,
            "Asks for": _size_text(request),
            "Claims": _some([f"{c.name} on {c.host}" for c in request.claims] or request.names),
            "Held": _some([f"{_size_text(held)} on {held.host}" for held in request.held], "; "),
            "Evicts": _some([_victim_text(victim) for victim in request.victims]),
            "Project": request.project,
            "User": request.user,
            "Priority": request.priority or None,
            "Preemptible": (request.preemptible and ("yes, and queued again" if request.requeue else "yes"))
            or None,
            "Evictions": request.evictions or None,
            "Start": time_text(request.start),
            "Expected": time_text(request.expected_start) if request.start is None else "",
            "Duration": span_text(request.duration),
            "Gives up": time_text(request.deadline),
            "Asked": time_text(request.created_at),
            "Granted": time_text(request.granted_at),
            "Ended": time_text(request.ended_at),
        }
    )


def print_request_table(requests: Sequence[RequestView], empty: str = "") -> None:
    print_table(
        ("place", "request", "state", "project", "priority", "asks for", "duration", "expected", "why"),
        (
            (
                request.place,
                request.name,
                request.state,
                request.project,
                request.priority or None,
                _size_text(request),
                span_text(request.duration),
                time_text(request.expected_start),
                request.trouble or (request.why and request.why.detail),
            )
            for request in requests
        ),
        empty=empty,
    )


def print_booking_table(bookings: Sequence[RequestView]) -> None:
    print_table(
        ("booking", "state", "project", "start", "duration", "asks for", "hosts", "trouble"),
        (
            (
                booking.name,
                booking.state,
                booking.project,
                time_text(booking.start),
                span_text(booking.duration),
                _size_text(booking),
                _some(list(dict.fromkeys(held.host for held in booking.held)), ","),
                booking.trouble,
            )
            for booking in bookings
        ),
    )


def progress_text(request: RequestView) -> str:
    """One line for someone who waits."""
    place = "" if request.place is None else f", at place {request.place}"
    why = f" {request.why.detail}" if request.why else ""
    expected = f" Expected at {time_text(request.expected_start)}." if request.expected_start else ""
    return f"{request.name} is {request.state}{place}.{why}{expected}"


def _size_text(asked: RequestView | HeldView) -> str:
    devices = [profile if count == 1 else f"{count}x{profile}" for profile, count in asked.profiles.items()]
    return ", ".join(filter(None, (*devices, amounts_text(asked.resources))))


def _ahead_text(other: AheadView) -> str:
    return f"{other.name or _HIDDEN} (priority {other.priority})"


def _victim_text(victim: VictimView) -> str:
    return f"{victim.name or _HIDDEN} on {victim.host}{' (overdue)' if victim.overdue else ''}"


def _some(texts: list[str], between: str = ", ") -> str:
    more = len(texts) - _NAMES_SHOWN
    return between.join(texts[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
