"""Times in a body, which are seconds since 1970 or RFC 3339."""

from datetime import datetime

import msgspec

from earmark import limits
from earmark.errors import invalid_field


def seconds_of(field: str, moment: float | str | None) -> float | None:
    if not isinstance(moment, str):
        return moment
    try:
        parsed = msgspec.convert(moment, datetime)
    except msgspec.ValidationError:
        parsed = None
    if parsed is None or parsed.tzinfo is None or not 0 <= parsed.timestamp() <= limits.LAST_MOMENT:
        expected = "seconds since 1970, or a time with its zone such as 2027-03-01T09:00:00Z"
        raise invalid_field(field, f"Expected {expected}, and not {moment!r}.")
    return parsed.timestamp()
