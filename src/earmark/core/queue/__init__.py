"""Requests that wait, evict or are booked. `waking.py` is the place to start.

The queue proposes and `rules.take` decides, as for any claim. The room that it holds is kept by `rules/held`.
"""

from earmark.core.queue.changing import cancel, extend_claim, extend_request, set_deadline
from earmark.core.queue.submitting import submit
from earmark.core.queue.waking import is_due, next_alarm, wake

__all__ = [
    "cancel",
    "extend_claim",
    "extend_request",
    "is_due",
    "next_alarm",
    "set_deadline",
    "submit",
    "wake",
]
